"""A policy's mean reward, estimated from events that another policy logged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.events import Events

LEVEL = 0.95
SHORTFALL = 0.1  # of the mean weight, past which the reward model is not trusted alone


class Estimate(NamedTuple):
    """A mean reward for one event, and the ends of its 95% interval. NaN if there is none."""

    value: float
    low: float
    high: float

    def withheld(self) -> "Estimate":
        """The same value, with no interval."""
        return Estimate(self.value, math.nan, math.nan)


@dataclass(frozen=True)
class Weighted:
    """A log seen through a policy's weights: its probability of each logged arm over the log's.

    Attributes:
        events: The log.
        weights: (events,)
        emphasis: (events,) How much each counts in a mean, as was known before it. They average 1.
    """

    events: Events
    weights: np.ndarray
    emphasis: np.ndarray | float = 1.0

    @property
    def effective_events(self) -> float:
        """Kish's effective sample size: as many unweighted events would be as informative."""
        weights = self.emphasis * self.weights
        return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0

    @property
    def unbalanced(self) -> bool:
        """Whether the weights' mean is clearly off 1, which overlap and true propensities give."""
        gaps = self.emphasis * (self.weights - 1)
        return bool(abs(gaps.mean()) > max(3.5 * gaps.std() / math.sqrt(len(gaps)), 0.05))

    def inverse_propensity(self) -> Estimate:
        """The mean of weight × reward (Horvitz and Thompson 1952)."""
        return self._mean(self.weights * self.events.rewards)

    def self_normalised(self, added_variance: float = 0.0) -> Estimate:
        """The weighted mean of the rewards (Hájek 1971)."""
        if not self.weights.any():
            return Estimate(math.nan, math.nan, math.nan)
        rewards, mean = self.events.rewards, (self.emphasis * self.weights).mean()
        value = np.average(rewards, weights=self.emphasis * self.weights)
        return self._mean(value + self.weights / mean * (rewards - value), mean, added_variance)

    def doubly_robust(self, terms: np.ndarray) -> Estimate:
        """The mean of predicted values plus weighted errors (Dudík, Langford and Li 2011)."""
        value, low, high = self._mean(terms)
        # With few of the policy's events, the terms hold little but the model, and hardly vary.
        if (self.emphasis * self.weights).mean() < 1 - SHORTFALL:
            other = self.self_normalised()
            low, high = min(low, other.low), max(high, other.high)
        return Estimate(value, low, high)

    def difference(self, terms: np.ndarray) -> Estimate:
        """The mean of those terms less the logged rewards, event by event."""
        gaps = terms - self.events.rewards
        value = float((self.emphasis * gaps).mean())
        error = np.sqrt(np.mean((self.emphasis * (gaps - value)) ** 2) / max(len(gaps) - 1, 1))
        margin = float(scipy.special.stdtrit(self.effective_events - 1, (1 + LEVEL) / 2) * error)
        return Estimate(value, value - margin, value + margin)

    def _mean(self, terms: np.ndarray, scale: float = 1.0, added_variance: float = 0.0) -> Estimate:
        if not self.weights.any():
            return Estimate(math.nan, math.nan, math.nan)
        value, count = float((self.emphasis * terms).mean()), len(terms)
        variance = np.mean((self.emphasis * (terms - value)) ** 2) / max(count - 1, 1)
        if not self.events.binary:
            quantile = scipy.special.stdtrit(self.effective_events - 1, (1 + LEVEL) / 2)
            margin = float(quantile * math.sqrt(variance + added_variance))
            return Estimate(value, value - margin, value + margin)
        value, variance = min(max(value, 0.0), 1.0), variance + added_variance
        # Heavy events that happened not to pay hide their variance, so it is also taken to grow
        # with the rate as fast as the weights alone say. The interval spans both readings.
        weights = self.emphasis * self.weights / scale
        growths = [float((weights**3).sum() / (weights**2).sum()) / count]
        growths += [min(variance / (value * (1 - value)), growths[0])] if 0 < value < 1 else []
        ends = [_score_interval(value, variance, growth) for growth in growths]
        return Estimate(value, max(float(np.min(ends)), 0.0), min(float(np.max(ends)), 1.0))


def _score_interval(value: float, variance: float, growth: float) -> tuple[float, float]:
    """The rates v that are within 1.96 standard errors of `value`, were the variance at v

        variance + growth · (v (1 − v) − value (1 − value)).

    With equal weights this is Wilson's interval, which stays wide when few events pay.
    """
    square = float(scipy.special.ndtri((1 + LEVEL) / 2)) ** 2
    lean, curve = square * growth * (1 - 2 * value) / 2, 1 + square * growth
    margin = math.sqrt(lean**2 + curve * square * variance)
    return value + min(lean - margin, 0) / curve, value + max(lean + margin, 0) / curve
