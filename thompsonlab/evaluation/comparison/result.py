"""The result of playing several agents on the same tasks."""

import functools
from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison import report as pages
from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.scenarios_report import scenario_table, scenarios_appendix
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.reports.netcdf import Variables, dataset
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result

if TYPE_CHECKING:
    import xarray as xr

DIMENSIONS = {
    "regret": ("run", "trials"),
    "reward": ("run", "trials"),
    "best_arm_reward": ("run",),
    "coverage": ("run", "checkpoint", "level"),
    "width": ("run", "checkpoint", "level"),
}


class Comparison(Ranking, Result):
    """Agents ranked by regret.

    Attributes:
        study: The problem, with the horizon, runs and seed as played.
        agents: Each agent that finished, the least regret first.
        settings: What `compare` needs to repeat the run.
        failures: Why each other agent stopped.
        scenarios: For a suite such as `robustness`, the comparison in each of its problems.
    """

    _command = "compare"
    scenarios: Mapping[str, "Comparison"] = MappingProxyType({})

    @functools.cached_property
    def curves(self) -> "xr.Dataset":
        """Cumulative regret and reward, and the intervals' coverage and width, for every run."""
        return dataset(self._variables()["curves"])

    @functools.cached_property
    def appendix(self) -> Appendix:
        """What the study adds, and the audit of the agents' samplers if it asks for one."""
        own = scenarios_appendix(self.scenarios) + self.study.appendix(self.agents)
        if not self.study.audit:
            return own
        from thompsonlab.evaluation.comparison.checkpoints import audit_agents  # which loads ArviZ

        return own + audit_agents(self)

    def summary(self) -> dict[str, Any]:
        study = self.study
        shape = {"study": study.name, "horizon": study.horizon, "runs": study.runs}
        agents = {name: self.figures(name) for name in self.agents}
        return {**shape, "agents": agents, "failures": dict(self.failures), **self.appendix.summary}

    def table(self) -> pd.DataFrame:
        if self.scenarios:
            return scenario_table(self.scenarios)
        calibration = "log loss" if pages.has_predictions(self) else "90% coverage"
        return pages.ranking(self)[
            ["agent", "regret", "± se", "worst tenth", calibration, "µs a decision"]
        ]

    def finding(self) -> list[str]:
        return [
            *([] if self.scenarios else pages.finding(self)),
            *self.appendix.finding,
            *pages.picks(self),
        ]

    def warnings(self) -> list[str]:
        failed = [f"{name} failed, and is left out: {why}" for name, why in self.failures.items()]
        diagnosed = [
            f"{name} had {count:,} {event}."
            for name, agent in self.agents.items()
            for event, count in agent.played.diagnostics.items()
        ]
        others = list(self.scenarios.items())[1:]
        elsewhere = [f"In {name}, {line}" for name, each in others for line in each.warnings()]
        return failed + diagnosed + elsewhere + pages.stand_in_warning(self)

    def report(self) -> Report:
        sections = pages.sections(self, self.appendix)
        if self.scenarios:  # whose section is the answer, and so comes first
            sections.sort(key=lambda section: section is not self.appendix.sections[0])
        title = f"Agents compared on {self.study.name}"
        return Report(title, self.finding(), sections, self.warnings())

    def _variables(self) -> dict[str, Variables]:
        plan, curves = self.study.plan(), [agent.played.curves for agent in self.agents.values()]
        labels = {
            "agent": np.array(list(self.agents), object),
            "run": np.arange(self.study.runs),
            "trials": plan.trials_at_points,
            "checkpoint": plan.trials_at_checkpoints,
            "level": np.array(LEVELS),
        }
        variables: dict[str, Any] = {}
        for name, dimensions in DIMENSIONS.items():
            if any(name in own for own in curves):
                missing = np.full([len(labels[each]) for each in dimensions], np.nan)
                values = np.stack([own.get(name, missing) for own in curves])
                variables[name] = ("agent", *dimensions), values
        return {"curves": variables | {name: ((name,), part) for name, part in labels.items()}}
