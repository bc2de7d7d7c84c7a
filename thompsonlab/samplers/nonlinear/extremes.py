"""Limits that keep one wild value from setting a scale, and that a second such value lifts."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array


class Extremes(NamedTuple):
    """(...) The two least and the two greatest values so far. Missing ones are left out."""

    least: Array
    next_least: Array
    next_greatest: Array
    greatest: Array

    @classmethod
    def none(cls, shape: tuple[int, ...] = ()) -> Self:
        """Before any values."""
        far = jnp.full(shape, jnp.inf, float)
        return cls(far, far, -far, -far)

    @classmethod
    def of(cls, rows: Array, count: Array) -> Self:
        """Of each column, in the first so many of (rows, columns)."""

        def add(place: Array, so_far: Self) -> Self:
            return so_far.adding(rows[place], ~jnp.isnan(rows[place]))

        return jax.lax.fori_loop(0, count, add, cls.none(rows.shape[1:]))

    def adding(self, value: Array, wanted: Array) -> Self:
        """With this value too, if wanted."""
        low, high = jnp.where(wanted, value, jnp.inf), jnp.where(wanted, value, -jnp.inf)
        return type(self)(
            jnp.minimum(low, self.least),
            jnp.clip(low, self.least, self.next_least),
            jnp.clip(high, self.next_greatest, self.greatest),
            jnp.maximum(high, self.greatest),
        )

    def limits(self, below: float, above: float) -> tuple[Array, Array]:
        """So many widths beyond the range of all values but the least and the greatest.

        While those are all equal there is no width, and no limit.
        """
        width = self.next_greatest - self.next_least
        low, high = self.next_least - below * width, self.next_greatest + above * width
        return jnp.where(width > 0, low, -jnp.inf), jnp.where(width > 0, high, jnp.inf)
