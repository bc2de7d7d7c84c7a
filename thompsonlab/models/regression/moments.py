"""Running means, spreads and ranges of a stream, from which a prior takes its scales."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import ratio


class RunningMoments(NamedTuple):
    """For each of some quantities: its total weight, mean, summed squared distances and range."""

    weight: Array
    mean: Array
    squares: Array
    low: Array
    high: Array

    @classmethod
    def none(cls, count: int) -> Self:
        """Before any values."""
        weight, mean, squares = jnp.zeros((3, count))
        return cls(weight, mean, squares, mean + jnp.inf, mean - jnp.inf)

    def adding(
        self, which: Array, values: Array, weights: Array, squares: Array | float = 0
    ) -> Self:
        """With these values of the quantities `which`. Each may bring `squares` around itself."""

        def summed(terms: Array) -> Array:
            return jnp.zeros_like(self.weight).at[which].add(terms)

        real, weight = weights > 0, self.weight + summed(weights)
        moved = ratio(summed(weights * (values - self.mean[which])), weight)
        mean = self.mean + moved
        added = self.weight * moved**2 + summed(squares + weights * (values - mean[which]) ** 2)
        reach = jnp.sqrt(ratio(squares, weights))
        low = self.low.at[which].min(jnp.where(real, values - reach, jnp.inf))
        high = self.high.at[which].max(jnp.where(real, values + reach, -jnp.inf))
        return type(self)(weight, mean, self.squares + added, low, high)

    def raised(self, which: Array, values: Array) -> Self:
        """With these values in place of as many zeros."""
        total, squares = (jnp.zeros_like(self.mean).at[which].add(values**n) for n in (1, 2))
        moved = ratio(total, self.weight)
        return self._replace(
            mean=self.mean + moved,
            squares=jnp.maximum(self.squares + squares - total * (2 * self.mean + moved), 0),
            low=self.low.at[which].min(jnp.where(values < 0, values, jnp.inf)),
            high=self.high.at[which].max(jnp.where(values > 0, values, -jnp.inf)),
        )

    def pooled(self) -> Self:
        """The moments of all the quantities' values together."""
        which = jnp.zeros(len(self.weight), int)
        joined = self.none(1).adding(which, self.mean, self.weight, self.squares)
        whole = jax.tree.map(lambda part: part[0], joined)
        return whole._replace(low=self.low.min(), high=self.high.max())

    @property
    def varied(self) -> Array:
        """Whether two values have differed."""
        return self.high > self.low

    def scale(self) -> Array:
        """The gap between a quantity's values if it has two, and about two sd if it is bell-shaped.

        This extends Gelman's (2008) rule, under which a rare indicator gets no wider a prior than a
        common one. It is 1 for a quantity that has not varied.
        """
        room = (self.high - self.mean) * (self.mean - self.low)
        filled = jnp.where(room > 0, jnp.minimum(ratio(self.squares, self.weight * room), 1), 1)
        return jnp.where(self.varied, (self.high - self.low) * jnp.sqrt(filled), 1)
