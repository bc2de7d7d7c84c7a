"""A sequence model for rewards anywhere from 0 to 1, such as ratings or shares of a text read."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.rates.beta_mixture import choose, log_multisets
from thompsonlab.models.sequence.base import Prefix, SequenceModel
from thompsonlab.models.sequence.layers import Fixed, Perceptron, Standardiser
from thompsonlab.models.sequence.past_arms import PastArms, level_shares
from thompsonlab.models.variates import binomial, log_gamma
from thompsonlab.runtime.keys import root_key

MOST_COMPONENTS = 256
MAX_CONCENTRATION = 200.0  # of a starting Dirichlet, in outcomes


class DirichletMixture(NamedTuple):
    """A distribution of an arm's shares of each level: (components,) and (components, levels)."""

    log_weights: Array
    alpha: Array

    def updated(self, tallies: Array) -> "DirichletMixture":
        """The exact posterior."""
        return DirichletMixture(jax.nn.log_softmax(self._joint(tallies)), self.alpha + tallies)

    def log_evidence(self, tallies: Array) -> Array:
        """The log probability of any one sequence of outcomes with these tallies."""
        orders = log_multisets(jnp.cumsum(tallies)[:-1] + 1, tallies[1:]).sum()
        return jax.nn.logsumexp(self._joint(tallies)) - orders

    def _joint(self, tallies: Array) -> Array:
        each = log_multisets(self.alpha, tallies).sum(1)
        return self.log_weights + each - log_multisets(self.alpha.sum(1), tallies.sum())


class GradedNN(SequenceModel):
    """A network gives a mixture of Dirichlets, as the prior of an arm's shares of each level.

    For rewards on its levels it is exactly exchangeable. Each component is one shape that an arm's
    rewards may have, so a reward at one level also informs the others.

    Args:
        past: The history that it will be trained on, whose `levels` it takes.
        components: The number of Dirichlets.
        width, depth: The size and number of hidden layers.
        seed: Chooses the starting weights.
    """

    standardiser: Standardiser
    network: Perceptron
    anchor: Fixed
    changes: Array
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(
        self, past: PastArms, components: int = 24, width: int = 50, depth: int = 2, seed: int = 0
    ) -> None:
        require_range("components", components, 1, MOST_COMPONENTS)
        self.anchor = Fixed(jnp.log(_starting_shapes(past, components)))
        self.changes = jnp.zeros((components, past.levels))
        self.standardiser = Standardiser(past.attributes)
        inputs = past.attributes.shape[1]
        self.network = Perceptron(root_key(seed, "weights"), inputs, components, width, depth)
        self.settings = (("components", components), ("width", width), ("depth", depth))

    @property
    def levels(self) -> int:
        return self.changes.shape[1]

    def encode(self, attributes: Array) -> DirichletMixture:
        weights = jax.nn.log_softmax(self.network(self.standardiser(attributes)))
        return DirichletMixture(weights, jnp.exp((self.anchor.value + self.changes).clip(-12, 12)))

    def blank(self, encoding: DirichletMixture, length: int) -> DirichletMixture:
        return encoding

    def remember(self, prefix: Prefix, reward: Array) -> DirichletMixture:
        return prefix.memory.updated(level_shares(reward, self.levels))

    def logits(self, prefix: Prefix) -> Array:
        log_weights, alpha = prefix.memory
        return jnp.log(jnp.exp(log_weights) / alpha.sum(1) @ alpha)

    def generate(self, key: Array, prefix: Prefix, count: Array | int) -> Array:
        """One Dirichlet-multinomial draw, which by de Finetti's theorem equals the whole loop."""
        component_key, share_key, count_key = jax.random.split(key, 3)
        log_weights, alpha = prefix.memory
        shares = log_gamma(share_key, alpha[choose(component_key, log_weights)])
        at_least = jax.lax.cumlogsumexp(shares, reverse=True)

        def climb(reached: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
            """Of the outcomes that reach one level, how many reach the next."""
            further = binomial(given[0], reached, given[1]).astype(reached.dtype)
            return further, further

        keys = jax.random.split(count_key, self.levels - 1)
        chances = jnp.exp(jnp.diff(at_least).clip(max=0))
        return jax.lax.scan(climb, jnp.asarray(count, float), (keys, chances))[1].mean()

    def loss(self, key: Array, arm: PastArms, length: int) -> Array:
        """The loss of the whole history. Every order has the same, so nothing is resampled."""
        return -self.encode(arm.attributes).log_evidence(arm.tallies)


def _starting_shapes(past: PastArms, components: int) -> np.ndarray:
    """(components, levels) A Dirichlet for each equal group of the arms, by mean reward.

    A small group makes a weak Dirichlet, so a prior from few arms stays wide.
    """
    played = np.asarray(past.tallies, float)[np.asarray(past.counts.trials) > 0]
    shares = played / played.sum(1, keepdims=True)
    groups = np.array_split(shares[np.argsort(shares @ np.arange(past.levels))], components)
    sums = np.stack([group.sum(0) + 1 / past.levels for group in groups])
    return sums * np.minimum(1, MAX_CONCENTRATION / sums.sum(1, keepdims=True))
