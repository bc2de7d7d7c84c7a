"""The words, figures and tables of a replay's report."""

import math

import numpy as np
import pandas as pd

from thompsonlab.data.events import Events
from thompsonlab.evaluation.experiments.traffic import excess_weights
from thompsonlab.evaluation.offline.estimators import Estimate
from thompsonlab.evaluation.offline.rejection import crosses
from thompsonlab.evaluation.offline.valuing import FEWEST_FOR_INTERVAL, PolicyValues
from thompsonlab.reports.page import ReportFigure, ReportTable, Section, listed, number
from thompsonlab.reports.plots import canvas, shortened, styles

HORIZONS = (
    "Values of different horizons cannot be ranked: an agent that learns is still a beginner."
)
FEW_CLICKS = 200
SHORT_HORIZON = 20  # rewards for each arm


def finding(result: PolicyValues) -> list[str]:
    """What the log earned, and whether it can tell the leader from the others."""
    events, ranked = result.events, result.ranked()
    clicks = round(events.rewards.sum())
    held = f"{len(events.rewards):,} events" + f" and {clicks:,} clicks" * events.binary
    sentences = [f"The log holds {held}, and earned {_spelled(result.logged)} an event."]
    known = [name for name in ranked if not math.isnan(ranked[name].estimate.low)]
    if not known:
        return [*sentences, "It gives no interval for any agent."]
    learners, fixed = ([n for n in known if ranked[n].learns == kind] for kind in (True, False))
    sentences += _ranking(result, fixed, "fixed policies") if fixed else []
    if learners:
        start = f"Agents that learn are judged apart, on their first {result.horizon:,} decisions."
        sentences += [start, *_ranking(result, learners, "agents")]
    return sentences


def _ranking(result: PolicyValues, names: list[str], kind: str) -> list[str]:
    """Of agents whose values are over the same horizon, the highest first."""
    (leader, *others), agents, events = names, result.agents, result.events
    best, over = agents[leader].estimate, agents[leader].over_logged
    gain = [] if over is None else [f"Against the logged policy, {leader} gains {_spelled(over)}."]
    if not others:
        return [f"{leader} would have earned {_spelled(best)}.", *gain]
    close = [name for name in others if not agents[name].estimate.high < best.low]
    if len(close) == len(others):
        few = events.binary and events.rewards.sum() < FEW_CLICKS
        cause = "So few clicks" if few else "This log"
        return [f"{cause} cannot rank the {kind}: every interval overlaps the highest one."]
    lead = f"{leader} has the highest estimate, {_spelled(best)}."
    if agents[leader].poor_overlap:
        return [lead, "Its overlap with the log is too poor for that lead to be trusted."]
    if close:
        return [lead, f"The log cannot separate it from {listed(close)}.", *gain]
    return [lead, f"It is clearly ahead of {listed(others)}.", *gain]


def overview(result: PolicyValues) -> pd.DataFrame:
    """A row for each agent, and a last one for the policy that made the log."""
    count = len(result.events.rewards)
    rows = [
        {
            "agent": name,
            **agent.estimate._asdict(),
            "effective events": round(agent.weighted.effective_events),
            "method": "rejection replay" if agent.learns else next(iter(agent.estimates)),
            "horizon": result.horizon if agent.learns else count,
            "over the logged": _briefly(agent.over_logged),
        }
        for name, agent in result.ranked().items()
    ]
    logged = {"agent": "(logged policy)", **result.logged._asdict(), "effective events": count}
    return pd.DataFrame(
        [*rows, logged | {"method": "as earned", "horizon": count, "over the logged": "–"}]
    )


def _briefly(gap: Estimate | None) -> str:
    return "–" if gap is None or math.isnan(gap.low) else "{} ({} to {})".format(*map(number, gap))


def _misassigned(events: Events) -> list[str]:
    """Arm by arm, whether it was shown more often than its propensities allow."""
    count, weights = len(events.arms), 1 / events.propensities
    sums = (np.bincount(events.played, weights**power, count) for power in (1, 2))
    chances = np.bincount(events.offered, minlength=len(events.offers)) @ events.offers
    excess = excess_weights(next(sums), next(sums), chances)
    told = [
        f"“{shortened(events.arms[a])}” {excess[a]:.0%} more" for a in np.flatnonzero(excess)[:3]
    ]
    sentence = "The propensities are wrong: the log shows {} often than they say."
    return [sentence.format(listed(told))] if told else []


