"""How a generalised linear model's predictor becomes a reward."""

import abc
from collections.abc import Callable, Sequence
from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln, xlogy

from thompsonlab.errors import InputError, require_positive
from thompsonlab.models.base import Feedback, Spec, is_current
from thompsonlab.models.elementwise import softplus
from thompsonlab.models.exported import Belief, Regression
from thompsonlab.models.outcomes import OUTCOMES
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.links import (
    Link,
    Log,
    Logit,
    ProbabilityLink,
    exported_link,
    inverted,
)
from thompsonlab.runtime.keys import threefry_key

# Takes rows and a number or two for each, as `glm.weighted_sums` does once it knows the blocks.
Sums = Callable[[Feedback, Array, Array], tuple[Array, Array]]


class Prior(Protocol):
    """A prior on each block of parameters. `GaussianPrior` documents the methods."""

    def mean(self, size: int) -> Array: ...
    def sample(self, key: Array, shape: tuple[int, int]) -> Array: ...
    def curvature(self, weights: Array) -> tuple[Array, Array]: ...
    def log_density(self, weights: Array) -> Array: ...


class Family(eqx.Module):
    """A distribution of rewards, and its link to the linear predictor.

    A new family needs the four abstract methods. One with more parameters than a weight for each
    feature also overrides the last four, and its predictor has a leading axis.
    """

    @property
    def noise_scale(self) -> float | None:
        """The noise's expected sd if the link is the identity, so that rewards may be rescaled."""
        return None

    @property
    def one_predictor(self) -> bool:
        """Whether the parameters are one weight for each feature."""
        return len(self.parameter_names([""])) == 1

    @property
    def exportable(self) -> bool:
        """Whether `exported` gives the same mean rewards as `predictor` and `mean` do."""
        if type(self).exported is Family.exported:
            return self.one_predictor and is_current(self, "exported", "predictor")
        return is_current(self, "exported", "predictor", "mean")

    @abc.abstractmethod
    def check(self, spec: Spec) -> None:
        """Refuse rewards of a kind that this family cannot take."""

    @abc.abstractmethod
    def mean(self, predictor: Array) -> Array:
        """The expected reward of one trial: the inverse link."""

    @abc.abstractmethod
    def log_likelihood(self, predictor: Array, rows: Feedback) -> Array:
        """Each row's log likelihood, up to a term free of the predictor."""

    @abc.abstractmethod
    def sample(self, key: Array, predictor: Array, trials: Array) -> Array:
        """The total reward of so many trials."""

    def log_density(self, predictor: Array, rows: Feedback) -> Array:
        """Each row's log likelihood with its constant, by which ArviZ can compare families."""
        return self.log_likelihood(predictor, rows)

    def variance(self, mean: np.ndarray) -> np.ndarray | None:
        """Of one trial's reward, if its mean fixes it. A live agent checks its data against it."""
        return None

    def predictor_at(self, mean: Array) -> Array | None:
        """The value of features · weights that gives this mean, or None if no one value does."""
        if self.noise_scale is not None:
            return mean
        return inverted(self.mean, mean) if self.one_predictor else None

    def prior_conflict(self, prior: GaussianPrior, parameters: np.ndarray) -> str | None:
        """How fitted parameters contradict the prior, if they do."""
        return prior.conflict(parameters) if self.one_predictor else None

    def exported(self, mean: np.ndarray, root: np.ndarray, drawn: bool) -> Belief:
        """A belief about the weights, for NumPy. Any `mean` will do, as it is tabulated."""
        return Regression(mean, root, exported_link(self), drawn=drawn)

    def slopes(self, predictor: Array, rows: Feedback) -> tuple[Array, Array]:
        """The log likelihood's first derivative in the predictor, and minus its second."""
        gradient = jax.grad(lambda at: self.log_likelihood(at, rows).sum())
        first, second = jax.jvp(gradient, (predictor,), (jnp.ones_like(predictor),))
        return first, jnp.maximum(-second, 0)  # far in a tail, rounding can flip its sign

    def parameter_names(self, features: Sequence[str]) -> list[str]:
        """What each parameter of a block is called, given the features' names."""
        return list(features)

    def joint_prior(self, prior: GaussianPrior) -> Prior:
        """The prior on all of a block's parameters, given that on a weight for each feature."""
        return prior

    def predictor(self, parameters: Array, features: Array) -> Array:
        """(rows,) Features · weights. `parameters` has one row for all, or one for each."""
        if len(parameters) == 1:
            return parameters[0] @ features.T
        return (features * parameters).sum(-1)

    def curvature(self, predictor: Array, rows: Feedback, sums: Sums) -> tuple[Array, Array]:
        """The log likelihood's gradient and negative Hessian in each block's parameters."""
        return sums(rows, *self.slopes(predictor, rows))


