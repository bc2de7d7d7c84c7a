"""The dispersion of a metric: its variance over its mean, for one visitor."""

import numpy as np
import scipy

from thompsonlab.data.experiments.experiment import Metric

ORDER_VARIANCE, ORDER_PRIOR_DOF = 2.0, 6  # a prior on an order's squared coefficient of variation
UNDERESTIMATE_RATE = 0.02  # the chance that a dispersion estimated from residuals is too small
EXCESS_ALARM = 0.01  # the chance that true conversions are taken to vary more than they do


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


def excess(
    metric: Metric, visitors: np.ndarray, spreads: np.ndarray, segments: np.ndarray
) -> float:
    """1, or an upper limit on how many times `spreads` the totals vary, if they clearly vary more.

    Counts do that if a visitor can count twice. Residuals are differenced from period to period, so
    that a lift that drifts is not taken for noise.
    """
    levels, effects = levels_and_effects(visitors, metric.totals)
    expected = levels[:, None] * effects * visitors
    valid = (expected >= 5) & (spreads > 0)
    residuals = valid * (metric.totals - expected) / np.sqrt(np.where(valid, expected * spreads, 1))
    rows = np.argsort(segments, kind="stable")
    rows = rows[valid[rows].sum(1) > 1]
    pairs, free = segments[rows][1:] == segments[rows][:-1], valid[rows].sum(1) - 1
    if pairs.sum() < 2:
        return 1.0
    steps = (np.diff(residuals[rows], axis=0)[pairs] ** 2).sum(1)
    kept = np.argsort(steps)[: len(steps) - (len(steps) > 3)]  # the largest may be a true change
    count = (free[1:] + free[:-1])[pairs][kept].sum()
    dof = max(count / 3, 2)  # neighbouring differences share a residual
    chi_square = dof * steps[kept].sum() / count
    clear = scipy.special.chdtrc(dof, chi_square) < EXCESS_ALARM
    return _upper_limit(chi_square, dof) if clear else 1.0


def variances(metric: Metric, visitors: np.ndarray) -> np.ndarray:
    """(arms,) Upper confidence limits on a visitor's variance, each at least the pooled one."""
    totals, sizes = metric.totals, visitors.sum(0)
    if metric.squares is not None:
        within = (metric.squares.sum(0) - totals.sum(0) * _over(totals.sum(0), sizes)).clip(0)
        pooled = _upper_limit(within.sum(), (sizes - 1).clip(0).sum())
        return np.maximum(within / np.maximum(sizes - 1, 1), pooled)
    effects = np.zeros(len(sizes))
    for _ in range(100):
        levels = _over(totals.sum(1) - visitors @ effects, visitors.sum(1))
        effects = _over(totals.sum(0) - levels @ visitors, sizes)
    chi_square, dof = _chi_square(totals, (levels[:, None] + effects) * visitors, visitors)
    return np.full(
        len(sizes), _upper_limit(chi_square, dof - visitors.any(1).sum() - len(sizes) + 1)
    )


def levels_and_effects(visitors: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit mean = period's level × arm's effect, by iterative proportional fitting."""
    effects = np.ones(visitors.shape[1])
    for _ in range(100):
        levels = _over(totals.sum(1), visitors @ effects)
        effects, before = _over(totals.sum(0), levels @ visitors), effects
        if np.abs(effects - before).max() < 1e-12:
            break
    return levels, effects


def _over(totals: np.ndarray, exposures: np.ndarray) -> np.ndarray:
    return np.divide(totals, exposures, out=np.zeros(len(totals)), where=exposures > 0)


def _chi_square(totals: np.ndarray, expected: np.ndarray, scale: np.ndarray) -> tuple[float, int]:
    """The sum of squared Pearson residuals, and their number."""
    valid = scale > 0
    return ((totals - expected)[valid] ** 2 / scale[valid]).sum(), valid.sum()


def _upper_limit(chi_square: float, dof: float) -> float:
    return chi_square / scipy.special.chdtri(dof, 1 - UNDERESTIMATE_RATE) if dof >= 2 else np.inf
