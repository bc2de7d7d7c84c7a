"""An outcome whose linear predictor is normal: its distribution, and what it teaches."""

import abc
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jax.scipy.special import gammaln

from thompsonlab.models.elementwise import ratio
from thompsonlab.models.regression.families import Bernoulli, Poisson
from thompsonlab.models.regression.moment_matching import (
    Match,
    matched,
    matched_click,
    mean_click_logit,
)
from thompsonlab.runtime.keys import threefry_key

LARGEST_LOG = 20.0  # of a mean count


class Likelihood(abc.ABC):
    """`mean` and `variance` are the predictor's. `noise` is the dispersion of one outcome."""

    noise_for_each_arm = False
    has_noise = True

    @abc.abstractmethod
    def link(self, means: np.ndarray) -> np.ndarray:
        """The predictor that gives these mean rewards."""

    @abc.abstractmethod
    def moments(self, predictor: np.ndarray, variance: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """An outcome's expectation, and the slope of that in the predictor's mean.

        The link is canonical, so the slope is also the outcome's variance at a dispersion of 1.
        """

    @abc.abstractmethod
    def expected(self, mean: Array, variance: Array) -> Array:
        """The outcome's expectation."""

    @abc.abstractmethod
    def log_probability(self, mean: Array, variance: Array, noise: Array, outcome: Array) -> Array:
        """Of one outcome, up to a term that is free of `mean`."""

    @abc.abstractmethod
    def sample(self, key: Array, mean: Array, variance: Array, noise: Array) -> Array:
        """One outcome."""

    @abc.abstractmethod
    def match(
        self, mean: Array, variance: Array, noise: Array, total: Array, trials: Array | None
    ) -> Match:
        """What the total of so many trials teaches, or with None one outcome."""


class Clicks(Likelihood):
    """0 or 1, through a logit."""

    has_noise = False

    def link(self, means: np.ndarray) -> np.ndarray:
        return scipy.special.logit(np.clip(means, 1e-6, 1 - 1e-6))

    def moments(self, predictor: np.ndarray, variance: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        logits = (mean_click_logit(predictor + step, variance, np) for step in (-0.1, 0.1))
        below, above = (1 / (1 + np.exp(-each.clip(-30, 30))) for each in logits)
        return (below + above) / 2, np.maximum(above - below, 0) / 0.2

    def expected(self, mean: Array, variance: Array) -> Array:
        return jax.nn.sigmoid(mean_click_logit(mean, variance))

    def log_probability(self, mean: Array, variance: Array, noise: Array, outcome: Array) -> Array:
        return jax.nn.log_sigmoid((2 * outcome - 1) * mean_click_logit(mean, variance))

    def sample(self, key: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return (jax.random.uniform(key) < self.expected(mean, variance)).astype(mean.dtype)

    def match(
        self, mean: Array, variance: Array, noise: Array, total: Array, trials: Array | None
    ) -> Match:
        if trials is None:
            return matched_click(mean, variance, total)
        return _by_quadrature(Bernoulli(), mean, variance, total, trials)


class CountsOfEvents(Likelihood):
    """Quasi-Poisson counts, through a logarithm: `noise` times a Poisson variate."""

    def link(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, 1e-6))

    def moments(self, predictor: np.ndarray, variance: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        rate = np.exp((predictor + variance / 2).clip(-30, LARGEST_LOG))
        return rate, rate

    def expected(self, mean: Array, variance: Array) -> Array:
        return jnp.exp(jnp.minimum(mean + variance / 2, LARGEST_LOG))

    def log_probability(self, mean: Array, variance: Array, noise: Array, outcome: Array) -> Array:
        # A negative binomial, whose Gamma rate has nearly the log-normal one's two moments in logs.
        precision, count = 1 / jnp.maximum(variance, 1e-3), outcome / noise
        odds, shape = mean - jnp.log(noise * precision), precision + 0.5
        orders = gammaln(shape + count) - gammaln(shape) - gammaln(count + 1)
        return orders + count * jax.nn.log_sigmoid(odds) + shape * jax.nn.log_sigmoid(-odds)

    def sample(self, key: Array, mean: Array, variance: Array, noise: Array) -> Array:
        rate_key, count_key = jax.random.split(key)
        rate = self.expected(mean + jnp.sqrt(variance) * jax.random.normal(rate_key), 0 * mean)
        return noise * jax.random.poisson(threefry_key(count_key), rate / noise)

    def match(
        self, mean: Array, variance: Array, noise: Array, total: Array, trials: Array | None
    ) -> Match:
        exposure = (1 if trials is None else trials) / noise
        return _by_quadrature(Poisson(), mean, variance, total / noise, exposure)


class Numbers(Likelihood):
    """Real or graded rewards, with normal noise whose variance is `noise`."""

    noise_for_each_arm = True

    def link(self, means: np.ndarray) -> np.ndarray:
        return means

    def moments(self, predictor: np.ndarray, variance: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        return predictor, np.ones_like(predictor)

    def expected(self, mean: Array, variance: Array) -> Array:
        return mean

    def log_probability(self, mean: Array, variance: Array, noise: Array, outcome: Array) -> Array:
        return jax.scipy.stats.norm.logpdf(outcome, mean, jnp.sqrt(variance + noise))

    def sample(self, key: Array, mean: Array, variance: Array, noise: Array) -> Array:
        return mean + jnp.sqrt(variance + noise) * jax.random.normal(key)

    def match(
        self, mean: Array, variance: Array, noise: Array, total: Array, trials: Array | None
    ) -> Match:
        count = jnp.ones_like(total) if trials is None else trials
        spread = noise + count * variance
        return Match(ratio(total - count * mean, spread), ratio(count, spread))


LIKELIHOODS: dict[str, Likelihood] = {
    "binary": Clicks(),
    "count": CountsOfEvents(),
    "unit": Numbers(),
    "real": Numbers(),
}


def _by_quadrature(family: Bernoulli | Poisson, *row: Array) -> Match:
    return Match(*(part[0] for part in matched(family, *(part[None] for part in row))))
