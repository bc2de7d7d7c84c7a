"""Mixtures of Beta distributions over a click rate, and their exact posteriors."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import betainc
from numpy.typing import ArrayLike

from thompsonlab.errors import InputError
from thompsonlab.models.elementwise import in_one_loop
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.variates import log_gamma


class BetaMixture(NamedTuple):
    """A distribution of a rate. The last axis runs over components, and any others over arms."""

    log_weights: Array
    alpha: Array
    beta: Array

    @classmethod
    def of(
        cls, alpha: ArrayLike = 1.0, beta: ArrayLike = 1.0, weights: ArrayLike = 1.0
    ) -> "BetaMixture":
        """One Beta from two numbers, or a mixture from lists. By default, the uniform prior."""
        parts = [np.atleast_1d(np.asarray(part, float)) for part in (weights, alpha, beta)]
        if len({part.shape for part in parts} - {(1,)}) > 1:
            raise InputError("alpha, beta and weights differ in length; give one for each Beta.")
        if not all((np.isfinite(part) & (part > 0)).all() for part in parts):
            raise InputError("A Beta's alpha, beta and weight must be finite numbers above 0.")
        shares, first, second = np.broadcast_arrays(*parts)
        return cls(*jax.device_put([np.log(shares / shares.sum(-1, keepdims=True)), first, second]))

    def mean(self) -> Array:
        """The expected rate, which is also the probability that the next trial pays."""
        return (jnp.exp(self.log_weights) * self.alpha / (self.alpha + self.beta)).sum(-1)

    def variance(self) -> Array:
        """The rate's variance."""
        total = self.alpha + self.beta
        means = self.alpha / total
        spread = means * (1 - means) / (total + 1) + (means - self.mean()[..., None]) ** 2
        return (jnp.exp(self.log_weights) * spread).sum(-1)

    def cdf(self, rate: Array) -> Array:
        """The probability of a rate no higher than this."""
        below = betainc(self.alpha, self.beta, jnp.asarray(rate)[..., None])
        return (jnp.exp(self.log_weights) * below).sum(-1)

    def updated(self, counts: Counts) -> "BetaMixture":
        """The exact posterior."""
        single = self.alpha.shape[-1] == 1
        alpha, beta = self.alpha + counts.rewards[..., None], self.beta + counts.failures[..., None]
        if single:
            return BetaMixture(jnp.zeros_like(alpha), alpha, beta)
        weights = jax.nn.log_softmax(in_one_loop(_joint, *self, *_by_component(counts)))
        return BetaMixture(weights, alpha, beta)

    def log_evidence(self, counts: Counts) -> Array:
        """The log probability of any one sequence of outcomes with these counts."""
        orders = log_multisets(counts.rewards + 1, counts.failures)
        return jax.nn.logsumexp(_joint(*self, *_by_component(counts)), axis=-1) - orders

    def sample_logit(self, key: Array) -> Array:
        """The logit of one draw of the rate."""
        component_key, gamma_key = jax.random.split(key)
        chosen = choose(component_key, self.log_weights)[..., None]
        shapes = [jnp.take_along_axis(part, chosen, -1)[..., 0] for part in (self.alpha, self.beta)]
        yes, no = log_gamma(gamma_key, jnp.stack(shapes))
        return yes - no

    def sample(self, key: Array) -> Array:
        """One draw of the rate."""
        return jax.nn.sigmoid(self.sample_logit(key))


def _by_component(counts: Counts) -> tuple[Array, Array]:
    return counts.rewards[..., None], counts.trials[..., None]


def _joint(log_weight: Array, alpha: Array, beta: Array, successes: Array, trials: Array) -> Array:
    """The log probability of each component together with the number of successes."""
    return (
        log_weight
        + log_multisets(alpha, successes)
        + log_multisets(beta, trials - successes)
        - log_multisets(alpha + beta, trials)
    )


@jax.jit  # so that it is traced once for its many uses
def log_multisets(shape: Array, count: Array) -> Array:
    """log Γ(shape + count) / (Γ(shape) count!), without the huge terms that would cancel.

    Each Gamma's argument is raised by 4, where two terms of Stirling's series are within 1e-6.
    Unlike `betaln`, this is a few logarithms, which a CPU takes side by side.
    """
    first, second, both = shape + 4, count + 5, shape + count + 4
    steps = [(shape + i) / (shape + count + i) * (count + 1 + i) for i in range(4)]

    def remainder(at: Array) -> Array:
        return (1 / 12 - 1 / (360 * at * at)) / at

    return (
        (first - 0.5) * jnp.log1p(count / first)
        + (second - 0.5) * jnp.log1p((shape - 1) / second)
        + (jnp.log(steps[0] * steps[1]) + jnp.log(steps[2] * steps[3]) - 4.5 * jnp.log(both))
        + (remainder(both) - remainder(first) - remainder(second) + 5 - math.log(2 * math.pi) / 2)
    )


def choose(key: Array, logits: Array) -> Array:
    """An index along the last axis, drawn from the softmax with one uniform number."""
    edges = jnp.cumsum(jax.nn.softmax(logits), axis=-1)[..., :-1]
    return (jax.random.uniform(key, logits.shape[:-1])[..., None] >= edges).sum(-1)
