"""How large z must be to end an experiment: at any time, or before a planned end."""

import functools
from typing import NamedTuple

import numpy as np
import scipy

TYPICAL_LIFT = 0.15  # the sd of the mixture over log lifts; any would be valid
MOST_LOOKS = 100  # more are taken as this many, evenly spaced, which errs by under 0.02 in z
_GRID = np.linspace(-7, 7, 1401)  # for a Brownian motion whose variance is 1 at the planned end


class Boundary(NamedTuple):
    """The bound on one comparison's z at one look.

    Attributes:
        alpha: The chance that z ever crosses it.
        critical: This look's value in a group-sequential test. Without it, the bound is Robbins's
            normal mixture, which holds for ever.
    """

    alpha: float
    critical: float | None = None

    def squared(self, information: np.ndarray) -> np.ndarray:
        """The bound on z², given the information about the log lift."""
        if self.critical is not None:
            return np.full_like(information, self.critical**2)
        inflation = 1 + information * TYPICAL_LIFT**2
        return inflation / (inflation - 1) * np.log(inflation / self.alpha**2)


@functools.lru_cache(maxsize=256)
def critical_values(fractions: tuple[float, ...], alpha: float) -> np.ndarray:
    """Lan and DeMets's two-sided bounds on z, with O'Brien-Fleming spending.

    `fractions` are the rising shares of the planned visitors at each look. A bound depends on no
    later look. The paths that have not crossed yet are carried forward on a grid.
    """
    ndtr, ndtri = scipy.special.ndtr, scipy.special.ndtri
    times = np.array(fractions) / max(fractions[-1], 1)
    edge = -ndtri(alpha / 4) / np.sqrt(np.minimum(fractions, 1))
    spends = np.diff(4 * ndtr(-edge), prepend=0)
    mass, found = 1.0 * (np.abs(_GRID) < 1e-9), []
    step = _GRID[1] - _GRID[0]
    for time, wait, spend, early in zip(
        times, np.diff(times, prepend=0), spends, edge, strict=True
    ):
        sd = max(np.sqrt(wait), step)

        def excess(
            bound: float, mass: np.ndarray = mass, sd: float = sd, spend: float = spend
        ) -> float:
            return 2 * mass @ ndtr((_GRID - bound) / sd) - spend

        if spend > 1e-10:
            bound = scipy.optimize.brentq(excess, 0, 10, xtol=1e-5)
        else:  # too little to compute, and so little was spent before that it hardly matters
            bound = max(early, 6.5) * np.sqrt(time)
        found.append(bound / np.sqrt(time))
        kernel = np.exp(-0.5 * (_GRID / sd) ** 2)
        mass = scipy.signal.fftconvolve(mass, kernel / kernel.sum(), "same").clip(0)
        mass *= np.clip((bound - np.abs(_GRID)) / step + 0.5, 0, 1)
    return np.array(found)


def planned_boundary(fractions: np.ndarray, alpha: float) -> Boundary:
    """The boundary at the last of these looks."""
    fractions = np.unique(fractions[fractions > 0])
    if not len(fractions):
        return Boundary(alpha, np.inf)
    if len(fractions) > MOST_LOOKS:
        fractions = even_looks(fractions[-1])
    return Boundary(alpha, float(critical_values(tuple(fractions), alpha)[-1]))


def even_looks(fraction: float) -> np.ndarray:
    """Frequent looks up to this share of the planned visitors, for when they are not known."""
    looks = np.linspace(0, min(fraction, 1), MOST_LOOKS + 1)[1:]
    return np.append(looks[:-1], fraction)
