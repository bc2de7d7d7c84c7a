"""The result of a comparison in which some settings took several values."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison.ranking import clearly_behind
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.sweep_figures import (
    QUALITY_CAPTION,
    sweep_figures,
    value_text,
)
from thompsonlab.evaluation.statistics import standard_error
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import Report, ReportTable, Section, listed, number
from thompsonlab.reports.result import Result

QUALITY_COLUMNS = {
    **{"total variation": "choice TV", "noise floor": "noise floor"},
    **{"joint log loss": "joint log loss", "excess joint log loss": "excess"},
    **{"excess joint log loss se": "± se", "ess bulk": "ESS", "rhat": "R-hat"},
}
MOST_NAMED = 3  # of the rows that a sentence of the finding lists


def described(values: Mapping[str, Any]) -> str:
    """Settings as "scale = 0.5, steps = 10"."""
    return ", ".join(f"{name} = {value}" for name, value in values.items())


@dataclass(frozen=True, eq=False)
class SweepRow:
    """One agent at one value of each swept setting.

    Attributes:
        agent: Its label in the user's line-up.
        label: Its label in `comparison`, which states `of_agent` too.
        of_study, of_agent: The values of the study's swept settings, and of its own.
        scenario: The problem of a suite that it played, or "".
    """

    agent: str
    label: str
    of_study: Mapping[str, Any]
    of_agent: Mapping[str, Any]
    scenario: str
    comparison: Comparison

    @property
    def regret(self) -> np.ndarray:
        return self.comparison.agents[self.label].regret

    @property
    def problem(self) -> str:
        """The version of the study that it played, or "" if there is only one."""
        return ", ".join(filter(None, [self.scenario, described(self.of_study)]))

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.label, self.problem]))


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    """Agents compared at several values of some settings.

    Attributes:
        settings: What `compare` needs to repeat the sweep.
        failures: Why each agent or value that has no row stopped.
    """

    rows: Sequence[SweepRow]
    settings: Mapping[str, Any]
    failures: Mapping[str, str] = field(default_factory=dict)

    _command = "compare"

    @property
    def comparisons(self) -> dict[str, Comparison]:
        """The whole comparison at each value of the study's settings, as under "prior_sd = 2"."""
        return {row.problem: row.comparison for row in self.rows}

    def table(self) -> pd.DataFrame:
        """A row for each agent and value, with a column for each swept setting and each measure."""
        table = pd.DataFrame(self._records)
        for name in self._swept:  # so that whole numbers stay whole where other agents have none
            cells = [_cell(record[name]) if name in record else None for record in self._records]
            alike = len({type(cell) for cell in cells}) == 1
            table[name] = pd.Series(cells) if alike else pd.Series(cells).convert_dtypes()
        first = ["agent", *self._swept]
        return table[[*first, *(name for name in table if name not in first)]]

    def _printed(self) -> pd.DataFrame:
        """With each swept value in full, and not rounded as a measure is."""
        table = self.table()
        table = table.assign(**{name: [*map(value_text, table[name])] for name in self._swept})
        return table.rename(
            columns=lambda name: name if name in self._swept else name.replace("_", " ")
        )

    def summary(self) -> dict[str, Any]:
        return {
            "study": self.settings["study"],
            "runs": len(self.rows[0].regret),
            "swept": self._swept,
            "baseline": self.settings.get("baseline"),
            "rows": self._records,
            "failures": dict(self.failures),
        }

    def finding(self) -> list[str]:
        if len(self.rows[0].regret) == 1:
            return ["One run cannot rank agents or values: raise --runs."]
        places: dict[str, list[str]] = {}
        for problem, rivals in self._rivals.items():
            ranked = dict(sorted(rivals.items(), key=lambda item: item[1].regret.mean()))
            verdict = _verdict({name: row.regret for name, row in ranked.items()}, not problem)
            places.setdefault(verdict, []).append(problem)
        return [
            f"With {'; '.join(problems)}: {verdict}" if any(problems) else verdict
            for verdict, problems in places.items()
        ]

    def warnings(self) -> list[str]:
        failed = [f"{name} failed, and is left out: {why}" for name, why in self.failures.items()]
        return failed + [
            f"With {problem}: {line}" if problem else line
            for problem, each in self.comparisons.items()
            for line in (each.warnings() if each.study.audit else each.diagnosed())
            if not any(line.startswith(f"{name} failed") for name in each.failures)
        ]

    def report(self) -> Report:
        table, study = self.table(), self.rows[0].comparison.study
        reference = self.settings.get("baseline", "the best")
        of_study = [*self.rows[0].of_study]
        figures = sweep_figures(table, self._swept, of_study, reference, study)
        where = " in the same version of the study" * any(self._rivals)
        caption = (
            f"Regret is in {study.unit}, and se is a standard error. The difference is in regret, "
            f"from {reference}{where}, paired run by run. Coverage is of 90% intervals."
        )
        method = [
            (f"With {self.rows[0].problem}: " if self.rows[0].problem else "") + study.about,
            f"Each row has {study.runs:,} runs. All rows share their random numbers, so they meet "
            "the same tasks and outcomes unless a swept setting changes those. The opening "
            "sentences share a 5% error rate among the comparisons with each leader. The best row, "
            "and a swept baseline's best value, are picked on these same runs, which flatters "
            "them: tune a setting to score it fairly. Time is wall time with many runs side by "
            "side, without compiling or training.",
        ]
        printed = self._printed()
        tables = [ReportTable(printed.loc[:, :"seconds per decision"], caption)]
        if shown := [name for name in QUALITY_COLUMNS if name in printed]:
            quality = printed[["agent", *self._swept, *shown]].rename(columns=QUALITY_COLUMNS)
            tables.append(ReportTable(quality, QUALITY_CAPTION))
        sections = [
            Section("Sweep", figures=figures, tables=tables),
            Section("Method and assumptions", method),
        ]
        title = f"A sweep of {listed(self._swept)} on {self.settings['study']}"
        return Report(title, self.finding(), sections, self.warnings())

    def _variables(self) -> dict[str, Variables]:
        regret = np.stack([row.regret for row in self.rows])
        names = [row.name for row in self.rows]
        labels = {"row": np.array(names, object), "run": np.arange(regret.shape[1])}
        axes = {name: ((name,), values) for name, values in labels.items()}
        return {"runs": {"regret": (("row", "run"), regret), **axes}}

    @functools.cached_property
    def _swept(self) -> list[str]:
        return [*dict.fromkeys(name for row in self.rows for name in _values(row))]

    @functools.cached_property
    def _rivals(self) -> dict[str, dict[str, SweepRow]]:
        """The rows that are ranked together: those of one problem, or else a lone agent's."""
        lone = len({row.label for row in self.rows}) == 1 and self.rows[0].of_study
        groups: dict[str, dict[str, SweepRow]] = {}
        for row in self.rows:
            group = groups.setdefault(row.scenario if lone else row.problem, {})
            group[f"{row.label} with {described(row.of_study)}" if lone else row.label] = row
        return groups

    @functools.cached_property
    def _records(self) -> list[dict[str, Any]]:
        baseline = self.settings.get("baseline")
        references: dict[SweepRow, Any] = {}
        for rivals in self._rivals.values():
            fit = [r.regret for r in rivals.values() if baseline in (None, r.agent, r.label)]
            references |= dict.fromkeys(rivals.values(), min(fit, key=np.mean, default=np.nan))
        return [_record(row, references[row]) for row in self.rows]


