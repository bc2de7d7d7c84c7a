"""The words, figures and tables of a backtest's report."""

import dataclasses

import numpy as np
import pandas as pd

from thompsonlab.evaluation.clicks import prior_report as prior_pages
from thompsonlab.evaluation.clicks.gains import Gains
from thompsonlab.evaluation.clicks.prior_report import interval
from thompsonlab.evaluation.comparison import figures as comparison_figures
from thompsonlab.evaluation.comparison.report import format_settings, has_coverage
from thompsonlab.registry.names import AGENTS
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import canvas

BASELINES = ("even-split", "uniform-ts")
SIMULATED = (
    "Clicks are simulated from logged rates, which are noisy. Noise makes items look more "
    "different than they are, so expect somewhat smaller gains on real traffic."
)
SOURCES = {
    "history": "history",
    "text": "text",
    "story": "sharing within a story",
    "exploring_less": "exploring less",
}


def finding(result: Gains) -> list[str]:
    """The recommended agent and its gain, its rivals, and where gains come from."""
    name = result.recommended
    gains = [
        f"{interval(gain)} over {over}"
        for over in BASELINES
        if over != name and (gain := result.gain(name, over))
    ]
    first = f"Run {name}, which lost least in the validation period"
    if gains:
        first += (
            f"; in the test period it gained, in clicks per 10,000 impressions, {listed(gains)}"
        )
    sentences = [first, _rivals(result), _gain_sources(result), _text(result)]
    if (recount := result.recount) is not None:
        gain = recount.figures()[recount.agent]["gain_counted"]
        sentences.append(
            f"counting logged clicks alone, {recount.agent} gained {interval(gain)} over "
            f"{recount.baseline} in {recount.horizon:,} impressions"
        )
    return [f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences if sentence]


def _rivals(result: Gains) -> str:
    name = result.recommended
    gains = {rival: result.gain(name, rival) for rival in result.test.agents if rival != name}
    parts = []
    if ahead := [rival for rival, gain in gains.items() if gain and gain.high < 0]:
        parts.append(f"there {listed(ahead)} did better")
    if close := [rival for rival, gain in gains.items() if gain and gain.low <= 0 <= gain.high]:
        parts.append(f"these runs cannot separate it from {listed(close)}")
    return ", and ".join(parts)


def _gain_sources(result: Gains) -> str:
    parts = [
        f"{number(gain.mean)} from {SOURCES[source]}"
        for source, gain in result.sources().items()
        if source != "text" or result.text_helps
    ]
    return f"step by step from uniform-ts, learned agents gain {listed(parts)}" if parts else ""


def _text(result: Gains) -> str:
    if not result.prior.reads_text or result.text_helps:
        return ""
    gain = result.sources().get("text")
    measured = f": {interval(gain)} clicks" if gain else ""
    if result.held_out.text_helps:
        return f"text improves the predictions, but these runs show no clear gain from it{measured}"
    return f"text gives no gain to speak of{measured}"


def ranking(result: Gains) -> pd.DataFrame:
    """A row for each agent, the least regret in the test period first."""
    rows = []
    for name in result.test.agents:
        measures = result.test.figures(name)
        gains = {
            f"gain over {over}": interval(None if over == name else result.gain(name, over))
            for over in BASELINES
            if over in result.test.agents
        }
        covered = f"{measures['coverage']['0.9']:.1%}" if measures.get("coverage") else "–"
        lost = {"clicks lost": measures["regret"], "± se": measures["regret_se"]}
        rows.append({"agent": name, **lost, **gains, "90% coverage": covered})
    return pd.DataFrame(rows)


def sections(result: Gains) -> list[Section]:
    """The gains, the choice, the prior and the method."""
    test, horizon = result.test, result.test.study.horizon
    figures = [comparison_figures.regret(test), comparison_figures.spread(test)]
    if result.sources():
        figures.insert(0, _sources(result))
    if has_coverage(test):
        figures.append(comparison_figures.coverage(test))
    caption = (
        f"Clicks lost are against always showing the slate's best item, in {horizon:,} "
        "impressions. Gains are per 10,000 impressions, with 95% intervals. Coverage is of logged "
        "rates, before any click."
    )
    chosen = "Settings were tuned on validation slates, and agents then ranked on fresh ones."
    return [
        Section(
            "Clicks gained in the test period", [], figures, [ReportTable(ranking(result), caption)]
        ),
        _headroom(result),
        Section(
            "The choice of agent",
            [_how_to_run(result)],
            tables=[ReportTable(_choice(result), chosen)],
        ),
        *prior_pages.sections(result.fit, result.held_out),
        _method(result),
    ]


