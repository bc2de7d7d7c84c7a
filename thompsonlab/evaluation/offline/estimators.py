"""A policy's mean reward, estimated from events that another policy logged.

Every event counts equally, for every policy. So each value is the mean over the same traffic as
the log's own, however the logging policy and the rewards changed with time.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from thompsonlab.data.event_log import Events
from thompsonlab.evaluation.offline import intervals
from thompsonlab.evaluation.offline.intervals import UNKNOWN, Estimate

SHORTFALL = 0.1  # of the mean weight, past which the reward model is not trusted alone
IMBALANCE_ERRORS, SMALLEST_IMBALANCE = 3.5, 0.02


def clearly_not_zero(events: Events, gaps: np.ndarray) -> bool:
    """Whether gaps in weights miss the mean of 0 that overlap and true propensities give."""
    error = math.sqrt(intervals.variance_of_mean(events, gaps - gaps.mean()))
    return bool(abs(gaps.mean()) > max(IMBALANCE_ERRORS * error, SMALLEST_IMBALANCE))


@dataclass(frozen=True)
class Weighted:
    """A log seen through a policy's weights: its probability of each logged arm over the log's.

    Attributes:
        events: The log.
        weights: (events,)
    """

    events: Events
    weights: np.ndarray

    @functools.cached_property
    def effective_events(self) -> float:
        """The effective sample size, in users if they return."""
        return intervals.effective_units(self.events, self.weights)

    @functools.cached_property
    def unbalanced(self) -> bool:
        """Whether the weights' mean is clearly not 1."""
        return clearly_not_zero(self.events, self.weights - 1)

    def normalised_terms(self) -> np.ndarray:
        """(events,) Terms with the mean and the variance of the self-normalised estimate."""
        if not self.weights.any():
            return np.full(len(self.weights), math.nan)
        value = np.average(self.events.rewards, weights=self.weights)
        return value + self.weights / self.weights.mean() * (self.events.rewards - value)

    def inverse_propensity(self) -> Estimate:
        """The mean of weight × reward (Horvitz and Thompson 1952)."""
        return self._mean(self.weights * self.events.rewards)

    def self_normalised(self, added_variance: float = 0.0) -> Estimate:
        """The weighted mean of the rewards (Hájek 1971)."""
        return self._mean(self.normalised_terms(), self.weights.mean(), added_variance)

    def doubly_robust(self, terms: np.ndarray) -> Estimate:
        """The mean of predicted values plus weighted errors (Dudík, Langford and Li 2011)."""
        value, low, high = self._mean(terms)
        # With few of the policy's events, the terms hold little but the model, and hardly vary.
        if self.weights.mean() < 1 - SHORTFALL:
            other = self.self_normalised()
            low, high = min(low, other.low), max(high, other.high)
        return Estimate(value, low, high)

    def _mean(self, terms: np.ndarray, scale: float = 1.0, added_variance: float = 0.0) -> Estimate:
        if not self.weights.any():
            return UNKNOWN
        events, weights = self.events, self.weights / scale
        value, deviations = float(np.clip(terms.mean(), *events.limits)), terms - terms.mean()
        if events.binary and events.limits == (0, 1) and events.units is None:
            variance = intervals.variance_of_mean(events, deviations) + added_variance
            return intervals.wilson_interval(value, variance, weights).within(0, 1)
        errors = intervals.quantile(self.effective_events)
        found = intervals.skewed_interval(
            events, value, deviations, weights, errors, added_variance
        )
        return found.within(*events.limits)