class Bernoulli(Family):
    """Clicks, or counts of them. With the default link this is logistic regression.

    Attributes:
        link: `Logit()` or `Probit()`.
    """

    link: Link = eqx.field(default_factory=Logit)

    def __check_init__(self) -> None:
        if not isinstance(self.link, ProbabilityLink):
            raise InputError(f"The link is {self.link!r}; for clicks use Logit() or Probit().")

    @property
    def logistic(self) -> bool:
        """Whether the link is the logit."""
        return isinstance(self.link, Logit)

    def check(self, spec: Spec) -> None:
        spec.require_outcome(f"{'Logistic' if self.logistic else 'Binary'} regression", "binary")

    def mean(self, predictor: Array) -> Array:
        return self.link.mean(predictor)

    def log_likelihood(self, predictor: Array, rows: Feedback) -> Array:
        successes, trials = rows.rewards, rows.trials
        if not self.logistic:
            yes, no = self.link.log_mean(predictor), self.link.log_mean(-predictor)
            return successes * yes + (trials - successes) * no
        if rows.single:
            return -trials * softplus((1 - 2 * successes) * predictor)
        # Measured from each row's own rate, so that millions of trials still leave single
        # precision its digits. Counting the rarer outcome keeps that rate accurate too.
        flip = 2 * successes > trials
        rarer = jnp.where(flip, trials - successes, successes)
        rate = (rarer + 0.5) / (trials + 1)
        own_logit = jax.scipy.special.logit(rate)
        shift = jnp.where(flip, -predictor, predictor) - own_logit
        near = jnp.log1p(rate * jnp.expm1(jnp.minimum(shift, 30)))
        far = jax.nn.softplus(shift + own_logit) + jnp.log1p(-rate)
        return rarer * shift - trials * jnp.where(shift < 20, near, far)

    def slopes(self, predictor: Array, rows: Feedback) -> tuple[Array, Array]:
        if not self.logistic:
            return super().slopes(predictor, rows)
        if rows.single:  # the gradient alone then takes one sigmoid
            sign = jnp.where(rows.rewards > 0, 1, -1).astype(predictor.dtype)
            missed = rows.trials * jax.nn.sigmoid(-sign * predictor)
            return sign * missed, missed * jax.nn.sigmoid(sign * predictor)
        yes, no = jax.nn.sigmoid(predictor), jax.nn.sigmoid(-predictor)
        return rows.rewards * no - (rows.trials - rows.rewards) * yes, rows.trials * yes * no

    def sample(self, key: Array, predictor: Array, trials: Array) -> Array:
        return jax.random.binomial(key, trials, self.mean(predictor))

    def log_density(self, predictor: Array, rows: Feedback) -> Array:
        yes, no = rows.rewards, rows.trials - rows.rewards
        orders = gammaln(rows.trials + 1) - gammaln(yes + 1) - gammaln(no + 1)
        return orders + yes * self.link.log_mean(predictor) + no * self.link.log_mean(-predictor)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def predictor_at(self, mean: Array) -> Array:
        return self.link.predictor_at(mean)


