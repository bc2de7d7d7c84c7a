"""Agents that turn many posterior draws into each arm's share of traffic."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import SamplerAgent
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, same_as
from thompsonlab.samplers.base import State


class OnDraws(SamplerAgent):
    """An agent whose policy is a function of `draws` joint draws of the arms' mean rewards."""

    draws: int = eqx.field(static=True, default=128)

    needs_horizon = same_as("sampler.needs_horizon")
    posterior = same_as("sampler")

    def __check_init__(self) -> None:
        require_range("draws", self.draws, 2, 100_000)

    @abc.abstractmethod
    def shares(self, drawn: Array, available: Array) -> Array:
        """(arms,) From (draws, arms)."""

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        share_key, pick_key = jax.random.split(key)
        shares, state = self.probabilities(share_key, state, arms, self.draws)
        passed = shares.cumsum()
        arm = jnp.argmax(passed > jax.random.uniform(pick_key) * passed[-1])
        return jnp.where(jnp.isnan(passed[-1]), -1, arm), state

    def probabilities(
        self, key: Array, state: State, arms: Arms, draws: int
    ) -> tuple[Array, State]:
        step_key, draw_key = jax.random.split(key)
        state, _ = self.sampler.step(step_key, state)

        def one(key: Array) -> Array:
            drawn = self.sampler.draws(key, state, arms, self.draws).astype(float)
            return self.shares(jnp.where(arms.available, drawn, 0), arms.available)

        return jax.vmap(one)(jax.random.split(draw_key, max(1, draws // self.draws))).mean(0), state
