"""Comparing arms within periods, by a sequential test.

If one arm's mean is `ratio` times another's in every period, their weighted difference in a period
has a mean of 0, whatever the period's level and however the past set its traffic. The differences
add up to a martingale, which a `Boundary` bounds at all looks at once. The bound takes the sum for
a normal one with its estimated variance, and so is an approximation.

Arrays have arms last, and any axes before them.
"""

from typing import NamedTuple, Self

import numpy as np

from thompsonlab.evaluation.experiments.boundaries import Boundary

Sums = tuple[np.ndarray, np.ndarray]  # an arm's visitors and its totals, periods first

MAX_LOG_RATIO, BISECTIONS = 8.0, 12


class Evidence(NamedTuple):
    """Sums over periods, for one arm against another at some ratio.

    Attributes:
        score: The weighted differences.
        slope: How fast their mean grows with the true log ratio.
        first, second: Their variance from each arm, over that arm's dispersion.
    """

    score: np.ndarray
    slope: np.ndarray
    first: np.ndarray
    second: np.ndarray

    @classmethod
    def of(cls, one: Sums, other: Sums, ratio: np.ndarray | float) -> Self:
        """From each arm's visitors and totals, summed over the first axis, the periods."""
        (n, y), (m, x) = one, other
        both = np.maximum(n + m, 1e-300)
        pooled = np.maximum(y + x, 0) / np.maximum(ratio * n + m, 1e-300)
        slope = ratio * pooled * n * m / both
        terms = (m * y - ratio * n * x) / both, slope, slope * m / both, slope * ratio * n / both
        return cls(*(term.sum(0) for term in terms))

    @classmethod
    def of_pairs(cls, visitors: np.ndarray, totals: np.ndarray, ratio: np.ndarray | float) -> Self:
        """(..., arms, arms) Each arm against each, from (periods, ..., arms)."""
        rows = visitors[..., None], totals[..., None]
        columns = visitors[..., None, :], totals[..., None, :]
        return cls.of(rows, columns, ratio)

    def variance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The score's variance, given both dispersions."""
        return first * self.first + second * self.second

    def boundary_ratio(
        self, first: np.ndarray, second: np.ndarray, boundary: Boundary
    ) -> np.ndarray:
        """The score over its boundary, given both dispersions. Beyond ±1 the test rejects."""
        with np.errstate(all="ignore"):
            variance = self.variance(first, second)
            bound = np.sqrt(variance * boundary.squared(self.slope**2 / variance))
            return np.where(bound > 0, np.nan_to_num(self.score / bound), 0)


def lift_interval(
    one: Sums, other: Sums, dispersions: tuple[np.ndarray, np.ndarray], boundary: Boundary
) -> np.ndarray:
    """(3, ...) The lift and its interval's ends. The lift is NaN if no shared period paid."""
    directions = np.reshape([0.0, 1.0, -1.0], (3, *[1] * (one[0].ndim - 1)))
    one, other = ((visitors[:, None], totals[:, None]) for visitors, totals in (one, other))
    at_one = Evidence.of(one, other, 1.0)
    with np.errstate(all="ignore"):
        gained = Evidence.of(one, other, 0.0).score
        centre = np.clip(np.log(gained / (gained - at_one.score)), -MAX_LOG_RATIO, MAX_LOG_RATIO)
    centre = np.nan_to_num(centre)
    # Far from the data, the information falls and the bound rises again; the nearest end counts.
    steps = np.geomspace(1e-5, 2 * MAX_LOG_RATIO, 40)
    near, far = np.zeros((3, *centre.shape[1:])), np.full((3, *centre.shape[1:]), np.inf)

    def ruled_out(distance: np.ndarray | float) -> np.ndarray:
        evidence = Evidence.of(one, other, np.exp(centre - directions * distance))
        return directions * evidence.boundary_ratio(*dispersions, boundary) >= 1

    for step in steps:
        far = np.where(np.isinf(far) & ruled_out(step), step, far)
        near = np.where(np.isinf(far), step, near)
    for _ in range(BISECTIONS):
        middle = np.where(np.isinf(far), near, (near + far) / 2)
        out = ruled_out(middle)
        near, far = np.where(out, near, middle), np.where(out, middle, far)
    with np.errstate(all="ignore"):
        value = gained / (gained - at_one.score) - 1
        lifts = np.expm1(centre - directions * far)
    lifts[0] = np.where(at_one.slope > 0, value, np.nan)[0]
    return lifts
