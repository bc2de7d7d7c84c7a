"""The sentences that open the report of an experiment."""

import math

import numpy as np

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments.roles import MONEY, USUAL_NAMES, control_by_name
from thompsonlab.evaluation.experiments.checks import FEWEST_VISITORS
from thompsonlab.evaluation.experiments.readout import MAX_TRAFFIC_FACTOR, Readout
from thompsonlab.evaluation.experiments.verdict import BOTH_WAYS
from thompsonlab.evaluation.experiments.wording import between, change, limit, quoted
from thompsonlab.reports.page import listed


def finding(result: Readout) -> list[str]:
    """Why there is no verdict; or else who is winning, by how much, and whether to stop."""
    guessed = []
    if result.settings["control"] is None and control_by_name(result.experiment.arms) is None:
        control = quoted(result.control)
        guessed = [f"No name tells the control, so {control} was taken; --control changes that."]
    if result.withheld:
        first, *others = result.withheld
        return [f"No verdict. {first}", *others, *guessed]
    if result.stop:
        return [*guessed, *_ending(result), *_vetoes(result)]
    opening = f"Keep going: there is no winner yet. {_standing(result)}".rstrip()
    return [
        *guessed,
        opening,
        *_too_few(result),
        *_shrunk(result),
        *_vetoes(result),
        _time_left(result),
    ]


def _ending(result: Readout) -> list[str]:
    control, metric = quoted(result.control), quoted(result.experiment.metric.name)
    harmed = (~result._guardrail_masks[0]).sum()
    single = len(result.experiment.arms) == 2
    if result.winner == result.control:
        if harmed == len(result.experiment.arms) - 1:
            why = f"{'the' if single else 'every'} variant breaks a guardrail"
        elif single:
            why = f"{_leader(result)} does worse. It {_effect(result)}"
        else:
            why = f"every variant {'breaks a guardrail or ' * bool(harmed)}does worse in {metric}"
        return [f"Stop, and keep {control}: {why}."]
    if result.winner is not None:
        return [f"Stop: {_leader(result)} wins. It {_effect(result)}.", *_shrunk(result)]
    if result._end < np.inf:
        return [
            f"Stop: the planned end has come, and there is no winner. {_standing(result)}".rstrip(),
            *_too_few(result),
        ]
    margin = f"{result.rule.margin:.1%}"
    variant = "variant" + " that keeps the guardrails" * bool(harmed)
    return [f"Stop: no {variant} improves {metric} by as much as {margin} over {control}."]


def _standing(result: Readout) -> str:
    """How the best variant compares with the control, if both have enough visitors."""
    leader, rule = result._leader, result.rule
    value, *ends = rule.sign * result._effects[:, leader]
    if not _judged(result):
        return ""
    metric = quoted(result.experiment.metric.name)
    if math.isnan(value):
        both = f"{quoted(result.control)} and {_leader(result)}"
        return f"No period in which {both} were compared has any {metric}."
    unproven = [
        quoted(name) for name, t in result.guardrails.items() if t["status"].iloc[leader] == "open"
    ]
    if min(ends) <= 0 <= max(ends):
        why = "That may be chance." if value else "They are level so far."
    elif max(ends) < 0:
        why = "That is a real loss, but not every variant is shown to lose."
    elif unproven:
        why = f"That is real, but it is not yet shown to spare {listed(unproven)}."
    else:
        why = "That is real, but another variant may be better still."
    who = _leader(result)
    if len(result.experiment.arms) > 2:
        allowed = "" if result._guardrail_masks[0].all() else " that may win"
        who = f"The best-placed variant{allowed}, {who},"
    return f"{who} {_effect(result)}. {why}"


def _judged(result: Readout) -> bool:
    return (
        result.arms["visitors"].iloc[[result._leader, result.rule.control]].min() >= FEWEST_VISITORS
    )


def _leader(result: Readout) -> str:
    return quoted(result.experiment.arms[result._leader])


def _effect(result: Readout) -> str:
    (value, low, high), absolute = result._effects[:, result._leader], result.absolute
    metric, control = quoted(result.experiment.metric.name), quoted(result.control)
    ends = between(low, high, absolute) + ", where less is better" * (result.rule.sign < 0)
    name = words(result.experiment.measure or result.experiment.metric.name)
    wanted = MONEY.search(name) or name in (*USUAL_NAMES["orders"], *USUAL_NAMES["reward"])
    if result.settings["direction"] is None and not wanted:
        ends += ", taking more to be better"
    if math.isinf(value):
        return f"has some {metric} where {control} has none ({ends})"
    return f"changes {metric} per visitor by {change(value, absolute)} against {control} ({ends})"


def _too_few(result: Readout) -> list[str]:
    few = result.arms["visitors"][lambda visitors: visitors < FEWEST_VISITORS]
    parts = [
        f"{quoted(str(arm))} has {n or 'no'} visitor{'s' * (n != 1)}" for arm, n in few[:5].items()
    ]
    return [f"{listed(parts)}, too few to judge."] if parts else []


def _shrunk(result: Readout) -> list[str]:
    if "shrunk_lift" not in result.arms:
        return []
    expected = change(result.arms["shrunk_lift"].iloc[result._leader])
    return [f"Past experiments suggest expecting {expected} of {_leader(result)}."]


def _vetoes(result: Readout) -> list[str]:
    return [
        f"{quoted(str(arm))} cannot win, as its change in {quoted(name)} "
        f"({between(row['low'], row['high'])}) is beyond the limit of "
        f"{limit(result.tolerances[name], BOTH_WAYS)}."
        for name, found in result.guardrails.items()
        for arm, row in found[found["status"] == "harmed"].iterrows()
    ]


def _time_left(result: Readout) -> str:
    if not _judged(result) or math.isnan(result._effects[0, result._leader]):
        return "It is too early to say how long it will take."
    if not np.isfinite(result._strata.primary.spreads).all():
        return "It takes more periods, or a sum of squares, to tell how much the metric varies."
    if result.visitors_left is None:
        margin = (
            "a larger --margin" if result.rule.margin else "--margin, a lift too small to matter,"
        )
        if not result._guardrail_masks[1][result._leader]:
            margin = f"the guardrails wider limits, or {margin.rstrip(',')},"
        remedy = f"give {margin} to end sooner"
        return f"Even {MAX_TRAFFIC_FACTOR} times the traffic may not settle it; {remedy}."
    days = "" if result.days_left is None else f", or {math.ceil(result.days_left):,} day(s)"
    if result.rule.planned_visitors is not None:
        return f"The planned end comes after {result.visitors_left:,.0f} more visitors{days}."
    rounded = f"{float(f'{result.visitors_left:.2g}'):,.0f} more visitors{days}"
    return f"If the estimates hold, it needs about {rounded}."
