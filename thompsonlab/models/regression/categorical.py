"""Softmax regression: each trial ends in one of several categories, and each has a value."""

from collections.abc import Iterable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.exported import Belief, Softmax
from thompsonlab.models.regression.families import Family, Sums, require_single_trials
from thompsonlab.models.regression.gaussian_prior import GaussianPrior

MOST_CATEGORIES = 32


def _numbers(given: Iterable[float]) -> tuple[float, ...]:
    try:
        return tuple(float(number) for number in given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{given!r} is not a list of numbers; give one a category.") from error


class Categorical(Family):
    """Rewards that are the values of categories, such as skip, click and buy.

    The first category's logit is 0. A block holds the second one's weights, then the third's, and
    so on. A reward names its category, so the values must differ and a row is a single trial.

    Attributes:
        values: What each category pays.
        correlation: Between two categories' weights for the same feature, in the prior. At 0.5 it
            makes no difference which category comes first. More ties their weights together.
        base_rates: The categories' shares when all weights are 0. By default, equal.
    """

    values: tuple[float, ...] = eqx.field(static=True, converter=_numbers)
    correlation: float = eqx.field(static=True, default=0.5)
    base_rates: tuple[float, ...] = eqx.field(static=True, converter=_numbers, default=())

    one_predictor = False  # even for two categories, as the predictor has a leading axis

    def __check_init__(self) -> None:
        require_range("The number of categories", len(self.values), 2, MOST_CATEGORIES)
        require_range("correlation", self.correlation, 0, 0.999)
        for value in self.values:
            require_range("A category's value", value, -(10**12), 10**12)
        if len(np.unique(np.asarray(self.values, np.float32))) < len(self.values):
            raise InputError(
                f"The values {self.values} must differ, since a reward names its category; merge "
                "those that pay alike, or set them a little apart, as in (0, 0.001, 1)."
            )
        rates = np.array(self.base_rates)
        if len(rates) not in (0, len(self.values)) or not ((rates > 0) & (rates < np.inf)).all():
            raise InputError(f"base_rates is {self.base_rates}; give each category one above 0.")

    def check(self, spec: Spec) -> None:
        if not (spec.outcome == "binary" and {0, 1} <= set(self.values)):
            spec.require_outcome("Softmax regression", "category")
        require_single_trials("Softmax regression", spec)

    def logits(self, predictor: Array) -> Array:
        """(categories, rows) Every category's logit, base rates included."""
        offsets = np.log(self.base_rates or np.ones(len(self.values)))
        return jnp.pad(predictor, [(1, 0), (0, 0)]) + (offsets - offsets[0])[:, None]

    def indicators(self, rows: Feedback) -> Array:
        """(categories, rows) 1 for the row's category. NaN for a reward that no category pays."""
        found = rows.rewards == jnp.asarray(self.values, rows.rewards.dtype)[:, None]
        return jnp.where(rows.trials > 0, jnp.where(found.any(0), found, jnp.nan), 0)

    def mean(self, predictor: Array) -> Array:
        return jnp.asarray(self.values) @ jax.nn.softmax(self.logits(predictor), 0)

    def log_likelihood(self, predictor: Array, rows: Feedback) -> Array:
        return (self.indicators(rows) * jax.nn.log_softmax(self.logits(predictor), 0)).sum(0)

    def sample(self, key: Array, predictor: Array, trials: Array) -> Array:
        category = jax.random.categorical(key, self.logits(predictor), axis=0)
        return trials * jnp.asarray(self.values)[category]

    def exported(self, mean: np.ndarray, root: np.ndarray, drawn: bool) -> Belief:
        offsets = np.log(self.base_rates or np.ones(len(self.values)))
        return Softmax(mean, root, np.array(self.values), offsets, drawn)

    def parameter_names(self, features: Sequence[str]) -> list[str]:
        return [f"{name} → {value:g}" for value in self.values[1:] for name in features]

    def joint_prior(self, prior: GaussianPrior) -> "CorrelatedPrior":
        return CorrelatedPrior(prior, len(self.values) - 1, self.correlation)

    def predictor(self, parameters: Array, features: Array) -> Array:
        """(categories − 1, rows) Features · weights for every category but the first."""
        weights = parameters.reshape(len(parameters), len(self.values) - 1, features.shape[1])
        return jax.vmap(super().predictor, (1, None))(weights, features)

    def curvature(self, predictor: Array, rows: Feedback, sums: Sums) -> tuple[Array, Array]:
        shares = jax.nn.softmax(self.logits(predictor), 0)[1:]
        first = self.indicators(rows)[1:] - rows.trials * shares
        second = rows.trials * shares[:, None] * (jnp.eye(len(shares))[..., None] - shares)
        with_each = jax.vmap(lambda one, two: sums(rows, one, two), (None, 0), (None, 2))
        gradient, precision = jax.vmap(with_each, out_axes=1)(first, second)
        blocks, size = len(gradient), gradient[0].size
        return gradient.reshape(blocks, size), precision.reshape(blocks, size, size)


class CorrelatedPrior(eqx.Module):
    """Several sets of weights side by side, each with the same prior, and equally correlated."""

    each: GaussianPrior
    sets: int = eqx.field(static=True)
    correlation: float = eqx.field(static=True)

    @property
    def between(self) -> np.ndarray:
        """(sets, sets) The correlation matrix."""
        return self.correlation + (1 - self.correlation) * np.eye(self.sets)

    def mean(self, size: int) -> Array:
        """(size,) The mean."""
        return jnp.tile(self.each.mean(size // self.sets), self.sets)

    def sample(self, key: Array, shape: tuple[int, int]) -> Array:
        """Independent draws, one to a row."""
        blocks, features = shape[0], shape[1] // self.sets
        apart = self.each.sample(key, (blocks * self.sets, features)) - self.each.mean(features)
        mixed = np.linalg.cholesky(self.between) @ apart.reshape(blocks, self.sets, features)
        return self.mean(shape[1]) + mixed.reshape(shape)

    def curvature(self, weights: Array) -> tuple[Array, Array]:
        """The log density's gradient and negative Hessian, for each row of weights."""
        blocks, size = weights.shape
        precision = jnp.kron(np.linalg.inv(self.between), self.each.precision(size // self.sets))
        return (self.mean(size) - weights) @ precision, jnp.tile(precision, (blocks, 1, 1))

    def log_density(self, weights: Array) -> Array:
        """The summed log density of the rows, up to a constant."""
        gradient, _ = self.curvature(weights)
        return jnp.vdot(gradient, weights - self.mean(weights.shape[-1])) / 2
