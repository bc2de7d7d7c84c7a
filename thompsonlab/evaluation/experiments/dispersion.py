"""The dispersion of a metric: its variance over its mean, for one visitor."""

import numpy as np
import scipy

from thompsonlab.data.experiment import Metric

ORDER_VARIANCE, ORDER_PRIOR_DOF = 2.0, 6  # a prior on an order's squared coefficient of variation
UNDERESTIMATE_RATE = 0.02  # the chance that a dispersion estimated from residuals is too small


def from_squares(visitors: np.ndarray, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(..., arms) Dispersions from sums over all periods, each at least the pooled one.

    An arm that has met no large order yet would otherwise look less variable than it is.
    """

    def of(visitors: np.ndarray, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(squares / totals - totals / (visitors + 1), posinf=0, neginf=0)

    pooled = of(*(part.sum(-1, keepdims=True) for part in (visitors, totals, squares)))
    return np.maximum(of(visitors, totals, squares), pooled)


def dispersions(metric: Metric, visitors: np.ndarray) -> np.ndarray:
    """(arms,) From sums of squares, or else an upper confidence limit from the residuals."""
    totals = metric.totals
    if metric.squares is not None:
        return from_squares(visitors.sum(0), totals.sum(0), metric.squares.sum(0))
    if metric.orders is not None:
        orders = metric.orders
        value = totals.sum(0) / np.maximum(orders.sum(0), 1)
        chi_square, dof = _chi_square(totals, value * orders, value**2 * orders)
        chi_square += ORDER_PRIOR_DOF * ORDER_VARIANCE
        order_variance = _upper_limit(chi_square, dof - len(value) + ORDER_PRIOR_DOF)
        squares = orders.sum(0) * value**2 * (1 + order_variance)
        return from_squares(visitors.sum(0), totals.sum(0), squares)
    levels, effects = levels_and_effects(visitors, totals)
    expected = levels[:, None] * effects * visitors
    chi_square, dof = _chi_square(totals, expected, expected)
    parameters = (levels > 0).sum() + len(effects) - 1
    return np.full(len(effects), _upper_limit(chi_square, dof - parameters))


def levels_and_effects(visitors: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit mean = period's level × arm's effect, by iterative proportional fitting."""
    effects = np.ones(visitors.shape[1])
    for _ in range(100):
        levels = totals.sum(1) / np.maximum(visitors @ effects, 1e-300)
        effects = totals.sum(0) / np.maximum(levels @ visitors, 1e-300)
    return levels, effects


def _chi_square(totals: np.ndarray, expected: np.ndarray, scale: np.ndarray) -> tuple[float, int]:
    """The sum of squared Pearson residuals, and their number."""
    valid = scale > 0
    return ((totals - expected)[valid] ** 2 / scale[valid]).sum(), valid.sum()


def _upper_limit(chi_square: float, dof: float) -> float:
    return chi_square / scipy.special.chdtri(dof, 1 - UNDERESTIMATE_RATE) if dof >= 2 else np.inf
