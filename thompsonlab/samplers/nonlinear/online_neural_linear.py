"""Neural-linear Thompson sampling (Riquelme, Tucker and Snoek 2018), trained as it plays."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_positive, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.regression.moment_matching import Match, conditioned
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.gaussian import solved
from thompsonlab.samplers.nonlinear.first_rows import FirstRows, row_by_row
from thompsonlab.samplers.nonlinear.reward_network import RewardNetwork

ROWS, BATCH, WEIGHT_DECAY = 8192, 64, 0.01


class LastLayer(NamedTuple):
    """The network, and each head's posterior on its last layer: `mean + noise @ root`."""

    network: RewardNetwork
    mean: Array
    root: Array

    @property
    def rows(self) -> FirstRows:
        """The rows that the network is trained on."""
        return self.network.rows


class OnlineNeuralLinear(Sampler):
    """Bayesian linear regression on the last layer of a network that its first 8,192 rows train.

    Attributes:
        per_arm: Each arm has a head of its own.
        width: Of the two hidden layers.
        steps: Of Adam, at each of the ever rarer refits.
        learning_rate: Adam's.
        noise_sd: Of a reward, in sds of all the rewards.
    """

    per_arm: bool = eqx.field(static=True, default=True)
    width: int = eqx.field(static=True, default=64)
    steps: int = eqx.field(static=True, default=400)
    learning_rate: float = 0.003
    noise_sd: float = 0.5

    takes_missing = True
    side_by_side = False

    def __check_init__(self) -> None:
        require_range("width", self.width, 1, 2000)
        require_range("steps", self.steps, 1)
        require_positive("learning_rate", self.learning_rate)
        require_positive("noise_sd", self.noise_sd)

    def init(self, key: Array, spec: Spec) -> LastLayer:
        network = RewardNetwork.start(key, spec, self.per_arm, self.width, ROWS)
        mean = jnp.zeros_like(network.weights[2])
        return LastLayer(network, mean, jnp.tile(jnp.eye(self.width + 1), (len(mean), 1, 1)))

    def observe(self, state: LastLayer, feedback: Feedback) -> LastLayer:
        return row_by_row(state, state.network.own(feedback), self._taking, self._refitted)

    def draw(self, key: Array, state: LastLayer, arms: Arms) -> Array:
        noise = jax.random.normal(key, state.mean.shape)
        return self._rewards(state, state.mean + (state.root * noise[..., None]).sum(1), arms)

    def estimate(self, state: LastLayer, arms: Arms) -> Array:
        return self._rewards(state, state.mean, arms)

    def _rewards(self, state: LastLayer, heads: Array, arms: Arms) -> Array:
        network = state.network
        outputs = (network.on_offer(network.weights, arms) * heads).sum(1)
        return network.zero + network.unit * outputs

    def _taking(self, state: LastLayer, row: Feedback) -> LastLayer:
        network, mean, root = state.network, state.mean[row.arm], state.root[row.arm]
        hidden = network.hidden(network.weights, row.features)
        loading, gap = root @ hidden, network.standard(row.rewards, row.trials) - hidden @ mean
        curvature = row.trials / (self.noise_sd**2 + row.trials * loading @ loading)
        mean, root = conditioned(mean, root, loading, Match(curvature * gap, curvature))
        network = dataclasses.replace(network, rows=network.rows.adding(row, jnp.zeros((), bool)))
        means, roots = state.mean.at[row.arm].set(mean), state.root.at[row.arm].set(root)
        return LastLayer(network, means, roots)

    def _refitted(self, state: LastLayer) -> LastLayer:
        import optax

        network = state.network.rescaled()
        adam = optax.adamw(self.learning_rate, weight_decay=WEIGHT_DECAY)
        rows, key = network.rows, jax.random.fold_in(jax.random.key(0), network.rows.size)

        def train(number: Array, carried: Any) -> Any:
            slopes = jax.grad(network.loss)(carried[0], jax.random.fold_in(key, number), BATCH)
            change, moments = adam.update(slopes, carried[1], carried[0])
            return optax.apply_updates(carried[0], change), moments

        start = network.weights, adam.init(network.weights)
        steps = jnp.minimum(self.steps, 4 * rows.size)
        weights, fold = jax.lax.fori_loop(0, steps, train, start)[0], rows.by_block()

        def add(at: Array, real: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            hidden = network.hidden(weights, rows.features[at])
            weighted = real * rows.trials[at] / self.noise_sd**2 * hidden.T
            targets = network.standard(rows.rewards[at], rows.trials[at])
            return sums[0] + weighted @ hidden, sums[1] + weighted @ targets

        def posterior(head: Array) -> tuple[Array, Array]:
            return solved(*fold(head, add, (jnp.eye(self.width + 1), jnp.zeros(self.width + 1))))

        heads = jax.lax.map(posterior, jnp.arange(len(state.mean)))
        return LastLayer(dataclasses.replace(network, weights=weights), *heads)
