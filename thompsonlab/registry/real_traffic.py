"""The catalogue's agents for real traffic, where there are no simulated tasks to tune on."""

from collections.abc import Mapping
from typing import Any

from thompsonlab.agents.base import AnyAgent
from thompsonlab.errors import InputError
from thompsonlab.registry.lineup import blaming, read_lineup
from thompsonlab.registry.names import AGENTS
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import spelled
from thompsonlab.runtime.progress import notice


def named_agent(label: str, given: Any, problem: BanditProblem) -> tuple[AnyAgent, dict[str, Any]]:
    """The agent for one entry of a line-up, and the settings that would make it again.

    Settings that are not given come from the backtest that made the problem's prior, if one did.
    """
    if isinstance(given, str | Mapping) and problem.learned is not None:
        given = {"agent": given} if isinstance(given, str) else {"agent": label, **given}
        given = {**problem.learned.prior.settings.get(given["agent"], {}), **given}
    entry = read_lineup({label: given}, AGENTS, False)[label]
    with blaming(label):
        if len(entry.candidates) > 1:
            raise InputError(
                "There are no separate tasks to tune on here; fix its settings, or run backtest "
                "and give its prior."
            )
        if entry.recipe.picks is not None:
            notice(f"{label} picked {spelled(entry.recipe.picks(problem))}.")
        return entry.build(problem, entry.candidates[0]), {
            "agent": entry.name,
            **entry.candidates[0],
        }