class Poisson(Family):
    """Counts, such as the pages read in a visit.

    Attributes:
        link: `Log()` or `Softplus()`.
    """

    link: Link = eqx.field(default_factory=Log)

    def __check_init__(self) -> None:
        if not isinstance(self.link, Link) or isinstance(self.link, ProbabilityLink):
            raise InputError(f"The link is {self.link!r}; for counts use Log() or Softplus().")

    def check(self, spec: Spec) -> None:
        spec.require_outcome("Poisson regression", "count", "binary")

    def mean(self, predictor: Array) -> Array:
        return self.link.mean(predictor)

    def log_likelihood(self, predictor: Array, rows: Feedback) -> Array:
        # Measured from each row's own rate, so that large counts leave single precision its digits.
        real, own_total = rows.trials > 0, rows.rewards + 0.5
        own_rate = own_total / jnp.where(real, rows.trials, 1)
        shift = jnp.where(real, self.link.log_mean(predictor) - jnp.log(own_rate), 0)
        return rows.rewards * shift - own_total * jnp.expm1(shift)

    def sample(self, key: Array, predictor: Array, trials: Array) -> Array:
        counts = jax.random.poisson(threefry_key(key), trials * self.mean(predictor))
        return counts.astype(predictor.dtype)

    def log_density(self, predictor: Array, rows: Feedback) -> Array:
        constant = xlogy(rows.rewards, rows.trials) - gammaln(rows.rewards + 1)
        expected = rows.trials * self.mean(predictor)
        return constant + rows.rewards * self.link.log_mean(predictor) - expected

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def predictor_at(self, mean: Array) -> Array:
        return self.link.predictor_at(mean)


class Gaussian(Family):
    """Real rewards with noise of a known size, through the identity link: linear regression.

    Attributes:
        noise_sd: The noise's standard deviation. No reward from 0 to 1 has more than 0.5.
    """

    noise_sd: float = 1.0

    def __check_init__(self) -> None:
        require_positive("noise_sd", self.noise_sd)

    @property
    def noise_scale(self) -> float:
        return self.noise_sd

    def check(self, spec: Spec) -> None:
        spec.require_outcome("Linear regression", *OUTCOMES)

    def mean(self, predictor: Array) -> Array:
        return predictor

    def log_likelihood(self, predictor: Array, rows: Feedback) -> Array:
        residual = rows.rewards / jnp.where(rows.trials > 0, rows.trials, 1) - predictor
        return -rows.trials * (residual / self.noise_sd) ** 2 / 2

    def slopes(self, predictor: Array, rows: Feedback) -> tuple[Array, Array]:
        variance = self.noise_sd**2
        return (rows.rewards - rows.trials * predictor) / variance, rows.trials / variance

    def sample(self, key: Array, predictor: Array, trials: Array) -> Array:
        noise = self.noise_sd * jax.random.normal(key, predictor.shape)
        return trials * predictor + jnp.sqrt(trials) * noise

    def log_density(self, predictor: Array, rows: Feedback) -> Array:
        return self.log_likelihood(predictor, rows) + normal_constant(rows, self.noise_sd)

    def variance(self, mean: np.ndarray) -> np.ndarray:
        return np.full_like(mean, self.noise_sd**2)


def normal_constant(rows: Feedback, sd: float = 1.0) -> Array:
    """(rows,) The log normalising constant of a total of normal rewards. Zero for padding."""
    return jnp.where(rows.trials > 0, -jnp.log(2 * jnp.pi * rows.trials * sd**2) / 2, 0)


def require_single_trials(model: str, spec: Spec) -> None:
    """Refuse rows that add up several trials, for a model that needs each one's reward."""
    if not spec.single or spec.repeats:
        raise InputError(
            f"{model} needs each trial's own reward, but here a row adds up several; give one "
            "trial to a row, or use a GLM of the Gaussian family (linear-ts)."
        )
