"""The result of replaying a log."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.offline import report as pages
from thompsonlab.evaluation.offline import wording
from thompsonlab.evaluation.offline.verdict import ReplayVerdict
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result


@dataclass(frozen=True, repr=False)
class Replayed(ReplayVerdict, Result):
    """Each agent's and policy's mean reward for one event, as estimated from a log.

    Attributes:
        events: The log.
        logged: What the logging policy itself earned.
        agents: Each one's estimates.
        rankings: The leader of the fixed policies and that of the agents that learn, each with
            its comparisons.
        withheld: Why there is no verdict. Empty unless a check failed.
        horizon: The number of rewards that an agent could learn from in one pass.
        settings: What `replay` needs to repeat the run.
        failures: Why each other agent stopped.
    """

    horizon: int
    settings: Mapping[str, Any]
    failures: Mapping[str, str]

    _command = "replay"

    def summary(self) -> dict[str, Any]:
        agents = {
            name: {
                **agent.estimate._asdict(),
                "learns": agent.learns,
                "horizon": self.horizon if agent.learns else len(self.events.rewards),
                "over_logged": agent.over_logged and agent.over_logged._asdict(),
                "effective_sample_size": agent.weighted.effective_events,
                "mean_weight": float(agent.weighted.weights.mean()),
                "poor_overlap": agent.poor_overlap,
                "estimates": {
                    re.sub("[ -]", "_", method): each._asdict()
                    for method, each in agent.estimates.items()
                },
            }
            for name, agent in self.ranked().items()
        }
        comparisons = [
            {"leader": ranking.leader, "rival": name, **gain._asdict(), "clear": clear}
            for ranking in self.rankings
            for name, (gain, clear) in ranking.rivals.items()
        ]
        positions = [] if self.positions is None else self.positions.to_dict("records")
        return {
            "winner": self.winner,
            "withheld": list(self.withheld),
            "reading": wording.reading(self.events),
            "columns": dict(self.events.reading.roles),
            "units": len(self.events.unit_sizes),
            "events": len(self.events.rewards),
            "horizon": self.horizon,
            "positions": positions,
            "first_position_only": self.events.whole is not None,
            "logged": self.logged._asdict(),
            "agents": agents,
            "comparisons": comparisons,
            "failures": dict(self.failures),
        }

    def table(self) -> pd.DataFrame:
        return pages.overview(self, self.horizon)

    def finding(self) -> list[str]:
        return wording.finding(self, self.horizon)

    def warnings(self) -> list[str]:
        lines = [f"{name} failed, and is left out: {why}." for name, why in self.failures.items()]
        return lines + wording.warnings(self, self.horizon)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{wording.reading(self.events)}"

    def report(self) -> Report:
        title = "Agents replayed on logged traffic"
        sections = pages.sections(self, self.horizon, self.settings["runs"])
        return Report(title, self.finding(), sections, self.warnings())

    def _variables(self) -> dict[str, Variables]:
        weights = np.array([agent.weighted.weights for agent in self.agents.values()])
        variables: Variables = {
            "weight": (("agent", "event"), weights),
            "reward": (("event",), self.events.rewards),
            "agent": (("agent",), np.array(list(self.agents), object)),
        }
        return {"weights": variables} if self.agents else {}
