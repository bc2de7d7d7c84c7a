"""A search for the peaks of a log density, by optimisations from many starts."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEVEL = 0.5  # the steepest slope at a peak
NEGLIGIBLE = 12  # nats below the highest peak

Cost = Callable[[np.ndarray], tuple[float, np.ndarray]]  # minus the log density, and its gradient


class End(NamedTuple):
    """Where an optimisation stopped, its cost there, and whether the ground is level."""

    at: np.ndarray
    cost: float
    level: bool


def best_first(cost: Cost, points: np.ndarray) -> np.ndarray:
    """The points whose cost and gradient are finite."""
    with np.errstate(all="ignore"):
        costs = np.array([value + 0 * slope.sum() for value, slope in map(cost, points)])
    return points[np.argsort(costs)[: np.isfinite(costs).sum()]]


def peaks_from(cost: Cost, draws: np.ndarray, count: int) -> list[End]:
    """The peaks reached from the best draws, and from as many others spread through the rest."""
    if len(ranked := best_first(cost, draws)) < 2:
        return []
    best, rest = np.split(ranked, [count // 2])
    units = np.subtract(*np.quantile(ranked[:count], [0.75, 0.25], axis=0))
    starts = [*best, *rest[:: max(1, len(rest) // len(best))][: len(best)]]
    ends = [climbed(cost, start, np.where(units > 0, units, 1)) for start in starts]
    return [end for end in ends if end.level and np.isfinite(end.cost)]


def climbed(cost: Cost, start: np.ndarray, units: np.ndarray) -> End:
    """An optimisation whose steps and tolerances are in these units."""
    from scipy import optimize

    def scaled(at: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = cost(at * units)
        return value, slope * units

    # BFGS learns the whole curvature, which a badly scaled posterior needs, at a cubic cost.
    method = "BFGS" if len(start) <= 100 else "L-BFGS-B"
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        options = {"jac": True, "method": method, "options": {"maxiter": 500}}
        end = optimize.minimize(scaled, start / units, **options)
        return End(end.x * units, end.fun, np.abs(end.jac / np.maximum(units, 1)).max() < LEVEL)


def distinct_peaks(cost: Cost, ends: list[End]) -> np.ndarray:
    """Distinct local modes, the highest first. Negligible ones are left out."""
    ends = sorted((end for end in ends if np.isfinite(end.cost)), key=lambda end: end.cost)
    # An end that is still on a slope is no peak: it may be on its way into the neck of a funnel.
    ends = [end for end in ends if end.level] if ends and ends[0].level else ends[:1]
    peaks: list[np.ndarray] = []
    for end in ends:
        between = (
            [cost(end.at + share * (peak - end.at))[0] for share in (0.25, 0.5, 0.75)]
            for peak in peaks
        )
        apart = all(not np.max(costs) < end.cost + 1 for costs in between)
        if apart and end.cost < ends[0].cost + NEGLIGIBLE:
            peaks.append(end.at)
    return np.array(peaks)
