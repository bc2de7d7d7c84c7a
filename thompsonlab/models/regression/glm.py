"""Generalised linear models with a Gaussian prior."""

import functools
from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Model, Spec, is_current
from thompsonlab.models.elementwise import LANES, inner
from thompsonlab.models.exported import Belief
from thompsonlab.models.regression.families import Bernoulli, Family, Prior
from thompsonlab.models.regression.gaussian_prior import GaussianPrior

# With so few features and rows, a library's matrix product spends half its time preparing.
FEW_FEATURES, SHORT_CHUNKS = 12, range(8 * LANES, 32 * LANES + 1, LANES)


class GLM(Model):
    """A reward whose mean is a function of features · weights. By default, logistic regression.

    No intercept is added: give the features a column of ones.

    Attributes:
        family: The rewards' distribution and link: `Bernoulli`, `Poisson`, `Gaussian`,
            `UnknownNoise` or `Categorical`.
        prior: The prior on the weights, one for each feature.
        per_arm: Each arm has weights of its own, drawn independently from the prior.

    Examples:
        >>> model = tl.GLM(tl.Poisson(), per_arm=True)
        >>> agent = tl.live(["a"], model=model, outcome="count")
        >>> agent.record("a", 4000, trials=1000)
        >>> round(agent.beliefs()["mean"]["a"])
        4
    """

    family: Family = eqx.field(default_factory=Bernoulli)
    prior: GaussianPrior = eqx.field(default_factory=GaussianPrior)
    per_arm: bool = eqx.field(static=True, default=False)

    @property
    def joint_prior(self) -> Prior:
        """The prior on a block's parameters, including any that the family adds."""
        return self.family.joint_prior(self.prior)

    @property
    def exportable(self) -> bool:
        return self.family.exportable and is_current(self, "exported", "mean_reward")

    def prior_centre(self, spec: Spec) -> Array:
        self.family.check(spec)
        if self.per_arm:
            spec.require_fixed_arms("A model with weights for each arm")
        size = len(self.family.parameter_names([""] * spec.features))
        return jnp.tile(self.joint_prior.mean(size), (spec.arms if self.per_arm else 1, 1))

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        blocks, size = self.prior_centre(spec).shape
        return self.joint_prior.sample(key, (blocks, size))

    def log_prior(self, parameters: Array) -> Array:
        return self.joint_prior.log_density(parameters)

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return self.family.log_likelihood(self.predictor(parameters, rows), rows)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        own = jnp.broadcast_to(parameters, (len(arms.features), parameters.shape[-1]))
        return self.family.mean(self.family.predictor(own, arms.features))

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        return self.family.sample(key, self.predictor(parameters, rows), rows.trials)

    def exported(self, mean: np.ndarray, root: np.ndarray, drawn: bool = False) -> Belief:
        return self.family.exported(mean, root, drawn)

    def variables(self, parameters: Array, spec: Spec) -> dict[str, Array]:
        return {"weights": parameters if self.per_arm else parameters[0]}

    @property
    def dimensions(self) -> Mapping[str, tuple[str, ...]]:
        return {"weights": ("arm", "feature") if self.per_arm else ("feature",)}

    def reward_variance(self, means: np.ndarray) -> np.ndarray | None:
        return self.family.variance(means)

    def prior_conflict(self, parameters: np.ndarray) -> str | None:
        return self.family.prior_conflict(self.prior, parameters)

    def prior_curvature(self, parameters: Array) -> tuple[Array, Array]:
        return self.joint_prior.curvature(parameters)

    def curvature(self, parameters: Array, rows: Feedback) -> tuple[Array, Array]:
        sums = functools.partial(weighted_sums, blocks=len(parameters))
        return self.family.curvature(self.predictor(parameters, rows), rows, sums)

    def predictor(self, parameters: Array, rows: Feedback) -> Array:
        """(..., rows) Features · weights, with each row's own arm's weights."""
        own = parameters[rows.arm] if self.per_arm else parameters
        return self.family.predictor(own, rows.features)


def weighted_sums(rows: Feedback, first: Array, second: Array, blocks: int) -> tuple[Array, Array]:
    """Σ first·x, (blocks, size), and Σ second·x xᵀ, (blocks, size, size), for each block."""
    columns = rows.features.T  # products run several times faster along contiguous rows
    member = jax.nn.one_hot(rows.arm, blocks, axis=0) if blocks > 1 else jnp.ones((1, 1))
    scaled = (member * second)[:, None] * columns
    if len(columns) <= FEW_FEATURES and len(second) in SHORT_CHUNKS:
        return inner((member * first)[:, None], columns), inner(scaled[:, :, None], columns)
    gradient = jnp.einsum("bn,in->bi", member * first, columns)
    return gradient, jnp.einsum("bin,jn->bij", scaled, columns)
