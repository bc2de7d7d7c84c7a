"""The figures of an audit's report."""

from collections.abc import Mapping

import numpy as np

from thompsonlab.evaluation.quality import mixing
from thompsonlab.evaluation.quality.gaps import FALSE_ALARM, MEAN_TOLERANCE, SD_TOLERANCE
from thompsonlab.evaluation.quality.ranks import Ranks
from thompsonlab.evaluation.quality.verdict import JudgedSamplers
from thompsonlab.reports.page import ReportFigure
from thompsonlab.reports.plots import COLOURS, Canvas, canvas, shortened, styles

MOST_DOTS = 500  # in a row, before they are drawn as an image
SHADE = "#dfe5ec"
SHOWN_CHAINS, SHOWN_DRAWS, RANK_BINS = 4, 250, 10


def accuracy(result: JudgedSamplers) -> list[ReportFigure]:
    """Each sampler's error and speed."""
    drawn = _finite_draws(result)
    verdicts = result.verdicts.values()
    speed = [_speed(result)] if sum(each.ess_per_second > 0 for each in verdicts) > 1 else []
    if not drawn or result.reference.fault is not None:
        return speed
    choices = [_choices(result)] if any("choice" in verdict.errors for verdict in verdicts) else []
    return [_errors(result, drawn), _marginal(result, drawn), *speed, *choices]


def chains(result: JudgedSamplers) -> list[ReportFigure]:
    """Trace and rank plots of each sampler's slowest parameter."""
    slowest = {
        name: (int(result.judge.judged[v.mixing.ess_bulk.argmin()]), v.draws.values)
        for name, v in result.verdicts.items()
        if v.mixing is not None and v.draws is not None
    }
    if not slowest:
        return []
    size = {"height": 0.6 + 0.85 * len(slowest), "panels": (len(slowest), 1)}
    with canvas("Draw", **size) as traces, canvas("Rank among all chains' draws", **size) as ranks:  # type: ignore[arg-type]
        panels = zip(slowest.items(), traces.figure.axes, ranks.figure.axes, strict=True)
        for (name, (at, values)), trace, rank in panels:
            places = mixing.ranks(values[..., at]) / values[..., 0].size
            for chain, colour in enumerate(COLOURS[: min(SHOWN_CHAINS, len(values))]):
                trace.plot(values[chain, :SHOWN_DRAWS, at], color=colour, linewidth=0.5)
                densities, edges = np.histogram(places[chain], RANK_BINS, (0, 1), True)
                rank.stairs(densities, edges, baseline=None, color=colour)
            rank.set_ylim(0, max(2, rank.get_ylim()[1]))
            title = f"{shortened(name)}: {shortened(result.problem.names[at])}"
            for panel in (trace, rank):
                panel.set_title(title, fontsize=9, loc="left", pad=2)
                panel.tick_params(labelsize=8, labelbottom=name == list(slowest)[-1])
        of_traces = "The first draws of each sampler's slowest parameter, a colour a chain."
        of_ranks = "Rank plots of the same parameters. Chains that mix give flat lines at 1."
        return [traces.finish("traces", of_traces), ranks.finish("ranks", of_ranks)]


def calibration(result: JudgedSamplers, ranked: Mapping[str, Ranks]) -> ReportFigure:
    """Each sampler's worst ECDF of ranks, less the uniform one."""
    style_of = styles(result.verdicts)
    with canvas("Rank of the truth, as a share", "ECDF minus uniform") as plot:
        some = max(ranked.values(), key=lambda found: len(found.names))
        levels = np.r_[0, some.levels, 1]
        plot.axes.fill_between(levels, *(np.r_[0, e, 1] - levels for e in some.band), color=SHADE)
        for name, found in ranked.items():
            error = np.r_[0, found.ecdf[found.worst], 1] - levels
            plot.curve(name, levels, error, **style_of[name])
        return plot.finish(
            "calibration",
            "Each sampler's worst quantity, among the parameters and the log likelihood. An exact "
            f"sampler stays in the band at least {1 - FALSE_ALARM:.0%} of the time.",
        )


def _finite_draws(result: JudgedSamplers) -> dict[str, np.ndarray]:
    verdicts = result.verdicts.items()
    return {name: v.draws.pooled for name, v in verdicts if v.draws and v.mixing is not None}


