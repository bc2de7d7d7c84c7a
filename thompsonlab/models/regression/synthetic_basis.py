"""An exported Gaussian process on made-up inducing rows and rounded quantiles, in NumPy.

The process's own inducing rows and quantiles are users' values. Its basis functions are
interpolated from their values at the made-up rows, which is an approximation.
"""

import numpy as np

from thompsonlab.models.exported import Process, on_quantiles

MULTIPLE, NEIGHBOURS = 4, 8  # made-up rows for each real one; and the real ones that each mixes
STEPS = 40  # of the grid from 0 to 1 on which they lie
JITTER = 1e-6


def on_synthetic_rows(process: Process, split: int, kept: np.ndarray) -> Process:
    """The first `split` features are the arms', and stay as they are. Of the user's, those that are
    not `kept` are held at their usual value.
    """
    if not (of_user := np.arange(len(process.knots)) >= split).any():
        return process
    read = np.append(np.ones(split, bool), kept)
    old, linear = process.knots.astype(float), float(process.constants[4])
    knots = np.array([*old[:split], *map(_rounded, old[split:])]) * read[:, None]
    relevance = process.relevance * read
    if not (used := process.whitening.any(0)).any():
        return process._replace(knots=knots, relevance=relevance)
    real = process.centres[:, used].T.astype(float)
    # The same raw values on the new quantiles, by interpolating between all the knots.
    span = old[:, -1:] - old[:, :1]
    raw = np.sort(np.hstack([old[:, :1] - span, old, knots, old[:, -1:] + span])).T
    before, after = (on_quantiles(raw, each, linear) for each in (old, knots))
    centres = np.round(_moved(_mixed(real, relevance), before, after) * STEPS) / STEPS * read
    centres = np.unique(np.where(of_user, centres, real.repeat(MULTIPLE, 0)), axis=0)
    points = np.where(read, _moved(centres, after, before), np.median(real, axis=0))
    values = _kernel(points, real, process.relevance) @ process.whitening[:, used].T
    kernel = _kernel(centres, centres, relevance) + JITTER * np.eye(len(centres))
    # In the old order, each function would peak at one real row. So all are rotated.
    rotation, sizes, functions = np.linalg.svd(np.linalg.solve(kernel, values).T, False)
    mean, root = (np.concatenate([w[..., :1], w[..., 1:] @ rotation], -1) for w in process[:2])
    return process._replace(
        mean=mean.astype(process.mean.dtype),
        root=np.asarray(np.linalg.qr(root, mode="r"), process.root.dtype),
        knots=knots,
        relevance=relevance,
        centres=np.ascontiguousarray(centres.T),
        whitening=sizes[:, None] * functions,
    )


def _rounded(knots: np.ndarray) -> np.ndarray:
    """Each to the leading digit of its distance from its neighbours."""
    distinct, places = np.unique(knots, return_inverse=True)
    if len(distinct) == 1:  # such as the 0 of a category that no user has had
        return knots
    steps = 10 ** np.floor(np.log10(np.gradient(distinct)))
    return np.maximum.accumulate(np.round(distinct / steps) * steps)[places]


def _moved(points: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(rows, features) From one scale to another, given some values of each feature on both."""
    columns = zip(points.T, before.T, after.T, strict=True)
    return np.reshape([np.interp(*column) for column in columns], points.T.shape).T


def _mixed(rows: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    """Rows that take each feature from another one of some neighbouring real rows."""
    near = np.argsort(-_kernel(rows, rows, relevance), axis=1)[:, :NEIGHBOURS].repeat(MULTIPLE, 0)
    near = np.random.default_rng(0).permuted(near, axis=1)
    columns = np.arange(rows.shape[1])
    return rows[near[:, columns % near.shape[1]], columns]


def _kernel(rows: np.ndarray, others: np.ndarray, relevance: np.ndarray) -> np.ndarray:
    return np.exp(-np.array([np.abs(row - others) @ relevance for row in rows]))
