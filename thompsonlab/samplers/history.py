"""All the feedback so far, in arrays whose shapes never change."""

import math
from collections.abc import Callable
from typing import Self, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback, Model, Spec
from thompsonlab.models.elementwise import largest_in_batch
from thompsonlab.models.programs.recentred import Recentred

T = TypeVar("T")

SMALLEST_CHUNK = 128
MOST_CHUNKS = 16


class History(eqx.Module):
    """Rows in chunks. Sums visit only the chunks in use, so spare capacity costs no time.

    Attributes:
        arm, rewards, trials: (chunks, chunk) As in `Feedback`; unused rows are zero.
        columns: (chunks, features, chunk) The features, transposed.
        size: The number of rows in use.
        single: No row holds more than one trial.
        merges: A new row is added to an earlier one with the same arm and features.
    """

    arm: Array
    columns: Array
    rewards: Array
    trials: Array
    size: Array
    single: bool = eqx.field(static=True)
    merges: bool = eqx.field(static=True)

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        """Room for `spec.capacity` rows."""
        chunks = min(MOST_CHUNKS, max(1, math.ceil(spec.capacity / SMALLEST_CHUNK)))
        chunk = 8 * max(1, math.ceil(spec.capacity / chunks / 8))
        return cls(
            arm=jnp.zeros((chunks, chunk), jnp.int32),
            columns=jnp.zeros((chunks, spec.features, chunk)),
            rewards=jnp.zeros((chunks, chunk)),
            trials=jnp.zeros((chunks, chunk)),
            size=jnp.zeros((), jnp.int32),
            single=spec.single and not spec.repeats,
            merges=spec.repeats,
        )

    def append(self, feedback: Feedback) -> Self:
        """The history with these rows too. Rows with no trials are skipped, whatever they hold."""
        if not self.merges:
            return self._write(self.size + jnp.cumsum(feedback.trials > 0) - 1, feedback)

        def merge(history: Self, row: Feedback) -> tuple[Self, None]:
            same = (history.columns == row.features.T).all(1) & (history.arm == row.arm)
            same &= history.trials > 0
            position = jnp.where(same.any(), same.argmax(), history.size)
            return history._write(position[None], row), None

        return jax.lax.scan(merge, self, jax.tree.map(lambda part: part[:, None], feedback))[0]

    def total(self, term: Callable[[Array, Feedback], T]) -> T:
        """Sum `term(chunk's number, its rows)` over the data. NaN if rows were lost to overflow."""
        chunks, chunk = self.trials.shape

        def add(index: Array, total: T) -> T:
            parts = self.arm[index], self.columns[index].T, self.rewards[index], self.trials[index]
            return jax.tree.map(jnp.add, total, term(index, Feedback(*parts, single=self.single)))

        start = jnp.where(self.size > chunks * chunk, jnp.nan, 0.0)
        shapes = jax.eval_shape(term, self.size, jax.tree.map(lambda x: x[:chunk], self.rows()))
        zero = jax.tree.map(lambda part: jnp.full(part.shape, start, part.dtype), shapes)
        if chunks == 1:
            return add(jnp.zeros((), jnp.int32), zero)
        # One counter for all the runs of a block keeps each slice from becoming a gather.
        return jax.lax.fori_loop(0, largest_in_batch(-(-self.size // chunk)), add, zero)

    def rows(self) -> Feedback:
        """Every row, the unused ones as padding."""
        features = self.columns.swapaxes(1, 2).reshape(self.trials.size, self.columns.shape[1])
        parts = self.arm.ravel(), features, self.rewards.ravel(), self.trials.ravel()
        return Feedback(*parts, single=self.single)

    def _write(self, positions: Array, rows: Feedback) -> Self:
        real = rows.trials > 0
        at = jnp.divmod(jnp.where(real, positions, self.trials.size), self.trials.shape[1])
        return type(self)(
            arm=self.arm.at[at].set(rows.arm.astype(jnp.int32), mode="drop"),
            columns=self.columns.at[at[0], :, at[1]].set(rows.features, mode="drop"),
            rewards=self.rewards.at[at].add(rows.rewards, mode="drop"),
            trials=self.trials.at[at].add(rows.trials, mode="drop"),
            size=jnp.max(positions + 1, where=real, initial=self.size).astype(jnp.int32),
            single=self.single,
            merges=self.merges,
        )


def log_posterior(model: Model, history: History, parameters: Array) -> Array:
    """The log density up to a constant. It can be differentiated once."""
    if isinstance(model, Recentred):  # its map is applied once, and not for every chunk
        own, log_jacobian = model.placed(parameters)
        return log_posterior(model.model, history, own) + log_jacobian

    # JAX cannot differentiate a loop of unknown length backwards, so each chunk brings its own
    # gradient, and a term that is zero in value carries their sum.
    def term(_: Array, rows: Feedback) -> tuple[Array, Array]:
        return jax.value_and_grad(lambda at: model.log_likelihood(at, rows).sum())(fixed)

    fixed = jax.lax.stop_gradient(parameters)
    value, gradient = history.total(term)
    return model.log_prior(parameters) + value + jnp.vdot(gradient, parameters - fixed)
