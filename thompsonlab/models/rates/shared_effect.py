"""Arms whose logits share an unknown normal effect, such as their story's appeal or the day's mood.

The effect lives on an even grid. Given its value the arms are independent mixtures of Betas, so the
joint posterior under that discrete prior is exact.
"""

import functools
import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.elementwise import in_one_loop
from thompsonlab.models.rates.beta_mixture import BetaMixture, choose

# Neighbouring points must be closer than about twice the effect's posterior standard deviation.
DRIFT_POINTS = 11
STORY_POINTS = 21


def effect_grid(points: int) -> tuple[np.ndarray, np.ndarray]:
    """Values, and their log probabilities, that approximate a standard normal."""
    values = np.linspace(-1, 1, points) * min(3.5, np.sqrt(points - 1))
    return values, -(values**2) / 2 - np.log(np.exp(-(values**2) / 2).sum())


def given_effect(prior: BetaMixture, sd: Array | float, points: int) -> BetaMixture:
    """(..., points, components) The prior at each value of the effect.

    A component's mean moves in logits, and 1/α + 1/β, its spread in logits, stays.
    """
    log_weights, alpha, beta = (part[..., None, :] for part in prior)
    odds = alpha / beta * jnp.exp(sd * effect_grid(points)[0][:, None])
    precision = alpha * beta / (alpha + beta)
    moved = precision * (1 + odds), precision * (1 + 1 / odds)
    return BetaMixture(jnp.broadcast_to(log_weights, odds.shape), *moved)


def flattened(mixture: BetaMixture) -> BetaMixture:
    """The last two axes as one, so that an update weighs the effect's values against each other."""
    return BetaMixture(*(part.reshape(*part.shape[:-2], -1) for part in mixture))


class Linked(NamedTuple):
    """The joint posterior of arms in stories.

    Attributes:
        conditional: (arms, points, components) Each arm's posterior at each value of the effect.
        log_weights: (stories, points) The posterior of each story's effect.
        stories: (arms,) Each arm's story.
    """

    conditional: BetaMixture
    log_weights: Array
    stories: Array | np.ndarray

    @classmethod
    def of(cls, updated: BetaMixture, points: int, stories: Any = None) -> "Linked":
        """From `flattened(given_effect(...)).updated(counts)`. By default there is one story."""
        joint, alpha, beta = (part.reshape(len(part), points, -1) for part in updated)
        evidence = in_one_loop(_log_of_sum, *jnp.moveaxis(joint, -1, 0))
        if stories is None:
            stories, pooled = np.zeros(len(joint), int), evidence.sum(0, keepdims=True)
        else:
            pooled = jax.ops.segment_sum(evidence, stories, len(stories))
        log_weights = jax.nn.log_softmax(pooled + effect_grid(points)[1])
        return cls(BetaMixture(joint - evidence[..., None], alpha, beta), log_weights, stories)

    def marginal(self) -> BetaMixture:
        """(arms, any) Each arm's own posterior."""
        log_weights = self.conditional.log_weights + self.log_weights[self.stories, :, None]
        return flattened(self.conditional._replace(log_weights=log_weights))

    def sample(self, key: Array) -> Array:
        """(arms,) One joint draw of the rates."""
        effect_key, rate_key = jax.random.split(key)
        chosen = jnp.arange(len(self.stories)), choose(effect_key, self.log_weights)[self.stories]
        return BetaMixture(*(part[chosen] for part in self.conditional)).sample(rate_key)


def moments(updated: BetaMixture, points: int, own: bool = False) -> tuple[Array, Array]:
    """(arms,) Each rate's mean and variance, as `Linked.of(updated, points).marginal()` has them.

    It is quicker, since each arm's components are reduced before the effect is. An arm's `own`
    variance leaves out the effect's, which changes no arm's rank.
    """
    by_component = [jnp.moveaxis(part.reshape(len(part), points, -1), -1, 0) for part in updated]
    evidence, means, variances = in_one_loop(_given_effect, *itertools.chain(*by_component))
    weights = jax.nn.softmax(evidence.sum(0) + effect_grid(points)[1])
    # Not matrix products, whose rounding differs from row to row: equal arms must tie.
    mean = (weights * means).sum(1)
    return mean, (weights * (variances if own else variances + (means - mean[:, None]) ** 2)).sum(1)


def _given_effect(*parts: Array) -> tuple[Array, Any, Any]:
    """A mixture's log total weight, mean and variance, from all its log weights, α and then β."""
    count = len(parts) // 3
    logs, alphas, betas = parts[:count], parts[count:-count], parts[-count:]
    evidence = _log_of_sum(*logs)
    shares = [jnp.exp(each - evidence) for each in logs]
    rates = [(a / (a + b), a + b + 1) for a, b in zip(alphas, betas, strict=True)]
    mean = sum(share * rate for share, (rate, _) in zip(shares, rates, strict=True))
    spreads = [rate * (1 - rate) / worth + (rate - mean) ** 2 for rate, worth in rates]
    return evidence, mean, sum(map(jnp.multiply, shares, spreads))


def _log_of_sum(*logs: Array) -> Array:
    largest = functools.reduce(jnp.maximum, logs)
    return largest + jnp.log(sum(jnp.exp(each - largest) for each in logs))


def with_own_effect(prior: BetaMixture, sd: Array | float) -> BetaMixture:
    """One arm's prior with the effect averaged out."""
    given = given_effect(prior, sd, DRIFT_POINTS)
    log_weights = given.log_weights + effect_grid(DRIFT_POINTS)[1][:, None]
    return flattened(given._replace(log_weights=log_weights))
