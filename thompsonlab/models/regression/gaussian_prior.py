"""A Gaussian prior on a model's weights."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from thompsonlab.errors import InputError

FAR = 5.0  # standard deviations


class GaussianPrior(eqx.Module):
    """Normal(mean, sd²) on each weight, or a full covariance matrix.

    Args:
        mean: One number for all weights, or one for each.
        sd: Likewise. It must be finite: a flat prior has no draw to act on before data arrive.
        covariance: A positive definite matrix, in place of `sd`.

    Raises:
        InputError: If a number is not finite, or the covariance is not positive definite.

    Examples:
        >>> tl.GaussianPrior(mean=[0, -4], sd=2).mean(2).tolist()
        [0.0, -4.0]
    """

    location: np.ndarray
    spread: np.ndarray  # standard deviations, or the covariance's lower Cholesky factor

    def __init__(
        self, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0, covariance: ArrayLike | None = None
    ) -> None:
        self.location = np.asarray(mean, float)
        if self.location.ndim > 1 or not np.isfinite(self.location).all():
            raise InputError("The prior's mean must be a finite number, or a list of them.")
        self.spread = _checked_sd(sd) if covariance is None else _checked_factor(covariance)

    def arguments(self) -> dict[str, np.ndarray]:
        """What makes this prior again."""
        if self.spread.ndim == 2:
            return {"mean": self.location, "covariance": self.spread @ self.spread.T}
        return {"mean": self.location, "sd": self.spread}

    def mean(self, size: int) -> Array:
        """(size,) The mean. Refuses a prior written for another number of weights."""
        for part in (self.location, self.spread):
            if part.ndim and len(part) != size:
                raise InputError(
                    f"The prior has {len(part)} weights but there are {size} features, counting "
                    "any intercept; give it one number, or one for each feature."
                )
        return jnp.broadcast_to(jnp.asarray(self.location), (size,))

    def precision(self, size: int) -> Array:
        """(size, size) The inverse of the covariance."""
        if self.spread.ndim == 2:
            return jax.scipy.linalg.cho_solve((self.spread, True), jnp.eye(size))
        return jnp.eye(size) / self.spread**2

    def sample(self, key: Array, shape: tuple[int, int]) -> Array:
        """Independent draws, one to a row."""
        noise = jax.random.normal(key, shape)
        scaled = noise @ self.spread.T if self.spread.ndim == 2 else noise * self.spread
        return self.mean(shape[-1]) + scaled

    def curvature(self, weights: Array) -> tuple[Array, Array]:
        """The log density's gradient and negative Hessian, for each row of weights."""
        blocks, size = weights.shape
        precision = self.precision(size)
        return (self.mean(size) - weights) @ precision, jnp.tile(precision, (blocks, 1, 1))

    def log_density(self, weights: Array) -> Array:
        """The summed log density of the rows, up to a constant."""
        gradient, _ = self.curvature(weights)
        return jnp.vdot(gradient, weights - self.mean(weights.shape[-1])) / 2

    def conflict(self, weights: np.ndarray, unit: np.ndarray | float = 1.0) -> str | None:
        """How fitted weights contradict the prior, whose sds count in this unit, if they do."""
        gaps, spread = (weights - self.location) / unit, np.asarray(self.spread)
        far = np.abs(np.linalg.solve(spread, gaps.T) if spread.ndim == 2 else gaps / spread).max()
        return f"a weight lies {far:.3g} of its sds from its mean" if far > FAR else None


def _checked_sd(sd: ArrayLike) -> np.ndarray:
    values = np.asarray(sd, float)
    if values.ndim > 1 or not ((values >= 1e-12) & (values <= 1e12)).all():
        raise InputError(
            f"The prior's sd is {values}; it must be from 1e-12 to 1e12, or a list of such numbers."
        )
    return values


def _checked_factor(covariance: ArrayLike) -> np.ndarray:
    matrix = np.asarray(covariance, float)
    square = matrix.ndim == 2 and len(matrix) == matrix.shape[1] and np.isfinite(matrix).all()
    if not (square and np.allclose(matrix, matrix.T) and np.linalg.eigvalsh(matrix)[0] > 0):
        raise InputError("The prior's covariance must be a symmetric, positive definite matrix.")
    return np.linalg.cholesky(matrix)
