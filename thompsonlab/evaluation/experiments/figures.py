"""The figures of an experiment's report."""

import numpy as np
import pandas as pd

from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.evaluation.experiments.readout import Readout
from thompsonlab.reports.page import ReportFigure
from thompsonlab.reports.plots import GUIDE, canvas, shortened, styles

MOST_PLOTTED = 10


def lift_figure(result: Readout) -> ReportFigure:
    """The variants' effects and intervals over time."""
    (times, effects), arms = result.history(), list(result.experiment.arms)
    shown = result.arms.drop(index=result.control).nlargest(MOST_PLOTTED, "probability_best").index
    effects = effects if result.absolute else 100 * effects
    last = np.abs(effects[-1][:, [arms.index(arm) for arm in shown]])
    limit = 1.5 * last[np.isfinite(last)].max(initial=0) or 1
    limit = limit if result.absolute else min(limit, 300)
    effects, times = effects.clip(-100 * limit, 100 * limit), _on_axis(result.experiment, times)
    control = shortened(result.control, 20)
    label = f"difference from {control}" if result.absolute else f"lift over {control} (%)"
    with canvas(_time_label(result.experiment), label) as plot:
        for arm, style in styles(arms).items():
            if arm in shown:
                value, low, high = effects[:, :, arms.index(arm)].T
                plot.curve(arm, times, value, marker=".", **style)
                plot.band(times, low, high, style["color"])
        plot.axes.axhline(0, **GUIDE)
        plot.axes.set_ylim(-limit if result.absolute else -min(limit, 100), limit)
        plot.axes.locator_params("x", integer=True)
        meaning = (
            "A check failed, so they may mislead."
            if result.withheld
            else "A band clear of 0 is a real change."
        )
        return plot.finish("lift", f"The estimates and intervals up to each period. {meaning}")


def traffic_figure(experiment: Experiment) -> ReportFigure:
    """Each arm's share of each period's visitors."""
    times, visitors = experiment.by_period(experiment.counts.clip(0))
    times, visitors = (part[visitors.any(1)] for part in (_on_axis(experiment, times), visitors))
    shares = 100 * visitors / visitors.sum(1, keepdims=True)
    with canvas(_time_label(experiment), "share of the visitors (%)") as plot:
        marker = "." if len(shares) < 50 else ""
        for place, (arm, style) in enumerate(styles(experiment.arms).items()):
            if place <= MOST_PLOTTED:
                plot.curve(arm, times, shares[:, place], marker=marker, **style)
        plot.axes.set_ylim(0, 1.1 * shares.max(initial=1))
        plot.axes.locator_params("x", integer=True)
        return plot.finish("traffic", "How the traffic was split in each period.")


def _on_axis(experiment: Experiment, times: np.ndarray) -> np.ndarray:
    return times - np.floor(experiment.times[0]) + 1 if experiment.dated else times


def _time_label(experiment: Experiment) -> str:
    if not experiment.dated:
        return shortened(experiment.columns["time"] or "row")
    return f"day, from {pd.Timestamp(experiment.times[0], unit='D'):%Y-%m-%d}"
