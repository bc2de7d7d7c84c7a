"""Networks that predict clicks. Each starts at its history's empirical-Bayes prior."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.rates.empirical_bayes import fit_beta_mixture
from thompsonlab.models.sequence import layers
from thompsonlab.models.sequence.base import Prefix, SequenceModel
from thompsonlab.models.sequence.batched_generation import (
    ColumnNetwork,
    Lanes,
    corrected_odds,
    generate_batched,
)
from thompsonlab.models.sequence.layers import Fixed, Perceptron, Standardiser
from thompsonlab.models.sequence.mixture import MixtureModel
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.variates import binomial
from thompsonlab.runtime.keys import root_key

STARTING_ARMS = 3000  # enough of the history to fit a network's starting prior
REPEATS = 10  # copies of the Flexible NN's two summaries of the outcomes
POSITIONS = 16  # of a resampled sequence, at which the Flexible NN's loss is taken


class BetaMixtureNN(MixtureModel):
    """A network gives the weights and shapes of several Betas, as the prior of an arm's rate.

    Args:
        past: The history that it will be trained on. Untrained, the network ignores attributes
            and gives this history's empirical-Bayes prior.
        components: The number of Betas.
        width, depth: The size and number of hidden layers. A depth of 0 is linear.
        seed: Chooses the starting weights.
    """

    standardiser: Standardiser
    network: Perceptron
    anchor: Fixed
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(
        self, past: PastArms, components: int = 4, width: int = 50, depth: int = 3, seed: int = 0
    ) -> None:
        log_weights, alpha, beta = jax.device_get(starting_prior(past, components))
        anchor = np.stack([log_weights, np.log(alpha / beta), np.log(alpha + beta)])
        self.anchor = Fixed(jax.device_put(anchor))
        self.standardiser = Standardiser(past.attributes)
        inputs = past.attributes.shape[1]
        self.network = Perceptron(root_key(seed, "weights"), inputs, 3 * components, width, depth)
        self.settings = (("components", components), ("width", width), ("depth", depth))

    def encode(self, attributes: Array) -> BetaMixture:
        change = self.network(self.standardiser(attributes)).reshape(3, -1)
        weights, logit, log_total = self.anchor.value + change
        # The limits keep the shapes finite and above zero for attributes unlike any seen.
        logit, total = logit.clip(-20, 20), jnp.exp(log_total.clip(-5, 18))
        alpha, beta = total * jax.nn.sigmoid(logit), total * jax.nn.sigmoid(-logit)
        return BetaMixture(jax.nn.log_softmax(weights), alpha, beta)


class BetaBernoulliNN(BetaMixtureNN):
    """A network gives α and β of one Beta, so the next click has probability (α+s) / (α+β+n)."""

    def __init__(self, past: PastArms, width: int = 50, depth: int = 3, seed: int = 0) -> None:
        super().__init__(past, 1, width, depth, seed)
        self.settings = (("width", width), ("depth", depth))


class FlexibleNN(SequenceModel):
    """A network on the attributes, the mean of the n outcomes so far, and 1 / (n + 1).

    Args:
        past: The history that it will be trained on.
        width, depth: The size and number of hidden layers.
        anchored: Learn only a correction to what the history's plain Beta prior predicts. The
            paper's network is not anchored.
        seed: Chooses the starting weights.
        pseudo_counts: Correct that prior's α and β, which an anchored network does by default.
            Its errors then fade as outcomes accrue. With False it corrects the logit, where they
            add up over hundreds of generated outcomes.
    """

    standardiser: Standardiser
    network: Perceptron
    summary_weights: Array
    anchor: Fixed
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(
        self,
        past: PastArms,
        width: int = 50,
        depth: int = 3,
        anchored: bool = True,
        seed: int = 0,
        pseudo_counts: bool | None = None,
    ) -> None:
        if pseudo_counts and not anchored:
            raise InputError("Only an anchored network has pseudo-counts; drop one of the two.")
        pseudo_counts = anchored if pseudo_counts is None else pseudo_counts
        _, (alpha,), (beta,) = jax.device_get(starting_prior(past, 1))
        self.anchor = Fixed(jax.device_put(np.array([alpha, beta, anchored])))
        self.standardiser = Standardiser(past.attributes)
        network_key, summary_key = jax.random.split(root_key(seed, "weights"))
        inputs = past.attributes.shape[1]
        self.network = Perceptron(network_key, inputs, 2 if pseudo_counts else 1, width, depth)
        shape = (REPEATS, 2, len(self.network.biases[0]))
        self.summary_weights = layers.uniform_weights(summary_key, 2 * REPEATS, shape)
        self.settings = (("width", width), ("depth", depth), ("anchored", anchored))
        self.settings += (("pseudo_counts", pseudo_counts),)

    def encode(self, attributes: Array) -> Array:
        return self.network.begin(self.standardiser(attributes))

    def logits(self, prefix: Prefix) -> Array:
        counts = prefix.counts
        by_mean, by_length = self.summary_weights.sum(0)  # repeated inputs act through their sum
        hidden = prefix.encoding + counts.rate() * by_mean + by_length / (counts.trials + 1)
        odds, shift = corrected_odds(self.anchor.value, counts, self.network.finish(hidden))
        return jnp.array([0, 1]) * (jnp.log(odds) + shift)

    def generate(self, key: Array, prefix: Prefix, count: Array | int) -> Array:
        """The literal loop's arithmetic, laid out to run about three times faster on a CPU."""
        network = ColumnNetwork(self.summary_weights.sum(0), self.network, self.anchor.value)
        lane = Lanes(key, prefix.encoding, prefix.counts, jnp.asarray(count, int))
        return generate_batched(network, jax.tree.map(lambda part: part[None], lane))[0]

    def loss(self, key: Array, arm: PastArms, length: int) -> Array:
        """An unbiased estimate of the resampled loss, from a few positions of the sequence.

        In a resample, the clicks before a position are binomial and the next outcome is
        independent of them.
        """
        position_key, count_key = jax.random.split(key)
        rate, end = arm.counts.rate(), jnp.ceil(jnp.minimum(arm.counts.trials, length))
        positions, weights = layers.sample_positions(position_key, end, POSITIONS)
        encoding, before = self.encode(arm.attributes), binomial(count_key, positions, rate)
        seen = Counts(before, positions)
        logits = jax.vmap(lambda counts: self.logits(Prefix(encoding, counts)))(seen)
        return -weights @ jax.nn.log_softmax(logits) @ jnp.stack([1 - rate, rate])


def starting_prior(past: PastArms, components: int) -> BetaMixture:
    """The empirical-Bayes prior of an evenly spaced subset of the arms that were played."""
    past.require_clicks()
    played = past.rows(past.tallies.sum(1) > 0)
    subset = played.rows(slice(None, None, -(-played.arms // STARTING_ARMS)))
    return fit_beta_mixture(subset, components)
