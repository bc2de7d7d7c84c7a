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
    periods, recent = len(design.spans), ledger.recent
    times, recorded = recent[:, TIME], recent[:, RECORDED] > 0
    together = np.r_[False, recorded[:-1] & recorded[1:] & (times[:-1] == times[1:])]
    turn = periods + (~together[: len(recent)]).cumsum()
    visited = recorded | (recent[:, OPENED] > 0)
    if len(order := np.flatnonzero(visited)[np.argsort(times[visited], kind="stable")]):
        turn[~visited] = turn[
            order[(times[order].searchsorted(times[~visited], "right") - 1).clip(0)]
        ]
    old = np.r_[
        np.ones(len(ledger.merged), bool), ~visited & (times <= ledger.spans.max(initial=-np.inf))
    ]
    turn = np.where(
        old[design.source],
        design.period,
        np.r_[np.zeros(len(ledger.merged), int), turn][design.source],
    )
    halvings = np.bincount(turn, exposed.clip(0), periods) / half_life
    weights, within = (
        np.exp2(halvings.cumsum() - halvings.sum()),
        halvings[:periods] * np.log(2) + 1e-9,
    )
    weights[:periods] *= -np.expm1(-within) / within
    return design._replace(weights=design.weights * weights[turn])
