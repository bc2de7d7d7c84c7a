"""A stored agent's figures over time."""

from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.reports.page import ReportFigure
from thompsonlab.reports.plots import GUIDE, Canvas, canvas, shortened, styles
from thompsonlab.serving.store.activity import Activity

MOST_ARMS = 8


def utc(seconds: Any) -> Any:
    """Seconds since 1970 as dates."""
    return pd.to_datetime(seconds, unit="s")


def figures(activity: Activity, prefix: str) -> list[ReportFigure]:
    """The plots of traffic, beliefs and waiting decisions, where there is data for them."""
    arms = list(activity.arms.nlargest(MOST_ARMS, "decisions").index)
    arm_styles: dict[Any, dict[str, Any]] = {
        arm: style | {"marker": ".", "label": f" {shortened(str(arm))}"}
        for arm, style in zip(arms, styles(map(repr, arms)).values(), strict=True)
    }
    found = []
    label, at = ("time (UTC)", utc) if activity.dates else ("time", np.asarray)
    totals = activity.traffic.groupby("time")[["decisions", "waiting"]].sum()
    if len(totals):
        with canvas(label, "share of decisions (%)") as plot:
            for arm, style in arm_styles.items():
                rows = activity.traffic[activity.traffic["arm"] == arm].set_index("time")
                counts = rows["decisions"].reindex(totals.index, fill_value=0)
                plot.axes.plot(at(totals.index), 100 * counts / totals["decisions"], **style)
            plot.axes.set_ylim(-2, 102)
            caption = "How the traffic has been split."
            found.append(_finish(plot, activity, f"{prefix}traffic", caption))
    if len(activity.beliefs):
        with canvas(label, "mean reward") as plot:
            for arm, style in arm_styles.items():
                rows = activity.beliefs[activity.beliefs["arm"] == arm]
                plot.axes.plot(at(rows["time"]), rows["mean"], **style)
                plot.band(at(rows["time"]), rows["low"], rows["high"], style["color"])
                if len(rows) == 1:  # a band over one time has no width
                    plot.axes.vlines(at(rows["time"]), rows["low"], rows["high"], style["color"])
            caption = "The agent's beliefs, with 90% intervals."
            found.append(_finish(plot, activity, f"{prefix}beliefs", caption))
    if len(totals):
        with canvas(label, "decisions") as plot:
            plot.axes.plot(at(totals.index), totals["decisions"], marker=".", label="made")
            plot.axes.plot(at(totals.index), totals["waiting"], marker=".", label="still waiting")
            plot.axes.set_ylim(0, 1.05 * np.max(totals["decisions"]))
            caption = "The decisions made in each stretch of time, and those with no reward yet."
            found.append(_finish(plot, activity, f"{prefix}waiting", caption))
    return found


def _finish(plot: Canvas, activity: Activity, name: str, caption: str) -> ReportFigure:
    from matplotlib.dates import ConciseDateFormatter

    for time in activity.warned:
        plot.axes.axvline(utc(time) if activity.dates else time, **GUIDE)
    if activity.dates:
        axis = plot.axes.xaxis
        axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    caption += " A vertical line marks a warning." * bool(activity.warned)
    return plot.finish(name, caption)
