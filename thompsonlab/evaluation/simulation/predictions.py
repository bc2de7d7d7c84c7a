"""Scoring what an agent predicts of each click, before it learns from it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

EDGES = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99])
BINS = len(EDGES) + 1
SUREST = 1e-4  # a linear model can predict any number
TRIALS, PREDICTED, CLICKS, LOSS = range(4)


def tallied(tally: Array, rate: Array, clicks: Array, trials: Array) -> Array:
    """(BINS, 4) With one decision more, in the bin of its predicted rate."""
    rate = jnp.clip(rate, SUREST, 1 - SUREST)
    loss = -clicks * jnp.log(rate) - (trials - clicks) * jnp.log1p(-rate)
    return tally.at[(rate > EDGES).sum()].add(jnp.stack([trials, trials * rate, clicks, loss]))


def predictive_figures(tallies: np.ndarray) -> dict[str, float]:
    """Of (runs, BINS, 4): the log loss of a trial, and the mean gap between a bin's two rates."""
    total = tallies.sum(0)
    trials, gaps = total[:, TRIALS].sum(), np.abs(total[:, PREDICTED] - total[:, CLICKS]).sum()
    return {"log_loss": total[:, LOSS].sum() / trials, "calibration_error": gaps / trials}
