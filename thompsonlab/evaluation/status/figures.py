"""A stored agent's figures over time."""

from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.reports.page import ReportFigure
from thompsonlab.reports.plots import Canvas, canvas, shortened, styles
from thompsonlab.serving.store.activity import Activity

MOST_ARMS = 8


def utc(seconds: Any) -> Any:
    """Seconds since 1970 as dates."""
    return pd.to_datetime(seconds, unit="s")


def figures(activity: Activity, prefix: str) -> list[ReportFigure]:
    """The plots of traffic, beliefs and waiting decisions, where there is data for them."""
    arms = list(activity.arms.nlargest(MOST_ARMS, "decisions").index)
    arm_styles, found = dict(zip(arms, styles(map(repr, arms)).values(), strict=True)), []
    totals = activity.traffic.groupby("time")[["decisions", "waiting"]].sum()
    if len(totals):
        with canvas("time (UTC)", "share of decisions (%)") as plot:
            for arm, style in arm_styles.items():
                counts = activity.traffic[activity.traffic["arm"] == arm].set_index("time")[
                    "decisions"
                ]
                shares = 100 * counts.reindex(totals.index, fill_value=0) / totals["decisions"]
                plot.axes.plot(
                    utc(totals.index), shares, marker=".", label=f" {shortened(str(arm))}", **style
                )
            plot.axes.set_ylim(-2, 102)
            found.append(
                _finish(plot, activity, f"{prefix}traffic", "How the traffic has been split.")
            )
    if len(activity.beliefs):
        with canvas("time (UTC)", "mean reward") as plot:
            for arm, style in arm_styles.items():
                rows = activity.beliefs[activity.beliefs["arm"] == arm]
                times = utc(rows["time"])
                plot.axes.plot(
                    times, rows["mean"], marker=".", label=f" {shortened(str(arm))}", **style
                )
                plot.axes.fill_between(
                    times, rows["low"], rows["high"], color=style["color"], alpha=0.13, lw=0
                )
            found.append(
                _finish(
                    plot, activity, f"{prefix}beliefs", "The agent's beliefs, with 90% intervals."
                )
            )
    if len(totals):
        with canvas("time of the decision (UTC)", "decisions") as plot:
            plot.axes.plot(utc(totals.index), totals["decisions"], marker=".", label="made")
            plot.axes.plot(utc(totals.index), totals["waiting"], marker=".", label="still waiting")
            plot.axes.set_ylim(0, 1.05 * np.max(totals["decisions"]))
            caption = "The decisions of each stretch of time, and those with no reward yet."
            found.append(_finish(plot, activity, f"{prefix}waiting", caption))
    return found


def _finish(plot: Canvas, activity: Activity, name: str, caption: str) -> ReportFigure:
    from matplotlib.dates import ConciseDateFormatter

    for time, _ in activity.warnings:
        plot.axes.axvline(utc(time), color="#555555", linewidth=0.8)
    plot.axes.xaxis.set_major_formatter(ConciseDateFormatter(plot.axes.xaxis.get_major_locator()))
    return plot.finish(
        name, caption + " A vertical line marks a warning." * bool(activity.warnings)
    )
