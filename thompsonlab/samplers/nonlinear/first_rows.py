"""The rows from which a nonlinear model learns its features, and when it is to learn them again."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import largest_in_batch, put

T = TypeVar("T")

CHUNK = 256
GROWTH = 1.4  # of the rows, from one refit to the next
SURPRISE = 5  # a real reward so many sds out calls for a refit at once


class FirstRows(NamedTuple):
    """The first rows of feedback, up to a fixed number, in the order that they came.

    Attributes:
        features: (room, any) Raw.
        block, rewards, trials: (room,)
        size: How many there are.
        counts: (blocks,) Only a block's last so many rows are its own: its slot may be reused.
        due: The size at which the next refit is made.
    """

    features: Array
    block: Array
    rewards: Array
    trials: Array
    size: Array
    counts: Array
    due: Array

    @classmethod
    def empty(cls, room: int, features: int, blocks: int) -> Self:
        """Room for so many, rounded up to whole chunks."""
        room = -(-room // CHUNK) * CHUNK
        zeros = jnp.zeros(room)
        columns = jnp.zeros((room, features)), jnp.zeros(room, jnp.int32), zeros, zeros
        return cls(*columns, jnp.int32(0), jnp.zeros(blocks, jnp.int32), jnp.int32(1))

    def adding(self, row: Feedback, urgent: Array) -> Self:
        """With this one real row, if there is room. An urgent one makes a refit due."""
        own = self.features, self.block, self.rewards, self.trials
        new = row.features, row.arm, row.rewards, row.trials
        added = (self.size < len(self.trials)) & (row.trials > 0)
        columns = (put(every, self.size, one, added) for every, one in zip(own, new, strict=True))
        size, due = self.size + added, jnp.where(urgent & added, 0, self.due)
        return type(self)(*columns, size, self.counts.at[row.arm].add(added), due)  # type: ignore[call-arg]

    def refitted(self) -> Self:
        """Once a refit has been made. The last is made when the room is full."""
        due = jnp.minimum(jnp.ceil(GROWTH * self.size).astype(jnp.int32), len(self.trials))
        return self._replace(due=jnp.maximum(due, self.size + 1))

    def spread_evenly(self, count: int) -> Array:
        """The places of so many rows, from the first to the last."""
        return jnp.arange(count) * self.size // count

    def by_block(self) -> Callable[[Array, Callable[[Array, Array, T], T], T], T]:
        """A function that folds `add(places, real, value)` over a block's rows, chunk by chunk."""
        keys = jnp.where(self.trials > 0, self.block, len(self.counts))
        order = jnp.argsort(keys)
        ends = jnp.cumsum(jnp.bincount(keys, length=len(self.counts) + 1))

        def fold(block: Array, add: Callable[[Array, Array, T], T], start: T) -> T:
            def chunk(number: Array, value: T) -> T:
                back = number * CHUNK + jnp.arange(CHUNK)
                return add(order[ends[block] - 1 - back], back < self.counts[block], value)

            return jax.lax.fori_loop(0, -(-self.counts[block] // CHUNK), chunk, start)

        return fold


def row_by_row(
    state: Any, rows: Feedback, take: Callable[[Any, Feedback], Any], refit: Callable[[Any], Any]
) -> Any:
    """The state, whose `rows` are `FirstRows`, after each of these and any refit that falls due."""

    def is_due(state: Any) -> Array:
        return state.rows.size >= state.rows.due

    def refitted(state: Any) -> Any:
        # Without the branch, XLA would lift some of a refit's work out, and do it at every call.
        state = jax.lax.optimization_barrier(state)
        return jax.lax.cond(is_due(state), lambda: refit(state), lambda: state)

    def one(number: Array, state: Any) -> Any:
        state = take(state, jax.tree.map(lambda part: part[number], rows))
        return jax.lax.while_loop(is_due, refitted, state)  # a branch here would copy the state

    last = jnp.max(jnp.arange(1, len(rows.trials) + 1), where=rows.trials > 0, initial=0)
    return jax.lax.fori_loop(0, largest_in_batch(last), one, state)
