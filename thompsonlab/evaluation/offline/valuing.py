"""From what an agent or a policy would have played to its estimates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thompsonlab.data.events import Events
from thompsonlab.evaluation.offline.estimators import Estimate, Weighted
from thompsonlab.evaluation.offline.reward_model import forecasts

FEWEST_EFFECTIVE, FEWEST_FOR_INTERVAL = 100, 10
COMMON_VARIANCE = 0.15  # of that between passes: they share one log, so averaging leaves this
SMALLEST_EFFECTIVE_SHARE = 0.005


@dataclass(frozen=True)
class Valued:
    """One agent's or policy's weights, and its estimates by method, the headline first.

    `over_logged` is a fixed policy's paired difference from the policy that made the log.
    """

    weighted: Weighted
    estimates: Mapping[str, Estimate]
    learns: bool
    uses_features: bool
    over_logged: Estimate | None = None

    @property
    def estimate(self) -> Estimate:
        """The headline."""
        return next(iter(self.estimates.values()))

    @property
    def poor_overlap(self) -> bool:
        """Whether the log too seldom did what this one does for its interval to be trusted."""
        enough = max(FEWEST_EFFECTIVE, SMALLEST_EFFECTIVE_SHARE * len(self.weighted.weights))
        return self.weighted.effective_events < enough or self.weighted.unbalanced


def value_learner(log: Events, passes: np.ndarray, uses_features: bool) -> Valued:
    """From (passes, events) matches. Kept or not, each tests the agent as it then stood."""
    passes = passes[:, np.argsort(log.order)]
    weighted = Weighted(log, passes.mean(0) / log.propensities)
    each = [np.average(log.rewards[m], weights=1 / log.propensities[m]) for m in passes if m.any()]
    added = np.var(each, ddof=1) * (1 / len(each) + COMMON_VARIANCE) if len(each) > 1 else 0.0
    estimates = {"self-normalised": weighted.self_normalised(float(added))}
    return _withholding(Valued(weighted, estimates, True, uses_features))


def value_policy(log: Events, policy: Callable[[np.ndarray], np.ndarray]) -> Valued:
    """From a fixed policy's probabilities: a function of some rows that gives (rows, arms)."""
    weights, terms, emphasis = np.zeros((3, len(log.rewards)))
    for rows, predicted, shares in forecasts(log):
        chances, played = policy(rows), (np.arange(len(rows)), log.played[rows])
        weights[rows] = chances[played] / log.propensities[rows]
        errors = log.rewards[rows] - predicted[played]
        terms[rows] = (chances * predicted).sum(1) + weights[rows] * errors
        emphasis[rows] = 1 / np.sqrt(np.mean(chances**2 @ (1 / shares)))
    weighted = Weighted(log, weights, emphasis / emphasis.mean() if _adapted(log) else 1.0)
    estimates = {
        "doubly robust": weighted.doubly_robust(terms),
        "self-normalised": weighted.self_normalised(),
        "inverse propensity": weighted.inverse_propensity(),
    }
    return _withholding(Valued(weighted, estimates, False, True, weighted.difference(terms)))


def _withholding(valued: Valued) -> Valued:
    """With no intervals if the weights are clearly off, or too few events count."""
    weighted, over = valued.weighted, valued.over_logged
    if not (weighted.unbalanced or weighted.effective_events < FEWEST_FOR_INTERVAL):
        return valued
    estimates = {method: estimate.withheld() for method, estimate in valued.estimates.items()}
    return replace(valued, estimates=estimates, over_logged=over and over.withheld())


def _adapted(log: Events) -> bool:
    """Whether some arm's share of the traffic clearly changed, and by a factor of two or more."""
    parts = np.array_split(log.played[log.order], 4)
    counts = np.array([np.bincount(part, minlength=len(log.arms)) for part in parts])
    most, least = counts.max(0), counts.min(0)
    return bool(((most > 2 * least) & (most - least > 5 * np.sqrt(most + least))).any())


@dataclass(frozen=True, repr=False)
class PolicyValues:
    """Estimates for each agent and policy. `Replayed` describes the attributes."""

    events: Events
    logged: Estimate
    agents: Mapping[str, Valued]
    horizon: int
    settings: Mapping[str, Any]
    failures: Mapping[str, str]

    def ranked(self) -> dict[str, Valued]:
        """Fixed policies and then agents that learn, each with the highest estimate first."""

        def rank(name: str) -> tuple[bool, float]:
            value = self.agents[name].estimate.value
            return self.agents[name].learns, math.inf if math.isnan(value) else -value

        return {name: self.agents[name] for name in sorted(self.agents, key=rank)}
