"""Linear regression whose noise is learned too, under a Normal-inverse-Gamma prior."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Belief, Regression
from thompsonlab.models.outcomes import OUTCOMES
from thompsonlab.models.regression.families import Family, Sums, normal_constant
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.variates import log_gamma


class UnknownNoise(Family):
    """Real rewards with Gaussian noise of unknown size σ. A block's last parameter is log σ.

    σ² ~ inverse-Gamma(shape, scale), and the model's prior counts in units of σ: the weights are
    N(mean, σ² covariance). A row of several trials tells of σ only through its total.

    Attributes:
        shape: Half the number of rows that the prior on σ is worth.
        scale: `shape` times a typical σ².
    """

    shape: float = 1.0
    scale: float = 1.0

    def __check_init__(self) -> None:
        require_range("shape", self.shape, 0.5, 1e6)  # with less, draws of σ overflow
        require_range("scale", self.scale, 1e-12, 1e18)

    @property
    def noise_scale(self) -> float:
        return (self.scale / self.shape) ** 0.5

    def check(self, spec: Spec) -> None:
        spec.require_outcome("Linear regression", *OUTCOMES)

    def mean(self, predictor: Array) -> Array:
        return predictor[0]

    def log_likelihood(self, predictor: Array, rows: Feedback) -> Array:
        residual, precision = _residual_and_precision(predictor, rows)
        return -precision * residual**2 / 2 - (rows.trials > 0) * predictor[1]

    def sample(self, key: Array, predictor: Array, trials: Array) -> Array:
        mean, log_sd = predictor
        noise = jnp.exp(log_sd) * jax.random.normal(key, mean.shape)
        return trials * mean + jnp.sqrt(trials) * noise

    def log_density(self, predictor: Array, rows: Feedback) -> Array:
        return self.log_likelihood(predictor, rows) + normal_constant(rows)

    def prior_conflict(self, prior: GaussianPrior, parameters: np.ndarray) -> str | None:
        sds, typical = np.exp(parameters[:, -1:]), self.noise_scale
        if scipy.special.gammainc(self.shape, self.scale / sds.max() ** 2) < 1e-3:
            return f"the noise's sd is fitted at {sds.max():.3g}, where it expects {typical:.3g}"
        return prior.conflict(parameters[:, :-1], sds)

    def exported(self, mean: np.ndarray, root: np.ndarray, drawn: bool) -> Belief:
        return Regression(mean[:, :-1], root[..., :-1], "identity", drawn=drawn)

    def parameter_names(self, features: Sequence[str]) -> list[str]:
        return [*features, "log noise sd"]

    def joint_prior(self, prior: GaussianPrior) -> "NormalInverseGamma":
        return NormalInverseGamma(prior, self.shape, self.scale)

    def predictor(self, parameters: Array, features: Array) -> Array:
        """(2, rows) The mean, and log σ."""
        mean = super().predictor(parameters[:, :-1], features)
        return jnp.stack(jnp.broadcast_arrays(mean, parameters[:, -1]))

    def curvature(self, predictor: Array, rows: Feedback, sums: Sums) -> tuple[Array, Array]:
        residual, precision = _residual_and_precision(predictor, rows)
        squares = precision * residual**2
        ones = eqx.tree_at(lambda part: part.features, rows, jnp.ones((len(residual), 1)))
        return _joined(
            sums(rows, precision * residual, precision),
            sums(ones, squares - (rows.trials > 0), 2 * squares),
        )


class NormalInverseGamma(eqx.Module):
    """The joint prior of the weights and log σ, one pair to a row."""

    weights: GaussianPrior
    shape: float
    scale: float

    def mean(self, size: int) -> Array:
        """(size,) The weights' mean, and the mode of log σ."""
        return jnp.append(self.weights.mean(size - 1), jnp.log(self.scale / self.shape) / 2)

    def sample(self, key: Array, shape: tuple[int, int]) -> Array:
        """Independent draws, one to a row."""
        (blocks, size), (noise_key, weight_key) = shape, jax.random.split(key)
        shapes = jnp.full((blocks, 1), self.shape, float)
        log_sd = (jnp.log(self.scale) - log_gamma(noise_key, shapes)) / 2
        centre = self.weights.mean(size - 1)
        offsets = self.weights.sample(weight_key, (blocks, size - 1)) - centre
        return jnp.hstack([centre + jnp.exp(log_sd) * offsets, log_sd])

    def curvature(self, weights: Array) -> tuple[Array, Array]:
        """The log density's gradient, and its negative Hessian as `_joined` makes it."""
        gradient, precision = self.weights.curvature(weights[:, :-1])
        squares, count = self._squares_and_count(weights)
        inverse = jnp.exp(-2 * weights[:, -1:])
        return _joined(
            (gradient * inverse, precision * inverse[..., None]),
            ((squares - count)[:, None], 2 * squares[:, None, None]),
        )

    def log_density(self, weights: Array) -> Array:
        """The summed log density of the rows, up to a constant."""
        squares, count = self._squares_and_count(weights)
        return -(squares / 2 + count * weights[:, -1]).sum()

    def _squares_and_count(self, parameters: Array) -> tuple[Array, float]:
        """The prior as made-up residuals: their sum of squares over σ², and their number."""
        weights, log_sd = parameters[:, :-1], parameters[:, -1]
        gradient, _ = self.weights.curvature(weights)
        distance = (gradient * (self.weights.mean(weights.shape[1]) - weights)).sum(-1)
        return (distance + 2 * self.scale) * jnp.exp(-2 * log_sd), weights.shape[1] + 2 * self.shape


def _residual_and_precision(predictor: Array, rows: Feedback) -> tuple[Array, Array]:
    """Of each row's mean reward."""
    mean, log_sd = predictor
    residual = rows.rewards / jnp.where(rows.trials > 0, rows.trials, 1) - mean
    return residual, rows.trials * jnp.exp(-2 * log_sd)


def _joined(weights: tuple[Array, Array], noise: tuple[Array, Array]) -> tuple[Array, Array]:
    """One gradient and precision from those of the weights and of log σ.

    The Hessian's terms between the two are left out. The prior's and the data's cancel at the
    posterior's mode, and elsewhere they would make Newton's method climb the wrong way.
    """
    precision = jax.vmap(jax.scipy.linalg.block_diag)(weights[1], noise[1])
    return jnp.hstack([weights[0], noise[0]]), precision
