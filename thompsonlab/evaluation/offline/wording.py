"""The sentences of a replay's report: how the log was read, the finding, and the warnings."""

import math

from thompsonlab.data.event_log import Events
from thompsonlab.evaluation.offline.comparing import PolicyRanking
from thompsonlab.evaluation.offline.intervals import Estimate
from thompsonlab.evaluation.offline.valuing import FEWEST_FOR_INTERVAL
from thompsonlab.evaluation.offline.verdict import ReplayVerdict
from thompsonlab.reports.page import listed, number

FEW_CLICKS = 200
SHORT_HORIZON = 20  # rewards for each arm


def reading(events: Events) -> str:
    """What a row is, what the intervals take as independent, and the role of every column."""
    how, roles = events.reading, events.reading.roles
    row = "Each row is one decision"
    if how.repeats:
        row += f", but {how.repeats:,} repeat visits count towards their users' first"
    if events.units is not None:
        row += f", and the {len(events.unit_sizes):,} users are the units of the intervals"
    elif "the user" in roles.values():
        row += ", and no user counts twice"
    else:
        row += ", taken to be for a user of its own"
    sentences = [f"{row}."]
    if how.guests[0]:
        sentences.append(f"{_counted(how.guests[0], 'row')} had no user, and each counts as one.")
    if how.pruned:
        sentences.append(
            f"For {_counted(how.pruned, 'user')} whose first visit is not in the log, a lost "
            "propensity is estimated by the arm's share among them."
        )
    if how.direction == "lower":
        name, least = events.columns["reward"], events.rewards.min()
        earned = f"minus “{name}”" if least < 0 else f"1 less “{name}”"
        sentences.append(f"Less is better, so an event earns {earned}.")
    if how.recent and how.kept is not None:
        sentences.append(
            f"Left out, as too recent for a reward to be sure to have come: {how.recent:,} "
            f"of {len(how.kept):,} decisions."
        )
    if events.whole is not None:
        sentences.append(
            f"The {len(events.whole.rewards) - len(events.rewards):,} decisions in lower positions "
            "only tell how often those are seen, since the log does not show that the arms above "
            "had their full chance there."
        )
    named = {
        role: listed([f"“{column}”" for column in roles if roles[column] == role])
        for role in roles.values()
    }
    checked, ignored = named.pop("checked", None), named.pop("ignored", None)
    sentences.append(f"Used: {'; '.join(f'{names} as {role}' for role, names in named.items())}.")
    sentences += ["Arms are taken to have been drawn evenly."] * (
        "the propensity" not in roles.values()
    )
    sentences += [f"Checked for a split unlike the propensities: {checked}."] if checked else []
    return " ".join(sentences + ([f"Ignored: {ignored}."] if ignored else []))


def finding(result: ReplayVerdict, horizon: int) -> list[str]:
    """Any reasons for no verdict, what the log earned, and who is ahead."""
    events = result.events
    held = _counted(len(events.rewards), "event")
    if events.binary and events.bounded:
        held += _successes(events)
    log = "The log" if events.whole is None else "The log's first position"
    sentences = [f"{log} holds {held}, and earned {_spelled(result.logged)} an event."]
    if events.whole is not None:
        sentences.append("All values are for that position, and not for a whole list.")
    elif events.positions is not None:
        sentences.append("All values are for one place in a list, averaged over the positions.")
    if result.withheld:
        return ["No verdict.", *result.withheld, *sentences, *_visibility(result)]
    for ranking in sorted(result.rankings, key=lambda each: result.agents[each.leader].learns):
        if result.agents[ranking.leader].learns:
            first = _counted(horizon, "decision")
            sentences.append(f"Agents that learn are judged apart, on their first {first}.")
        sentences += _ranking(result, ranking)
    return sentences + _visibility(result)


def _visibility(result: ReplayVerdict) -> list[str]:
    """Of the two positions after the first. The report's table has them all."""
    if result.positions is None:
        return []
    parts = [
        f"{_spelled(Estimate(row['visibility'], row['low'], row['high']))} for position "
        f"{row['position']}"
        for row in result.positions[1:3].dropna().to_dict("records")
    ]
    if not parts:
        return ["Too few arms earned in several positions to tell how often each is seen."]
    return [f"How often a position is seen, with the first as 1: {listed(parts)}."]


