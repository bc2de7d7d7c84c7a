"""Arms whose logits share an unknown normal effect, such as their story's appeal or the day's mood.

The effect lives on an even grid. Given its value the arms are independent mixtures of Betas, so the
joint posterior under that discrete prior is exact.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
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
        means: (arms, points) The means of `conditional`.
    """

    conditional: BetaMixture
    log_weights: Array
    stories: Array | np.ndarray
    means: Array

    @classmethod
    def of(cls, updated: BetaMixture, points: int, stories: Any = None) -> "Linked":
        """From `flattened(given_effect(...)).updated(counts)`. By default there is one story."""
        joint, alpha, beta = (part.reshape(len(part), points, -1) for part in updated)
        rates = in_one_loop(lambda alpha, beta: alpha / (alpha + beta), alpha, beta)
        evidence, means = in_one_loop(_weight_and_mean, *_components(joint, rates))
        if stories is None:
            stories, pooled = np.zeros(len(joint), int), evidence.sum(0, keepdims=True)
        else:
            pooled = jax.ops.segment_sum(evidence, stories, len(stories))
        log_weights = jax.nn.log_softmax(pooled + effect_grid(points)[1])
        conditional = BetaMixture(joint - evidence[..., None], alpha, beta)
        return cls(conditional, log_weights, stories, means)

    def mean(self) -> Array:
        """(arms,) Each rate's mean."""
        return (jnp.exp(self.log_weights)[self.stories] * self.means).sum(1)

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
    parts = _components(*(part.reshape(len(part), points, -1) for part in updated))
    evidence, means, variances = in_one_loop(_given_effect, *parts)
    weights = jax.nn.softmax(evidence.sum(0) + effect_grid(points)[1])
    # Not matrix products, whose rounding differs from row to row: equal arms must tie.
    mean = (weights * means).sum(1)
    return mean, (weights * (variances if own else variances + (means - mean[:, None]) ** 2)).sum(1)


def _components(*arrays: Array) -> list[Array]:
    return [array[..., place] for array in arrays for place in range(array.shape[-1])]


def _weight_and_mean(*parts: Array) -> tuple[Array, Array]:
    """A mixture's log total weight and its mean, from all its log weights and then its means."""
    evidence, average = _weighed(parts[: len(parts) // 2])
    return evidence, average(parts[len(parts) // 2 :])


def _given_effect(*parts: Array) -> tuple[Array, Array, Array]:
    """A mixture's log total weight, mean and variance, from all its log weights, α and then β."""
    count = len(parts) // 3
    evidence, average = _weighed(parts[:count])
    shapes = zip(parts[count:-count], parts[-count:], strict=True)
    rates = [(a / (a + b), a + b + 1) for a, b in shapes]
    mean = average(rate for rate, _ in rates)
    spreads = [rate * (1 - rate) / worth + (rate - mean) ** 2 for rate, worth in rates]
    return evidence, mean, average(spreads)


def _weighed(logs: Sequence[Array]) -> tuple[Array, Callable[[Iterable[Array]], Array]]:
    """The log of the sum of weights with these logs, and the average under them."""
    largest = functools.reduce(jnp.maximum, logs)
    weights = [jnp.exp(each - largest) for each in logs]
    total = functools.reduce(jnp.add, weights)
    return largest + jnp.log(total), lambda parts: sum(map(jnp.multiply, weights, parts)) / total


def with_own_effect(prior: BetaMixture, sd: Array | float) -> BetaMixture:
    """One arm's prior with the effect averaged out."""
    given = given_effect(prior, sd, DRIFT_POINTS)
    log_weights = given.log_weights + effect_grid(DRIFT_POINTS)[1][:, None]
    return flattened(given._replace(log_weights=log_weights))
