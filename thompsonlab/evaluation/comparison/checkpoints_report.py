"""Sample quality beside regret and cost, in a comparison's report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.sample_quality import (
    MOST_EXCESS,
    MOST_RHAT,
    MOST_VARIATION,
    SampleQuality,
)
from thompsonlab.evaluation.comparison.study import Appendix
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import canvas, shortened, styles

HEADING = "Sample quality"
VARIATION, FLOOR, COST = "choice TV (%)", "noise floor (%)", "µs a decision"
EXCESS, OVER_BEST = "excess joint loss", "joint loss over the least"
# The table's columns: each one's key in the summary, and its multiplier.
COLUMNS = {
    VARIATION: ("total_variation", 100),
    FLOOR: ("noise_floor", 100),
    "joint log loss": ("joint_log_loss", 1),
    EXCESS: ("excess_joint_log_loss", 1),
    OVER_BEST: ("joint_log_loss_over_best", 1),
    "marginal log loss": ("marginal_log_loss", 1),
    "ESS": ("ess_bulk", 1),
    "R-hat": ("rhat", 1),
    "coherence": ("coherence", 1),
    COST: ("seconds_per_decision", 1e6),
    "seconds training": ("training_seconds", 1),
}
SECONDARY = ["marginal log loss", "coherence", "seconds training"]
SECONDARY_CAPTION = (
    "The marginal loss is in nats for one outcome. Coherence is a sequence model's drift, so 0 is "
    "best. Training is timed with its compiling, and is done once."
)
OVERCONFIDENT = 0.8  # a coverage of 90% intervals
MARKERS = "osD^vP<>Xh"


def appendix(found: SampleQuality) -> Appendix:
    """The sentences, the sections and the summary's "sample_quality" and "not_audited"."""
    result, figures = found.result, {name: found.figures(name) for name in found.scores}
    summary = {"sample_quality": figures, "not_audited": dict(found.skipped)}
    if not figures:
        return Appendix(sections=[Section(HEADING, not_audited(found.skipped))], summary=summary)
    rows = table(figures)
    losses = OVER_BEST if found.exact is None else EXCESS
    error = VARIATION if found.choices else losses
    errors = {"regret": rows["± se"], losses: [_error(own) for own in figures.values()]}
    pairs = dict.fromkeys([(COST, error), (COST, losses), (error, "regret"), (COST, "regret")])
    plots = [_against(result, rows, x, y, errors.get(y)) for x, y in pairs]
    plots += [_over_time(found)] if found.choices else []
    leads = result.study.headline == "sample quality"
    main = ReportTable(rows.drop(columns=SECONDARY), _caption(found))
    more = ReportTable(rows[["agent", *SECONDARY]], SECONDARY_CAPTION)
    sections = [
        Section(HEADING, (), plots, [main], tables_first=True),
        Section("How sample quality is measured", [*_method(found), *_notes(found)], (), [more]),
    ]
    return Appendix(_advice(found, rows) if leads else _finding(rows, losses), sections, summary)


