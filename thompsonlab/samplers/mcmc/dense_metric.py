"""A dense metric, learned from a chain's positions and gradients.

It minimises the Fisher divergence from a standard normal (Seyboldt, Carlson and Carpenter), which
for a Gaussian posterior is exact after as many draws as there are parameters.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.samplers.gaussian import factorise

KEPT, LONGEST_MEMORY = 0.7, 200  # the share of a metric's draws that the next keeps, and their cap


class DenseMetric(NamedTuple):
    """The axes in which the chain moves, and sums in those coordinates since they last changed.

    Attributes:
        axes: (blocks, size, size) A square root of the inverse mass matrix.
        offset: (blocks, size) The position, less the mean of those summed.
        positions, gradients: (blocks, size, size) Sums of squares. Both start at `memory` times I.
        draws: How many draws they hold.
        memory: How many draws the present axes are worth.
    """

    axes: Array
    offset: Array
    positions: Array
    gradients: Array
    draws: Array
    memory: Array

    @classmethod
    def start(cls, axes: Array, memory: Array | float = 2.0) -> Self:
        """With nothing summed."""
        unit, zero = memory * jnp.broadcast_to(jnp.eye(axes.shape[1]), axes.shape), jnp.zeros(())
        return cls(axes, jnp.zeros(axes.shape[:2]), unit, unit, zero, zero + memory)

    def including(self, move: Array, gradient: Array, counted: Array) -> Self:
        """After a move to a point with this gradient, if that is to be counted."""
        offset, draws = self.offset + counted * move, self.draws + counted
        share = jnp.where(counted, draws / (draws + 1), 1)
        return self._replace(
            offset=share * offset,
            positions=self.positions + counted * share * offset[..., None] * offset[:, None],
            gradients=self.gradients + counted * gradient[..., None] * gradient[:, None],
            draws=draws,
        )

    def change(self) -> Array:
        """(blocks, size, size) The change of axes that makes the two sums equal."""
        factor = factorise(self.gradients)
        values, vectors = jnp.linalg.eigh(factor.mT @ self.positions @ factor)
        change = solve_triangular(factor, vectors * values[:, None] ** 0.25, lower=True, trans=1)
        usable = jnp.isfinite(change).all() & (values > 0).all()
        return jnp.where(usable, change, jnp.eye(change.shape[1]))

    def changed(self, change: Array) -> Self:
        """The metric after that change of axes, with its sums started again."""
        memory = jnp.minimum(KEPT * (self.memory + self.draws), LONGEST_MEMORY)
        return self.start(self.axes @ change, memory)
