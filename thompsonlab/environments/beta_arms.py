"""Fixed arms whose click rates come from a prior that depends on their attributes."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, Round, all_available
from thompsonlab.models.base import Spec
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.sequence.base import require_attributes
from thompsonlab.models.sequence.mixture import MixtureModel


class TwoPeaks(MixtureModel):
    """The prior of the PS-AR paper's section 6.1: an arm is poor or good, with even chances."""

    def encode(self, attributes: Array) -> BetaMixture:
        require_attributes(2, len(attributes))
        alpha = jnp.array([1, 19.75]) + 6.25 * attributes
        return BetaMixture(jnp.log(jnp.full(2, 0.5)), alpha, 27 - alpha)


class ArmRates(NamedTuple):
    """Arms' attributes, which agents are told, and their rates, which they are not."""

    attributes: Array
    rates: Array


class BetaArms(Environment):
    """Each arm has uniform attributes, and a rate drawn from the prior that they give.

    Attributes:
        prior: The true sequence model.
        arms: Arms in a task.
        attributes: The number of attributes of an arm.
    """

    prior: MixtureModel = eqx.field(default_factory=TwoPeaks)
    arms: int = eqx.field(static=True, default=10)
    attributes: int = eqx.field(static=True, default=2)

    def init(self, key: Array) -> ArmRates:
        attribute_key, rate_key = jax.random.split(key)
        attributes = jax.random.uniform(attribute_key, (self.arms, self.attributes))
        return ArmRates(attributes, jax.vmap(self.prior.encode)(attributes).sample(rate_key))

    def spec(self, task: ArmRates, horizon: int) -> Spec:
        return self.spec_of(horizon, self.arms, 0, self.arms, attributes=task.attributes)

    def round(self, key: Array, task: ArmRates) -> Round:
        return self.clicks(key, all_available(jnp.zeros((self.arms, 0))), task.rates)


class GradedArms(BetaArms):
    """The same arms, paying a Beta variate with the arm's rate as its mean, and not a click.

    The one feature is an intercept, so that a regression for each arm can play too.

    Attributes:
        concentration: The sum of that Beta's two shapes. Higher means less noise.
    """

    concentration: float = 4.0

    def spec(self, task: ArmRates, horizon: int) -> Spec:
        return self.spec_of(horizon, self.arms, 1, attributes=task.attributes, outcome="unit")

    def round(self, key: Array, task: ArmRates) -> Round:
        means = jnp.tile(task.rates, (self.trials, 1))[..., None]
        shapes = self.concentration * means, self.concentration * (1 - means)
        rewards = BetaMixture(jnp.zeros_like(means), *shapes).sample(key).sum(0)
        return Round(all_available(jnp.ones((self.arms, 1))), task.rates, rewards)
