"""The figures of a sweep, drawn from its table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.reports.page import ReportFigure
from thompsonlab.reports.plots import GUIDE, Canvas, canvas, shortened, styles

SECONDS = "seconds_per_decision"
QUALITY = "total_variation", "excess_joint_log_loss", "joint_log_loss"
QUALITY_CAPTION = "Sample quality, before any exploration scale. Lower is better."
LOGARITHMIC_FROM = 8  # the ratio of the largest value to the smallest
APART = 0.008  # the share of the x axis between two lines' points, so that their intervals show


@dataclass(frozen=True)
class _Layout:
    """A table, its column along the x axis, and those that tell its lines apart."""

    table: pd.DataFrame
    x: str
    lines: Sequence[str]
    runs: int


def value_text(cell: Any) -> str:
    """A swept value of the table in full, or a dash where the agent has no such setting."""
    return "–" if pd.isna(cell) else f"{cell:.12g}" if isinstance(cell, float) else str(cell)


def sweep_figures(
    table: pd.DataFrame, swept: Sequence[str], of_study: Sequence[str], reference: str, study: Study
) -> list[ReportFigure]:
    """Paired differences, regret and any sample quality, against the swept setting.

    Agents whose swept settings have different names share an axis of time instead. Where they have
    one name, time gets a figure of its own.
    """
    own = [name for name in swept if name not in (*of_study, "scenario")]
    problem = [name for name in swept if name not in own]
    by_time = _Layout(table, SECONDS, problem, study.runs)
    if x := next(iter(of_study), own[0] if len(own) == 1 else None):
        layout = _Layout(table, x, [name for name in swept if name != x], study.runs)
    else:
        layout = by_time
    over = f"regret over {shortened(reference, 20)} ({study.unit})"
    paired = "Paired differences in regret, with 95% intervals. Lower is better."
    figures = [
        _figure(layout, "difference", "sweep", over, paired),
        _figure(
            layout, "regret", "regret", f"regret ({study.unit})", "Mean regret, with 95% intervals."
        ),
    ]
    if layout is not by_time and not of_study:
        figures.append(_figure(by_time, "difference", "cost", over, paired))
    for name in (name for name in QUALITY if name in table and table[name].notna().any()):
        words = name.replace("_", " ")
        figures.append(_figure(layout, name, words, words, QUALITY_CAPTION))
    return figures


def _figure(layout: _Layout, y: str, name: str, label: str, caption: str) -> ReportFigure:
    table, x = layout.table, layout.x
    errors = table.get(f"{y}_se", 0.0) * scipy.special.stdtrit(layout.runs - 1, 0.975)
    lines = [_line(row, layout.lines) for row in table.astype(object).to_dict("records")]
    with canvas("seconds a decision" if x == SECONDS else shortened(x), label) as plot:
        points = pd.DataFrame({"x": _places(plot, table[x]), "y": table[y], "error": errors})
        points = points.assign(line=lines).dropna(subset="y")
        style_of = styles(dict.fromkeys(lines))
        if x != SECONDS:
            points["x"] = _dodged(points, plot.axes.get_xscale() == "log")
        for line, own in points.groupby("line", sort=False):
            style = {**style_of[str(line)], "label": " " + shortened(str(line))}
            if own["x"].isna().all():  # it lacks the setting, so it has one result for all values
                mean, error = own[["y", "error"]].iloc[0]
                plot.axes.axhline(mean, linewidth=1.4, **style)
                plot.axes.axhspan(mean - error, mean + error, color=style["color"], alpha=0.1, lw=0)
            else:
                own = own if x == SECONDS else own.sort_values("x")
                plot.axes.plot(own["x"], own["y"], marker="o", ms=4, linewidth=1.4, **style)
                ends = own["y"] - own["error"], own["y"] + own["error"]
                plot.axes.vlines(own["x"], *ends, color=style["color"], linewidth=1.2)
        if y == "difference":
            plot.axes.axhline(0, zorder=1, **GUIDE)
        if y == "total_variation":
            floor = table["noise_floor"].mean()
            plot.axes.axhline(floor, color="black", linestyle=":", linewidth=1, label="noise floor")
            plot.axes.set_ylim(0, 1.1 * max(floor, table[y].max()))
        return plot.finish(name, caption + " A line joins one agent's values." * (x == SECONDS))


def _dodged(points: pd.DataFrame, logarithmic: bool) -> pd.Series:
    places = points["x"].map(np.log) if logarithmic else points["x"]
    order = pd.factorize(points["line"].where(places.notna()))[0]
    shifted = places + APART * (places.max() - places.min()) * (order - order.max(initial=0) / 2)
    return shifted.map(np.exp) if logarithmic else shifted


def _line(row: dict[Any, Any], settings: Sequence[str]) -> str:
    values = [f"{name} = {value_text(row[name])}" for name in settings if not pd.isna(row[name])]
    return ", ".join([row["agent"], *values])


def _places(plot: Canvas, values: pd.Series) -> pd.Series:
    """Set up the x axis, and give each value's place on it: NaN where there is no value."""
    if values.dtype.kind not in "fiu":
        places, names = pd.factorize(values)
        plot.axes.set_xticks(range(len(names)), [shortened(str(name), 16) for name in names])
        return pd.Series(np.where(places < 0, np.nan, places))
    numbers = values.astype(float)
    low, high = numbers.min(), numbers.max()
    if low > 0 and (high >= LOGARITHMIC_FROM * low or values.name == SECONDS):
        plot.axes.set_xscale("log")
    if values.name != SECONDS:
        plot.axes.set_xticks(numbers.dropna().unique())
    elif plot.axes.get_xscale() == "log":
        plot.axes.set_xlim(10 ** np.floor(np.log10(low / 1.2)), 10 ** np.ceil(np.log10(high * 1.2)))
    return numbers
