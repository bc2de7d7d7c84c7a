"""How often credible intervals hold the truth."""

import numpy as np
from jax import Array

from thompsonlab.evaluation.simulation.plan import LEVELS


def equal_tailed(draws: np.ndarray, levels: tuple[float, ...] = LEVELS) -> np.ndarray:
    """(2, levels, ...) The ends of intervals from draws along the first axis.

    The k-th of n sorted draws is the quantile k / (n + 1), so that exact draws cover at the stated
    rate however few they are.
    """
    tails = (1 - np.asarray(levels)) / 2
    ordered = np.sort(draws, axis=0)  # several times quicker than `np.quantile` finds them
    places = np.clip(np.stack([tails, 1 - tails]) * (len(draws) + 1) - 1, 0, len(draws) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    ends = below + (places % 1).reshape(*places.shape, *[1] * (draws.ndim - 1)) * (above - below)
    return np.where(np.isnan(ordered[-1]), np.nan, ends)


def coverage_and_width(
    draws: Array | np.ndarray, truth: Array | np.ndarray, counted: Array | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(..., levels) each: the share of counted arms whose interval holds the truth; its mean width.

    `draws` is (draws, ..., arms); `truth` and `counted` are (..., arms).
    """
    low, high = equal_tailed(np.asarray(draws))
    truth, counted = np.asarray(truth), np.asarray(counted)
    covered = ((low <= truth) & (truth <= high)).mean(-1, where=counted)
    return np.moveaxis(covered, 0, -1), np.moveaxis((high - low).mean(-1, where=counted), 0, -1)
