"""What could have been predicted of each event from those before it.

A log's policy may have adapted to its rewards, so nothing that is fitted to later events is
independent of an event's own (Hadad, Hirshberg, Zhan, Wager and Athey 2021).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thompsonlab.data.event_log import Events

SHRINKAGE = 20.0  # the ridge penalty, in events
GROWTH, SMALLEST_BLOCK, MOST_CELLS = 0.1, 20, 1_000_000  # of the past; events; events times arms


class Forecast(NamedTuple):
    """For a block of events, from the earlier ones.

    Attributes:
        rows: The block's places in the log.
        rewards: (rows, arms) Each arm's ridge regression, shrunk to a shared one.
    """

    rows: np.ndarray
    rewards: np.ndarray


def blocks(events: Events) -> Iterator[np.ndarray]:
    """The log's rows in the order of time, in blocks that grow with their past."""
    first, largest = 0, max(MOST_CELLS // len(events.arms), 1)
    while first < len(events.order):
        size = min(max(SMALLEST_BLOCK, int(GROWTH * first)), largest)
        yield events.order[first : first + size]
        first += size


def forecasts(events: Events) -> Iterator[Forecast]:
    """Each block's in turn, in bounded memory."""
    arms, size = len(events.arms), events.context.shape[1]
    squares, products, sums = np.zeros((arms, size, size)), np.zeros((arms, size)), np.zeros(2)
    penalty, bounds = SHRINKAGE * np.eye(size), [np.inf, -np.inf]
    for rows in blocks(events):
        context, rewards, played = events.context[rows], events.rewards[rows], events.played[rows]
        level = sums[0] / max(sums[1], 1)
        centred = products - level * squares[..., -1]  # the last feature is a 1
        shared = np.linalg.solve(squares.sum(0) + penalty, centred.sum(0))
        own = np.linalg.solve(squares + penalty, (centred - squares @ shared)[..., None])[..., 0]
        predicted = level + context @ (shared + own).T
        predicted = predicted.clip(*bounds) if sums[1] else predicted
        yield Forecast(rows, predicted)
        for arm in np.unique(played):
            squares[arm] += context[played == arm].T @ context[played == arm]
            products[arm] += rewards[played == arm] @ context[played == arm]
        sums += rewards.sum(), len(rows)
        bounds = [min(bounds[0], rewards.min()), max(bounds[1], rewards.max())]
