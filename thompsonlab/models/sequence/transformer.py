"""A causal transformer over an arm's attributes and outcomes."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.sequence import layers
from thompsonlab.models.sequence.base import Prefix, SequenceModel
from thompsonlab.models.sequence.layers import Fixed, Perceptron, Standardiser
from thompsonlab.models.sequence.past_arms import PastArms, level_shares
from thompsonlab.runtime.keys import root_key


class Cache(NamedTuple):
    """Each block's keys and values (capacity, 2, heads, size), and the last token's prediction."""

    blocks: list[Array]
    logits: Array


class Block(eqx.Module):
    """Attention and then a perceptron, each on normalised tokens and added to them."""

    project: Array
    merge: Array
    perceptron: Perceptron

    def __init__(self, key: Array, width: int, heads: int) -> None:
        keys = jax.random.split(key, 3)
        self.project = layers.uniform_weights(keys[0], width, (width, 3, heads, width // heads))
        self.merge = layers.uniform_weights(keys[1], width, (width, width))
        self.perceptron = Perceptron(keys[2], width, width, 2 * width, 1)

    def read(self, tokens: Array) -> tuple[Array, Array]:
        """The tokens' queries, and their keys and values."""
        projected = jnp.tensordot(_normalised(tokens), self.project, 1)
        return projected[:, 0], projected[:, 1:]

    def __call__(self, tokens: Array, queries: Array, memory: Array, visible: Array) -> Array:
        """`visible` is (tokens, memory): what each token may attend to."""
        scores = jnp.einsum("qhd,khd->hqk", queries, memory[:, 0]) / queries.shape[-1] ** 0.5
        read = jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores, where=visible), memory[:, 1])
        tokens += read.reshape(tokens.shape) @ self.merge
        return tokens + self.perceptron(_normalised(tokens))


class Transformer(SequenceModel):
    """A causal transformer. The first token is the arm's attributes, and each other an outcome.

    It is given no summary of the outcomes, and learns that their order does not matter. Generation
    keeps every token's keys and values, so an outcome costs one token's work.

    Args:
        past: The history that it will be trained on, whose `levels` it takes.
        width, depth: The size of a token, and the number of blocks.
        heads: Attention heads, which share the width.
        seed: Chooses the starting weights.
    """

    standardiser: Standardiser
    describe: Perceptron
    embedding: Array
    blocks: list[Block]
    head: Perceptron
    anchor: Fixed
    settings: tuple[tuple[str, Any], ...] = eqx.field(static=True)

    def __init__(
        self, past: PastArms, width: int = 24, depth: int = 2, heads: int = 2, seed: int = 0
    ) -> None:
        require_range("depth", depth, 1, layers.MOST_DEPTH)
        require_range("heads", heads, 1, width)
        if width % heads:
            raise InputError(f"width is {width}; make it a multiple of the {heads} heads.")
        keys = jax.random.split(root_key(seed, "weights"), 3 + depth)
        self.standardiser = Standardiser(past.attributes)
        self.describe = Perceptron(keys[0], past.attributes.shape[1], width, width, 1)
        self.embedding = layers.uniform_weights(keys[1], 1, (past.levels + 2, width))
        self.head = Perceptron(keys[2], width, past.levels, width, 1)
        self.blocks = [Block(key, width, heads) for key in keys[3:]]
        self.anchor = Fixed(jax.nn.log_softmax(jnp.log(past.tallies.sum(0) + 1)))
        self.settings = (("width", width), ("depth", depth), ("heads", heads))

    @property
    def levels(self) -> int:
        return len(self.anchor.value)

    def encode(self, attributes: Array) -> Array:
        return self.describe(self.standardiser(attributes))

    def logits(self, prefix: Prefix) -> Array:
        return prefix.memory.logits

    def blank(self, encoding: Array, length: int) -> Cache:
        empty = [jnp.zeros((length + 1, 2, *block.project.shape[2:])) for block in self.blocks]
        return self._extended(empty, self._tokens(encoding, jnp.zeros(1), jnp.zeros(1)), 0)

    def remember(self, prefix: Prefix, reward: Array) -> Cache:
        position = prefix.counts.trials + 1
        token = self._tokens(prefix.encoding, reward[None], position[None])
        return self._extended(prefix.memory.blocks, token, position.astype(int))

    def predictions(self, attributes: Array, outcomes: Array) -> Array:
        """All positions at once under a causal mask, with no cache."""
        positions = jnp.arange(len(outcomes))
        tokens = self._tokens(self.encode(attributes), jnp.roll(outcomes, 1), positions)
        for block in self.blocks:
            tokens = block(tokens, *block.read(tokens), positions[:, None] >= positions)
        return jax.nn.log_softmax(self._predicted(tokens))

    def _tokens(self, encoding: Array, rewards: Array, positions: Array) -> Array:
        """Each token embeds the attributes, its position and the last reward (none at first)."""
        positions = positions[:, None]
        paid = level_shares(rewards, self.levels) * (positions > 0)
        inputs = jnp.hstack([paid, positions == 0, 1 / jnp.sqrt(positions + 1)])
        return encoding + inputs @ self.embedding

    def _extended(self, memories: list[Array], token: Array, position: Array | int) -> Cache:
        """The cache with one more token. Once it is full, its last position is overwritten."""
        kept, capacity = [], len(memories[0])
        for block, memory in zip(self.blocks, memories, strict=True):
            query, remembered = block.read(token)
            kept.append(memory.at[jnp.minimum(position, capacity - 1)].set(remembered[0]))
            token = block(token, query, kept[-1], jnp.arange(capacity)[None] <= position)
        return Cache(kept, self._predicted(token)[0])

    def _predicted(self, tokens: Array) -> Array:
        return self.anchor.value + self.head(_normalised(tokens))


def _normalised(tokens: Array) -> Array:
    return tokens * jax.lax.rsqrt((tokens**2).mean(-1, keepdims=True) + 1e-6)