def table(figures: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each agent of the summary's "sample_quality"."""
    return pd.DataFrame(
        {
            "agent": name,
            "regret": own["regret"],
            "± se": own["regret_se"],
            "90% coverage": own.get("coverage", {}).get("0.9", np.nan),
            **{column: times * own.get(key, np.nan) for column, (key, times) in COLUMNS.items()},
        }
        for name, own in figures.items()
    )


def not_audited(reasons: Mapping[str, str]) -> list[str]:
    """A sentence for each agent that was left out."""
    return [f"{name} was not audited. {why}" for name, why in reasons.items()]


def _error(own: Mapping[str, Any]) -> float:
    return own.get("excess_joint_log_loss_se", own.get("joint_log_loss_over_best_se"))


def _finding(rows: pd.DataFrame, losses: str) -> list[str]:
    if rows[VARIATION].isna().all():
        best = rows.loc[rows[losses].idxmin()]
        return [f"The draws of {best['agent']} had the least joint log loss."] * (len(rows) > 1)
    best, worst = rows.loc[rows[VARIATION].idxmin()], rows.loc[rows[VARIATION].idxmax()]
    others = f", and {best['agent']} in {best[VARIATION]:.1f}%" * (best.name != worst.name)
    return [
        f"{worst['agent']} departed from exact Thompson sampling in {worst[VARIATION]:.1f}% of "
        f"decisions{others}; noise alone gives about {rows[FLOOR].mean():.1f}%."
    ]


def _advice(found: SampleQuality, rows: pd.DataFrame) -> list[str]:
    """The quickest sampler whose draws are as good as exact ones, and why not the others."""
    rows = rows.set_index("agent").sort_values(COST)
    faults = {name: why for name in rows.index if (why := found.shortfall(name))}
    short = "; ".join(f"{name} ({why})" for name, why in faults.items())
    if not (good := [name for name in rows.index if name not in faults]):
        return [f"No sampler is shown to draw as well as an exact one: {short}."]
    first, *others = good
    own, times = rows.loc[first], rows[COST][others] / rows[COST][first]
    sentences = [
        f"Use {first}: of the samplers that drew about as well as an exact one, it is the "
        f"quickest, at {number(own[COST])} µs a decision.",
    ]
    if others:
        ends = (f"{each:,.{int(each < 10)}f}" for each in (times.min(), times.max()))
        span = " to ".join(dict.fromkeys(ends))
        sentences.append(f"{listed(others)} did too, and took {span} times as long.")
    if faults:
        sentences.append(f"These fell short: {short}.")
    leader = next(iter(found.result.agents))
    if leader in faults and (covered := rows["90% coverage"][leader]) < OVERCONFIDENT:
        sentences.append(
            f"{leader} explores too little to be Thompson sampling, as its 90% intervals cover "
            f"{covered:.0%}; that can pay at a short horizon, and the setting scale does it for "
            "any sampler."
        )
    return sentences


def _caption(found: SampleQuality) -> str:
    return (
        f"Regret is in {found.result.study.unit}. Choice TV is the share of choices that differ "
        "from exact Thompson sampling's. The joint log loss is in nats for ten outcomes. ESS is of "
        "1,000 successive decisions' draws. A decision's time leaves out training."
    )


def _method(found: SampleQuality) -> list[str]:
    sets = (
        "five at each of two contexts, drawn from the true mean rewards"
        if found.dyadic
        else "those of ten different rounds, since no true mean rewards are known"
    )
    baseline = (
        "No exact sampler is known here, so losses are compared with the least."
        if found.exact is None
        else "The excess is over an exact sampler under the true prior, with as many draws."
    )
    paragraphs = [
        f"Log loss needs no reference posterior. On {found.tasks} tasks every agent learned from "
        f"the same {' and then '.join(f'{n:,}' for n in found.trials)} trials of random arms, and "
        "made 250 successive decisions' draws. The joint loss is −log of the probability that "
        f"those give to ten new outcomes of an arm: {sets}. Counts are scored as Poisson, and "
        f"other numbers as normal. {baseline} ESS and R-hat are as ArviZ defines them, for four "
        "chains of the arms' mean rewards after the longer history: the worst arm's, in the "
        "median task. Coherence is the root mean square distance between a sequence model's "
        "prediction and the mean of what it generates, less the noise of the draws."
    ]
    if found.choices:
        paragraphs.append(
            f"For choice TV, the first {len(next(iter(found.choices.values())).variation)} runs "
            "were replayed. At each checkpoint the sampler made its next round's draw 2,000 times "
            "from the state that it was in, for the arms of 20 coming rounds, before any "
            "exploration scale. The figure is the total variation between those choices and exact "
            "Thompson sampling's, under the agent's own model and history. A short chain scores "
            "badly when its next draw depends on its last, even if it is right in the long run."
        )
    if found.result.study.headline == "sample quality":
        paragraphs.append(
            f"Draws count as good as exact if choice TV is within {100 * MOST_VARIATION:g} points "
            f"of the noise floor, any R-hat is at most {MOST_RHAT}, and the excess joint loss is "
            f"at least two standard errors under {MOST_EXCESS}."
        )
    return paragraphs


def _notes(found: SampleQuality) -> list[str]:
    notes = not_audited(found.skipped)
    notes += [f"{name} has no choice TV. {why}" for name, why in found.no_choices.items()]
    for name, choices in found.choices.items():
        if missing := int(np.isnan(choices.variation).sum()):
            notes.append(f"For {name}, {missing} checkpoint(s) could not be measured.")
    if learned := [name for name, choices in found.choices.items() if not choices.own_model]:
        notes.append(
            f"For {listed(learned)}, the model has no exact posterior, so the reference is the "
            "posterior under the study's true prior. That counts the model's error too."
        )
    return notes


def _against(result: Ranking, table: pd.DataFrame, x: str, y: str, errors: Any) -> ReportFigure:
    rows = table.assign(error=errors).dropna(subset=[x, y]).set_index("agent")
    style_of = styles(result.agents)
    with canvas(x, y) as plot:
        for place, (name, row) in enumerate(rows.iterrows()):
            style = {"color": style_of[str(name)]["color"], "marker": MARKERS[place % len(MARKERS)]}
            plot.axes.plot(row[x], row[y], linestyle="", label=" " + shortened(str(name)), **style)
            if errors is not None:
                plot.axes.errorbar(row[x], row[y], row["error"], color=style["color"], linewidth=1)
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
        if y == VARIATION:
            plot.axes.set_ylim(0, 1.1 * max(rows[y].max(), rows[FLOOR].max()))
        words = {VARIATION: "sampling error", COST: "cost"}
        return plot.finish(
            f"{y} by {x}",
            f"{words.get(y, y).capitalize()} against {words.get(x, x)}."
            + " Whiskers are one standard error." * (errors is not None)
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


def _over_time(found: SampleQuality) -> ReportFigure:
    style_of = styles(found.result.agents)
    with canvas("trials", VARIATION) as plot:
        for name, quality in found.choices.items():
            means = 100 * np.ma.masked_invalid(quality.variation).mean(0).filled(np.nan)
            plot.curve(name, quality.trials, means, marker=".", **style_of[name])
        plot.axes.set_ylim(0, None)
        return plot.finish("sampling-error", "Sampling error as the history grows.")
