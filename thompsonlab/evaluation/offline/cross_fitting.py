"""A scikit-learn estimator as a policy, which never picks for an event that it was fitted to."""

from typing import Any

import numpy as np

from thompsonlab.data.events import Events
from thompsonlab.errors import InputError

FOLDS = 5


def is_estimator(given: Any) -> bool:
    """Whether it is an instance with scikit-learn's interface."""
    return hasattr(given, "fit") and hasattr(given, "get_params") and not isinstance(given, type)


def cross_fitted_picks(estimator: Any, events: Events, seed: int) -> np.ndarray:
    """(events,) The eligible arm with the highest prediction, by a copy for each arm and fold."""
    from sklearn.base import clone, is_classifier

    if is_classifier(estimator) and not (events.binary and hasattr(estimator, "predict_proba")):
        raise InputError(
            "A classifier needs rewards of 0 or 1, and predict_proba; use a regressor."
        )
    unseeded = [
        n for n, v in estimator.get_params().items() if n.endswith("random_state") and v is None
    ]
    estimator = clone(estimator).set_params(**dict.fromkeys(unseeded, seed))
    features = events.context[:, : max(events.context.shape[1] - 1, 1)]
    fold = np.argsort(events.order) % FOLDS
    picks, best = np.zeros(len(fold), int), np.full(len(fold), -np.inf)
    for arm, number in np.ndindex(len(events.arms), FOLDS):
        seen = (events.played == arm) & (fold != number)
        rows = np.flatnonzero((fold == number) & events.offers[events.offered, arm])
        if not (seen.any() and len(rows)):
            continue
        if not np.ptp(rewards := events.rewards[seen]):
            scores = np.full(len(rows), rewards[0])
        elif is_classifier(fitted := clone(estimator).fit(features[seen], rewards)):
            scores = fitted.predict_proba(features[rows])[:, 1]
        else:
            scores = fitted.predict(features[rows])
        picks[rows[scores > best[rows]]], best[rows] = arm, np.maximum(best[rows], scores)
    return picks
