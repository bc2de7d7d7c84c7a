"""Rows of feedback on the host, from which an agent's state can be made again."""

from typing import NamedTuple, Self

import numpy as np

from thompsonlab.models.outcomes import Outcome

# The columns of a matrix of rows, as `Feedback` and `Timing` describe them. Times may be NaN.
SLOT, REWARDS, TRIALS, SCATTER, ORDERS, VISITED, KNOWN = range(7)
FEATURES = slice(7, None)
UNKNOWN_SCATTER = -1.0


class FeedbackRows(NamedTuple):
    """Rows that grow in constant time. They share their room with those made from them."""

    room: np.ndarray
    size: int

    @property
    def rows(self) -> np.ndarray:
        """The rows in use."""
        return self.room[: self.size]

    def adding(self, rows: np.ndarray) -> Self:
        """A longer view of the same room, so that this one's rows stay as they are."""
        room, size = self.room, self.size + len(rows)
        if size > len(room):
            room = np.pad(self.rows, [(0, 2 * size - self.size), (0, 0)])
        room[self.size : size] = rows
        return type(self)(room, size)


def thinned(
    rows: np.ndarray, keep: np.ndarray | float, outcome: Outcome, rng: np.random.Generator
) -> np.ndarray:
    """The rows with each trial kept with probability `keep`. Counts stay whole numbers.

    Sampling is systematic, so an arm's successes and its failures each end within one of their
    expected number. A late reward is kept or dropped whole.
    """
    keep, late = np.broadcast_to(keep, len(rows)), (rows[:, TRIALS] == 0) & (rows[:, REWARDS] != 0)
    faded = rows[late & (rng.random(len(rows)) < keep)] if late.any() else rows[:0]
    rows, keep = rows[~late], keep[~late]
    if outcome == "binary":
        successes, failures = rows.copy(), rows.copy()
        successes[:, TRIALS] = rows[:, REWARDS]
        failures[:, REWARDS], failures[:, TRIALS] = 0, rows[:, TRIALS] - rows[:, REWARDS]
        rows, keep = np.hstack([successes, failures]).reshape(-1, rows.shape[1]), keep.repeat(2)
    mean = rows[:, REWARDS] / np.maximum(rows[:, TRIALS], 1)
    order = np.lexsort((mean, rows[:, SLOT]))
    passed = np.floor(np.cumsum((keep * rows[:, TRIALS])[order]) + rng.random())
    kept = rows.copy()
    kept[order, TRIALS] = np.diff(passed, prepend=0)
    kept[:, TRIALS] = np.minimum(kept[:, TRIALS], rows[:, TRIALS])  # against rounding in the sum
    kept[:, REWARDS] = mean * kept[:, TRIALS]
    kept[:, ORDERS] *= kept[:, TRIALS] / np.maximum(rows[:, TRIALS], 1)
    share = np.maximum(kept[:, TRIALS] - 1, 0) / np.maximum(rows[:, TRIALS] - 1, 1)
    kept[:, SCATTER] *= np.where(rows[:, SCATTER] < 0, 1, share)
    return np.vstack([kept[kept[:, TRIALS] > 0], faded])
