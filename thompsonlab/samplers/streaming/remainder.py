"""The log likelihood of rows that are no longer kept, as a concave function of fixed size.

A quadratic would freeze their curvature, which for rare events changes as fast as the rate does.
So the part of a row's loss that grows like exp(x·w) is set apart. Its sum over the rows is a moment
generating function, approximated by that of a few Gaussians, one to a cluster of rows. Only
what is left is a quadratic. The gradient and curvature are exact where the rows were added.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Family, Poisson
from thompsonlab.samplers.newton import Expansion


def signs(family: Family) -> np.ndarray:
    """(exponentials, predictors) Which predictor each exponential grows with, or falls with."""
    if isinstance(family, Categorical):
        return np.eye(len(family.values) - 1)
    rising = [1, -1] if isinstance(family, Bernoulli) else [1] * isinstance(family, Poisson)
    return np.reshape(rising, (-1, 1)).astype(float)


def exponential_parts(family: Family, predictor: Array, rows: Feedback) -> Array:
    """(exponentials, rows) All of a row's curvature if an outcome is rare; none at even odds."""
    if isinstance(family, Categorical):
        shares = jax.nn.softmax(family.logits(predictor), 0)
        return shares[0] * shares[1:] * jnp.clip(2 - 4 * shares[1:], 0, 1)
    ones = jnp.ones_like(predictor)
    second, third = jax.jvp(lambda at: family.slopes(at, rows)[1], (predictor,), (ones,))
    return jnp.clip(2 * signs(family) * third, 0, second)


class Remainder(NamedTuple):
    """The log likelihood of the dropped rows, relative to the point where it was last centred.

    Attributes:
        gradient, precision: The quadratic.
        masses: (exponentials, clusters) The sum of each exponential part over a cluster's rows.
        means, covariances: Of those rows' features, weighted by that part.
    """

    gradient: Array
    precision: Array
    masses: Array
    means: Array
    covariances: Array

    @classmethod
    def none(cls, family: Family, features: int) -> Self:
        """The remainder of no rows."""
        count, predictors = signs(family).shape
        size = predictors * features
        each = count, 8 if 1 < features <= 8 else 4 if 1 < features <= 32 else 1
        shapes = size, (size, size), each, (*each, features), (*each, features, features)
        return cls(*map(jnp.zeros, shapes))

    def centred(self, family: Family, step: Array) -> tuple[Array, Self]:
        """What the log likelihood gains by this step, and the remainder as measured from there."""
        by_predictor = step.reshape(signs(family).shape[1], self.means.shape[-1])
        along = (signs(family) @ by_predictor)[:, None]
        pull, tilt = self.precision @ step, (self.covariances * along[:, None]).sum(-1)
        growth = jnp.where(self.masses > 0, ((self.means + tilt / 2) * along).sum(-1), 0)
        gain = (self.gradient - pull / 2) @ step - (self.masses * jnp.expm1(growth)).sum()
        return gain, self._replace(
            gradient=self.gradient - pull,
            masses=self.masses * jnp.exp(growth),
            means=self.means + tilt,
        )

    def expanded(self, family: Family, step: Array) -> Expansion:
        """Its value, gradient and negative Hessian after this step."""
        gain, there = self.centred(family, step)
        gradient, precision = there._exponentials(family)
        return gain, there.gradient + gradient, there.precision + precision

    def adding(self, family: Family, slopes: Expansion, columns: Array, parts: Array) -> Self:
        """With rows of this expansion, these (features, rows) and these exponential parts."""
        parts = parts[:, None] * self._members(columns)
        masses = parts.sum(-1)
        shares = ratio(parts, masses[..., None])
        means = shares @ columns.T
        gaps = columns - means[..., None]
        covariances = shares[..., None, :] * gaps @ gaps.mT
        new = self._replace(masses=masses, means=means, covariances=covariances)
        gradient, precision = new._exponentials(family)

        share, apart = ratio(masses, self.masses + masses)[..., None, None], means - self.means
        between = share * (1 - share) * _squared(apart)
        return type(self)(
            self.gradient + (slopes[1] - gradient),
            self.precision + (slopes[2] - precision),
            self.masses + masses,
            self.means + share[..., 0] * apart,
            (1 - share) * self.covariances + share * covariances + between,
        )

    def _members(self, columns: Array) -> Array:
        """(exponentials, clusters, rows) A row joins the nearest. One row seeds each empty one."""
        clusters = self.masses.shape[1]
        centres = jnp.where(self.masses[..., None] > 0, self.means, columns.T[:clusters])
        distances = ratio(1, columns.var(1)) @ (columns - centres[..., None]) ** 2
        return jax.nn.one_hot(distances.argmin(1), clusters, axis=1)

    def _exponentials(self, family: Family) -> tuple[Array, Array]:
        """The exponential parts' share of the gradient and of the negative Hessian."""
        gradient, precision = jnp.zeros_like(self.gradient), jnp.zeros_like(self.precision)
        firsts = (self.masses[..., None] * self.means).sum(1)
        seconds = (self.masses[..., None, None] * (self.covariances + _squared(self.means))).sum(1)
        for sign, first, second in zip(signs(family), firsts, seconds, strict=True):
            gradient -= jnp.kron(sign, first)
            precision += jnp.kron(np.outer(sign, sign), second)
        return gradient, precision


def _squared(vectors: Array) -> Array:
    return vectors[..., None] * vectors[..., None, :]
