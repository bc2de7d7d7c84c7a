"""Parts that the networks share."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.sequence.base import require_attributes
from thompsonlab.runtime.programs import quick_program

MOST_WIDTH, MOST_DEPTH = 4096, 32


class Fixed(eqx.Module):
    """Numbers that are set from the history before training, and that training leaves alone."""

    value: Array


class Standardiser(eqx.Module):
    """Centres and scales attributes as the past arms' were. A constant column becomes zero."""

    centre: Fixed
    inverse_sd: Fixed

    def __init__(self, attributes: np.ndarray | Array) -> None:
        table = np.asarray(attributes, float)
        centre, sd = table.mean(0), table.std(0)
        varies = sd > 1e-6 * np.maximum(np.abs(centre), np.median(sd) if sd.size else 0)
        self.centre = Fixed(jax.device_put(centre))
        self.inverse_sd = Fixed(jax.device_put(varies / np.where(varies, sd, 1)))

    def __call__(self, attributes: Array) -> Array:
        require_attributes(len(self.centre.value), len(attributes))
        return (attributes - self.centre.value) * self.inverse_sd.value


class Perceptron(eqx.Module):
    """ReLU layers whose output is zero until trained. With a depth of 0 it is linear."""

    weights: list[Array]
    biases: list[Array]

    def __init__(self, key: Array, inputs: int, outputs: int, width: int, depth: int) -> None:
        require_range("width", width, 1, MOST_WIDTH)
        require_range("depth", depth, 0, MOST_DEPTH)
        self.weights, self.biases = _untrained(key, (inputs, *[width] * depth, outputs))

    def __call__(self, inputs: Array) -> Array:
        return self.finish(self.begin(inputs))

    def begin(self, inputs: Array) -> Array:
        """The first layer, before its ReLU."""
        return inputs @ self.weights[0] + self.biases[0]

    def finish(self, hidden: Array) -> Array:
        """The output, from what `begin` gave."""
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden = jax.nn.relu(hidden) @ weights + biases
        return hidden


@quick_program
def _untrained(key: Array, sizes: tuple[int, ...]) -> tuple[list[Array], list[Array]]:
    """The weights and biases of layers of these sizes, the input's first."""
    hidden = [
        uniform_weights(jax.random.fold_in(key, layer), size, (size + 1, sizes[layer + 1]))
        for layer, size in enumerate(sizes[:-2])
    ]
    layers = [*hidden, jnp.zeros((sizes[-2] + 1, sizes[-1]))]
    return [layer[1:] for layer in layers], [layer[0] for layer in layers]


@quick_program
def uniform_weights(key: Array, inputs: int, shape: tuple[int, ...]) -> Array:
    """Starting weights for a layer with this many inputs."""
    return jax.random.uniform(key, shape, minval=-1) / max(inputs, 1) ** 0.5


def sample_positions(key: Array, length: Array, count: int) -> tuple[Array, Array]:
    """Random positions in a sequence, and weights that make their sum unbiased for the whole.

    Early positions, whose loss varies most, are taken more often.
    """
    uniforms = (jnp.arange(count) + jax.random.uniform(key)) / count
    positions = jnp.minimum(jnp.floor(length * uniforms**2), jnp.maximum(length - 1, 0))
    return positions, jnp.sqrt(length) * (jnp.sqrt(positions + 1) + jnp.sqrt(positions)) / count


def split_trainable(model: Any) -> tuple[Any, Any]:
    """The trainable arrays, and the rest. `equinox.combine` joins them again."""
    trainable = jax.tree.map(
        eqx.is_inexact_array, model, is_leaf=lambda part: isinstance(part, Fixed)
    )
    return eqx.partition(model, trainable)
