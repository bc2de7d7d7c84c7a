"""The result of replaying a log."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.events import Events
from thompsonlab.evaluation.offline import report as pages
from thompsonlab.evaluation.offline.estimators import Estimate
from thompsonlab.evaluation.offline.valuing import Valued
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result


@dataclass(frozen=True, repr=False)
class Replayed(Result):
    """Each agent's and policy's mean reward for one event, as estimated from a log.

    Attributes:
        events: The log.
        logged: What the logging policy itself earned.
        agents: Each one's estimates.
        horizon: The number of rewards that an agent could learn from in one pass.
        settings: What `replay` needs to repeat the run.
        failures: Why each other agent stopped.
    """

    events: Events
    logged: Estimate
    agents: Mapping[str, Valued]
    horizon: int
    settings: Mapping[str, Any]
    failures: Mapping[str, str]

    def ranked(self) -> dict[str, Valued]:
        """The highest estimate first, and those with none last."""

        def rank(name: str) -> float:
            value = self.agents[name].estimate.value
            return math.inf if math.isnan(value) else -value

        return {name: self.agents[name] for name in sorted(self.agents, key=rank)}

    def summary(self) -> dict[str, Any]:
        agents = {
            name: {
                **agent.estimate._asdict(),
                "learns": agent.learns,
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
        return {
            "events": len(self.events.rewards),
            "horizon": self.horizon,
            "logged": self.logged._asdict(),
            "agents": agents,
            "failures": dict(self.failures),
        }

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "agent": name,
                **agent.estimate._asdict(),
                "effective events": round(agent.weighted.effective_events),
                "method": "rejection replay" if agent.learns else next(iter(agent.estimates)),
            }
            for name, agent in self.ranked().items()
        )

    def finding(self) -> list[str]:
        return pages.finding(self)

    def warnings(self) -> list[str]:
        return pages.warnings(self)

    def report(self) -> Report:
        title = "Agents replayed on logged traffic"
        return Report(title, self.finding(), pages.sections(self), self.warnings())

    def _variables(self) -> dict[str, Variables]:
        weights = np.array([agent.weighted.weights for agent in self.agents.values()])
        variables: Variables = {
            "weight": (("agent", "event"), weights),
            "reward": (("event",), self.events.rewards),
            "agent": (("agent",), np.array(list(self.agents), object)),
        }
        return {"weights": variables} if self.agents else {}
