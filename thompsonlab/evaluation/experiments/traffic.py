"""Tests for a sample ratio mismatch: traffic that was not split as planned."""

import numpy as np
import scipy

from thompsonlab.data.experiment import Experiment

FALSE_ALARM = 1e-4  # low, as it is tested at every look
NEARLY_EVEN = 0.1
REMEDY = "Find out why before trusting the lifts: a redirect, a crash or a bot filter can do it."


def sample_ratio_mismatch(experiment: Experiment, planned: np.ndarray | None) -> list[str]:
    """Warn if traffic contradicts the plan, or else the propensities, or else an even split."""
    seen, arms = experiment.visitors.sum(0), experiment.arms
    if planned is None and experiment.weights is not None:
        weights, squares = experiment.weights
        excess = excess_weights(weights, squares, np.full(len(arms), seen.sum()))
        parts = [
            f"“{arms[a]}” was shown {excess[a]:.0%} more than they say"
            for a in np.flatnonzero(excess).tolist()
        ]
        message = f"The traffic does not match its propensities: {', '.join(parts)}. {REMEDY}"
        return [message] if parts else []
    what = "the planned split"
    if planned is None:
        planned = np.full(len(arms), 1 / len(arms))
        what = "an even split (give --split for another)"
        by_period = experiment.visitors / np.maximum(experiment.visitors.sum(1, keepdims=True), 1)
        steady = _p_value(experiment.visitors, seen / seen.sum()) > FALSE_ALARM
        if not steady and np.abs(by_period.mean(0) / planned - 1).max() > NEARLY_EVEN:
            return []  # it was adapted on purpose
        if not steady and np.abs(by_period / planned - 1).max() > 3 * NEARLY_EVEN:
            return []
    if _p_value(seen[None], planned, dof=len(arms) - 1) > FALSE_ALARM:
        return []
    arm = int(np.argmax((seen - seen.sum() * planned) ** 2 / planned))
    return [
        f"The traffic does not match {what}: “{arms[arm]}” had {seen[arm] / seen.sum():.1%} of the "
        f"visitors, and not {planned[arm]:.1%}. {REMEDY}"
    ]


def excess_weights(
    weights: np.ndarray, squares: np.ndarray, opportunities: np.ndarray
) -> np.ndarray:
    """(arms,) The significant relative excess of inverse propensities over events, or 0.

    A shortfall proves nothing, since an arm's propensity may have been 0 at some events.
    """
    limit = -scipy.special.ndtri(FALSE_ALARM / len(weights))
    excess = weights - opportunities
    clear = excess > limit * np.sqrt(np.maximum(squares - 2 * weights + opportunities, 0))
    large = excess > 0.01 * opportunities
    return np.where(clear & large, excess / np.maximum(opportunities, 1), 0)


def _p_value(visitors: np.ndarray, shares: np.ndarray, dof: int | None = None) -> float:
    """Pearson's p-value, that every period of (periods, arms) was split in these shares."""
    expected = np.maximum(visitors.sum(1, keepdims=True) * shares, 1e-300)
    dof = dof or (len(visitors) - 1) * (len(shares) - 1)
    return scipy.special.chdtrc(dof, ((visitors - expected) ** 2 / expected).sum()) if dof else 1
