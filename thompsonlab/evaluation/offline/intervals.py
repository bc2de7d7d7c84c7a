"""Intervals for a weighted mean that allow for skewed rewards and for users who return.

A sample that missed its rare, large terms has both too low a mean and too low a variance, so
Student's interval fails on that side. As in Wilson's interval, a candidate mean is therefore
judged by the variance that it would itself imply. That variance grows with the mean at the ratio
of the third moment to the second, which the rewards of all arms together estimate.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.event_log import Events

ALPHA = 0.05
UNSEEN_TAIL = 2.0  # a sample understates a third moment that has no known limit; set by simulation


class Estimate(NamedTuple):
    """A mean reward for one event, and the ends of its interval. NaN if there is none."""

    value: float
    low: float
    high: float

    def withheld(self) -> "Estimate":
        """The same value, with no interval."""
        return Estimate(self.value, math.nan, math.nan)

    def within(self, least: float, most: float) -> "Estimate":
        """With the value and both ends moved inside these limits."""
        return Estimate(*np.clip(self, least, most).tolist())


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def effective_units(events: Events, weights: np.ndarray) -> float:
    """Kish's effective sample size: as many unweighted units would be as informative."""
    sums = events.by_unit(weights)
    return float(sums.sum() ** 2 / (sums @ sums)) if sums.any() else 0.0


def variance_of_mean(events: Events, deviations: np.ndarray) -> float:
    """From each event's deviation from the mean, summed within units (Liang and Zeger 1986)."""
    sums = events.by_unit(deviations)
    return float(sums @ sums) / len(deviations) ** 2 * len(sums) / max(len(sums) - 1, 1)


def quantile(units: float, alpha: float = ALPHA) -> float:
    """Student's, for a two-sided interval from so many effective units."""
    return float(scipy.special.stdtrit(max(units - 1, 1), 1 - alpha / 2))


def skewed_interval(
    events: Events,
    value: float,
    deviations: np.ndarray,
    weights: np.ndarray,
    errors: float,
    added_variance: float = 0.0,
) -> Estimate:
    """For a mean of rewards under `weights` of either sign, whose terms have these deviations."""
    heavy = _moment_ratios(events.by_unit(weights) / events.unit_sizes)
    if events.binary:  # clicks are alike in every arm, so their skews cancel in a difference
        heavy = (heavy - heavy[::-1]).clip(0)
    large = _reward_ratios(events)
    growths = np.array([np.max(heavy * large), np.max(heavy * large[::-1])])  # upward, downward
    if not events.bounded:  # one arm's rewards may be more skewed than the log's
        growths = UNSEEN_TAIL * np.maximum(growths, _moment_ratios(events.by_unit(deviations)))
    leans = errors**2 * growths / len(weights) / 2
    variance = variance_of_mean(events, deviations) + added_variance
    above, below = (leans + np.sqrt(leans**2 + errors**2 * variance)).tolist()
    return Estimate(value, value - below, value + above)


def wilson_interval(value: float, variance: float, weights: np.ndarray) -> Estimate:
    """For independent rewards of 0 or 1. With equal weights it is Wilson's own."""
    # Heavy events that happened not to pay hide their variance, so it is also taken to grow
    # with the rate as fast as the weights alone say. The interval spans both readings.
    growths = [_moment_ratios(weights)[0] / len(weights)]
    growths += [min(variance / (value * (1 - value)), growths[0])] if 0 < value < 1 else []
    square, ends = float(scipy.special.ndtri(1 - ALPHA / 2)) ** 2, [value]
    for growth in growths:
        # The rates v within 1.96 errors, at a variance larger by growth · (v(1−v) − value(1−value))
        lean, curve = square * growth * (1 - 2 * value) / 2, 1 + square * growth
        margin = math.sqrt(lean**2 + curve * square * variance)
        ends += [value + (lean - margin) / curve, value + (lean + margin) / curve]
    return Estimate(value, float(min(ends)), float(max(ends)))


def _reward_ratios(events: Events) -> np.ndarray:
    """`_moment_ratios` of the units' rewards about their mean, as if each known limit was seen."""
    mean = events.rewards.mean()
    deviations = events.by_unit(events.rewards - mean)
    limits = np.subtract(events.limits, mean) if events.bounded else []
    return _moment_ratios(np.append(deviations, limits))


def _moment_ratios(terms: np.ndarray) -> np.ndarray:
    """The positive terms' summed cubes and the negative terms', over the sum of all squares."""
    squares = terms**2
    return np.array([squares @ terms.clip(0), squares @ (-terms).clip(0)]) / (squares.sum() or 1)
