"""Problems on which an agent that stops exploring fails."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, OneTask, Round, all_available
from thompsonlab.models.base import Spec

SAFE, USUAL, JACKPOT, NOISE = 1.2, 1.0, 50.0, 0.01


class Wheel(OneTask):
    """The wheel of Riquelme, Tucker and Snoek (2018). A user is a point of the unit disc.

    Arm 0 pays 1.2 and the other four 1, but beyond `radius` the arm of the user's quadrant pays 50.
    """

    radius: float

    def spec(self, task: tuple[()], horizon: int) -> Spec:
        return self.spec_of(horizon, 5, 3, outcome="real", context=3)

    def round(self, key: Array, task: tuple[()]) -> Round:
        user_key, noise_key = jax.random.split(key)
        area, angle = jax.random.uniform(user_key, (2,))
        radians = 2 * jnp.pi * angle
        user = jnp.sqrt(area) * jnp.array([jnp.cos(radians), jnp.sin(radians)])
        pays_jackpot = (jnp.arange(4) == jnp.floor(4 * angle)) & (area > self.radius**2)
        means = jnp.append(SAFE, jnp.where(pays_jackpot, JACKPOT, USUAL))
        arms = all_available(jnp.tile(jnp.append(user, 1), (5, 1)))
        return Round(arms, means, means + NOISE * jax.random.normal(noise_key, (5,)))


class OscillatingRates(Environment):
    """Click rates that swing between 10% and 50%, each arm out of step with the others."""

    arms: int = eqx.field(static=True)
    period: float

    def init(self, key: Array) -> Array:
        return jax.random.uniform(key) + jnp.arange(self.arms) / self.arms

    def spec(self, task: Array, horizon: int) -> Spec:
        return self.spec_of(horizon, self.arms, 1, context=1)

    def round_at(self, key: Array, task: Array, number: Array) -> Round:
        rates = 0.3 + 0.2 * jnp.sin(2 * jnp.pi * (task + number / self.period))
        return self.clicks(key, all_available(jnp.ones((self.arms, 1))), rates)
