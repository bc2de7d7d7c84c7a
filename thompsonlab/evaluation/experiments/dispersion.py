"""A visitor's variance over their mean, from what a table tells of it."""

import numpy as np
import scipy

from thompsonlab.data.experiment import Metric

ORDER_VARIANCE, ORDER_LOOKS = 2.0, 6  # a prior on an order's squared coefficient of variation
CAUTION = 0.02  # how often a spread that is learned from few rows may be too small


def from_squares(visitors: np.ndarray, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(..., arms) From sums over all periods. No arm's is less than that of all arms together.

    An arm that has met no large order yet would otherwise look quieter than it is.
    """

    def of(visitors: np.ndarray, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.nan_to_num(squares / totals - totals / (visitors + 1), posinf=0, neginf=0)

    pooled = of(*(part.sum(-1, keepdims=True) for part in (visitors, totals, squares)))
    return np.maximum(of(visitors, totals, squares), pooled)


def dispersions(metric: Metric, visitors: np.ndarray) -> np.ndarray:
    """(arms,) Without squares it is learned from how rows differ, and is taken on the high side."""
    totals = metric.totals
    if metric.squares is not None:
        return from_squares(visitors.sum(0), totals.sum(0), metric.squares.sum(0))
    if metric.orders is not None:
        orders = metric.orders
        value = totals.sum(0) / np.maximum(orders.sum(0), 1)
        strays, looks = _strays(totals, value * orders, value**2 * orders)
        spread = _upper(strays + ORDER_LOOKS * ORDER_VARIANCE, looks - len(value) + ORDER_LOOKS)
        return from_squares(visitors.sum(0), totals.sum(0), orders.sum(0) * value**2 * (1 + spread))
    effects = np.ones(visitors.shape[1])
    for _ in range(50):  # a level for each period, times an effect for each arm
        levels = totals.sum(1) / np.maximum(visitors @ effects, 1e-300)
        effects = totals.sum(0) / np.maximum(levels @ visitors, 1e-300)
    expected = levels[:, None] * effects * visitors
    strays, looks = _strays(totals, expected, expected)
    return np.full(len(effects), _upper(strays, looks - (levels > 0).sum() - len(effects) + 1))


def _strays(totals: np.ndarray, expected: np.ndarray, scale: np.ndarray) -> tuple[float, int]:
    """The sum of the rows' squared residuals, and their number."""
    real = scale > 0
    return ((totals - expected)[real] ** 2 / scale[real]).sum(), real.sum()


def _upper(strays: float, looks: float) -> float:
    return strays / scipy.special.chdtri(looks, 1 - CAUTION) if looks >= 2 else np.inf