def _errors(result: JudgedSamplers, drawn: dict[str, np.ndarray]) -> ReportFigure:
    judge, style_of = result.judge, styles(result.verdicts)
    with canvas("Error of the mean, in sds", panels=(1, 2)) as plot:
        means, sds = plot.figure.axes
        for place, (name, pooled) in enumerate(drawn.items()):
            values = judge.whitening.marginally(judge.of_judged(pooled))
            heights = place + np.linspace(-0.25, 0.25, len(judge.names) + 2)[1:-1]
            style = {"s": 9, "color": style_of[name]["color"], "linewidths": 0, "zorder": 3}
            style["rasterized"] = len(heights) > MOST_DOTS
            means.scatter(values.mean(0), heights, **style)
            sds.scatter(values.std(0) - 1, heights, **style)
        for panel, tolerance in ((means, MEAN_TOLERANCE), (sds, SD_TOLERANCE)):
            panel.axvspan(-tolerance, tolerance, color=SHADE)
            labels = [shortened(name, 20) if panel is means else "" for name in drawn]
            panel.set_yticks(range(len(drawn)), labels)
            panel.set_ylim(len(drawn) - 0.5, -0.5)
        sds.set_xlabel("Relative error of the sd")
        return plot.finish("errors", "A dot for each parameter. The band is the tolerance.")


def _marginal(result: JudgedSamplers, drawn: dict[str, np.ndarray]) -> ReportFigure:
    distances = [result.verdicts[name].errors["distribution"] for name in drawn]
    worst = max(distances, key=lambda gap: gap.error)
    at, style_of = list(result.problem.names).index(worst.where), styles(result.verdicts)
    truth = result.reference.draws.pooled[:, at]
    low, high = np.quantile(truth, [0.002, 0.998])
    edges = np.linspace(low - (high - low) / 8, high + (high - low) / 8, 33)
    middles = (edges[1:] + edges[:-1]) / 2

    def density(values: np.ndarray) -> np.ndarray:
        return np.histogram(values, edges)[0] / len(values) / np.diff(edges)

    with canvas(shortened(worst.where), "Density") as plot:
        plot.axes.fill_between(middles, density(truth), color=SHADE, label="reference")
        for name, values in drawn.items():
            plot.curve(name, middles, density(values[:, at]), **style_of[name])
        plot.axes.set_ylim(0, min(plot.axes.get_ylim()[1], 2.5 * density(truth).max()))
        caption = "The parameter on which some sampler is furthest from the reference."
        return plot.finish("marginal", caption)


def _speed(result: JudgedSamplers) -> ReportFigure:
    speeds = {n: v.ess_per_second for n, v in result.verdicts.items() if v.ess_per_second > 0}
    with canvas("Smallest effective sample size a second") as plot:
        style_of = styles(result.verdicts)
        for place, (name, speed) in enumerate(speeds.items()):
            colour = style_of[name]["color"]
            fill = colour if result.verdicts[name].passed else "white"
            plot.axes.plot(speed, place, "o", color=colour, markerfacecolor=fill, ms=9, mew=1.6)
        plot.label_rows([shortened(name, 20) for name in speeds])
        plot.axes.set_xscale("log")
        powers = np.log10(list(speeds.values()))
        plot.axes.set_xlim(10 ** np.floor(powers.min() - 0.1), 10 ** np.ceil(powers.max() + 0.1))
        caption = "Speed, with warm-up. A hollow dot failed, so its speed buys nothing."
        return plot.finish("speed", caption)


def _choices(result: JudgedSamplers) -> ReportFigure:
    gaps = {name: v.errors["choice"] for name, v in result.verdicts.items() if "choice" in v.errors}
    with canvas("Decisions unlike exact Thompson sampling (%)") as plot:
        _bars(plot, result, {name: 100 * gap.error for name, gap in gaps.items()})
        floors = [100 * gap.noise_floor for gap in gaps.values()]
        plot.axes.plot(floors, range(len(gaps)), "k|", markersize=14, label="noise floor")
        caption = "The total variation between a sampler's arm probabilities and the exact ones."
        return plot.finish("choices", caption)


def _bars(plot: Canvas, result: JudgedSamplers, lengths: dict[str, float]) -> None:
    style_of = styles(result.verdicts)
    for place, (name, length) in enumerate(lengths.items()):
        colour, passed = style_of[name]["color"], result.verdicts[name].passed
        plot.axes.barh(place, length, 0.6, color=colour, edgecolor=colour, fill=passed, lw=1.4)
    plot.label_rows([shortened(name, 20) for name in lengths])
