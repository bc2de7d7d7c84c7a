"""Exact draws in one or two dimensions, from the posterior's values on a grid."""

import math
from collections.abc import Callable

import numpy as np

from thompsonlab.evaluation.quality.problem import Problem
from thompsonlab.samplers.frame import Frame

POINTS = {1: 20_001, 2: 501}  # along each axis, by the number of parameters
REACH = 7.0  # the grid spans sinh(REACH), about 550, of the frame's standard deviations
MOST_WORK = 2e9


def quadrature(
    problem: Problem, fit: Callable[[], Frame], rng: np.random.Generator, count: int
) -> np.ndarray | None:
    """(count, parameters) Independent draws, or None where a grid is too costly or too coarse."""
    size = math.prod(problem.shape)
    if size not in POINTS or POINTS[size] ** size * len(problem.rows.trials) > MOST_WORK:
        return None
    frame = fit()

    def parameters(nodes: np.ndarray) -> np.ndarray:
        white = np.sinh(nodes).reshape(-1, *problem.shape)  # fine at the mode, coarse far out
        return np.asarray(frame.parameters(white)).reshape(-1, size)  # type: ignore[arg-type]

    places = np.indices((POINTS[size],) * size).reshape(size, -1).T
    spacing = 2 * REACH / (POINTS[size] - 1)
    nodes = places * spacing - REACH
    points = parameters(nodes)
    log_mass = problem.log_density(points) + np.log(np.cosh(nodes)).sum(1)
    log_mass[np.isnan(log_mass)] = -np.inf  # overflow, far out in a tail
    if not np.isfinite(log_mass.max()):
        return None
    for peak in getattr(problem.model, "peaks", ())[1:]:  # a far one may lie between nodes
        place = np.arcsinh(frame.white(peak[None]))
        nearest = parameters(nodes[np.abs(nodes - place).sum(1).argmin()])
        if not problem.log_density(nearest) > problem.log_density(peak) - 1:
            return None
    mass = np.exp(log_mass - log_mass.max())
    mass /= mass.sum()
    truncated = mass[np.abs(nodes).max(1) > REACH - 0.5].sum() > 1e-6
    if truncated or not _resolved(np.sinh(nodes), mass, (places % 2 == 0).all(1)):
        return None
    chosen = nodes[rng.choice(len(mass), count, p=mass)]
    return parameters(chosen + spacing * rng.uniform(-0.5, 0.5, chosen.shape))


def _resolved(points: np.ndarray, mass: np.ndarray, coarse: np.ndarray) -> bool:
    """Whether a grid with half the resolution finds the same mass, mean and spread."""
    centred = points - mass @ points
    scaled = centred / np.sqrt(mass @ centred**2 + 1e-300)
    moments = np.column_stack([np.ones(len(mass)), scaled, scaled**2])
    again = 2 ** points.shape[1] * mass[coarse] @ moments[coarse]
    return bool(np.abs(again - mass @ moments).max() < 0.005)
