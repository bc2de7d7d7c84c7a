"""From what an agent or a policy would have played to its estimates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from thompsonlab.data.event_log import Events
from thompsonlab.evaluation.offline.estimators import Weighted
from thompsonlab.evaluation.offline.intervals import Estimate
from thompsonlab.evaluation.offline.reward_model import forecasts
from thompsonlab.evaluation.offline.traffic import recent_shares

FEWEST_EFFECTIVE, FEWEST_FOR_INTERVAL = 100, 10
COMMON_VARIANCE = 0.15  # of that between passes: they share one log, so averaging leaves this
SMALLEST_EFFECTIVE_SHARE = 0.005


@dataclass(frozen=True)
class Valued:
    """One agent's or policy's weights and estimates.

    Attributes:
        weighted: The log under its weights.
        estimates: By method, the headline first.
        terms: (events,) What the headline is the mean of.
        learns, uses_features: Whether it does.
        pass_variance: What the chance in an agent's learning adds to the headline's variance.
        spread: (events,) For a fixed policy on a log that adapted, the variance of a term for
            each unit of the reward's, as the traffic before the event foretold it.
        over_logged: A fixed policy's paired difference from the policy that made the log.
    """

    weighted: Weighted
    estimates: Mapping[str, Estimate]
    terms: np.ndarray
    learns: bool = False
    uses_features: bool = True
    pass_variance: float = 0.0
    spread: np.ndarray | None = None
    over_logged: Estimate | None = None

    @property
    def estimate(self) -> Estimate:
        """The headline."""
        return next(iter(self.estimates.values()))

    @property
    def supported(self) -> bool:
        """Whether the log did what this one does often enough, throughout, for an interval."""
        weighted = self.weighted
        return weighted.effective_events >= FEWEST_FOR_INTERVAL and not weighted.unbalanced

    @property
    def poor_overlap(self) -> bool:
        """Whether the log seldom or never did what this one does."""
        units = len(self.weighted.events.unit_sizes)
        enough = max(FEWEST_EFFECTIVE, SMALLEST_EFFECTIVE_SHARE * units)
        return self.weighted.effective_events < enough or self.weighted.unbalanced

    def withheld(self) -> "Valued":
        """With no intervals."""
        estimates = {method: estimate.withheld() for method, estimate in self.estimates.items()}
        over = self.over_logged
        return replace(self, estimates=estimates, over_logged=over and over.withheld())


def value_logged(log: Events) -> Valued:
    """What the policy that made the log earned."""
    weighted = Weighted(log, np.ones(len(log.rewards)))
    return _withholding(Valued(weighted, {"as earned": weighted.self_normalised()}, log.rewards))


def value_learner(log: Events, passes: np.ndarray, uses_features: bool) -> Valued:
    """From (passes, events) matches. Kept or not, each tests the agent as it then stood."""
    passes = passes[:, np.argsort(log.order)]
    weighted = Weighted(log, passes.mean(0) / log.propensities)
    each = [np.average(log.rewards[m], weights=1 / log.propensities[m]) for m in passes if m.any()]
    added = float(np.var(each, ddof=1) * (1 / len(each) + COMMON_VARIANCE)) if each[1:] else 0.0
    estimates = {"self-normalised": weighted.self_normalised(added)}
    terms = weighted.normalised_terms()
    return _withholding(Valued(weighted, estimates, terms, True, uses_features, added))


def value_policy(log: Events, policy: Callable[[np.ndarray], np.ndarray]) -> Valued:
    """From a fixed policy's probabilities: a function of some rows that gives (rows, arms)."""
    weights, terms, spread = (np.zeros(len(log.rewards)) for _ in range(3))
    recent = recent_shares(log)
    for rows, predicted in forecasts(log):
        chances, played = policy(rows), (np.arange(len(rows)), log.played[rows])
        weights[rows] = chances[played] / log.propensities[rows]
        errors = log.rewards[rows] - predicted[played]
        terms[rows] = (chances * predicted).sum(1) + weights[rows] * errors
        if recent:
            spread[rows] = (chances**2 / recent.shares[recent.period[rows]]).sum(1)
    if recent:  # one figure for a period, so that no kind of user counts for more than another
        spread = (np.bincount(recent.period, spread) / np.bincount(recent.period))[recent.period]
    weighted = Weighted(log, weights)
    estimates = {
        "doubly robust": weighted.doubly_robust(terms),
        "self-normalised": weighted.self_normalised(),
        "inverse propensity": weighted.inverse_propensity(),
    }
    return _withholding(Valued(weighted, estimates, terms, spread=spread if recent else None))


def _withholding(valued: Valued) -> Valued:
    return valued if valued.supported else valued.withheld()
