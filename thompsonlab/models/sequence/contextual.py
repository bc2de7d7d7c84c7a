"""A sequence model of one arm's clicks that also reads each user's context."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Spec
from thompsonlab.models.sequence import layers
from thompsonlab.models.sequence.layers import Fixed, Perceptron, Standardiser
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.runtime.keys import root_key

POOL = 2000  # past users' contexts that are kept, as a sample of future ones
POSITIONS = 32  # of a shuffled history, at which the loss is taken
MOST_FEATURES = 64  # the network has an input for every pair of them
CLIP_SDS = 10.0  # standard deviations, at which a context's features are cut off


class Ridge(NamedTuple):
    """An arm's outcomes so far, as (XᵀX + I)⁻¹ and its product with XᵀY. A miss counts as −1."""

    inverse: Array
    weights: Array

    def added(self, context: Array, click: Array) -> "Ridge":
        """After one more outcome, by Sherman and Morrison's formula."""
        direction = (self.inverse * context).sum(1)
        gain = direction / (1 + (direction * context).sum())
        residual = 2 * click - 1 - (self.weights * context).sum()
        return Ridge(self.inverse - gain[:, None] * direction, self.weights + gain * residual)


class ContextualNN(eqx.Module):
    """A network on an arm's attributes, the user's context, and a ridge fit to the outcomes so far.

    Use it with `ContextualPSAR`. Contexts are standardised as the past ones were, and get an
    intercept.

    Args:
        past: The history that it will be trained on, made with `contexts`.
        width, depth: The size and number of hidden layers.
        seed: Chooses the starting weights, and the pool of contexts.
    """

    standardiser: Standardiser
    context_standardiser: Standardiser
    pool: Fixed
    anchor: Fixed
    attribute_weights: Array
    network: Perceptron
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(self, past: PastArms, width: int = 100, depth: int = 2, seed: int = 0) -> None:
        past.require_clicks()
        if past.contexts is None:
            raise InputError(
                "ContextualNN needs past users' contexts; give them to from_sequences."
            )
        features = past.contexts.shape[2]
        require_range("The number of a context's features", features, 0, MOST_FEATURES)
        require_range("depth", depth, 1)
        seen = np.arange(past.contexts.shape[1]) < np.asarray(past.counts.trials)[:, None]
        contexts = np.asarray(past.contexts)[seen]
        self.standardiser = Standardiser(past.attributes)
        self.context_standardiser = Standardiser(contexts)
        self.pool = Fixed(jnp.asarray(np.random.default_rng(seed).choice(contexts, POOL)))
        self.anchor = Fixed(jnp.diff(jnp.log(past.tallies.sum(0) + 1)))
        size, attributes = 1 + features, past.attributes.shape[1]
        network_key, attribute_key = jax.random.split(root_key(seed, "weights"))
        self.network = Perceptron(network_key, size * (size + 5) // 2 + 2, 1, width, depth)
        self.attribute_weights = layers.uniform_weights(
            attribute_key, attributes, (attributes, width)
        )
        self.settings = (("width", width), ("depth", depth))

    @property
    def features(self) -> int:
        """The number of a context's features."""
        return self.pool.value.shape[1]

    def check(self, spec: Spec) -> None:
        """Refuse a problem that the model does not fit."""
        spec.require_outcome("A model of clicks", "binary")
        spec.require_fixed_arms("A model of one arm's outcomes")
        require_features(self.features, spec)

    def encode(self, attributes: Array) -> Array:
        """The attributes' part of the first layer."""
        return self.standardiser(attributes) @ self.attribute_weights

    def standardised(self, features: Array) -> Array:
        """One user's features, as the context that `logit` and `Ridge` take."""
        return jnp.append(self.context_standardiser(features).clip(-CLIP_SDS, CLIP_SDS), 1)

    def blank(self) -> Ridge:
        """An arm with no outcomes yet."""
        return Ridge(jnp.eye(1 + self.features), jnp.zeros(1 + self.features))

    def logit(self, encoding: Array, ridge: Ridge, context: Array) -> Array:
        """The logit of this user's click. The ridge's prediction and its sd are inputs too."""
        variance = (ridge.inverse * context * context[:, None]).sum()
        predicted = jnp.stack([(ridge.weights * context).sum(), jnp.sqrt(jnp.abs(variance))])
        pairs = ridge.inverse[np.triu_indices(len(context))]
        hidden = self.network.begin(jnp.concatenate([context, ridge.weights, pairs, predicted]))
        return (self.anchor.value + self.network.finish(encoding + hidden))[0]

    def loss(self, key: Array, arm: PastArms, length: int) -> Array:
        """An unbiased estimate of the sequence loss of the arm's users in a random order.

        They are shuffled, not resampled: a repeated user's outcome would leak into its prediction.
        """
        order_key, position_key = jax.random.split(key)
        places, seen = jnp.arange(len(arm.outcomes)), arm.counts.trials
        order = shuffled_users(order_key, len(places), seen)[:length]
        contexts = jax.vmap(self.standardised)(arm.contexts[order])
        signs = 2 * arm.outcomes[order] - 1
        end = jnp.minimum(seen, length)
        positions, weights = layers.sample_positions(position_key, end, POSITIONS)
        before = (places[:length] < positions[:, None]).astype(float)
        squares = jnp.tensordot(before, contexts[:, None] * contexts[..., None], 1)
        inverse = jnp.linalg.inv(squares + self.blank().inverse)
        ridges = Ridge(inverse, jnp.einsum("pij,pj->pi", inverse, (before * signs) @ contexts))
        at, encoding = positions.astype(int), self.encode(arm.attributes)
        logits = jax.vmap(self.logit, (None, 0, 0))(encoding, ridges, contexts[at])
        return -weights @ jax.nn.log_sigmoid(signs[at] * logits)


def shuffled_users(key: Array, room: int, seen: Array) -> Array:
    """The places of an arm's users in a random order, and then those of its padding."""
    return jnp.argsort(jax.random.uniform(key, (room,)) + (jnp.arange(room) >= seen))


def require_features(expected: int, spec: Spec) -> None:
    """Refuse contexts whose number of features differs from that in the model's training."""
    if spec.features != expected:
        raise InputError(
            f"The model was made for contexts with {expected} features, but these have "
            f"{spec.features}; describe new users as the past ones were."
        )