def _headroom(result: Gains) -> Section:
    """The lower bound on regret, and the gains counted on logged impressions."""
    lost = (
        float(result.test.agents[result.recommended].regret.mean())
        if result.recommended in result.test.agents
        else None
    )
    paragraphs = [
        "If rates followed the learned prior, no agent could lose less than "
        f"{interval(result.floor)} clicks on these slates, even one that knew all future clicks "
        f"but had to learn from them. On the logged rates, {result.recommended} lost "
        f"{number(lost)}. The floor is loose, so the gain that is left is less than that gap."
    ]
    if (recount := result.recount) is None:
        return Section("How much is left to gain", paragraphs)
    rows = [
        {"agent": name, "clicks counted": measures["clicks"]}
        | {
            f"gain, {way}": interval(None if name == recount.baseline else measures[f"gain_{way}"])
            for way in ("counted", "simulated")
        }
        for name, measures in recount.figures().items()
    ]
    caption = (
        f"Runs of {recount.horizon:,} impressions, on items that were logged as often. Counted: "
        "each item's own logged impressions, drawn without replacement, so that no rate is "
        f"assumed. Simulated: from logged rates, as above. Gains are over {recount.baseline}, in "
        "a run."
    )
    table = ReportTable(pd.DataFrame(rows), caption)
    return Section("What is left to gain, and a count of real clicks", paragraphs, tables=[table])


def _sources(result: Gains) -> ReportFigure:
    sources = result.sources()
    means, lows, highs = np.array(list(sources.values())).T
    with canvas("clicks gained per 10,000 impressions") as plot:
        labels = [SOURCES[source] for source in sources]
        plot.axes.barh(labels, means, height=0.55, xerr=[means - lows, highs - means], capsize=3)
        plot.axes.invert_yaxis()
        plot.axes.grid(axis="y", visible=False)
        return plot.finish(
            "gains",
            "From uniform-ts, each step added to those above it, with 95% intervals. In another "
            "order the parts would differ.",
        )


def _how_to_run(result: Gains) -> str:
    name, groups = result.recommended, result.settings["own_groups"]
    if name == "ps-ar-mixture-no-text":
        return "To use the recommended agent, learn the prior again with --encoder none."
    planned = getattr(result.validation.agents[name].agent, "needs_horizon", False)
    horizon = result.test.study.horizon
    flags = " --per-group" * groups + f" --horizon {horizon}" * planned
    options = ", variants=True" * groups + f", horizon={horizon}" * planned
    if name in AGENTS and AGENTS[name].needs in ("past arms", "sequences"):
        return (
            "To run the recommended agent in Python, with its tuned settings, call "
            f"thompsonlab.live(items, {name!r}, prior=FOLDER, past=LOG{options})."
        )
    return (
        "To split traffic as the recommended agent would, run: thompsonlab allocate TODAY --prior "
        f"FOLDER --agent recommended{flags}. To run it in Python, with its tuned settings, call "
        f"thompsonlab.live(items, {name!r}, prior=FOLDER{options})."
    )


def _choice(result: Gains) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "agent": name,
            "what it does": agent.about,
            "clicks lost in validation": float(agent.regret.mean()),
            "settings": format_settings(agent.settings),
        }
        for name, agent in result.validation.agents.items()
    )


def _method(result: Gains) -> Section:
    study, period, common = result.test.study, result.deals[1], prior_pages.method(result.fit)
    slates = f"random slates of {period.slates.shape[1]}"
    if result.settings["own_groups"]:
        slates = f"the log's own {len(period.slates):,} groups"
    played = (
        "Agents were tuned and chosen on the 15% of the items before the held-out ones, with a "
        f"prior from the first 65%. Each then played {study.runs:,} runs on {slates}, out of "
        f"{period.played:,} held-out items with at least {period.min_impressions:,} "
        f"impressions. A run has {study.horizon:,} impressions, decided "
        f"{study.environment.trials:,} at a time. All "
        "agents met the same slates and outcomes. The intervals of gains cover the luck of the "
        "simulation, not that of which items the log happens to hold."
    )
    return dataclasses.replace(common, paragraphs=[*common.paragraphs, played])
