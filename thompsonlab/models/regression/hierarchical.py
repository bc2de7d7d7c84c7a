"""Regressions whose arms borrow from one another, as far as the data say that they are alike."""

from collections.abc import Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError, require_positive
from thompsonlab.models.base import Arms, Feedback, Model, Spec, is_current
from thompsonlab.models.exported import Belief
from thompsonlab.models.regression.families import Bernoulli, Family
from thompsonlab.models.regression.gaussian_prior import GaussianPrior


class Hierarchical(Model):
    """Each arm's weights are shared ones plus its own, with a learned spread for each feature.

    The parameters are all standard normal under the prior; `variables` gives the weights.

    Attributes:
        family: One with a weight for each feature, such as `Bernoulli` or `Poisson`.
        prior: On the shared weights.
        spread: The prior median of each spread. Its logarithm has an sd of 1.

    Raises:
        InputError: If the family has parameters besides the weights.

    Examples:
        >>> agent = tl.live(["a", "b", "new"], "laplace-ts", model=tl.Hierarchical())
        >>> agent.record(["a", "b"], [100, 104], trials=1000)
        >>> bool(agent.beliefs()["mean"]["new"] < 0.2)
        True
    """

    family: Family = eqx.field(default_factory=Bernoulli)
    prior: GaussianPrior = eqx.field(default_factory=GaussianPrior)
    spread: float = 0.3

    def __check_init__(self) -> None:
        require_positive("spread", self.spread)
        if not self.family.one_predictor:
            raise InputError(
                "A hierarchical regression needs a family with one weight for each feature; for "
                "another, write a Program."
            )

    @property
    def exportable(self) -> bool:
        return self.family.exportable and is_current(self, "exported", "mean_reward")

    def prior_centre(self, spec: Spec) -> Array:
        self.family.check(spec)
        spec.require_fixed_arms("A hierarchical model")
        if not spec.features:
            raise InputError("A hierarchical regression needs a feature, if only a column of ones.")
        self.prior.mean(spec.features)
        return jnp.zeros((1, (spec.arms + 1) * spec.features + self._spreads(spec.features)))

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        return jax.random.normal(key, self.prior_centre(spec).shape)

    def log_prior(self, parameters: Array) -> Array:
        return -jnp.sum(parameters**2) / 2

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return self.family.log_likelihood(self.predictor(parameters, rows), rows)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        weights = self.weights(parameters, arms.features.shape[1])
        return self.family.mean((weights * arms.features).sum(-1))

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        return self.family.sample(key, self.predictor(parameters, rows), rows.trials)

    def weights(self, parameters: Array, features: int) -> Array:
        return self._named(parameters[0], features)["weights"]

    def exported(self, mean: np.ndarray, root: np.ndarray, drawn: bool = False) -> Belief:
        return self.family.exported(mean, root, drawn)

    def variables(self, parameters: Array, spec: Spec) -> dict[str, Array]:
        return self._named(parameters[0], spec.features)

    @property
    def dimensions(self) -> Mapping[str, tuple[str, ...]]:
        return {"shared": ("feature",), "spread": ("feature",), "weights": ("arm", "feature")}

    def predictor(self, parameters: Array, rows: Feedback) -> Array:
        """(rows,) Features · weights, with each row's own arm's weights."""
        weights = self.weights(parameters, rows.features.shape[1])
        return (weights[rows.arm] * rows.features).sum(-1)

    def _spreads(self, features: int) -> int:
        return features

    def _parts(self, white: Array, features: int) -> tuple[Array, Array, Array]:
        """The shared weights less their mean, the spreads, and each arm's standardised offsets."""
        shared, spreads, own = jnp.split(white, [features, features + self._spreads(features)])
        root = self.prior.spread
        shared = root @ shared if root.ndim == 2 else root * shared
        return shared, self.spread * jnp.exp(spreads), own.reshape(-1, features)

    def _named(self, white: Array, features: int) -> dict[str, Array]:
        shared, spread, own = self._parts(white, features)
        shared += self.prior.mean(features)
        return {"shared": shared, "spread": spread, "weights": shared + spread * own}


class PooledSegments(Hierarchical):
    """Arms pooled across segments: a level, an effect of each arm and segment, and interactions.

    The features are the segments' indicators and then a 1, as a live agent's categorical context
    gives them. One spread is learned for the arms' effects, and one for all the interactions.

    Attributes:
        family, prior, spread: As for `Hierarchical`.

    Examples:
        >>> users = {"city": ["Oslo", "Lima"]}
        >>> model = tl.PooledSegments()
        >>> agent = tl.live(["a", "b"], "laplace-ts", model=model, context=users, seed=0)
        >>> agent.record(["a", "b"], [100, 400], trials=1000, context={"city": "Oslo"})
        >>> agent.choose({"city": "Lima"}).arm
        'b'
    """

    @property
    def dimensions(self) -> Mapping[str, tuple[str, ...]]:
        return {"shared": ("feature",), "weights": ("arm", "feature")}

    def _spreads(self, features: int) -> int:
        return 2

    def _named(self, white: Array, features: int) -> dict[str, Array]:
        shared, (between_arms, interaction), own = self._parts(white, features)
        shared += self.prior.mean(features)
        spread = jnp.full(features, interaction).at[-1].set(between_arms)
        spreads = {"arm_spread": between_arms, "interaction_spread": interaction}
        return {"shared": shared, **spreads, "weights": shared + spread * own}
