"""The figures of a comparison's report."""

import numpy as np

from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.evaluation.statistics import standard_error
from thompsonlab.reports.page import ReportFigure, listed
from thompsonlab.reports.plots import GUIDE, Canvas, canvas, shortened, styles

FEWEST_TRIALS = 30  # behind a point of the reliability plot
OFF_SCALE = 2.5  # an agent with this many times the median regret would flatten the others


def regret(result: Ranking) -> ReportFigure:
    """Cumulative regret over time."""
    shown, note = _on_scale(result)
    with canvas("trials", f"cumulative regret ({result.study.unit})") as plot:
        for name, style in styles(result.agents).items():
            runs = np.pad(result.agents[name].played.curves["regret"], [(0, 0), (1, 0)])
            trials = np.r_[0, result.study.plan().trials_at_points]
            plot.curve(name, trials, runs.mean(0), standard_error(runs), **style)
        top = 1.15 * result.agents[shown[-1]].regret.mean()
        plot.axes.set(xlim=(0, result.study.horizon), ylim=(0, top or 1))
        caption = f"Mean regret, with one standard error. Lower is better.{note}"
        return plot.finish("regret", caption)


def differences(result: Ranking) -> ReportFigure:
    """Paired differences from the leader."""
    shown, note = _on_scale(result)
    label = f"regret over the leader ({result.study.unit})"
    with canvas(label, height=_height(shown)) as plot:
        for row, colour in enumerate(_rows(plot, result, shown)):
            gap = result.figures(shown[row])["regret_over_best"]
            plot.axes.plot([gap["low"], gap["high"]], [row, row], color=colour, linewidth=2)
            plot.axes.plot(gap["mean"], row, "o", color=colour)
        plot.axes.axvline(0, **GUIDE)
        caption = f"Paired differences on the same tasks, with 95% intervals.{note}"
        return plot.finish("differences", caption)


def spread(result: Ranking) -> ReportFigure:
    """Every run's final regret."""
    shown, note = _on_scale(result)
    with canvas(f"regret of a run ({result.study.unit})", height=_height(shown)) as plot:
        for row, colour in enumerate(_rows(plot, result, shown)):
            plot.axes.boxplot(
                result.agents[shown[row]].regret,
                positions=[row],
                orientation="horizontal",
                whis=(10, 90),
                widths=0.55,
                manage_ticks=False,
                patch_artist=True,
                boxprops={"facecolor": (colour, 0.45), "edgecolor": colour},
                medianprops={"color": "black"},
                flierprops={"marker": ".", "markersize": 3, "markeredgecolor": colour},
            )
        caption = f"Boxes hold half the runs; dots are the best and worst tenth.{note}"
        return plot.finish("spread", caption)


def cost(result: Ranking) -> ReportFigure:
    """Time per decision."""
    names = list(result.agents)
    with canvas("time for a decision (µs)", height=_height(names)) as plot:
        times = [1e6 * result.figures(name)["seconds_per_decision"] for name in names]
        plot.axes.scatter(times, range(len(names)), color=_rows(plot, result, names), zorder=3)
        plot.axes.grid(axis="y", visible=True)
        decades = np.floor(np.log10(min(times) / 1.5)), np.ceil(np.log10(max(times) * 1.2))
        plot.axes.set(xscale="log", xlim=np.power(10, decades))
        caption = "The cost of deciding and learning, with many runs side by side."
        return plot.finish("cost", caption)


def coverage(result: Ranking) -> ReportFigure:
    """Coverage of 90% intervals as data accrue."""
    with canvas("trials seen", "share of 90% intervals that hold the truth") as plot:
        _by_checkpoint(plot, result, "coverage")
        plot.axes.axhline(0.9, **GUIDE)
        caption = "A calibrated agent stays on the line at 0.9. Below it is overconfident."
        return plot.finish("coverage", caption)


def width(result: Ranking) -> ReportFigure:
    """Width of 90% intervals as data accrue."""
    with canvas("trials seen", f"width ({result.study.unit} a trial)") as plot:
        _by_checkpoint(plot, result, "width")
        plot.axes.set_ylim(bottom=0)
        caption = "Mean width of 90% intervals. Narrow is good only where they also cover."
        return plot.finish("width", caption)


def reliability(result: Ranking) -> ReportFigure:
    """How often the chosen arm paid, against the rate that was predicted for it."""
    with canvas("predicted rate, before the reward was seen", "share that paid") as plot:
        plot.axes.plot([0, 1], [0, 1], **GUIDE)
        for name, style in styles(result.agents).items():
            if "predictions" in (curves := result.agents[name].played.curves):
                bins = curves["predictions"].sum(0)
                trials, predicted, clicks, _ = bins[bins[:, 0] >= FEWEST_TRIALS].T
                paid = clicks / trials
                error = np.sqrt(paid * (1 - paid) / trials)
                plot.curve(name, predicted / trials, paid, error, marker=".", **style)
        return plot.finish(
            "reliability",
            "No row's true rate is known, so each prediction is set against what was then paid. A "
            "calibrated agent stays on the diagonal.",
        )


def _by_checkpoint(plot: Canvas, result: Ranking, measure: str) -> None:
    checkpoints = result.study.plan().trials_at_checkpoints
    places = np.arange(len(checkpoints))
    for name, style in styles(result.agents).items():
        if measure in (curves := result.agents[name].played.curves):
            runs = curves[measure][..., LEVELS.index(0.9)]
            plot.curve(name, places, runs.mean(0), standard_error(runs), marker=".", **style)
    plot.axes.set_xticks(places, [f"{trials:,}" for trials in checkpoints])


def _on_scale(result: Ranking) -> tuple[list[str], str]:
    """The agents that set a figure's scale, and a caption's note on the rest."""
    means = {name: agent.regret.mean() for name, agent in result.agents.items()}
    limit = OFF_SCALE * np.median(list(means.values()))
    outliers = [name for name, mean in means.items() if mean > limit]
    note = f" Off the scale: {listed(outliers)}." if outliers else ""
    return [name for name in means if name not in outliers], note


def _rows(plot: Canvas, result: Ranking, names: list[str]) -> list[str]:
    """Give each name a row, the first on top, and return their colours."""
    plot.label_rows([shortened(name, 26) for name in names])
    by_name = styles(result.agents)
    return [by_name[name]["color"] for name in names]


def _height(names: list[str]) -> float:
    return max(2.0, 0.9 + 0.3 * len(names))
