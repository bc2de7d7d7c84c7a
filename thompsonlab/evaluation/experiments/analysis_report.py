"""The words, figures and tables of an experiment's analysis."""

import math

import numpy as np
import pandas as pd

from thompsonlab.evaluation.experiments.readout import MAX_TRAFFIC_FACTOR, Readout
from thompsonlab.evaluation.experiments.traffic import sample_ratio_mismatch
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import Canvas, canvas, shortened, styles

MOST_PLOTTED = 10


def finding(result: Readout) -> list[str]:
    """Who is winning, by how much, and whether to stop."""
    arms, control, metric = (
        result.arms,
        _quoted(result.control),
        f"“{result.experiment.metric.name}”",
    )
    others = arms.drop(index=result.control)
    harmed = sorted(
        {a for t in result.guardrails.values() for a in t.index[t["status"] == "harmed"]}
    )
    vetoes = (
        [f"{listed([*map(_quoted, harmed)])} harmed a guardrail, and cannot win."] if harmed else []
    )
    if result.winner == result.control:
        return [
            f"Stop, and keep {control}: no variant that may win comes up to its {metric}.",
            *vetoes,
        ]
    if result.stop and result.winner is None:
        return [
            f"Stop: no variant lifts {metric} by as much as {result.rule.margin:.1%} over "
            f"{control}.",
            *vetoes,
        ]
    leader = result.winner or others.drop(index=harmed)["probability_best"].idxmax()
    row = arms.loc[leader]
    if math.isnan(row["lift"]):
        return [
            f"Keep going: there is no {metric} yet in a period that {control} shared with a "
            "variant."
        ]
    lift = (
        f"changes {metric} per visitor by {_percent(row['lift'])} against {control} ({_range(row)})"
    )
    shrunk = (
        [f"Past experiments suggest expecting {_percent(row['shrunk_lift'])}."]
        if "shrunk_lift" in row
        else []
    )
    if result.winner is not None:
        return [f"Stop: {_quoted(leader)} wins. It {lift}.", *shrunk, *vetoes]
    unproven = [
        f"“{name}”" for name, t in result.guardrails.items() if t["status"][leader] == "open"
    ]
    if row["low"] <= 0:
        why = "That may still be chance."
    elif unproven:
        why = f"That is real, but it is not yet shown to spare {listed(unproven)}."
    else:
        why = "That is real, but another variant may be better still."
    return [
        "Keep going: there is no winner yet. "
        f"The leading variant, {_quoted(leader)}, {lift}. {why}",
        *shrunk,
        *vetoes,
        _time_left(result),
    ]


def warnings(result: Readout) -> list[str]:
    """A sample ratio mismatch, and missing variances or times."""
    experiment, messages = (
        result.experiment,
        sample_ratio_mismatch(result.experiment, result.planned),
    )
    if guessed := [
        f"“{m.name}”" for m in (experiment.metric, *experiment.guardrails) if m.squares is None
    ]:
        messages.append(
            f"The table does not tell how much {listed(guessed)} varies between visitors, so that "
            "is learned from how its rows differ, and intervals are wider. Add a column of the "
            f"sum of each visitor's square, such as “{guessed[0][1:-1]}_squares”."
        )
    if len(experiment.times) == 1 and experiment.columns["time"] is None:
        messages.append(
            "The table has no column of times, so all of it is one period. If the split changed "
            "while the experiment ran, the lifts may be wrong; name the column with --time."
        )
    return messages


def table(result: Readout) -> pd.DataFrame:
    """A row for each arm, the likeliest best first."""
    arms = result.arms.sort_values("probability_best", ascending=False, kind="stable")
    shown = {
        "arm": [shortened(arm) for arm in arms.index],
        "visitors": arms["visitors"],
        "mean": arms["mean"],
    }
    shown["lift"] = [
        "control" if arm == result.control else _percent(row) for arm, row in arms["lift"].items()
    ]
    shown[f"{1 - result.rule.alpha:.0%} interval"] = [
        "" if arm == result.control else _range(row) for arm, row in arms.iterrows()
    ]
    chances = arms["probability_best"].map("{:.1%}".format)
    shown["chance best"] = chances.replace({"100.0%": ">99.9%", "0.0%": "<0.1%"})
    shown["next share"] = arms["share"].map("{:.1%}".format)
    return pd.DataFrame(shown).reset_index(drop=True)


def sections(result: Readout) -> list[Section]:
    """Lift over time, the tables and the method."""
    caption = (
        "A mean is for one visitor, had the arm been shown to all the traffic. The chance of being "
        "best guides the split, and is no rule for stopping."
        + " The next shares apply only if you let the experiment go on."
        * result.stop
    )
    guardrails = [
        {
            "guardrail": name,
            "limit": _percent(result.tolerances[name]),
            "arm": arm,
            "change": _percent(row["lift"]),
            "interval": _range(row),
            "status": row["status"],
        }
        for name, found in result.guardrails.items()
        for arm, row in found.drop(index=result.control).iterrows()
    ]
    tables = [
        ReportTable(table(result), caption),
        *[ReportTable(pd.DataFrame(guardrails))] * bool(guardrails),
    ]
    return [
        Section("Lift over time", figures=[_lift(result), _traffic(result)]),
        Section("Arms", tables=tables),
        _method(result),
    ]


