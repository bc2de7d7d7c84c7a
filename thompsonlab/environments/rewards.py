"""Bandits whose rewards are counts, real numbers or the values of categories."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, OneTask, Round, all_available
from thompsonlab.environments.logistic import NewArms
from thompsonlab.models.base import Feedback, Model, Spec
from thompsonlab.models.outcomes import Outcome


class ModelArms(Environment):
    """The features of `NewArms`, with tasks and rewards drawn from a model."""

    model: Model
    outcome: Outcome = eqx.field(static=True)
    arms: int = eqx.field(static=True, default=20)
    features: int = eqx.field(static=True, default=10)

    @property
    def true_model(self) -> Model:
        return self.model

    def init(self, key: Array) -> Array:
        return self.model.sample_prior(key, self.spec(None, self.trials))

    def spec(self, task: Array | None, horizon: int) -> Spec:
        others = {"fixed_arms": False, "outcome": self.outcome}
        return self.spec_of(horizon, self.arms, self.features, None, **others)

    def round(self, key: Array, task: Array) -> Round:
        arm_key, reward_key = jax.random.split(key)
        arms = NewArms(self.arms, self.features).round(arm_key, jnp.zeros(self.features)).arms
        ones = jnp.ones(self.arms)
        rows = Feedback(jnp.arange(self.arms), arms.features, 0 * ones, self.trials * ones)
        rewards = self.model.sample_reward(reward_key, task, rows)
        return Round(arms, self.model.mean_reward(task, arms), rewards)


class MixtureArms(OneTask):
    """Fixed arms that pay c · (x₁ + x₂) plus unit noise, for a user's context x ~ U(0, 1)².

    Attributes:
        shares: (arms, components) The probability that an arm's c is 0, 1, 2 and so on.
        intercept: Agents see a third feature that is always 1, though no reward depends on it.
    """

    shares: Array | np.ndarray
    intercept: bool = eqx.field(static=True, default=False)

    def spec(self, task: tuple[()], horizon: int) -> Spec:
        return self.spec_of(horizon, len(self.shares), 2 + self.intercept, outcome="real")

    def round(self, key: Array, task: tuple[()]) -> Round:
        context_key, slope_key, noise_key = jax.random.split(key, 3)
        (arms, components), context = self.shares.shape, jax.random.uniform(context_key, (2,))
        slopes = jax.random.categorical(slope_key, jnp.log(self.shares), shape=(self.trials, arms))
        rewards = slopes * context.sum() + jax.random.normal(noise_key, slopes.shape)
        means = (jnp.arange(components) * self.shares).sum(1) * context.sum()
        features = jnp.append(context, 1) if self.intercept else context
        return Round(all_available(jnp.tile(features, (arms, 1))), means, rewards.sum(0))


class ValuedRows(OneTask):
    """Each round offers random rows of a table, and the chosen row pays its value.

    Attributes:
        features: (rows, features)
        values: (rows,) What each row pays.
        fitted: (rows,) The model's fit to the whole table, against which coverage is measured.
        outcome: The kind of reward that the values are.
        arms: The number of rows offered in a round.
    """

    features: Array | np.ndarray
    values: Array | np.ndarray
    fitted: Array | np.ndarray
    outcome: Outcome = eqx.field(static=True)
    arms: int = eqx.field(static=True, default=20)

    def spec(self, task: tuple[()], horizon: int) -> Spec:
        features = self.features.shape[1]
        return self.spec_of(horizon, self.arms, features, fixed_arms=False, outcome=self.outcome)

    def round(self, key: Array, task: tuple[()]) -> Round:
        rows = jax.random.randint(key, (self.arms,), 0, len(self.values))
        features, values, fitted = (
            jnp.asarray(column)[rows] for column in (self.features, self.values, self.fitted)
        )
        return Round(all_available(features), values, self.trials * values, fitted)