def _ranking(result: ReplayVerdict, ranking: PolicyRanking) -> list[str]:
    leader, best, events = ranking.leader, result.agents[ranking.leader], result.events
    kind = "agents" if best.learns else "fixed policies"
    if ranking.reasons:
        return [f"There is no verdict on these {kind}.", *ranking.reasons]
    behind = [name for name, rival in ranking.rivals.items() if rival.clear]
    close = [name for name in ranking.rivals if name not in behind]
    if close and not behind:
        few = events.binary and events.rewards.sum() < FEW_CLICKS
        cause = f"So few {'clicks' if _of_clicks(events) else 'rewards'}" if few else "This log"
        return [f"{cause} cannot rank the {kind}: none is clearly the best."]
    others = [result.agents[name].estimate.value for name in ranking.rivals]
    if not best.supported:
        sentences = [f"The log has too little overlap to say what {leader} would have earned."]
    elif others and all(best.estimate.value > value for value in others):
        sentences = [f"{leader} has the highest estimate, {_spelled(best.estimate)}."]
    else:
        sentences = [f"{leader} would have earned {_spelled(best.estimate)}."]
    where = ", where the log tried both" * (best.spread is not None)
    if close:
        sentences.append(f"It beats {listed(behind)}{where}, but not clearly {listed(close)}.")
    elif behind:
        sentences.append(f"It is clearly ahead of {listed(behind)}{where}.")
    if (over := best.over_logged) is not None and not math.isnan(over.low):
        if over.low > 0:
            sentences.append(f"Against the logged policy, it gains {_spelled(over)}.")
        elif over.high < 0:
            loss = Estimate(-over.value, -over.high, -over.low)
            sentences.append(f"Against the logged policy, it loses {_spelled(loss)}.")
        else:
            sentences.append(f"Whether it beats the logged policy is unclear: {_spelled(over)}.")
    return sentences


def warnings(result: ReplayVerdict, horizon: int) -> list[str]:
    """Poor overlap, and too little to learn from."""
    events, lines, thin = result.events, [], []
    for name, agent in result.ranked().items():
        mean = float(agent.weighted.weights.mean())
        if not mean:
            lines.append(f"{name} has no estimate: the log did not try what it plays.")
        elif agent.weighted.unbalanced:
            cause = "it plays arms that the log did not try at times, or " * (mean < 1)
            lines.append(
                f"Poor overlap for {name}: its weights average {number(mean)} and should average "
                f"1, so {cause}the propensities are wrong. Its estimate may be biased, and has no "
                "interval."
            )
        elif agent.poor_overlap:
            thin.append(f"{name} ({math.floor(agent.weighted.effective_events):,})")
    if thin:
        units = _counted(len(events.unit_sizes), "event" if events.units is None else "user")
        lines.append(
            f"Poor overlap: of {units}, only a few count in effect for {listed(thin)}. Under "
            f"{FEWEST_FOR_INTERVAL} give no interval; log more traffic, or explore more."
        )
    learners = any(agent.learns for agent in result.agents.values())
    if learners and horizon < SHORT_HORIZON * len(events.arms):
        lines.append(
            f"Agents could learn from only {horizon:,} of the events, for "
            f"{_counted(len(events.arms), 'arm')}, since the smallest propensity is "
            f"{number(float(events.propensities.min()))}. Their figures are those of beginners."
        )
    return lines


def _of_clicks(events: Events) -> bool:
    name = str(events.columns.get("reward", "reward")).casefold()
    return ("click" in name or name == "reward") and events.reading.direction != "lower"


def _successes(events: Events) -> str:
    count = round(events.rewards.sum())
    if _of_clicks(events):
        return f" and {_counted(count, 'click')}"
    how = "without" if events.reading.direction == "lower" else "with"
    return f", {count:,} of them {how} “{events.columns['reward']}”"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _spelled(estimate: Estimate) -> str:
    value, low, high = map(number, estimate)
    return value if math.isnan(estimate.low) else f"{value} (95% interval {low} to {high})"
