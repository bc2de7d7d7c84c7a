"""A Gaussian process as a regression on a finite basis (the Nyström approximation).

The kernel is exp(−Σ relevance · |difference|) of the features' quantiles: that of an infinite
forest of random trees. Weights that are N(0, 1) on the basis give the process at its inducing rows.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.models.elementwise import only_if, put
from thompsonlab.models.regression.quantiles import Quantiles

SMALLEST_RESIDUAL = 2e-4  # of the kernel at a new inducing row, which single precision can resolve


class InducingBasis(NamedTuple):
    """An intercept, and a function for each inducing row. Those not yet in use are zero.

    Attributes:
        quantiles: The features' scale.
        relevance: (features,) The inverse of each one's length scale.
        intercept: Its prior sd.
        amplitude: The kernel's variance.
        centres: (features, room) The inducing rows.
        whitening: (room, room) The inverse Cholesky factor of their kernel matrix.
        used: How many there are.
        threshold: The importance times unexplained variance that a new inducing row must exceed.
    """

    quantiles: Quantiles
    relevance: Array
    intercept: Array
    amplitude: Array
    centres: Array
    whitening: Array
    used: Array
    threshold: Array

    @classmethod
    def empty(
        cls, quantiles: Quantiles, relevance: Array, intercept: Array, amplitude: Array, size: int
    ) -> Self:
        """With room for `size` functions, the intercept among them."""
        room = jnp.zeros((len(relevance), size - 1)), jnp.zeros((size - 1, size - 1))
        return cls(quantiles, relevance, intercept, amplitude, *room, jnp.int32(0), jnp.zeros(()))

    def __call__(self, features: Array) -> Array:
        """(..., size) The functions at raw features."""
        return self.scaled(self.white(self.quantiles(features)))

    def white(self, points: Array) -> Array:
        """(..., room) The functions of a kernel of variance 1, at features' quantiles."""
        kernel = jnp.exp(-self.distances(points, self.centres))
        return self.whitening @ kernel if kernel.ndim == 1 else kernel @ self.whitening.T

    def scaled(self, white: Array) -> Array:
        """(..., size) The intercept, and then `white` scaled to the kernel's variance."""
        intercept = jnp.full((*white.shape[:-1], 1), self.intercept)
        return jnp.concatenate([intercept, jnp.sqrt(self.amplitude) * white], -1)

    def distances(self, points: Array, others: Array) -> Array:
        """(..., any) From (..., features) to each column of (features, any)."""
        if points.ndim > 1:  # row by row, the differences stay in the processor's cache
            return jax.lax.map(lambda point: self.distances(point, others), points)
        return self.relevance @ jnp.abs(points[:, None] - others)

    def adding(self, point: Array, white: Array, importance: Array) -> tuple[Self, Array]:
        """The basis with this inducing row, if it passes the threshold; and `white` in it."""
        residual, room = 1 - white @ white, len(white)
        wanted = (residual > SMALLEST_RESIDUAL) & (residual * importance > self.threshold)
        wanted, place, sd = wanted & (self.used < room), self.used, jnp.sqrt(jnp.abs(residual))
        explained = only_if(wanted, lambda white: white @ self.whitening, white)
        row = (jax.nn.one_hot(place, room) - explained) / sd
        centres = put(self.centres, place, point, wanted, axis=1)
        whitening = put(self.whitening, place, row, wanted)
        basis = self._replace(centres=centres, whitening=whitening, used=self.used + wanted)
        return basis, put(white, place, sd, wanted)

    def chosen(self, points: Array, importance: Array, most: int) -> Self:
        """With up to so many of these rows: each time, the one whose importance is least explained.

        It is a pivoted Cholesky factorisation. A row of no importance is never taken.
        """
        room, columns = self.centres.shape[1], points.T

        def gains(residuals: Array) -> Array:
            return importance * residuals * (residuals > SMALLEST_RESIDUAL)

        def take(carried: tuple[Array, ...]) -> tuple[Array, Array, Array, Array]:
            used, pivots, factor, residuals = carried
            pivot = gains(residuals).argmax()
            kernel = jnp.exp(-self.distances(points[pivot], columns))
            row = (kernel - factor[:, pivot] @ factor) / jnp.sqrt(residuals[pivot])
            return used + 1, pivots.at[used].set(pivot), put(factor, used, row), residuals - row**2

        start = jnp.int32(0), jnp.zeros(most, int), jnp.zeros((most, len(points)))
        used, pivots, factor, residuals = jax.lax.while_loop(
            lambda at: (at[0] < most) & (gains(at[3]).max() > 0),
            take,
            (*start, jnp.ones(len(points))),
        )
        real, unit = jnp.arange(most) < used, jnp.eye(most)
        lower = jnp.where(real[:, None], factor[:, pivots].T, unit)
        whitening = real[:, None] * solve_triangular(lower, unit, lower=True)
        return self._replace(
            centres=jnp.pad(columns[:, pivots], [(0, 0), (0, room - most)]),
            whitening=jnp.pad(whitening, (0, room - most)),
            used=used,
            threshold=gains(residuals).max(),
        )

    def sensitivity(self, weights: Array, points: Array, others: Array) -> Array:
        """(features,) The mean squared change in the functions of (any, size) weights.

        One feature at a time is taken from the other rows.
        """
        coefficients = weights[:, 1:] @ self.whitening
        distances = self.distances(points, self.centres)
        kernel = jnp.exp(-distances)

        def change(column: tuple[Array, ...]) -> Array:
            own, other, centres, relevance = column
            moved = jnp.abs(other[:, None] - centres) - jnp.abs(own[:, None] - centres)
            difference = jnp.exp(-distances - relevance * moved) - kernel
            return jnp.mean((difference @ coefficients.T) ** 2)

        return jax.lax.map(change, (points.T, others.T, self.centres, self.relevance))