def warnings(result: PolicyValues) -> list[str]:
    """Poor overlap, doubtful propensities, and too little to learn from."""
    lines = [f"{name} failed, and is left out: {why}." for name, why in result.failures.items()]
    events, thin = result.events, []
    for name, agent in result.ranked().items():
        mean = float(agent.weighted.weights.mean())
        if agent.weighted.unbalanced:
            cause = "it plays arms that the log did not try, or " * (mean < 1)
            lines.append(
                f"Poor overlap for {name}: its weights average {number(mean)} and should average "
                f"1, so {cause}the propensities are wrong. Its estimate may be biased, and has no "
                "interval."
            )
        elif agent.poor_overlap:
            thin.append(f"{name} ({agent.weighted.effective_events:,.0f})")
    if thin:
        lines.append(
            f"Poor overlap: of {len(events.rewards):,} events, only a few count in effect for "
            f"{listed(thin)}. Under {FEWEST_FOR_INTERVAL} give no interval; log more traffic, or "
            "explore more."
        )
    learners = any(agent.learns for agent in result.agents.values())
    if learners and result.horizon < SHORT_HORIZON * len(events.arms):
        lines.append(
            f"Agents could learn from only {result.horizon:,} of the events, for "
            f"{len(events.arms):,} arms, since the smallest propensity is "
            f"{number(float(events.propensities.min()))}. Their figures are those of beginners."
        )
    return lines + _misassigned(events)


def sections(result: PolicyValues) -> list[Section]:
    """The figures, the tables and the method."""
    rows = [
        {
            "agent": name,
            "estimator": "rejection replay" if agent.learns else method,
            **estimate._asdict(),
            "effective events": round(agent.weighted.effective_events),
            "mean weight": float(agent.weighted.weights.mean()),
            "largest weight": float(agent.weighted.weights.max()),
        }
        for name, agent in result.ranked().items()
        for method, estimate in agent.estimates.items()
    ]
    caption = "Mean reward for one event, with 95% intervals. An agent's first row is its headline."
    figures = [_intervals(result), _overlap(result)]
    tables = [ReportTable(overview(result), HORIZONS), ReportTable(pd.DataFrame(rows), caption)]
    return [Section("Estimates", figures=figures, tables=tables), _method(result)]


def _intervals(result: PolicyValues) -> ReportFigure:
    ranked, logged = result.ranked(), result.logged
    with canvas("mean reward for one event", height=1.4 + 0.35 * len(ranked)) as plot:
        plot.axes.axvspan(logged.low, logged.high, color="#7f7f7f", alpha=0.18, lw=0)
        for place, (name, style) in enumerate(styles(ranked).items()):
            value, low, high = ranked[name].estimate
            plot.axes.plot([low, high], [place, place], color=style["color"], linewidth=2)
            plot.axes.plot(value, place, "o", color=style["color"])
        plot.label_rows([shortened(name, 24) for name in ranked])
        plot.axes.locator_params("x", nbins=5)
        caption = "Estimates and 95% intervals. The grey band is what the log earned."
        return plot.finish("values", caption)


def _overlap(result: PolicyValues) -> ReportFigure:
    count = len(result.events.rewards)
    ranks = np.unique(np.geomspace(1, count, 100).round().astype(int))
    with canvas("events, the heaviest first", "share of the weight", height=2.8) as plot:
        for name, style in styles(result.ranked()).items():
            weights = np.sort(result.agents[name].weighted.weights)[::-1].cumsum()
            shares = weights[ranks - 1] / (weights[-1] or 1)
            plot.curve(name, ranks, shares, **style)
        plot.axes.set_xscale("log")
        caption = "A curve that rises early means that a few events carry the estimate."
        return plot.finish("weights", caption)


def _method(result: PolicyValues) -> Section:
    columns = result.events.columns
    used = [f"“{name}” as {role}" for role, name in columns.items() if name and role != "features"]
    context = list(columns["features"] or ())
    used.append(
        f"{listed([f'“{name}”' for name in context])} as context" if context else "no context"
    )
    passes = "once" if (runs := result.settings["runs"]) == 1 else f"{runs:,} times"
    paragraphs = [
        f"The log was read with {listed(used)}. An event's "
        "weight is the agent's probability of the logged arm, over the logged propensity. The "
        "estimates assume that the propensities are true, that every eligible arm had a chance, "
        "and that a reward depends only on its own event. A position on the page is ignored "
        "unless it is named as context.",
        "A fixed policy gets three estimates. The doubly robust one corrects a ridge regression "
        "for each arm, fitted to earlier events alone. If the log's policy adapted, events count "
        "for more where this policy's arms had lately been shown more. For rewards of 0 or 1, "
        "intervals extend Wilson's to weighted events; otherwise they are Student's. An interval "
        "is withheld if the weights are clearly off, or too few events count. Two agents count "
        "as separated only if their intervals do not overlap.",
        f"An agent that learns passed through the log {passes}, in the "
        "order of time and from its prior. Where it picked the logged arm, it learned the reward "
        "with probability (smallest propensity) / (this one), which gives it the history that it "
        f"would have had live. Its value is its mean reward over its first {result.horizon:,} "
        "decisions, not over the log's length. It sees the data as it would live, except that a "
        "named agent with no stated model takes its units from the whole log at once.",
    ]
    blind = [name for name, agent in result.agents.items() if not agent.uses_features]
    if not crosses(result.events):
        paragraphs.append("Context times item features is too wide, so agents saw only the items.")
    elif blind and context:
        paragraphs.append(f"The log has context, which {listed(blind)} ignored.")
    return Section("Method and assumptions", paragraphs)


def _spelled(estimate: Estimate) -> str:
    value, low, high = map(number, estimate)
    return f"{value} (95% interval {low} to {high})"
