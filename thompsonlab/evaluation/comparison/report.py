"""The words and tables of a comparison's report."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from thompsonlab.evaluation.comparison import figures
from thompsonlab.evaluation.comparison import growth_report as growth
from thompsonlab.evaluation.comparison.ranking import Ranking
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.registry.recipe import spelled
from thompsonlab.reports.page import ReportTable, Section, interval, listed, number

COVERAGE, PREDICTIVE = ["50% coverage", "90% coverage"], ["log loss", "calibration error"]


def finding(result: Ranking) -> list[str]:
    """Who lost least, and whom the runs cannot tell from the leader."""
    study, (leader, *others) = result.study, result.agents
    best = result.agents[leader].regret
    lost = f"{number(float(best.mean()))} {study.unit} in {study.horizon:,} trials"
    if study.runs == 1:
        return [f"{leader} lost {lost}.", "One run cannot rank agents: raise --runs."]
    error = number(result.figures(leader)["regret_se"])
    lost = f"{lost}, on average over {study.runs:,} runs (standard error {error})."
    if not others:
        return [f"{leader} lost {lost}"]
    gaps = result.clearly_behind()
    close, behind = [name for name in others if name not in gaps], list(gaps)
    sentences = [f"{leader} lost least: {lost}"]
    if close:
        sentences.append(f"These runs cannot separate it from {listed(close)}.")
    if behind:
        who = listed(behind) if len(behind) < 3 else f"The other {len(behind)} agents"
        margin = f"{'at least ' if behind[1:] else ''}{number(gaps[behind[0]])} {study.unit}"
        sentences.append(f"{who} clearly lost more, by {margin}.")
    return sentences


def picks(result: Ranking) -> list[str]:
    """The agent that `auto` picked."""
    agents = result.agents.items()
    return [f"{name} picked {spelled(agent.picked)}." for name, agent in agents if agent.picked]


def stand_in_warning(result: Ranking) -> list[str]:
    """A warning, if coverage is of a fitted value because the true means are unknown."""
    plan = result.study.plan()
    offered = jax.eval_shape(lambda number: plan.round(0, plan.task(0)[0], number), 0)
    if offered.truth is None or not has_coverage(result):
        return []
    return [
        "Coverage here is of the model's fit to the whole table, as no row's true mean is known. "
        "Where the model is wrong, even an exact sampler covers little; an audit judges samplers."
    ]


def has_predictions(result: Ranking) -> bool:
    """Whether true means are unknown, so that predictions were scored."""
    return any("predictions" in agent.played.curves for agent in result.agents.values())


def has_coverage(result: Ranking) -> bool:
    """Whether intervals were measured, and are the best measure of calibration here."""
    measured = any("coverage" in agent.played.curves for agent in result.agents.values())
    return measured and not has_predictions(result)


def ranking(result: Ranking) -> pd.DataFrame:
    """A row for each agent, the least regret first."""
    rows: list[dict[str, Any]] = []
    for name in result.agents:
        summary = result.figures(name)
        gap, coverage = summary["regret_over_best"], summary.get("coverage", {})
        row = {
            "agent": name,
            "regret": summary["regret"],
            "± se": summary["regret_se"],
            "over the leader": interval(gap.values() if rows else None),
            "worst tenth": summary["regret_worst_tenth"],
            "reward": f"{number(summary['reward'])} ± {number(summary['reward_se'])}",
            "50% coverage": coverage.get("0.5", np.nan),
            "90% coverage": coverage.get("0.9", np.nan),
            "log loss": summary.get("log_loss", np.nan),
            "calibration error": summary.get("calibration_error", np.nan),
            "µs a decision": 1e6 * summary["seconds_per_decision"],
            "seconds training": summary.get("training_seconds", np.nan),
        }
        rows.append(row)
    return pd.DataFrame(rows).drop(columns=COVERAGE if has_predictions(result) else PREDICTIVE)


def sections(result: Ranking, appendix: Appendix) -> list[Section]:
    """The figures, the tables, what the study adds, and the method."""
    first = result.study.headline_coverage == "first"
    when = "before any outcome" if first else "at the last checkpoint"
    caption = (
        f"Regret and reward are in {result.study.unit}. “Over the leader” is the paired difference "
        f"in regret with its 95% interval. "
    )
    caption += (
        "Log loss is for a trial, of the arms that each agent chose, so it cannot rank agents. The "
        "calibration error is the mean distance of the reliability plot from its diagonal."
        if has_predictions(result)
        else f"Coverage is {when}." * has_coverage(result)
    )
    plots = figures.regret, figures.differences, figures.spread, figures.cost
    parts = [Section("Regret", figures=[plot(result) for plot in plots])]
    if has_predictions(result):
        parts.append(Section("Predictions", figures=[figures.reliability(result)]))
    if has_coverage(result):
        intervals = [figures.coverage(result), figures.width(result)]
        parts.append(Section("Credible intervals", figures=intervals))
    tables = [ReportTable(ranking(result), caption), *_tuning(result)]
    parts.append(Section("Ranking", tables=tables))
    return [*parts, growth.section(result), *appendix.sections, _method(result)]


def _tuning(result: Ranking) -> list[ReportTable]:
    rows = [
        {
            "agent": name,
            "settings": format_settings(settings),
            "tuning regret": regret,
            "chosen": "yes" if settings == agent.settings else "",
        }
        for name, agent in result.agents.items()
        for settings, regret in agent.tuning
    ]
    caption = "Settings were chosen on other tasks and seeds than those scored above."
    return [ReportTable(pd.DataFrame(rows), caption)] if rows else []


def _method(result: Ranking) -> Section:
    study = result.study
    paragraphs = [
        study.about,
        *_time_effects(study),
        f"Each agent played the same {study.runs:,} tasks and met the same outcomes (seed "
        f"{study.seed}), so differences are paired. Trials a decision: "
        f"{study.environment.trials:,}. Decisions between updates: {study.batch:,}. "
        "Regret adds up the gap between the best available arm's mean reward and the "
        "chosen arm's. The opening sentences share a 5% error rate among the comparisons with the "
        "leader; the intervals in the figures and tables are 95% each.",
        f"Credible intervals are equal-tailed, from {study.draws} posterior draws for each arm on "
        "offer, before any exploration scale. "
        * has_coverage(result)
        + "Time is wall time with many runs side by side; it leaves out compiling, training and "
        "the measuring of intervals.",
    ]
    context_free = [name for name, agent in result.agents.items() if not agent.uses_features]
    if context_free and study.plan().spec.features > 1:  # more than an intercept
        paragraphs.append(
            f"This problem has features in each round, which {listed(context_free)} ignored."
        )
    agents = pd.DataFrame(
        {
            "agent": name,
            "what it does": agent.about
            + (f" Here: {spelled(agent.picked)}." if agent.picked else ""),
            "settings": format_settings(agent.settings),
            "seconds compiling": agent.played.compile_seconds,
        }
        for name, agent in result.agents.items()
    )
    return Section("Method and assumptions", paragraphs, tables=[ReportTable(agents)])


def format_settings(settings: Mapping[str, Any]) -> str:
    """An agent's settings as "scale = 0.5, steps = 10"."""
    return ", ".join(f"{name} = {value}" for name, value in settings.items())


def _time_effects(study: Study) -> list[str]:
    sentences = []
    if study.delay:
        window = 3 * study.delay if study.window is None else study.window
        sentences.append(
            f"Rewards come {study.delay:,g} trials late on average. An agent with no model of that "
            f"waits {window:,g} trials for each, and never hears of a later one."
        )
    if study.cycle:
        length = study.cycle_length or study.horizon / 4
        sentences.append(
            f"All rewards fall by {study.cycle:.0%} and recover, every {length:,g} trials."
        )
    if study.drift:
        sentences.append(
            f"Each arm's fall by {study.drift:.0%} and recover, at its own time in a run."
        )
    if study.costs is not None:
        sentences.append(
            f"A trial of each arm costs {listed([f'{cost:g}' for cost in study.costs])} "
            f"{study.unit}. Regret and reward are net of that, and agents choose on their "
            "draws less it."
        )
    return [" ".join(sentences)] if sentences else []
