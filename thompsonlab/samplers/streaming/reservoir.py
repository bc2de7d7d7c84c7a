"""A fixed number of rows, in which equal ones are merged."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import ratio


class Reservoir(NamedTuple):
    """The rows that are kept. Those in use come first, and the others are zero.

    Attributes:
        columns: (features, rows) The features, transposed.
        means: Each row's mean reward.
        trials: The trials that the row holds.
        observations: (rows,) The number of independent observations of the noise in each.
        scatter, cubes: Sums of the second and third powers of its rewards' distances from its mean.
    """

    columns: Array
    means: Array
    trials: Array
    observations: Array
    scatter: Array
    cubes: Array

    @classmethod
    def empty(cls, features: int, rows: int) -> Self:
        """Room for so many rows."""
        return cls(jnp.zeros((features, rows)), *jnp.zeros((5, rows)))

    @classmethod
    def of(cls, rows: Feedback) -> Self:
        """Rows of feedback, in their own order and with their padding."""
        scatter, observed = rows.spread()
        means = ratio(rows.rewards, rows.trials)
        return cls(rows.features.T, means, rows.trials, observed, scatter, 0 * scatter)

    @property
    def used(self) -> Array:
        """The number of rows in use."""
        return (self.trials > 0).sum()

    def singly(self) -> Feedback:
        """One trial of each row, paying the row's mean. It is to be weighted by the trials."""
        real = (self.trials > 0).astype(self.means.dtype)
        return Feedback(jnp.zeros(len(real), jnp.int32), self.columns.T, self.means, real)

    def adding(self, rows: Self, wanted: Array) -> tuple[Self, Array]:
        """With as many of the wanted rows as there is room for, and which those were."""
        room, added = len(self.trials), jnp.cumsum(wanted)
        source = jnp.searchsorted(added, jnp.arange(room) - self.used + 1, method="compare_all")
        filled = (self.trials == 0) & (source < len(wanted))
        after = jax.tree.map(lambda old, new: jnp.where(filled, new[..., source], old), self, rows)
        return after, wanted & (self.used + added <= room)

    def powers(self, centres: Array) -> tuple[Array, Array]:
        """Each row's `scatter` and `cubes`, measured from these centres instead."""
        # A total of n trials, seen only as a total, deviates n times as far as its mean does.
        gap, size = self.means - centres, ratio(self.trials, self.observations)
        squares = self.trials * gap**2
        return self.scatter + squares, self.cubes + size * gap * (3 * self.scatter + squares)

    def merged(self, order: Array, by_reward: bool) -> Self:
        """In this order, with neighbours joined if their features, and rewards if asked, match."""
        rows, room = jax.tree.map(lambda part: part[..., order], self), len(order)
        differs = (rows.columns[:, 1:] != rows.columns[:, :-1]).any(0)
        differs |= by_reward & (rows.means[1:] != rows.means[:-1])
        group = jnp.cumsum(jnp.pad(differs, (1, 0)))
        first = jnp.searchsorted(group, jnp.arange(room), method="compare_all")

        def summed(values: Array) -> Array:
            return jax.ops.segment_sum(values, group, room, indices_are_sorted=True)

        trials, start = summed(rows.trials), rows.means[first]
        means = start + ratio(summed(rows.trials * (rows.means - start[group])), trials)
        sums = map(summed, (rows.observations, *rows.powers(means[group])))
        real = trials > 0
        return type(self)(real * rows.columns[:, first], real * means, trials, *sums)

    def split(self, priorities: Array) -> tuple[Self, Self]:
        """The rows of the highest priority, which leave half of the room free; and the others."""
        room = len(self.trials)
        order = jnp.argsort(jnp.where(self.trials > 0, -priorities, jnp.inf))
        first = jnp.arange(room) < room // 2
        return (
            jax.tree.map(lambda part: part[..., order] * first, self),
            jax.tree.map(lambda part: part[..., order] * ~first, self),
        )
