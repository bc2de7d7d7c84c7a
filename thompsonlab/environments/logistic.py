"""Synthetic logistic bandits, whose true weights come from a standard normal prior."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.models.base import Spec
from thompsonlab.models.regression.glm import GLM


class NewArms(Environment):
    """New arms every round, with x = (1, g / √(d − 1)), g ~ N(0, I), and shared weights."""

    arms: int = eqx.field(static=True, default=20)
    features: int = eqx.field(static=True, default=10)

    @property
    def true_model(self) -> GLM:
        return GLM()

    def init(self, key: Array) -> Array:
        return jax.random.normal(key, (self.features,))

    def spec(self, task: Array, horizon: int) -> Spec:
        return self.spec_of(horizon, self.arms, self.features, fixed_arms=False)

    def round(self, key: Array, task: Array) -> Round:
        feature_key, click_key = jax.random.split(key)
        noise = jax.random.normal(feature_key, (self.arms, self.features))
        features = (noise / math.sqrt(max(self.features - 1, 1))).at[:, 0].set(1)
        return self.clicks(click_key, all_available(features), jax.nn.sigmoid(features @ task))


class News(Environment):
    """Fixed articles with weights of their own, shown to users with binary traits.

    A user's context is 1 and then d − 1 traits, each present with probability 1 / (d − 1). From
    Russo, Van Roy, Kazerouni, Osband and Wen (2018), "A Tutorial on Thompson Sampling".
    """

    arms: int = eqx.field(static=True, default=3)
    features: int = eqx.field(static=True, default=7)

    @property
    def true_model(self) -> GLM:
        return GLM(per_arm=True)

    def init(self, key: Array) -> Array:
        return jax.random.normal(key, (self.arms, self.features))

    def spec(self, task: Array, horizon: int) -> Spec:
        distinct = self.arms * 2 ** (self.features - 1)
        return self.spec_of(horizon, self.arms, self.features, distinct=distinct)

    def round(self, key: Array, task: Array) -> Round:
        user_key, click_key = jax.random.split(key)
        traits = jax.random.bernoulli(user_key, 1 / max(self.features - 1, 1), (self.features,))
        context = traits.at[0].set(True).astype(task.dtype)
        arms = all_available(jnp.tile(context, (self.arms, 1)))
        return self.clicks(click_key, arms, jax.nn.sigmoid(task @ context))
