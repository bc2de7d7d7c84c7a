"""Whether traffic was split as planned. If not, something has removed visitors from some arm."""

import numpy as np
import scipy

from thompsonlab.data.experiment import Experiment

FALSE_ALARM = 1e-4  # low, as it is tested at every look
NEARLY_EVEN = 0.1
REMEDY = "Find out why before trusting the lifts: a redirect, a crash or a bot filter can do it."


def mismatch(experiment: Experiment, planned: np.ndarray | None) -> list[str]:
    """A warning, against the plan, or else the logged propensities, or else an even split."""
    seen, arms = experiment.visitors.sum(0), experiment.arms
    if planned is None and experiment.weights is not None:
        weights, squares = experiment.weights
        strays = excess_weights(weights, squares, np.full(len(arms), seen.sum()))
        told = [
            f"“{arms[a]}” was shown {strays[a]:.0%} more than they say"
            for a in np.flatnonzero(strays).tolist()
        ]
        said = f"The traffic does not match its propensities: {', '.join(told)}. {REMEDY}"
        return [said] if told else []
    what = "the planned split"
    if planned is None:
        planned, what = (
            np.full(len(arms), 1 / len(arms)),
            "an even split (give --split for another)",
        )
        by_period = experiment.visitors / np.maximum(experiment.visitors.sum(1, keepdims=True), 1)
        steady = _chance(experiment.visitors, seen / seen.sum()) > FALSE_ALARM
        if not steady and np.abs(by_period.mean(0) / planned - 1).max() > NEARLY_EVEN:
            return []  # it was adapted on purpose
        if not steady and np.abs(by_period / planned - 1).max() > 3 * NEARLY_EVEN:
            return []
    if _chance(seen[None], planned, freedom=len(arms) - 1) > FALSE_ALARM:
        return []
    arm = int(np.argmax((seen - seen.sum() * planned) ** 2 / planned))
    return [
        f"The traffic does not match {what}: “{arms[arm]}” had {seen[arm] / seen.sum():.1%} of the "
        f"visitors, and not {planned[arm]:.1%}. {REMEDY}"
    ]


def excess_weights(weights: np.ndarray, squares: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """(arms,) How far an arm's inverse propensities clearly pass its chances to be shown, or 0.

    A shortfall proves nothing, since an arm may have had no chance at some events.
    """
    limit = -scipy.special.ndtri(FALSE_ALARM / len(weights))
    excess = weights - chances
    clear = excess > limit * np.sqrt(np.maximum(squares - 2 * weights + chances, 0))
    return np.where(clear & (excess > 0.01 * chances), excess / np.maximum(chances, 1), 0)


def _chance(visitors: np.ndarray, shares: np.ndarray, freedom: int | None = None) -> float:
    """Pearson's p-value, that every period of (periods, arms) was split in these shares."""
    expected = np.maximum(visitors.sum(1, keepdims=True) * shares, 1e-300)
    freedom = freedom or (len(visitors) - 1) * (len(shares) - 1)
    return (
        scipy.special.chdtrc(freedom, ((visitors - expected) ** 2 / expected).sum())
        if freedom
        else 1
    )
