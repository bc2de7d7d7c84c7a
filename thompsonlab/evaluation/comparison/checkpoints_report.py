"""Sample quality beside regret and cost, in a comparison's report."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed
from thompsonlab.reports.plots import canvas, shortened, styles

HEADING = "Sample quality"
VARIATION, FLOOR, COST = "choice TV (%)", "noise floor (%)", "µs a decision"
MARKERS = "osD^vP<>Xh"


class Quality(NamedTuple):
    """One agent's sampler against an exact posterior.

    Attributes:
        trials: (checkpoints,) How many had been played.
        variation: (runs, checkpoints) The total variation of its choices from the exact ones. NaN
            where the reference failed its own checks.
        floor: The same for an exact sampler, from the noise of the estimate alone.
        own_model: The posterior is its own model's, and not the one under the study's true prior.
    """

    trials: np.ndarray
    variation: np.ndarray
    floor: np.ndarray
    own_model: bool


def appendix(
    result: Ranking,
    measured: Mapping[str, Quality],
    skipped: Mapping[str, str],
    tries: int,
    slates: int,
) -> Appendix:
    """The sentence, the section and the summary's "sample_quality" and "not_audited"."""
    notes = not_audited(skipped)
    for name, quality in measured.items():
        if missing := int(np.isnan(quality.variation).sum()):
            notes.append(f"For {name}, {missing} checkpoint(s) could not be measured.")
    if learned := [name for name, quality in measured.items() if not quality.own_model]:
        notes.append(
            f"For {listed(learned)}, the model has no exact posterior, so the reference is the "
            "posterior under the study's true prior. That counts the model's error too."
        )
    summary = {
        "sample_quality": {name: _summary(quality) for name, quality in measured.items()},
        "not_audited": dict(skipped),
    }
    if not measured:
        return Appendix(sections=[Section(HEADING, notes)], summary=summary)

    table = pd.DataFrame(
        {
            "agent": name,
            "reference": _reference(quality),
            VARIATION: 100 * np.nanmean(quality.variation),
            FLOOR: 100 * np.nanmean(quality.floor),
            "regret": (own := result.figures(name))["regret"],
            "± se": own["regret_se"],
            COST: 1e6 * own["seconds_per_decision"],
        }
        for name, quality in measured.items()
    )
    method = (
        f"The first {len(next(iter(measured.values())).variation)} runs were replayed. At each "
        f"checkpoint the sampler made its next round's draw {tries:,} times from the state that it "
        f"was in, for the arms of {slates} coming rounds, before any exploration scale. Choice TV "
        "is the total variation between those choices and exact Thompson sampling's, under the "
        "agent's own model and history: the share of decisions that differ. A short chain scores "
        "badly when its next draw depends on its last, even if it is right in the long run."
    )
    figures = [
        _against(result, table, VARIATION, "regret"),
        _against(result, table, COST, VARIATION),
        _against(result, table, COST, "regret"),
        _over_time(measured),
    ]
    best, worst = table.loc[table[VARIATION].idxmin()], table.loc[table[VARIATION].idxmax()]
    others = f", and {best['agent']} in {best[VARIATION]:.1f}%" * (len(table) > 1)
    finding = (
        f"{worst['agent']} departed from exact Thompson sampling in {worst[VARIATION]:.1f}% of "
        f"decisions{others}; noise alone gives about {table[FLOOR].mean():.1f}%."
    )
    section = Section(HEADING, [method, *notes], figures, [ReportTable(table)])
    return Appendix([finding], [section], summary)


def not_audited(reasons: Mapping[str, str]) -> list[str]:
    """A sentence for each agent that was left out."""
    return [f"{name} was not audited. {why}" for name, why in reasons.items()]


def _reference(quality: Quality) -> str:
    return "own model" if quality.own_model else "true prior"


def _summary(quality: Quality) -> dict[str, Any]:
    return {
        "total_variation": float(np.nanmean(quality.variation)),
        "noise_floor": float(np.nanmean(quality.floor)),
        "reference": _reference(quality),
        "trials": quality.trials,
        "by_run_and_checkpoint": quality.variation,
    }


def _against(result: Ranking, table: pd.DataFrame, x: str, y: str) -> ReportFigure:
    style_of, rows = styles(result.agents), table.set_index("agent")
    with canvas(x, y) as plot:
        for place, (name, row) in enumerate(rows.iterrows()):
            style = {"color": style_of[str(name)]["color"], "marker": MARKERS[place % len(MARKERS)]}
            plot.axes.plot(row[x], row[y], linestyle="", label=" " + shortened(str(name)), **style)
            if y == "regret":
                plot.axes.errorbar(row[x], row[y], row["± se"], color=style["color"], linewidth=1)
        series = _step_series(result, list(rows.index))
        for names in series:
            plot.axes.plot(rows[x][names], rows[y][names], color="#9aa3b0", linewidth=1, zorder=1)
        if x == COST:
            plot.axes.set_xscale("log")
            low, high = np.log10(rows[x].min() / 1.2), np.log10(rows[x].max() * 1.2)
            plot.axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
        if VARIATION in (x, y):
            mark = plot.axes.axvline if x == VARIATION else plot.axes.axhline
            mark(rows[FLOOR].mean(), color="black", linestyle=":", linewidth=1, label="noise floor")
        words = {VARIATION: "sampling error", COST: "cost", "regret": "regret"}
        return plot.finish(
            f"{y} by {x}",
            f"{words[y].capitalize()} against {words[x]}."
            + " Bars are one standard error." * (y == "regret")
            + " A grey line joins one method's numbers of steps a round." * bool(series),
        )


def _step_series(result: Ranking, names: list[str]) -> list[list[str]]:
    """Agents that differ only in their steps a round, each group in order of those."""
    groups: dict[str, list[tuple[int, str]]] = {}
    for name in names:
        settings = dict(result.settings["agents"][name])
        if (steps := settings.pop("steps", None)) is not None:
            groups.setdefault(repr(settings), []).append((steps, name))
    return [[name for _, name in sorted(group)] for group in groups.values() if len(group) > 1]


def _over_time(measured: Mapping[str, Quality]) -> ReportFigure:
    style_of = styles(measured)
    with canvas("trials", VARIATION) as plot:
        for name, quality in measured.items():
            means = 100 * np.ma.masked_invalid(quality.variation).mean(0).filled(np.nan)
            plot.curve(name, quality.trials, means, marker=".", **style_of[name])
        plot.axes.set_ylim(0, None)
        return plot.finish("sampling-error", "Sampling error as the history grows.")
