"""The result of a backtest, and its report."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.evaluation.clicks import prior_report as prior_pages
from thompsonlab.evaluation.clicks.gains import Gains
from thompsonlab.evaluation.comparison import figures as comparison_figures
from thompsonlab.evaluation.comparison.report import format_settings, has_coverage
from thompsonlab.registry.names import AGENTS
from thompsonlab.reports.netcdf import Variables
from thompsonlab.reports.page import (
    Report,
    ReportFigure,
    ReportTable,
    Section,
    interval,
    listed,
    number,
)
from thompsonlab.reports.plots import canvas
from thompsonlab.reports.result import Result, output_folder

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


class Backtest(Gains, Result):
    """Agents played on the end of a log.

    Attributes:
        recommended: The agent that lost least in the validation period.
        prior: A prior learned afresh from the whole log, for `allocate`.
        test, validation: The agents' results in each period.
        held_out: How the prior that was played predicted the test period's items.
        fit: The log, and the training of `prior`.
        deals: The slates of the validation and test periods.
        settings: What `backtest` needs to repeat the run.
        floor: A lower bound on any agent's regret in the test period, if the prior is true.
        recount: Some agents played on logged impressions, if items had enough of them.
    """

    _command = "backtest"

    def summary(self) -> dict[str, Any]:
        summary = self.test.summary()
        for name, figures in summary["agents"].items():
            figures["validation_regret"] = float(self.validation.agents[name].regret.mean())
            gains = {over: self.gain(name, over) for over in BASELINES}
            figures["gain_over"] = {over: gain._asdict() for over, gain in gains.items() if gain}
        return summary | {
            "recommended": self.recommended,
            "sources": {name: gain._asdict() for name, gain in self.sources().items()},
            "floor": self.floor._asdict(),
            "recount": self.recount and self.recount.summary(),
            "text_helps": self.text_helps,
            "held_out": self.held_out.summary(),
        }

    def table(self) -> pd.DataFrame:
        """A row for each agent, the least regret in the test period first."""
        rows = []
        for name in self.test.agents:
            measures = self.test.figures(name)
            gains = {
                f"gain over {over}": interval(None if over == name else self.gain(name, over))
                for over in BASELINES
                if over in self.test.agents
            }
            covered = f"{measures['coverage']['0.9']:.1%}" if measures.get("coverage") else "–"
            lost = {"clicks lost": measures["regret"], "± se": measures["regret_se"]}
            rows.append({"agent": name, **lost, **gains, "90% coverage": covered})
        return pd.DataFrame(rows)

    def finding(self) -> list[str]:
        """The recommended agent and its gain, its rivals, and where gains come from."""
        name = self.recommended
        gains = [
            f"{interval(gain)} over {over}"
            for over in BASELINES
            if over != name and (gain := self.gain(name, over))
        ]
        first = f"Run {name}, which lost least in the validation period"
        if gains:
            first += (
                f"; in the test period it gained, in clicks per 10,000 impressions, {listed(gains)}"
            )
        sentences = [first, _rivals(self), _gain_sources(self), _text(self)]
        if (recount := self.recount) is not None:
            gain = recount.figures()[recount.agent]["gain_counted"]
            sentences.append(
                f"counting logged clicks alone, {recount.agent} gained {interval(gain)} over "
                f"{recount.baseline} in {recount.horizon:,} impressions"
            )
        return [f"{sentence[0].upper()}{sentence[1:]}." for sentence in sentences if sentence]

    def warnings(self) -> list[str]:
        relaxed = [period.notice for period in self.deals if period.notice]
        diagnostics = dict.fromkeys(self.validation.warnings() + self.test.warnings())
        of_prior = prior_pages.warnings(self.fit, self.held_out)
        return [SIMULATED, *relaxed, *of_prior, *diagnostics]

    def report(self) -> Report:
        title = "What a learned prior would have saved"
        return Report(title, self.finding(), _sections(self), self.warnings())

    def _variables(self) -> Mapping[str, Variables]:
        return self.test._variables()

    def save(self, out: str | Path) -> Path:
        self.prior.save(output_folder(out) / "prior")
        return super().save(out)


def _rivals(result: Backtest) -> str:
    name = result.recommended
    gains = {rival: result.gain(name, rival) for rival in result.test.agents if rival != name}
    parts = []
    if ahead := [rival for rival, gain in gains.items() if gain and gain.high < 0]:
        parts.append(f"there {listed(ahead)} did better")
    if close := [rival for rival, gain in gains.items() if gain and gain.low <= 0 <= gain.high]:
        parts.append(f"these runs cannot separate it from {listed(close)}")
    return ", and ".join(parts)


def _gain_sources(result: Backtest) -> str:
    parts = [
        f"{number(gain.mean)} from {SOURCES[source]}"
        for source, gain in result.sources().items()
        if source != "text" or result.text_helps
    ]
    return f"step by step from uniform-ts, learned agents gain {listed(parts)}" if parts else ""


def _text(result: Backtest) -> str:
    if not result.prior.reads_text or result.text_helps:
        return ""
    gain = result.sources().get("text")
    measured = f": {interval(gain)} clicks" if gain else ""
    if result.held_out.text_helps:
        return f"text improves the predictions, but these runs show no clear gain from it{measured}"
    return f"text gives no gain to speak of{measured}"


def _sections(result: Backtest) -> list[Section]:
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
    ranking, choice = ReportTable(result.table(), caption), ReportTable(_choice(result), chosen)
    return [
        Section("Clicks gained in the test period", [], figures, [ranking]),
        _headroom(result),
        Section("The choice of agent", [_how_to_run(result)], tables=[choice]),
        *prior_pages.sections(result.fit, result.held_out),
        _method(result),
    ]


def _headroom(result: Backtest) -> Section:
    """The lower bound on regret, and the gains counted on logged impressions."""
    played = result.test.agents.get(result.recommended)
    lost = None if played is None else float(played.regret.mean())
    paragraphs = [
        "If rates followed the learned prior, no agent could lose less than "
        f"{interval(result.floor)} clicks on these slates, even one that knew all future clicks "
        f"but had to learn from them. On the logged rates, {result.recommended} lost "
        f"{number(lost)}. The floor is loose, so the gain that is left is less than that gap."
    ]
    if (recount := result.recount) is None:
        return Section("How much is left to gain", paragraphs)
    rows = []
    for name, measures in recount.figures().items():
        row = {"agent": name, "clicks counted": measures["clicks"]}
        for way in ("counted", "simulated"):
            gain = None if name == recount.baseline else measures[f"gain_{way}"]
            row[f"gain, {way}"] = interval(gain)
        rows.append(row)
    caption = (
        f"Runs of {recount.horizon:,} impressions, on items that were logged as often. Counted: "
        "each item's own logged impressions, drawn without replacement, so that no rate is "
        f"assumed. Simulated: from logged rates, as above. Gains are over {recount.baseline}, in "
        "a run."
    )
    table = ReportTable(pd.DataFrame(rows), caption)
    return Section("What is left to gain, and a count of real clicks", paragraphs, tables=[table])


def _sources(result: Backtest) -> ReportFigure:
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


def _how_to_run(result: Backtest) -> str:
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


def _choice(result: Backtest) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "agent": name,
            "what it does": agent.about,
            "clicks lost in validation": float(agent.regret.mean()),
            "settings": format_settings(agent.settings),
        }
        for name, agent in result.validation.agents.items()
    )


def _method(result: Backtest) -> Section:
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
