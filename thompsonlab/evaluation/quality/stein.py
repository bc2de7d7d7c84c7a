"""The kernel Stein discrepancy (Gorham and Mackey 2017), which needs no reference draws."""

import numpy as np

from thompsonlab.evaluation.quality.gaps import Gap
from thompsonlab.evaluation.quality.problem import Problem

POINTS = 400  # few enough to be nearly independent in any chain that passes


def stein_discrepancy(problem: Problem, parameters: np.ndarray, typical: np.ndarray) -> Gap:
    """The discrepancy of (chains, draws, parameters), after whitening by the `typical` draws.

    It has no natural tolerance and cannot see a missed mode, so it is shown but never judged.
    """
    pooled, typical = (part.reshape(-1, part.shape[-1]) for part in (parameters, typical))
    points = pooled[np.linspace(0, len(pooled) - 1, min(POINTS, len(pooled)), dtype=int)]
    sd = typical.std(0) + 1e-300
    scaled = (typical - typical.mean(0)) / sd
    correlation = scaled.T @ scaled / len(scaled) + 1e-12 * np.eye(len(sd))
    root = sd[:, None] * np.linalg.cholesky(correlation)
    white = np.linalg.solve(root, (points - typical.mean(0)).T).T
    with np.errstate(all="ignore"):
        return discrepancy(white, problem.gradient(points) @ root)


def discrepancy(points: np.ndarray, scores: np.ndarray) -> Gap:
    """The root of the U-statistic, with the inverse multiquadric kernel.

    The floor is two of its standard deviations for exact, independent draws.
    """
    count, size = points.shape
    squares, crossed = points @ points.T, points @ scores.T
    distance = np.maximum(np.add.outer(np.diag(squares), np.diag(squares)) - 2 * squares, 0)
    along = np.add.outer(np.diag(crossed), np.diag(crossed)) - crossed - crossed.T
    kernel = (1 + distance / size) ** -0.5
    stein = (
        scores @ scores.T * kernel
        + (along / size + 1) * kernel**3
        - 3 * distance / size**2 * kernel**5
    )
    pairs = stein[np.triu_indices(count, 1)]
    floor = 2 * pairs.std() / np.sqrt(len(pairs))
    return Gap(float(np.sqrt(np.maximum(pairs.mean(), 0))), float(np.sqrt(floor)), np.inf)
