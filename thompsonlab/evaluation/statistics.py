"""Means over runs, with their uncertainty."""

from typing import NamedTuple

import numpy as np
import scipy

WORST_SHARE = 0.1


class Difference(NamedTuple):
    """A mean difference and the ends of its confidence interval."""

    mean: float
    low: float
    high: float


def standard_error(values: np.ndarray) -> np.ndarray:
    """Of the mean along the first axis. NaN for a single run."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    return values.std(0, ddof=1) / np.sqrt(len(values))


def worst_mean(values: np.ndarray) -> float:
    """The mean of the highest tenth."""
    return float(np.sort(values)[-int(np.ceil(WORST_SHARE * len(values))) :].mean())


def paired_difference(first: np.ndarray, second: np.ndarray, level: float = 0.95) -> Difference:
    """The mean of first − second over the same tasks, with Student's interval."""
    gaps = first - second
    margin = float(standard_error(gaps) * scipy.special.stdtrit(len(gaps) - 1, (1 + level) / 2))
    return Difference(float(gaps.mean()), float(gaps.mean() - margin), float(gaps.mean() + margin))