def _values(row: SweepRow) -> dict[str, Any]:
    return {**({"scenario": row.scenario} if row.scenario else {}), **row.of_study, **row.of_agent}


def _record(row: SweepRow, reference: np.ndarray | float) -> dict[str, Any]:
    figures, gaps = row.comparison.figures(row.label), row.regret - reference
    record = {"agent": row.agent, **_values(row)}
    record |= {name: figures[name] for name in ("regret", "regret_se")}
    record |= {"difference": float(gaps.mean()), "difference_se": float(standard_error(gaps))}
    if "log_loss" in figures:  # true means are unknown, so coverage says little
        record["log_loss"] = figures["log_loss"]
    elif "coverage" in figures:
        record["coverage"] = figures["coverage"]["0.9"]
    record["seconds_per_decision"] = figures["seconds_per_decision"]
    if row.comparison.study.audit:
        quality = row.comparison.summary().get("sample_quality", {}).get(row.label, {})
        record |= {k: v for k, v in quality.items() if np.isscalar(v) and k not in record}
    return record


def _verdict(ranked: Mapping[str, np.ndarray], with_regret: bool) -> str:
    leader, *others = ranked
    lost = f" ({number(float(ranked[leader].mean()))})" * with_regret
    if not others:
        return f"only {leader} has a result{lost}."
    if not (close := [name for name in others if name not in clearly_behind(ranked)]):
        return f"“{leader}” clearly lost least{lost}."
    rivals = listed([f"“{name}”" for name in close])
    rivals = rivals if len(close) <= MOST_NAMED else f"{len(close)} others"
    return f"“{leader}” lost least{lost}, but these runs cannot separate it from {rivals}."


def _cell(value: Any) -> Any:
    """A swept value in the table, where None would read as a setting that the agent lacks."""
    return value if isinstance(value, bool | int | float | str) else str(value)
