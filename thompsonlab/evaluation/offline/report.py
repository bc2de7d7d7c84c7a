"""The figures, tables and method of a replay's report."""

import math

import numpy as np
import pandas as pd

from thompsonlab.evaluation.offline.comparing import FALSE_LEAD
from thompsonlab.evaluation.offline.intervals import Estimate, effective_units
from thompsonlab.evaluation.offline.rejection import crosses
from thompsonlab.evaluation.offline.verdict import ReplayVerdict
from thompsonlab.evaluation.offline.wording import reading
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import canvas, shortened, styles

HORIZONS = (
    "Values of different horizons cannot be ranked: an agent that learns is still a beginner."
)


def overview(result: ReplayVerdict, horizon: int) -> pd.DataFrame:
    """A row for each agent, and a last one for the policy that made the log."""
    count = len(result.events.rewards)
    rows = [
        {
            "agent": name,
            **agent.estimate._asdict(),
            "effective events": round(agent.weighted.effective_events),
            "method": "rejection replay" if agent.learns else next(iter(agent.estimates)),
            "horizon": horizon if agent.learns else count,
            "over the logged": _briefly(agent.over_logged),
        }
        for name, agent in result.ranked().items()
    ]
    units = round(effective_units(result.events, np.ones(count)))
    logged = {"agent": "(logged policy)", **result.logged._asdict(), "effective events": units}
    return pd.DataFrame(
        [*rows, logged | {"method": "as earned", "horizon": count, "over the logged": "–"}]
    )


def _briefly(gap: Estimate | None) -> str:
    return "–" if gap is None or math.isnan(gap.low) else "{} ({} to {})".format(*map(number, gap))


def sections(result: ReplayVerdict, horizon: int, runs: int) -> list[Section]:
    """The figures, the tables and the method."""
    rows = [
        {
            "agent": name,
            "estimator": "rejection replay" if agent.learns else method,
            **estimate._asdict(),
            "effective events": round(agent.weighted.effective_events),
            "mean weight": float(agent.weighted.weights.mean()),
            "largest weight": float(agent.weighted.weights.max()),
        }
        for name, agent in result.ranked().items()
        for method, estimate in agent.estimates.items()
    ]
    caption = f"{_quantity(result).capitalize()}, with 95% intervals."
    caption += " An agent's first row is its headline."
    figures = [_intervals(result), _overlap(result)]
    note = HORIZONS if len(result.rankings) > 1 else ""
    tables = [_filled(overview(result, horizon), note), *_comparisons(result)]
    return [
        Section("How the log was read", [reading(result.events)]),
        Section("Estimates", [], figures, [*tables, _filled(pd.DataFrame(rows), caption)]),
        *_positions(result),
        _method(result, horizon, runs),
    ]


def _quantity(result: ReplayVerdict) -> str:
    return "mean reward for one event" + " in the first position" * bool(result.events.whole)


def _positions(result: ReplayVerdict) -> list[Section]:
    if result.positions is None:
        return []
    method = (
        "A position's visibility is how often it is seen for each time that the first is. It is "
        "estimated from what the same arms earned in neighbouring positions, weighted by their "
        "propensities. A position's mean also reflects which arms the log put there. No agent's "
        "value depends on the visibilities."
    )
    caption = "Each position as logged, and its visibility with any 95% interval."
    return [Section("Positions", [method], tables=[ReportTable(result.positions, caption)])]


def _filled(frame: pd.DataFrame, caption: str) -> ReportTable:
    """Without its empty columns."""
    return ReportTable(frame.loc[:, (frame.notna() & (frame != "–")).any()], caption)


def _comparisons(result: ReplayVerdict) -> list[ReportTable]:
    rows = [
        {"agent": ranking.leader, "against": name, "gain": value, "low": low, "high": high}
        for ranking in result.rankings
        for name, ((value, low, high), _) in ranking.rivals.items()
        if not math.isnan(low)
    ]
    caption = (
        f"Differences, event by event. The intervals of one agent's rows hold together at "
        f"{1 - FALSE_LEAD:.1%}."
    )
    if any(agent.spread is not None for agent in result.agents.values()):
        caption += (
            " The log's policy changed, so two fixed policies are compared mostly where it tried "
            "both, and a gain need not be the difference of their values."
        )
    return [ReportTable(pd.DataFrame(rows), caption)] if rows else []


def _intervals(result: ReplayVerdict) -> ReportFigure:
    ranked, logged = result.ranked(), result.logged
    with canvas(_quantity(result), height=1.4 + 0.35 * len(ranked)) as plot:
        plot.axes.axvspan(logged.low, logged.high, color="#7f7f7f", alpha=0.18, lw=0)
        for place, (name, style) in enumerate(styles(ranked).items()):
            value, low, high = ranked[name].estimate
            plot.axes.plot([low, high], [place, place], color=style["color"], linewidth=2)
            plot.axes.plot(value, place, "o", color=style["color"])
        plot.label_rows([shortened(name, 24) for name in ranked])
        plot.axes.locator_params("x", nbins=5)
        plot.axes.axvline(logged.value, color="#7f7f7f", lw=1)
        caption = "Estimates, with any 95% intervals. What the log earned is in grey."
        return plot.finish("values", caption)


def _overlap(result: ReplayVerdict) -> ReportFigure:
    count = len(result.events.rewards)
    ranks = np.unique(np.geomspace(1, count, 100).round().astype(int))
    with canvas("events, the heaviest first", "share of the weight", height=2.8) as plot:
        for name, style in styles(result.ranked()).items():
            weights = np.sort(result.agents[name].weighted.weights)[::-1].cumsum()
            shares = weights[ranks - 1] / (weights[-1] or 1)
            plot.curve(name, ranks, shares, **style)
        plot.axes.set_xscale("log")
        caption = "A curve that rises early means that a few events carry the estimate."
        return plot.finish("weights", caption)


def _method(result: ReplayVerdict, horizon: int, runs: int) -> Section:
    paragraphs = [
        "An event's weight is the agent's probability of the logged arm, over the logged "
        "propensity. Every event counts equally in every value. The estimates assume that the "
        "propensities are true, that every eligible arm had a chance, and that a reward depends "
        "only on its own event. The split is checked against the propensities overall, by period "
        "and by segment.",
        "Intervals extend Wilson's to weighted and skewed rewards: they reach further on the side "
        "where a rare, large reward could have been missed, and stay within the rewards' range. "
        "Where users return, their events are summed first, and effective events count users. "
        "One agent is clearly ahead of another if the interval of their difference is above 0, "
        "its value is not the lower, and no check fails.",
    ]
    if not all(agent.learns for agent in result.agents.values()):
        paragraphs.append(
            "A fixed policy gets three estimates. The doubly robust one corrects a ridge "
            "regression for each arm, fitted to earlier events alone."
        )
    if any(agent.learns for agent in result.agents.values()):
        passes = "once" if runs == 1 else f"{runs:,} times"
        paragraphs.append(
            f"An agent that learns passed through the log {passes}, in the order of time and from "
            "its prior. Where it picked the logged arm, it learned the reward with probability "
            "(smallest propensity) / (this one), which gives it the history that it would have "
            f"had live. Its value is its mean reward over its first {horizon:,} decisions."
        )
    blind = [name for name, agent in result.agents.items() if not agent.uses_features]
    if not crosses(result.events):
        paragraphs.append("Context times item features is too wide, so agents saw only the items.")
    elif blind and result.events.columns["features"]:
        paragraphs.append(f"The log has context, which {listed(blind)} ignored.")
    return Section("Method and assumptions", paragraphs)