def _time_left(result: Readout) -> str:
    if result.visitors_left is None:
        remedy = (
            "give a larger --margin"
            if result.rule.margin
            else "give --margin, a lift too small to matter,"
        )
        return (
            f"Even {MAX_TRAFFIC_FACTOR} times the traffic may not settle it; {remedy} to end "
            "sooner."
        )
    days = "" if result.days_left is None else f", or {math.ceil(result.days_left):,} day(s)"
    rounded = float(f"{result.visitors_left:.2g}")
    return f"If the estimates hold, it needs about {rounded:,.0f} more visitors{days}."


def _lift(result: Readout) -> ReportFigure:
    (periods, lifts), arms = result.history(), list(result.experiment.arms)
    shown = list(
        result.arms.drop(index=result.control).nlargest(MOST_PLOTTED, "probability_best").index
    )
    lifts = 100 * np.minimum(lifts, 1e3)
    last = lifts[-1][:, [arms.index(arm) for arm in shown]]
    limit = np.clip(1.5 * np.nanmax(np.abs(np.append(last[last < 1e5], 1))), 1, 300)
    with canvas(_time_label(result), f"lift over {shortened(result.control, 20)} (%)") as plot:
        for arm, style in styles(arms).items():
            if arm in shown:
                value, low, high = lifts[:, :, arms.index(arm)].T
                plot.curve(
                    arm, times := _times(result)[periods], value, 0 * value, marker=".", **style
                )
                plot.axes.fill_between(times, low, high, color=style["color"], alpha=0.13, lw=0)
        plot.axes.axhline(0, color="#555555", linewidth=0.8)
        plot.axes.set_ylim(-min(limit, 100), limit)
        plot.axes.locator_params("x", integer=True)
        return plot.finish(
            "lift", "The estimates and intervals as they stood. A band clear of 0 is a real change."
        )


def _traffic(result: Readout) -> ReportFigure:
    visitors = result.experiment.visitors
    shares = 100 * visitors / np.maximum(visitors.sum(1, keepdims=True), 1)
    with canvas(_time_label(result), "share of the visitors (%)") as plot:
        _lines(plot, result, shares)
        plot.axes.set_ylim(0, 1.1 * shares.max())
        plot.axes.locator_params("x", integer=True)
        return plot.finish("traffic", "How the traffic was split in each period.")


def _lines(plot: Canvas, result: Readout, values: np.ndarray) -> None:
    for place, (arm, style) in enumerate(styles(result.experiment.arms).items()):
        if place <= MOST_PLOTTED:
            marker = "." if len(values) < 50 else ""
            plot.curve(
                arm, _times(result), values[:, place], np.zeros(len(values)), marker=marker, **style
            )


def _times(result: Readout) -> np.ndarray:
    times = result.experiment.times
    return times - np.floor(times[0]) + 1 if result.experiment.dated else times


def _time_label(result: Readout) -> str:
    experiment = result.experiment
    if not experiment.dated:
        return shortened(experiment.columns["time"] or "row")
    return f"day, from {pd.Timestamp(experiment.times[0], unit='D'):%Y-%m-%d}"


def _method(result: Readout) -> Section:
    experiment, settings = result.experiment, result.settings
    used = [f"“{name}” as {role}" for role, name in experiment.columns.items() if name]
    paragraphs = [
        f"The table was read with {listed(used)}, and makes {len(experiment.times):,} period(s). "
        "Arms are compared within periods, so a cycle, a trend or a changing split does not bias "
        "a lift. Each visitor must count once, be assigned at random, and have their outcome "
        "under the date of the visit. A lift is taken to be the same share in every period.",
        f"The intervals are confidence sequences. With probability {1 - result.rule.alpha:.0%}, "
        "they all hold at every look, so you may stop whenever you like. They rest on a normal "
        "approximation, which is cautious while conversions are few. A variant wins once it "
        f"clearly beats the control, no other can beat it by more than {result.rule.margin:.1%}, "
        "and it is shown to keep every guardrail.",
        f"The next split is by {settings['method']}, with at least {settings['floor']:.1%} for "
        "each arm.",
    ]
    if result.mean_delay is not None:
        paragraphs.append(
            f"Conversions come {number(result.mean_delay)} {'days ' * experiment.dated}late on "
            "average, by an exponential fit, and the means include those still to come."
        )
    if result.prior_sd is not None:
        paragraphs.append(
            "The shrunk lifts, the chances and the split take variants' log effects to have an "
            f"sd of {result.prior_sd:.3f}, as in past experiments. The intervals and the verdict "
            "do not."
        )
    return Section("Method and assumptions", paragraphs)


def _quoted(arm: str) -> str:
    return f"“{shortened(arm, 60)}”"


def _percent(share: float) -> str:
    return "–" if math.isnan(share) else "any gain" if math.isinf(share) else f"{share:+.1%}"


def _range(row: pd.Series) -> str:
    return f"{_percent(row['low'])} to {_percent(row['high'])}"
