"""Values so far from all others that they are more likely typing errors, until they recur."""

from typing import NamedTuple, Self

import numpy as np

RECURRING = 3  # so many values of one size are real
FAR = 25.0  # times the range of the others
FEWEST_VALUES = 10


class UsualRange(NamedTuple):
    """(RECURRING, columns) Each column's lowest and highest values; and how many were not 0."""

    lowest: np.ndarray
    highest: np.ndarray
    nonzero: np.ndarray

    @classmethod
    def none(cls, columns: int) -> Self:
        """Before any values."""
        unseen = np.full((RECURRING, columns), np.inf)
        return cls(unseen, -unseen, np.zeros(columns))

    def adding(self, values: np.ndarray) -> Self:
        """With these (rows, columns), where NaN is no value."""
        low, high = (np.vstack([known, values]).T for known in (self.lowest, self.highest))
        low, high = (np.partition(part, RECURRING - 1)[:, :RECURRING].T for part in (low, -high))
        return type(self)(low, -high, self.nonzero + (np.abs(values) > 0).sum(0))

    def usual(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(columns,) The lowest and highest recurring value, and how far beyond them is wild."""
        enough = self.nonzero >= FEWEST_VALUES
        low, high = (np.where(enough, end, 0) for end in (self.lowest.max(0), self.highest.min(0)))
        span = np.where(high > low, high - low, np.abs(high))
        return low, high, np.where(span > 0, FAR * span, np.inf)

    def tamed(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values with each wild one replaced by the nearest usual one; and which were wild."""
        low, high, reach = self.usual()
        wild = (values < low - reach) | (values > high + reach)
        return (np.where(wild, values.clip(low, high), values) if wild.any() else values), wild
