"""The result of replaying a log."""

import re
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.offline import report as pages
from thompsonlab.evaluation.offline.valuing import PolicyValues
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result


class Replayed(PolicyValues, Result):
    """Each agent's and policy's mean reward for one event, as estimated from a log.

    Attributes:
        events: The log.
        logged: What the logging policy itself earned.
        agents: Each one's estimates.
        horizon: The number of rewards that an agent could learn from in one pass.
        settings: What `replay` needs to repeat the run.
        failures: Why each other agent stopped.
    """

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
        return {
            "events": len(self.events.rewards),
            "horizon": self.horizon,
            "logged": self.logged._asdict(),
            "agents": agents,
            "failures": dict(self.failures),
        }

    def table(self) -> pd.DataFrame:
        return pages.overview(self)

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
