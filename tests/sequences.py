"""Histories, networks and a test of fit, for the tests of sequence models."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from thompsonlab.models.sequence.layers import split_trainable
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.runtime.keys import root_key

FALSE_ALARM = 1e-5  # of each statistical test
KEY = root_key(0, "tests of sequence models")


def two_peaked_history(arms, outcomes=500, seed=0):
    """Past arms of the study beta-mixture, and their true rates."""
    rng = np.random.default_rng(seed)
    z = rng.uniform(size=(arms, 2))
    alpha = np.where(rng.uniform(size=arms) < 0.5, 1 + 6.25 * z[:, 0], 19.75 + 6.25 * z[:, 1])
    rates = rng.beta(alpha, 27 - alpha)
    return PastArms.from_counts(rng.binomial(outcomes, rates), [outcomes] * arms, z), rates


def shaken(network, size=0.2, seed=0):
    """The network with noise on its weights, so that every input matters without training."""
    rng = np.random.default_rng(seed)
    weights, rest = split_trainable(network)
    noisy = jax.tree.map(lambda w: w + size * jnp.asarray(rng.normal(size=w.shape)), weights)
    return eqx.combine(noisy, rest)


@eqx.filter_jit
def many(function, *arguments, count=20_000):
    """`function(key, *arguments)` for many keys."""
    return jax.vmap(lambda key: function(key, *arguments))(jax.random.split(KEY, count))


def fit_p_value(draws, probabilities):
    """Pearson's test that whole numbers follow these probabilities of 0, 1, 2 and so on."""
    counts = np.bincount(np.rint(draws).astype(int), minlength=len(probabilities))
    assert len(counts) == len(probabilities)
    _, cell = np.unique(
        np.minimum(40 * np.cumsum(probabilities), 39).astype(int), return_inverse=True
    )
    observed, expected = np.bincount(cell, counts), np.bincount(cell, probabilities) * len(draws)
    return stats.chi2.sf(((observed - expected) ** 2 / (expected + 1)).sum(), len(expected) - 1)
