"""A policy's mean reward, estimated from events that another policy logged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.events import Events

LEVEL = 0.95
FOLDS = 5
SHRINKAGE = 20.0  # the reward model's ridge penalty, in events


class Estimate(NamedTuple):
    """A mean reward for one event, and the ends of its 95% interval. NaN if there is none."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Weighted:
    """A log seen through a policy's weights: its probability of each logged arm over the log's.

    Attributes:
        events: The log.
        weights: (events,)
    """

    events: Events
    weights: np.ndarray

    @property
    def effective_events(self) -> float:
        """Kish's effective sample size: as many unweighted events would be as informative."""
        return float(self.weights.sum() ** 2 / (self.weights**2).sum()) if self.weights.any() else 0

    @property
    def unbalanced(self) -> bool:
        """Whether the weights' mean is clearly off 1, which overlap and true propensities give."""
        error = self.weights.std() / math.sqrt(len(self.weights))
        return bool(abs(self.weights.mean() - 1) > max(3.5 * error, 0.05))

    def inverse_propensity(self) -> Estimate:
        """The mean of weight × reward (Horvitz and Thompson 1952)."""
        return self._mean(self.weights * self.events.rewards)

    def self_normalised(self, added_variance: float = 0.0) -> Estimate:
        """The weighted mean of the rewards (Hájek 1971)."""
        if not self.weights.any():
            return Estimate(math.nan, math.nan, math.nan)
        rewards, mean = self.events.rewards, self.weights.mean()
        value = np.average(rewards, weights=self.weights)
        return self._mean(value + self.weights / mean * (rewards - value), mean, added_variance)

    def doubly_robust(self, probabilities: np.ndarray, predicted: np.ndarray) -> Estimate:
        """The predicted value, corrected by weighted errors (Dudík, Langford and Li 2011)."""
        predicted_for_played = predicted[np.arange(len(self.weights)), self.events.played]
        errors = self.events.rewards - predicted_for_played
        return self._mean((probabilities * predicted).sum(1) + self.weights * errors)

    def _mean(self, terms: np.ndarray, scale: float = 1.0, added_variance: float = 0.0) -> Estimate:
        if not self.weights.any():
            return Estimate(math.nan, math.nan, math.nan)
        value, count = float(terms.mean()), len(terms)
        variance = terms.var() / max(count - 1, 1)
        if not self.events.binary:
            quantile = scipy.special.stdtrit(self.effective_events - 1, (1 + LEVEL) / 2)
            margin = float(quantile * math.sqrt(variance + added_variance))
            return Estimate(value, value - margin, value + margin)
        value, variance = min(max(value, 0.0), 1.0), variance + added_variance
        # Heavy events that happened not to pay hide their variance, so it is also taken to grow
        # with the rate as fast as the weights alone say. The interval spans both readings.
        weights = self.weights / scale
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


def predicted_rewards(events: Events) -> np.ndarray:
    """(events, arms) Each arm's ridge regression, shrunk to a shared one, from other folds."""
    context, rewards, played = events.context, events.rewards, events.played
    predicted = np.zeros((len(rewards), len(events.arms)))
    fold = np.arange(len(rewards)) % FOLDS
    for held_out in (fold == number for number in range(min(FOLDS, len(rewards)))):
        seen = np.flatnonzero(~held_out)
        level = rewards[seen].mean() if len(seen) else 0.0
        shared = _ridge(context[seen], rewards[seen] - level)
        errors = rewards - level - context @ shared
        by_arm = (seen[played[seen] == arm] for arm in range(len(events.arms)))
        own = np.array([_ridge(context[rows], errors[rows]) for rows in by_arm])
        predicted[held_out] = level + context[held_out] @ (shared + own).T
    return predicted.clip(rewards.min(), rewards.max())


def _ridge(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    penalty = SHRINKAGE * np.eye(features.shape[1])
    return np.linalg.solve(features.T @ features + penalty, features.T @ targets)
