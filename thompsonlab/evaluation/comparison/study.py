"""A study is a problem and the agents to compare on it; a recipe makes one agent for a study."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.environments.base import Environment
from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.simulation.plan import Plan
from thompsonlab.models.base import Model
from thompsonlab.models.glm import GLM
from thompsonlab.reports.page import Section
from thompsonlab.runtime.keys import Generator, root_key

if TYPE_CHECKING:
    from thompsonlab.evaluation.comparison.result import Comparison

# Names from the catalogue; or labels, each with an agent or with {"agent": name, setting: value}.
Lineup = Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Appendix:
    """What a study adds to its result: sentences of the finding, sections and summary keys."""

    finding: Sequence[str] = ()
    sections: Sequence[Section] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Appendix") -> "Appendix":
        return Appendix(
            [*self.finding, *other.finding],
            [*self.sections, *other.sections],
            {**self.summary, **other.summary},
        )


@dataclass(frozen=True, kw_only=True)
class Study:
    """A problem, and the defaults for comparing agents on it.

    Attributes:
        name: What reports call it.
        about: The problem, its data and their credit, in a few sentences.
        environment: Where tasks and rewards come from.
        agents: The agents compared unless others are named.
        model: What the catalogue's model-based agents believe.
        horizon: Trials in a run.
        runs: Independent runs of each agent.
        batch: Decisions between an agent's updates.
        seed: The root of all randomness.
        unit: What rewards are counted in, for axes and sentences.
        checkpoints: The trials after which coverage is measured. By default, a spread of five.
        headline_coverage: Which checkpoint the summary's coverage is from.
        draws: Posterior draws behind each credible interval.
        audit: Also measure each agent's sampler against its exact posterior, at checkpoints.
        generator: Of the random numbers: "splitmix64", or "philox4x32", which compiles slowly.
    """

    name: str
    about: str = ""
    environment: Environment
    agents: Lineup = ()
    model: Model = field(default_factory=GLM)
    horizon: int = 1000
    runs: int = 100
    batch: int = 1
    seed: int = 0
    unit: str = "clicks"
    checkpoints: Sequence[int] | None = None
    headline_coverage: Literal["first", "last"] = "last"
    draws: int = 199
    audit: bool = False
    generator: Generator = "splitmix64"

    def shape(self) -> dict[str, Any]:
        """The settings that every study lets its user change."""
        names = "runs", "horizon", "batch", "seed", "generator", "audit"
        return {name: getattr(self, name) for name in names}

    def plan(self, purpose: Literal["scoring", "tuning"] = "scoring") -> Plan:
        """The tasks and schedule. Tuning meets other tasks than scoring, and skips coverage."""
        spread = [0, *np.ceil(self.horizon * np.array([0.01, 0.05, 0.25, 1]))]
        wanted = spread if self.checkpoints is None else self.checkpoints
        step = max(self.batch, 1) * self.environment.trials
        steps = sorted({math.ceil(trials / step) for trials in wanted if trials <= self.horizon})
        keys = self._key(f"{purpose} tasks"), self._key(f"{purpose} agents")
        checkpoints = tuple(steps) if purpose == "scoring" else ()
        return Plan(self.environment, *keys, self.horizon, self.batch, checkpoints, self.draws)

    def appendix(self, result: "Comparison") -> Appendix:
        """What this kind of study has to add once the agents have played."""
        return Appendix()

    def _key(self, purpose: str) -> Array:
        return root_key(self.seed, purpose, self.generator)


@dataclass(frozen=True)
class Recipe:
    """How the catalogue makes an agent.

    Attributes:
        build: Takes the study, and the agent's settings by keyword, each with a default.
        about: One line for `list` and for reports.
        grid: The values of each setting that tuning tries.
    """

    build: Callable[..., Agent]
    about: str
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    def defaults(self) -> dict[str, Any]:
        """Each setting's default."""
        _, *settings = inspect.signature(self.build).parameters.values()
        return {setting.name: setting.default for setting in settings}

    def resolve(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """All the settings, with these in place of the defaults."""
        return with_defaults("setting", self.defaults(), settings)


def with_defaults(
    kind: str, defaults: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The defaults with given values in their place. Refuses a wrong name or type of value."""
    resolved = dict(defaults)
    for name, value in given.items():
        if not defaults:
            raise InputError(f"It takes no {kind}s; leave out {name!r}.")
        default = look_up(kind, name, defaults)
        value = value.item() if isinstance(value, np.generic) else value
        value = float(value) if type(default) is float and type(value) is int else value
        value = str(value) if type(default) is str and isinstance(value, Path) else value
        if type(default) in (float, int, bool, str) and type(value) is not type(default):
            raise InputError(f"{name} is {value!r}; it must be a value like {default!r}.")
        resolved[name] = value
    return resolved
