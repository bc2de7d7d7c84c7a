"""Fixed arms with attributes, shown to users with contexts."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.models.base import Spec
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM

ATTRIBUTES, TRAITS = 2, 5
EFFECTS = 2 * ATTRIBUTES + TRAITS  # the terms besides the intercept


def terms(attributes: Array, context: Array) -> Array:
    """(1, X, Z, X₁Z₁, X₂Z₂), from an arm's Z and a user's (1, X)."""
    return jnp.concatenate([context, attributes, context[1 : 1 + ATTRIBUTES] * attributes])


def model_of_terms() -> GLM:
    """The true prior: each arm's intercept is N(0, 1), and its other weights N(1, 0.25²)."""
    return GLM(prior=GaussianPrior([0] + [1] * EFFECTS, [1] + [0.25] * EFFECTS), per_arm=True)


class Items(NamedTuple):
    """Arms' attributes, which agents are told, and their weights, which they are not."""

    attributes: Array
    weights: Array


class ContextualArms(Environment):
    """An arm's logit is its own weights times `terms`. Z and X are standard normal."""

    arms: int = eqx.field(static=True, default=10)

    def init(self, key: Array) -> Items:
        attribute_key, weight_key = jax.random.split(key)
        weights = model_of_terms().prior.sample(weight_key, (self.arms, 1 + EFFECTS))
        return Items(jax.random.normal(attribute_key, (self.arms, ATTRIBUTES)), weights)

    def spec(self, task: Items, horizon: int) -> Spec:
        return self.spec_of(horizon, self.arms, 1 + TRAITS, attributes=task.attributes)

    def round(self, key: Array, task: Items) -> Round:
        user_key, click_key = jax.random.split(key)
        context = jax.random.normal(user_key, (1 + TRAITS,)).at[0].set(1)
        logits = (task.weights * jax.vmap(terms, (0, None))(task.attributes, context)).sum(1)
        arms = all_available(jnp.tile(context, (self.arms, 1)))
        return self.clicks(click_key, arms, jax.nn.sigmoid(logits))
