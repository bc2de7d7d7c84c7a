"""Generating from the Flexible NN for many arms and runs at once.

`vmap` would give each arm a row of 50 numbers, which fills a processor's vectors badly. Here each
arm is a column, every enclosing `vmap` just adds columns, and uniform numbers are drawn in bulk.
Nothing is approximated.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.sequence.layers import Perceptron

CACHED_LANES = 512  # lanes in a group, so that its hidden layers fit the processor's cache
CHUNK = 50  # outcomes whose uniform numbers are drawn together
LARGEST_CHANGE = 15  # in the log of a pseudo-count


class Lanes(NamedTuple):
    """A batch of sequences, or lanes. Each is extended by `steps` outcomes from its own key."""

    key: Array
    encoding: Array
    counts: Counts
    steps: Array


class ColumnNetwork(NamedTuple):
    """A Flexible NN's weights, applied to columns."""

    summary_weights: Array
    network: Perceptron
    anchor: Array

    def click_probability(self, encodings: Array, counts: Counts) -> Array:
        """(lanes,) From encodings of shape (width, lanes)."""
        by_mean, by_length = self.summary_weights[..., None]
        hidden = encodings + counts.rate() * by_mean + by_length * (1 / (counts.trials + 1))
        for weights, biases in zip(self.network.weights[1:], self.network.biases[1:], strict=True):
            hidden = weights.T @ jax.nn.relu(hidden) + biases[:, None]
        odds, shift = corrected_odds(self.anchor, counts, hidden)
        return odds / (odds + jnp.exp(-shift))


def corrected_odds(anchor: Array, counts: Counts, outputs: Array) -> tuple[Array, Array | float]:
    """The odds of a click, and a shift of their log. Two outputs scale α and β; one is a shift."""
    alpha, beta, anchored = anchor
    if len(outputs) == 1:
        return (alpha + anchored * counts.rewards) / (beta + anchored * counts.failures), outputs[0]
    up, down = jnp.exp(outputs.clip(-LARGEST_CHANGE, LARGEST_CHANGE))
    return (alpha * up + counts.rewards) / (beta * down + counts.failures), 0.0


@jax.custom_batching.custom_vmap
def generate_batched(network: ColumnNetwork, lanes: Lanes) -> Array:
    """(lanes,) The clicks generated in each lane."""
    total = len(lanes.steps)
    groups = math.ceil(total / CACHED_LANES) if jax.default_backend() == "cpu" else 1
    size = 16 * math.ceil(total / groups / 16)
    members = jnp.arange(groups * size).reshape(groups, size) % total
    grouped = jax.tree.map(lambda part: part[members], lanes)
    return jax.lax.map(lambda group: _generate(network, group), grouped).ravel()[:total]


@generate_batched.def_vmap
def _add_lanes(size: int, mapped: Any, network: ColumnNetwork, lanes: Lanes) -> tuple[Array, bool]:
    network_axes, lane_axes = jax.tree.map(lambda varies: 0 if varies else None, tuple(mapped))
    if any(jax.tree.leaves(mapped[0])):  # several networks cannot share their products
        return jax.vmap(_generate, (network_axes, lane_axes))(network, lanes), True
    full = jax.vmap(lambda lanes: lanes, (lane_axes,), axis_size=size)(lanes)
    flat = jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), full)
    return generate_batched(network, flat).reshape(size, -1), True


def _generate(network: ColumnNetwork, lanes: Lanes) -> Array:
    encodings, (rewards, trials) = lanes.encoding.T, lanes.counts

    def extend(clicks: Array, given: tuple[Array, Array]) -> tuple[Array, None]:
        position, uniform = given
        counts = Counts(rewards + clicks, trials + position)
        clicked = uniform < network.click_probability(encodings, counts)
        return clicks + (clicked & (position < lanes.steps)), None

    def chunk(number: Array, clicks: Array) -> Array:
        def uniforms(key: Array) -> Array:
            return jax.random.uniform(jax.random.fold_in(key, number), (CHUNK,))

        positions = number * CHUNK + jnp.arange(CHUNK)
        return jax.lax.scan(extend, clicks, (positions, jax.vmap(uniforms)(lanes.key).T))[0]

    return jax.lax.fori_loop(0, -(-lanes.steps.max() // CHUNK), chunk, jnp.zeros_like(trials))
