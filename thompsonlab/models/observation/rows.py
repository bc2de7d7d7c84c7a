"""Visits as rows of a matrix, whose counts add up.

A decision, its reward and a later correction are a row each, and their sum is the visit. So a
change can be made at any time, even after the visit has been merged with others.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

# ID is a decision's, or NaN. VISIT is 0 for a user's first. OFFSET is added to the predictor.
ID, ARM, TIME, POSITION, VISIT, OFFSET = range(6)
# Decisions made, and those with a reward; trials given as totals; the total reward; its squared
# distances from a fixed value; and how many independent observations of the noise those are.
OPENED, CLOSED, RECORDED, TOTAL, SQUARES, OBSERVATIONS = range(6, 12)
SUMS, FEATURES = slice(6, 12), slice(12, None)

FAR_PAST = -1e18  # the time of visits from before any time was given


class Journal(NamedTuple):
    """The first `size` entries of a list, which longer versions share, so appending is cheap."""

    shared: list[Any]
    size: int = 0

    @property
    def entries(self) -> list[Any]:
        """Its own."""
        return self.shared[: self.size]

    def adding(self, entries: Sequence[Any]) -> Self:
        """A longer version. This one stays as it is."""
        shared = self.shared if len(self.shared) == self.size else self.entries
        shared.extend(entries)
        return type(self)(shared, len(shared))


def summed(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, columns) The sum of each group's rows."""
    columns = values.shape[1]
    cells = (groups[:, None] * columns + np.arange(columns)).ravel()
    return np.bincount(cells, values.ravel(), count * columns).reshape(count, columns)


def joined(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Both in order of arrival, with each decision's rows added to its first."""
    rows = np.concatenate([earlier, later])
    named = np.flatnonzero(rows[:, ID] >= np.fmin.reduce(later[:, ID], initial=np.inf))
    _, first, decision = np.unique(rows[named, ID], return_index=True, return_inverse=True)
    if len(first) == len(named):
        return rows
    rows[named[first], SUMS] = summed(decision, rows[named, SUMS], len(first))
    kept = np.ones(len(rows), bool)
    kept[named], kept[named[first]] = False, True
    return rows[kept]


def remembered(times: Any, now: float, half_life: float | None) -> Any:
    """The weight that visits of these times still have."""
    return 1.0 if half_life is None else np.exp2(np.minimum(times - now, 0) / half_life)


def residual_squares(rows: np.ndarray, trials: np.ndarray, means: Any, origin: float) -> np.ndarray:
    """Each row's squared distances from this mean. Its trials beyond those reported are zeros."""
    reported, gap = rows[:, CLOSED] + rows[:, RECORDED], means - origin
    cross = gap * (reported * gap - 2 * (rows[:, TOTAL] - reported * origin))
    return rows[:, SQUARES] + cross + (trials - reported) * means**2
