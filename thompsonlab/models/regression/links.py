"""Links: how a linear predictor becomes a mean reward."""

import abc
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.numpy_links import INVERSE_LINKS, LARGEST_LOG
from thompsonlab.runtime.programs import quick_program

WIDEST_PREDICTOR, HALVINGS = 64.0, 32
GRID = np.sinh(np.linspace(-25, 25, 8193))  # predictors, 0.6% apart or closer


def inverted(mean: Callable[[Array], Array], level: Array) -> Array:
    """The predictor at which a monotone function has this level, by bisection."""

    def halved(step: Array, at: Array) -> Array:
        past = (mean(at) > level) == rising
        return at + jnp.where(past, -1, 1) * WIDEST_PREDICTOR / 2.0 ** (step + 1)

    start = jnp.zeros(jnp.shape(level))
    rising = mean(start + 1) > mean(start - 1)
    return jax.lax.fori_loop(0, HALVINGS, halved, start)


def exported_link(family: Any) -> str | np.ndarray:
    """A family's `mean` as a name in `INVERSE_LINKS` if it is one of those, or else as a table."""
    with jax.enable_x64(True):
        means = np.asarray(_means(family, GRID))
    largest = np.exp(LARGEST_LOG)
    means, known = means.clip(-largest, largest), ~np.isnan(means)
    same = (
        name for name, link in INVERSE_LINKS.items() if np.allclose(link(GRID), means, 1e-9, 1e-12)
    )
    return next(same, np.array([GRID[known], means[known]]))


@quick_program
def _means(family: Any, predictors: Array) -> Array:
    return family.mean(predictors)


class Link(eqx.Module):
    """An increasing map from the real line to positive means."""

    @abc.abstractmethod
    def mean(self, predictor: Array) -> Array:
        """The inverse link."""

    @abc.abstractmethod
    def log_mean(self, predictor: Array) -> Array:
        """Its logarithm, finite even where the mean rounds to zero."""

    def predictor_at(self, mean: Array) -> Array:
        """The link itself: the predictor that gives this mean."""
        return inverted(self.mean, mean)


class ProbabilityLink(Link):
    """A link onto 0 to 1 that is symmetric: mean(−η) = 1 − mean(η)."""


class Logit(ProbabilityLink):
    """The sigmoid."""

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def log_mean(self, predictor: Array) -> Array:
        return jax.nn.log_sigmoid(predictor)

    def predictor_at(self, mean: Array) -> Array:
        return jax.scipy.special.logit(mean)


class Probit(ProbabilityLink):
    """The standard normal distribution function."""

    def mean(self, predictor: Array) -> Array:
        return jax.scipy.special.ndtr(predictor)

    def log_mean(self, predictor: Array) -> Array:
        return jax.scipy.special.log_ndtr(predictor)

    def predictor_at(self, mean: Array) -> Array:
        return jax.scipy.special.ndtri(mean)


class Log(Link):
    """The exponential: each feature multiplies the mean."""

    def mean(self, predictor: Array) -> Array:
        return jnp.exp(predictor)

    def log_mean(self, predictor: Array) -> Array:
        return predictor

    def predictor_at(self, mean: Array) -> Array:
        return jnp.log(mean)


class Softplus(Link):
    """log(1 + exp(η)): exponential for small means, but only linear for large ones."""

    def mean(self, predictor: Array) -> Array:
        return jax.nn.softplus(predictor)

    def log_mean(self, predictor: Array) -> Array:
        tiny = predictor < -16  # where the exponential is as good, and does not underflow
        return jnp.where(tiny, predictor, jnp.log(self.mean(jnp.where(tiny, 0, predictor))))

    def predictor_at(self, mean: Array) -> Array:
        return mean + jnp.log(-jnp.expm1(-mean))
