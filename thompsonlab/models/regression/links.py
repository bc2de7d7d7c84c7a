"""Links: how a linear predictor becomes a mean reward."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array


class Link(eqx.Module):
    """An increasing map from the real line to positive means."""

    @abc.abstractmethod
    def mean(self, predictor: Array) -> Array:
        """The inverse link."""

    @abc.abstractmethod
    def log_mean(self, predictor: Array) -> Array:
        """Its logarithm, finite even where the mean rounds to zero."""


class ProbabilityLink(Link):
    """A link onto 0 to 1 that is symmetric: mean(−η) = 1 − mean(η)."""


class Logit(ProbabilityLink):
    """The sigmoid."""

    def mean(self, predictor: Array) -> Array:
        return jax.nn.sigmoid(predictor)

    def log_mean(self, predictor: Array) -> Array:
        return jax.nn.log_sigmoid(predictor)


class Probit(ProbabilityLink):
    """The standard normal distribution function."""

    def mean(self, predictor: Array) -> Array:
        return jax.scipy.special.ndtr(predictor)

    def log_mean(self, predictor: Array) -> Array:
        return jax.scipy.special.log_ndtr(predictor)


class Log(Link):
    """The exponential: each feature multiplies the mean."""

    def mean(self, predictor: Array) -> Array:
        return jnp.exp(predictor)

    def log_mean(self, predictor: Array) -> Array:
        return predictor


class Softplus(Link):
    """log(1 + exp(η)): exponential for small means, but only linear for large ones."""

    def mean(self, predictor: Array) -> Array:
        return jax.nn.softplus(predictor)

    def log_mean(self, predictor: Array) -> Array:
        tiny = predictor < -16  # where the exponential is as good, and does not underflow
        return jnp.where(tiny, predictor, jnp.log(self.mean(jnp.where(tiny, 0, predictor))))
