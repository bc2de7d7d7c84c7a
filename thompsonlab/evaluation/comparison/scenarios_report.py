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
KEYS = "regret", "regret_se", "coverage", "log_loss", "calibration_error", "seconds_per_run"
WIN_LOSS_CAPTION = (
    "An agent wins where it is clearly ahead of all the others, and loses where it is clearly "
    "behind the leader. The paired comparisons of a scenario share a 5% error rate."
)


def scenario_table(results: Mapping[str, Ranking]) -> pd.DataFrame:
    """A row for each agent in each scenario that it fits."""
    table = pd.DataFrame(
        {
            "scenario": scenario,
            "agent": name,
            "regret": (summary := result.figures(name))["regret"],
            "± se": summary["regret_se"],
            "90% coverage": summary.get("coverage", {}).get("0.9", np.nan),
            "log loss": summary.get("log_loss", np.nan),
        }
        for scenario, result in results.items()
        for name in result.agents
    )
    return table.drop(columns=[name for name in table.columns[-2:] if table[name].isna().all()])


def scenarios_appendix(results: Mapping[str, Ranking]) -> Appendix:
    """The finding, the section and the summary's "scenarios"."""
    if not results:
        return Appendix()
    table = scenario_table(results)
    ranks = win_loss_table(results)
    if "90% coverage" in table:
        by_agent = table.groupby("agent")
        finding = [_coverage_sentence(str(name), rows, [*results]) for name, rows in by_agent]
    else:
        finding = _leader(ranks, len(results))
    about = pd.DataFrame(
        {"scenario": name, "what it is": each.study.about} for name, each in results.items()
    )
    note = f"The sections below this one are of “{next(iter(results))}” alone."
    figures = [_figure(table, each) for each in ("90% coverage", "regret") if each in table]
    scores = ReportTable(table, "Regret is in each scenario's own unit.")
    tables = [ReportTable(ranks, WIN_LOSS_CAPTION), scores, ReportTable(about)]
    section = Section("Every scenario", [note], figures, tables)
    summary = {scenario: _summary(result) for scenario, result in results.items()}
    records = ranks.set_index("agent").to_dict("index")
    return Appendix(finding, [section], {"scenarios": summary, "standings": records})


def win_loss_table(results: Mapping[str, Ranking]) -> pd.DataFrame:
    """Each agent's wins, ties, losses and mean rank over the scenarios, the best first."""
    rows = []
    for result in results.values():
        behind = result.clearly_behind()
        for rank, name in enumerate(result.agents, 1):
            won, lost = rank == 1 and 0 < len(behind) == len(result.agents) - 1, name in behind
            rows.append((name, won, not won and not lost, lost, rank))
    table = pd.DataFrame(rows, columns=["agent", "wins", "ties", "losses", "mean_rank"])
    totals = dict.fromkeys(("wins", "ties", "losses"), "sum") | {"mean_rank": "mean"}
    return table.groupby("agent").agg(totals).sort_values("mean_rank").reset_index()


def _leader(ranks: pd.DataFrame, count: int) -> list[str]:
    return [
        f"Over {count} problems, {row.agent} has the {place} mean rank, {row.mean_rank:.1f}: it "
        f"won {row.wins}, tied {row.ties} and lost {row.losses}."
        for place, row in zip(("best", "next"), ranks.itertuples(), strict=False)
    ]


def _summary(result: Ranking) -> dict[str, Any]:
    figures = {name: result.figures(name) for name in result.agents}
    agents = {name: {k: own[k] for k in KEYS if k in own} for name, own in figures.items()}
    return {"horizon": result.study.horizon, "agents": agents, "failures": dict(result.failures)}


def _coverage_sentence(name: str, rows: pd.DataFrame, scenarios: list[str]) -> str:
    coverage, (low, high) = rows.set_index("scenario")["90% coverage"].dropna(), SOUND_COVERAGE
    parts = [
        f"{words} in {listed(list(coverage.index[wrong]))}"
        for words, wrong in (("overconfident", coverage < low), ("underconfident", coverage > high))
        if wrong.any()
    ]
    if coverage.empty:
        sentence = f"{name} has no intervals"
    elif parts:
        sentence = f"{name} was {', and '.join(parts)}"
    else:
        sentence = (
            f"The 90% intervals of {name} covered {coverage.min():.0%} to {coverage.max():.0%}"
        )
    absent = [each for each in scenarios if each not in set(rows["scenario"])]
    return f"{sentence}; it refused or failed {listed(absent)}." if absent else f"{sentence}."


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
            places, legend = np.arange(len(order)) + offset, " " + shortened(name)
            plot.axes.plot(wide[name], places, "o", color=style["color"], ms=5, label=legend)
        plot.axes.set_yticks(range(len(order)), order)
        plot.axes.invert_yaxis()
        if relative:
            plot.axes.set_xscale("log")
            return plot.finish("scenario regret", "An agent at 1 lost least in that scenario.")
        return plot.finish("scenario coverage", "At the horizon. The band is 0.85 to 0.97.")
