"""Whether one policy is ahead of another, from their difference event by event."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thompsonlab.evaluation.offline import intervals
from thompsonlab.evaluation.offline.estimators import clearly_not_zero
from thompsonlab.evaluation.offline.intervals import UNKNOWN, Estimate
from thompsonlab.evaluation.offline.traffic import periods
from thompsonlab.evaluation.offline.valuing import FEWEST_FOR_INTERVAL, Valued
from thompsonlab.reports.page import listed, number

FALSE_LEAD = 0.025  # among the fixed policies, and as much again among the agents that learn
CUTS = 0, 0.05, 0.1, 0.2  # of the precision in the log's best period
CHANGE_ERRORS = 2.5  # standard errors between a lead's last third and the rest


class PolicyComparison(NamedTuple):
    """A leader's gain over a rival, and whether it is clearly ahead of it."""

    gain: Estimate
    clear: bool


@dataclass(frozen=True)
class PolicyRanking:
    """Of agents whose values are over one horizon.

    Attributes:
        leader: One that no other is clearly ahead of.
        rivals: Its comparison with each of the others.
        reasons: Why there is no verdict, if a check failed.
    """

    leader: str
    rivals: Mapping[str, PolicyComparison]
    reasons: list[str]


def difference(
    one: Valued, other: Valued, emphasis: np.ndarray | float = 1.0, alpha: float = intervals.ALPHA
) -> Estimate:
    """The first one's gain, where both count each event by the same `emphasis`, of mean 1."""
    events, first, second = one.weighted.events, one.weighted.weights, other.weighted.weights
    if not (first.any() and second.any()):
        return UNKNOWN
    value, deviations = _mean_gain(one, other, emphasis)
    units = min(intervals.effective_units(events, emphasis * each) for each in (first, second))
    errors, weights = intervals.quantile(units, alpha), emphasis * (first - second)
    least, most = events.limits
    added = one.pass_variance + other.pass_variance
    gain = intervals.skewed_interval(events, value, deviations, weights, errors, added)
    gain = gain.within(least - most, most - least)
    usable = units >= FEWEST_FOR_INTERVAL and _both_tried(one, other, emphasis)
    return gain if usable else gain.withheld()


def shared_emphasis(one: Valued, other: Valued) -> np.ndarray | float:
    """Most where the log had lately tried both, or 1 if it did not adapt (Hadad et al. 2021)."""
    if one.spread is None or other.spread is None:
        return 1.0
    precision = 1 / (one.spread + other.spread)
    # An arm that is seldom shown often has no chance at all. If so, its thinnest periods go.
    for cut in CUTS:
        emphasis = (precision - cut * precision.max()).clip(0)
        emphasis /= emphasis.mean()
        if _both_tried(one, other, emphasis):
            break
    return emphasis


def rank(agents: Mapping[str, Valued]) -> PolicyRanking:
    """Of agents given with the highest estimate first. Bonferroni's bound covers all pairs."""
    alpha = FALSE_LEAD / max(math.comb(len(agents), 2), 1)
    leader = next((name for name in agents if agents[name].supported), next(iter(agents)))
    led = set()
    while leader not in led:
        led.add(leader)
        best = agents[leader]
        gains = {
            name: difference(best, rival, shared_emphasis(best, rival), alpha)
            for name, rival in agents.items()
            if name != leader
        }
        ahead = (name for name, gain in gains.items() if gain.high < 0 and name not in led)
        leader = next(ahead, leader)

    rivals, reasons = {}, []
    for name, gain in gains.items():
        rival = agents[name]
        # A gain where both were tried is no lead if the whole log puts the rival higher.
        higher = best.estimate.value > rival.estimate.value or not rival.supported
        rivals[name] = PolicyComparison(gain, gain.low > 0 and higher)
        if gain.low > 0 and (change := _fading(best, rival)):
            reasons.append(
                f"The lead of {leader} over {name} changed with time: {number(change[0])} in the "
                f"log's first two thirds, and {number(change[1])} in its last. Replay the recent "
                "part alone."
            )
    if unjudged := [name for name, gain in gains.items() if math.isnan(gain.low)]:
        reasons.append(
            f"The log has too little overlap to compare {leader} with {listed(unjudged)}. Leave "
            "out what it seldom or never tried, name the arms on offer with --eligible, or log "
            "more traffic."
        )
    return PolicyRanking(leader, rivals, reasons)


def _both_tried(one: Valued, other: Valued, emphasis: np.ndarray | float) -> bool:
    """Whether each one's weights average 1 under this emphasis."""
    each = one.weighted, other.weighted
    return not any(clearly_not_zero(w.events, emphasis * (w.weights - 1)) for w in each)


def _mean_gain(
    one: Valued, other: Valued, emphasis: np.ndarray | float
) -> tuple[float, np.ndarray]:
    """The mean difference of their terms, and each event's deviation from it."""
    gaps = one.terms - other.terms
    value = float((emphasis * gaps).mean())
    return value, emphasis * (gaps - value)


def _fading(one: Valued, other: Valued) -> tuple[float, float] | None:
    """The early and the late gain of a fixed policy, if it clearly fell and nothing is left."""
    if one.learns:  # agents are meant to change as they learn
        return None
    late, emphasis = periods(one.weighted.events, 3) == 2, shared_emphasis(one, other)
    if not ((emphasis * late).any() and (emphasis * ~late).any()):
        return None
    parts = [emphasis * part / (emphasis * part).mean() for part in (~late, late)]
    if not all(_both_tried(one, other, part) for part in parts):
        return None
    (early, before), (last, after) = (_mean_gain(one, other, part) for part in parts)
    error = math.sqrt(intervals.variance_of_mean(one.weighted.events, before - after))
    fell = early - last > CHANGE_ERRORS * error
    least, most = one.weighted.events.limits
    return (min(early, most - least), max(last, least - most)) if fell and last <= 0 else None
