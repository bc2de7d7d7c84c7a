"""Totals of revenue as a count of orders among visits, and as those orders' values."""

import numpy as np

from thompsonlab.models.observation.rows import (
    CLOSED,
    OBSERVATIONS,
    OPENED,
    POSITION,
    RECORDED,
    SQUARES,
    TOTAL,
)
from thompsonlab.samplers.mixed.state import MixedState


def with_orders(
    state: MixedState, rows: np.ndarray, scatter: np.ndarray, orders: np.ndarray
) -> MixedState:
    """As `MixedState.recording`, for a state with `values`. A refund takes its orders back."""
    assert state.values is not None
    revenue, trials, sizes = rows[:, TOTAL], rows[:, RECORDED], np.maximum(orders, 1)
    signs, paid = np.where((trials == 0) & (revenue < 0), -1, 1), orders > 0
    means = signs * revenue / sizes
    values = state.values.with_origin(means[paid])
    squares = scatter + revenue**2 / np.where(trials > 0, trials, np.inf)
    within = np.where(scatter < 0, 0, squares - revenue**2 / sizes).clip(0)
    own, counted = rows.copy(), rows.copy()
    own[:, POSITION], own[:, RECORDED] = 1, 0
    own[:, OPENED] = own[:, CLOSED] = signs * orders
    own[:, SQUARES] = signs * (within + orders * (means - (values.ledger.origin or 0)) ** 2)
    own[:, OBSERVATIONS] = signs * np.where(scatter < 0, 1, orders)
    counted[:, TOTAL] = signs * orders
    state = state._replace(values=values.adding(own[paid]))
    return state.recording(counted, np.full(len(rows), -1.0))
