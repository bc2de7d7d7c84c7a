"""The centre and the unit of each column of a live agent's data."""

from typing import NamedTuple, Self

import numpy as np

SURPRISE = 4  # a value so many times as far out as any before calls for new units


class Units(NamedTuple):
    """For each of some columns: its mean, its unit, and the furthest that it has strayed."""

    centres: np.ndarray
    widths: np.ndarray
    reaches: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, trials: np.ndarray) -> Self:
        """From (rows, columns). The unit is the sd, or for two values half of their gap."""
        weights = trials[:, None] * ~np.isnan(values)
        total = np.maximum(weights.sum(0), 1)
        low = np.min(values, 0, where=weights > 0, initial=np.inf)
        high = np.max(values, 0, where=weights > 0, initial=-np.inf)
        centres = np.where(high == low, low, np.nansum(weights * values, 0) / total)
        gaps = np.nan_to_num(values - centres)
        two = ((values == low) | (values == high) | (weights == 0)).all(0)
        widths = np.where(two, (high - low) / 2, np.sqrt((weights * gaps**2).sum(0) / total))
        reaches = np.abs(gaps).max(0, initial=0)
        return cls(centres, np.where(high > low, widths, 0), reaches)

    def standard(self, values: np.ndarray) -> np.ndarray:
        """The values in these units, and then their closing 1. A missing one is 0."""
        gaps = values[..., :-1] - self.centres
        scaled = np.divide(gaps, self.widths, out=np.sign(gaps), where=self.widths > 0)
        return np.concatenate([np.where(np.isnan(scaled), 0, scaled), values[..., -1:]], axis=-1)

    def surprised_by(self, values: np.ndarray) -> bool:
        """Whether some value lies far beyond all earlier ones."""
        return bool((np.abs(values - self.centres) > SURPRISE * self.reaches).any())
