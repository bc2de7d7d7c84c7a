"""A sequence model of outcomes with contexts, whose memory is a Gaussian over weights."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import same_as
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.regression.moment_matching import Match, conditioned
from thompsonlab.models.sequence import layers
from thompsonlab.models.sequence.contextual import POSITIONS, shuffled_users
from thompsonlab.models.sequence.layers import Perceptron
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.weights_prior import WeightsPrior
from thompsonlab.runtime.keys import root_key

CLIP_SDS = 6.0  # prior standard deviations, at which the network's inputs are cut off


class Encoding(NamedTuple):
    """One arm's attributes: its weights' prior mean, and their part of the first layer."""

    centre: Array
    hidden: Array


class Memory(NamedTuple):
    """One arm's outcomes so far.

    Attributes:
        shift, root: Under the Gaussian prior, the weights are `centre + shift + noise @ root`.
        dispersion: The estimate of an outcome's dispersion.
        squares, observations: The weighted sum of squared residuals behind it, and of the weights.
    """

    shift: Array
    root: Array
    dispersion: Array
    squares: Array
    observations: Array


class RegressionNN(eqx.Module):
    """The next outcome of an arm, from its attributes, the user's context and the outcomes so far.

    Untrained, it is Bayesian regression under a Gaussian prior that is fitted to the past arms,
    updated by matching moments. A network learns how far to move the weights' mean from there, for
    a prior that is not Gaussian. The move fades as outcomes accrue. Use it with `RegressionPSAR`.

    Args:
        past: The history that it will be trained on, made with `contexts`. Its rewards are clicks,
            or with more than two `levels` any numbers from 0 to 1.
        width, depth: The size and number of hidden layers.
        hinges: So many random hinge functions join the features, for rewards that are not linear
            in them.
        outcome: The kind of reward, if `past` holds counts or real numbers.
        seed: Chooses the starting weights, the hinges and the pool of contexts.

    Raises:
        InputError: If the history has no contexts, or they have more than 64 features.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> users = rng.normal(size=(40, 50, 1))
        >>> past = tl.PastArms.from_sequences(users[..., 0] > 0.5, contexts=users)
        >>> tl.RegressionNN(past).features
        1
    """

    prior: WeightsPrior
    attribute_weights: Array
    network: Perceptron
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    standardiser = same_as("prior.standardiser")
    features = same_as("prior.features")

    def __init__(
        self,
        past: PastArms,
        width: int = 32,
        depth: int = 1,
        hinges: int = 0,
        outcome: Outcome | None = None,
        seed: int = 0,
    ) -> None:
        require_range("depth", depth, 1)
        self.prior = WeightsPrior(past, hinges, outcome, seed)
        size, attributes = len(self.prior.loadings.value), past.attributes.shape[1]
        network_key, attribute_key = jax.random.split(root_key(seed, "weights"))
        self.network = Perceptron(network_key, 2 * size, size, width, depth)
        self.attribute_weights = layers.uniform_weights(
            attribute_key, attributes, (attributes, width)
        )
        chosen = {"width": width, "depth": depth, "hinges": hinges, "outcome": self.prior.outcome}
        self.settings = tuple(chosen.items())

    def encode(self, attributes: Array) -> Encoding:
        """Do once the work that depends on the attributes alone."""
        scaled = self.standardiser(attributes).clip(-CLIP_SDS, CLIP_SDS)
        return Encoding(self.prior.centre(attributes), scaled @ self.attribute_weights)

    def blank(self) -> Memory:
        """An arm with no outcomes yet."""
        size = len(self.prior.loadings.value)
        dispersion, zero = self.prior.noise.value[0].astype(float), jnp.zeros(())
        return Memory(jnp.zeros(size), jnp.eye(size), dispersion, zero, zero)

    def weights(self, encoding: Encoding, memory: Memory) -> Array:
        """(size,) Their mean.

        By Tweedie's formula, another prior moves it by the covariance times a gradient, which the
        network gives.
        """
        inputs = jnp.concatenate([memory.shift, (memory.root**2).sum(0)]).clip(-CLIP_SDS, CLIP_SDS)
        gradient = self.network.finish(encoding.hidden + self.network.begin(inputs))
        moved = ((memory.root * gradient).sum(1)[:, None] * memory.root).sum(0)
        return encoding.centre + memory.shift + moved

    def predictor(self, encoding: Encoding, memory: Memory, design: Array) -> tuple[Array, Array]:
        """The mean and variance of the linear predictor for the user with this design."""
        mean = self.prior.level.value + (design * self.weights(encoding, memory)).sum()
        return mean, ((memory.root * design).sum(1) ** 2).sum()

    def generated(self, key: Array, encoding: Encoding, memory: Memory, design: Array) -> Array:
        """A draw of this user's outcome."""
        moments = self.predictor(encoding, memory, design)
        return self.prior.likelihood.sample(key, *moments, memory.dispersion)

    def remembered(
        self,
        encoding: Encoding,
        memory: Memory,
        design: Array,
        total: Array,
        trials: Array | None = None,
    ) -> Memory:
        """The memory after one more outcome, or after the total of so many trials."""
        likelihood = self.prior.likelihood
        mean, loading = self._uncorrected(encoding, memory, design)
        match = likelihood.match(mean, (loading**2).sum(), memory.dispersion, total, trials)
        shift, root = conditioned(memory.shift, memory.root, loading, match)
        if not likelihood.noise_for_each_arm:
            return memory._replace(shift=shift, root=root)
        # A residual tells of the noise only as far as the predictor is known.
        weight = (memory.dispersion * match.curvature / (1 if trials is None else trials)) ** 2
        squares = memory.squares + weight * memory.dispersion * match.slope**2 / match.curvature
        count, (typical, freedom) = memory.observations + weight, self.prior.noise.value
        own = jnp.maximum((squares + memory.dispersion / 2) / (count + 1 / 2), 1e-12 * typical)
        dispersion = own * (typical / own) ** (freedom / (freedom + count))
        return Memory(shift, root, dispersion, squares, count)

    def revisited(
        self,
        encoding: Encoding,
        memory: Memory,
        design: Array,
        total: Array,
        trials: Array | None,
        site: Array,
    ) -> tuple[Memory, Array]:
        """A step of expectation propagation: the memory with this row read again, and its new site.

        `site` is as `Match.site` gave it when the row was last read, or zero the first time.
        """
        mean, loading = self._uncorrected(encoding, memory, design)
        variance = (loading**2).sum()
        without = variance / jnp.maximum(1 - site[0] * variance, 1e-6)
        cavity = mean + without * (site[0] * mean - site[1]), without
        match = self.prior.likelihood.match(*cavity, memory.dispersion, total, trials)
        precision, shift = change = jnp.stack(match.site(*cavity)) - site
        growth = jnp.maximum(1 + precision * variance, 1e-6)
        added = Match((shift - precision * mean) / growth, precision / growth)
        shift, root = conditioned(memory.shift, memory.root, loading, added)
        return memory._replace(shift=shift, root=root), site + change

    def reweighted(self, memory: Memory, earlier: Array) -> Memory:
        """The memory as if outcomes that were read at an earlier dispersion had its present one."""
        growth, root = memory.dispersion / earlier, memory.root
        factor = jnp.linalg.cholesky(jnp.eye(len(root)) + (growth - 1) * root @ root.T)
        root = jax.scipy.linalg.solve_triangular(factor, root, lower=True)
        shift = memory.shift - (growth - 1) * (root @ memory.shift) @ root
        return memory._replace(shift=shift, root=jnp.sqrt(growth) * root)

    def loss(self, key: Array, arm: PastArms, length: int) -> Array:
        """An unbiased estimate of the sequence loss of the arm's users in a random order."""
        order_key, position_key = jax.random.split(key)
        seen = arm.counts.trials.round()
        order = shuffled_users(order_key, len(arm.outcomes), seen)[:length]
        designs, outcomes = jax.vmap(self.prior.design)(arm.contexts[order]), arm.outcomes[order]
        encoding = self.encode(arm.attributes)

        def read(memory: Memory, user: tuple[Array, Array]) -> tuple[Memory, Memory]:
            return self.remembered(encoding, memory, *user), memory

        positions, weights = layers.sample_positions(
            position_key, jnp.minimum(seen, length), POSITIONS
        )
        read_so_far = jax.lax.scan(read, self.blank(), (designs, outcomes))[1], designs, outcomes
        memories, designs, outcomes = jax.tree.map(
            lambda part: jax.lax.stop_gradient(part)[positions.astype(int)], read_so_far
        )
        moments = jax.vmap(self.predictor, (None, 0, 0))(encoding, memories, designs)
        likelihood = self.prior.likelihood
        return -weights @ likelihood.log_probability(*moments, memories.dispersion, outcomes)

    def _uncorrected(
        self, encoding: Encoding, memory: Memory, design: Array
    ) -> tuple[Array, Array]:
        """The predictor's mean without the network, and its loading on the weights' noise."""
        mean = self.prior.level.value + (design * (encoding.centre + memory.shift)).sum()
        return mean, (memory.root * design).sum(1)
