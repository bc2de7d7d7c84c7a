"""Fixed policies, as the probability that each gives to every arm at every event."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.event_log import Events
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, look_up
from thompsonlab.registry.lineup import ALWAYS

COLUMN = "column:"
FOLDS = 5


def is_policy(given: Any) -> bool:
    """Whether a line-up's entry is a fixed policy, and not an agent from the catalogue."""
    named = isinstance(given, str) and given.startswith((ALWAYS, COLUMN))
    return named or isinstance(given, pd.Series | pd.DataFrame) or is_estimator(given)


def columns_of(policies: Mapping[str, Any]) -> Sequence[str]:
    """The log's columns that these policies take their picks from."""
    names = (given for given in policies.values() if isinstance(given, str))
    return [name.removeprefix(COLUMN) for name in names if name.startswith(COLUMN)]


def aligned(policy: Any, log: Source) -> Any:
    """A policy with a row for each event, in the log's order where its index tells that."""
    if not isinstance(policy, pd.DataFrame) or len(policy) == 1:
        return policy
    own = policy.index
    rows = log.index if isinstance(log, pd.DataFrame) else pd.RangeIndex(len(own))
    if len(own) != len(rows) or own.equals(rows):  # the former is refused with the log's length
        return policy
    if own.is_unique and rows.is_unique and own.isin(rows).all():
        return policy.loc[rows]
    if own.equals(pd.RangeIndex(len(own))):  # it has no labels
        return policy
    raise InputError("Its index is not the log's, so its rows cannot be matched; give it that one.")


def probabilities_of(
    policy: Any, events: Events, seed: int = 0
) -> Callable[[np.ndarray], np.ndarray]:
    """From rows to (rows, arms). Ineligible arms' shares go to the rest, or evenly."""
    places = {arm: place for place, arm in enumerate(events.arms)}
    picks, table = None, np.zeros((1, len(places)))
    if isinstance(policy, str) and policy.startswith(ALWAYS):
        table[:, look_up("arm", policy.removeprefix(ALWAYS), places)] = 1
    elif isinstance(policy, str):
        picks = events.picks[policy.removeprefix(COLUMN)]
    elif isinstance(policy, pd.Series | pd.DataFrame):
        frame = policy.to_frame().T if isinstance(policy, pd.Series) else policy
        table = _table(frame, events, places)
    else:
        picks = cross_fitted_picks(policy, events, seed)

    def at(rows: np.ndarray) -> np.ndarray:
        available = events.offers[events.offered[rows]]
        if picks is None:
            own = table[rows % len(table)]
        else:
            own = picks[rows, None] == np.arange(len(places))
        shares = 1.0 * own * available
        shares += available * ~shares.any(1, keepdims=True)
        return shares / shares.sum(1, keepdims=True)

    return at


def _table(frame: pd.DataFrame, events: Events, places: Mapping[str, int]) -> np.ndarray:
    kept = events.reading.kept
    if len(frame) not in (1, len(events.played if kept is None else kept)):
        raise InputError(f"It has {len(frame):,} rows; give one for each of the log's events.")
    values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not ((values >= 0).all() and np.allclose(values.sum(1), 1, atol=1e-3)):
        raise InputError("Its probabilities must be numbers from 0 to 1 that add up to 1.")
    table = np.zeros((len(frame), len(places)))
    table[:, [look_up("arm", str(arm).strip(), places) for arm in frame.columns]] = values
    return table if kept is None or len(table) == 1 else table[kept]


def is_estimator(given: Any) -> bool:
    """Whether it is an instance with scikit-learn's interface."""
    return hasattr(given, "fit") and hasattr(given, "get_params") and not isinstance(given, type)


def cross_fitted_picks(estimator: Any, events: Events, seed: int) -> np.ndarray:
    """(events,) The eligible arm with the highest prediction, by a copy fitted to other folds."""
    from sklearn.base import clone, is_classifier

    if is_classifier(estimator) and not (events.binary and hasattr(estimator, "predict_proba")):
        raise InputError(
            "A classifier needs rewards of 0 or 1, and predict_proba; use a regressor."
        )
    settings = estimator.get_params().items()
    unseeded = [name for name, value in settings if name.endswith("random_state") and value is None]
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
