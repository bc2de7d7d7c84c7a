"""The catalogue's agents for real traffic, where there is a model but nothing to simulate."""

from typing import Any, NoReturn

from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.environments.base import Environment
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.base import Model, Spec
from thompsonlab.registry.lineup import blaming, read_lineup
from thompsonlab.registry.names import AGENTS


class _RealTraffic(Environment):
    """Lets a recipe be built. The agent meets the true spec, and may refuse it, when it starts."""

    def init(self, key: Array) -> tuple[()]:
        return ()

    def spec(self, task: tuple[()], horizon: int) -> Spec:
        return self.spec_of(horizon, arms=1, features=1)

    def round(self, key: Array, task: tuple[()]) -> NoReturn:
        raise InputError("It trains on simulated rounds; pass the trained agent itself.")


def named_agent(label: str, given: Any, model: Model, horizon: int) -> tuple[Agent, dict[str, Any]]:
    """The agent for one entry of a line-up, and the settings that would make it again."""
    entry = read_lineup({label: given}, AGENTS, False)[label]
    study = Study(name="real traffic", environment=_RealTraffic(), model=model, horizon=horizon)
    with blaming(label):
        if len(entry.candidates) > 1:
            raise InputError("There are no separate tasks to tune on here; fix its settings.")
        if not isinstance(agent := entry.build(study, entry.candidates[0]), Agent):
            raise InputError("A plain class plays only in `compare`; subclass Agent.")
    return agent, {"agent": entry.name, **entry.candidates[0]}
