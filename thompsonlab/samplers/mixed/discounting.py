"""Forgetting by the number of later trials, and not by time."""

import numpy as np

from thompsonlab.models.observation.rows import OPENED, RECORDED, TIME
from thompsonlab.samplers.mixed.design import MixedDesign
from thompsonlab.samplers.mixed.ledger import Ledger


def discounted(ledger: Ledger, design: MixedDesign, exposed: np.ndarray) -> MixedDesign:
    """With weights that halve in every `discount` later trials, each as far as it is `exposed`.

    Totals that were recorded together are equally old, and a late reward is as old as its visit.
    A merged row has the mean weight of its period's visits.
    """
    if (half_life := ledger.structure.discount) is None:
        return design
    turns, periods = _turns(ledger, design), len(design.spans)
    halvings = np.bincount(turns, exposed.clip(0), periods) / half_life
    weights = np.exp2(halvings.cumsum() - halvings.sum())
    within = halvings[:periods] * np.log(2) + 1e-9
    weights[:periods] *= -np.expm1(-within) / within
    return design._replace(weights=design.weights * weights[turns])


def _turns(ledger: Ledger, design: MixedDesign) -> np.ndarray:
    """Each row's place in the order of arrival: the merged periods, and then the recent visits."""
    recent, merged = ledger.recent, len(ledger.merged)
    times, recorded = recent[:, TIME], recent[:, RECORDED] > 0
    together = np.r_[False, recorded[:-1] & recorded[1:] & (times[:-1] == times[1:])]
    turns = len(design.spans) + (~together[: len(recent)]).cumsum()
    late = ~recorded & (recent[:, OPENED] <= 0)
    if not late.all():  # a late reward takes the turn of the last visit up to its time
        visits = np.flatnonzero(~late)[np.argsort(times[~late], kind="stable")]
        places = times[visits].searchsorted(times[late], "right") - 1
        turns[late] = turns[visits[places.clip(0)]]
    turns[late & (times <= ledger.spans.max(initial=-np.inf))] = -1  # its visit has been merged
    turns = np.r_[np.full(merged, -1), turns][design.source]
    return np.where(turns < 0, design.period, turns)
