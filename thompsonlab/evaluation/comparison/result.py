"""The result of playing several agents on the same tasks."""

import functools
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison import checkpoints_report as quality
from thompsonlab.evaluation.comparison import report as pages
from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.scenarios_report import scenario_table, scenarios_appendix
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.reports.netcdf import Variables, dataset
from thompsonlab.reports.page import Report, ReportTable, Section, without_empty_columns
from thompsonlab.reports.result import Result
from thompsonlab.runtime.progress import one_line

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")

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
        parts: dict[str, Callable[[], Appendix]] = {
            "The comparison of scenarios": lambda: scenarios_appendix(self.scenarios),
            "The audit of the samplers": self._audit,
            "The study's own appendix": lambda: self.study.appendix(self.agents),
        }
        made = (self._attempt(name, make, Appendix()) for name, make in parts.items())
        return sum(made, Appendix())

    def _audit(self) -> Appendix:
        if not self.study.audit:
            return Appendix()
        from thompsonlab.evaluation.comparison.checkpoints import audit_agents  # which loads ArviZ

        return audit_agents(self)

    @functools.cached_property
    def _omitted(self) -> dict[str, str]:
        """The parts of the report that have failed, each with its error."""
        return {}

    def _attempt(self, part: str, make: Callable[[], T], otherwise: T) -> T:
        """A part of the report. Its failure is reported, and never costs the finished runs."""
        try:
            return make()
        except Exception as error:
            self._omitted[part] = one_line(error)
            return otherwise

    def summary(self) -> dict[str, Any]:
        study, added = self.study, self.appendix.summary
        shape = {"study": study.name, "horizon": study.horizon, "runs": study.runs}
        agents = {name: self.figures(name) for name in self.agents}
        omitted = {"omitted": dict(self._omitted)} if self._omitted else {}
        return {**shape, "agents": agents, "failures": dict(self.failures), **added, **omitted}

    def table(self) -> pd.DataFrame:
        if self.scenarios:
            return scenario_table(self.scenarios)
        calibration = "log loss" if pages.has_predictions(self) else "90% coverage"
        columns = ["agent", "regret", "± se", "worst tenth", calibration, "µs a decision"]
        ranking = pages.ranking(self)[columns]
        if not (audited := self.appendix.summary.get("sample_quality")):
            return ranking
        added = without_empty_columns(quality.table(audited))
        added = added.drop(columns=[*columns[1:], "90% coverage"], errors="ignore")
        return ranking.merge(added, how="left", on="agent")

    def finding(self) -> list[str]:
        ranking = [] if self.scenarios else pages.finding(self)
        if self.study.headline == "sample quality":
            return [*self.appendix.finding, *ranking, *pages.picks(self)]
        return [*ranking, *self.appendix.finding, *pages.picks(self)]

    def warnings(self) -> list[str]:
        failed = [f"{name} failed, and is left out: {why}" for name, why in self.failures.items()]
        diagnosed = self.diagnosed()
        others = list(self.scenarios.items())[1:]
        elsewhere = [f"In {name}, {line}" for name, each in others for line in each.warnings()]
        skipped = quality.not_audited(self.appendix.summary.get("not_audited", {}))
        omitted = [f"{part} failed, and is left out: {why}" for part, why in self._omitted.items()]
        return failed + omitted + skipped + diagnosed + elsewhere + pages.stand_in_warning(self)

    def report(self) -> Report:
        added = self.appendix.sections
        plain = [Section("Ranking", tables=[ReportTable(pages.ranking(self))]), *added]
        sections = self._attempt(
            "Drawing the figures", lambda: pages.sections(self, self.appendix), plain
        )
        leads = self.study.audit and self.study.headline == "sample quality"
        if added and (self.scenarios or leads):  # whose section is the answer, and so comes first
            sections.sort(key=lambda section: section is not added[0])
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
