"""Regret and coverage across the problems of a suite."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed
from thompsonlab.reports.plots import canvas, shortened, styles

SOUND_COVERAGE = 0.85, 0.97  # of 90% intervals
KEYS = "regret", "regret_se", "coverage"


def scenario_table(results: Mapping[str, Ranking]) -> pd.DataFrame:
    """A row for each agent in each scenario that it fits."""
    return pd.DataFrame(
        {
            "scenario": scenario,
            "agent": name,
            "regret": (own := result.figures(name))["regret"],
            "± se": own["regret_se"],
            "90% coverage": own.get("coverage", {}).get("0.9", np.nan),
        }
        for scenario, result in results.items()
        for name in result.agents
    )


def scenarios_appendix(results: Mapping[str, Ranking]) -> Appendix:
    """The finding, the section and the summary's "scenarios"."""
    if not results:
        return Appendix()
    table = scenario_table(results)
    finding = [_verdict(str(name), rows, [*results]) for name, rows in table.groupby("agent")]
    about = pd.DataFrame(
        {"scenario": name, "what it is": each.study.about} for name, each in results.items()
    )
    section = Section(
        "Every scenario",
        [f"The sections below this one are of “{next(iter(results))}” alone."],
        [_figure(table, "90% coverage"), _figure(table, "regret")],
        [ReportTable(table, "Regret is in each scenario's own unit."), ReportTable(about)],
    )
    summary = {scenario: _summary(result) for scenario, result in results.items()}
    return Appendix(finding, [section], {"scenarios": summary})


def _summary(result: Ranking) -> dict[str, Any]:
    figures = {name: result.figures(name) for name in result.agents}
    agents = {name: {k: own[k] for k in KEYS if k in own} for name, own in figures.items()}
    return {"horizon": result.study.horizon, "agents": agents, "failures": dict(result.failures)}


def _verdict(name: str, rows: pd.DataFrame, scenarios: list[str]) -> str:
    coverage, (low, high) = rows.set_index("scenario")["90% coverage"].dropna(), SOUND_COVERAGE
    parts = [
        f"{words} in {listed(list(coverage.index[wrong]))}"
        for words, wrong in (("too sure", coverage < low), ("too unsure", coverage > high))
        if wrong.any()
    ]
    if coverage.empty:
        said = f"{name} has no intervals"
    elif parts:
        said = f"{name} was {', and '.join(parts)}"
    else:
        said = f"The 90% intervals of {name} covered {coverage.min():.0%} to {coverage.max():.0%}"
    absent = [each for each in scenarios if each not in set(rows["scenario"])]
    return f"{said}; it refused or failed {listed(absent)}." if absent else f"{said}."


def _figure(table: pd.DataFrame, measure: str) -> ReportFigure:
    order = list(dict.fromkeys(table["scenario"]))
    wide = table.pivot(index="scenario", columns="agent", values=measure).loc[order]
    relative = measure == "regret"
    wide = wide.div(wide.min(axis=1), axis=0) if relative else wide.dropna(axis=1, how="all")
    label = "regret, over the least in the scenario" if relative else "coverage of 90% intervals"
    with canvas(label, height=1.2 + 0.3 * len(order)) as plot:
        if not relative:
            plot.axes.axvspan(*SOUND_COVERAGE, color="#009e73", alpha=0.12, lw=0)
        offsets = np.linspace(-0.3, 0.3, len(wide.columns) + 2)[1:-1]
        for offset, (name, style) in zip(offsets, styles(wide.columns).items(), strict=True):
            places, own = np.arange(len(order)) + offset, " " + shortened(name)
            plot.axes.plot(wide[name], places, "o", color=style["color"], ms=5, label=own)
        plot.axes.set_yticks(range(len(order)), order)
        plot.axes.invert_yaxis()
        if relative:
            plot.axes.set_xscale("log")
            return plot.finish("scenario regret", "An agent at 1 lost least in that scenario.")
        return plot.finish("scenario coverage", "At the horizon. The band is 0.85 to 0.97.")
