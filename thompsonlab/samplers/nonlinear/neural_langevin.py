"""Langevin Thompson sampling on a network (Xu and others 2022), preconditioned as in RMSprop."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from thompsonlab.errors import require_positive, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.samplers.base import Info, Sampler
from thompsonlab.samplers.nonlinear.first_rows import row_by_row
from thompsonlab.samplers.nonlinear.reward_network import RewardNetwork

BATCH, NOISE_SD, MEMORY = 32, 0.5, 0.99


class NeuralLangevin(Sampler):
    """A network's weights under noisy gradient steps on batches of all its rows.

    A rough approximation: the steps have no Metropolis test, and the posterior is tempered.

    Attributes:
        per_arm: Each arm has a head of its own.
        width: Of the two hidden layers.
        steps: Before each draw.
        learning_rate: The size of a step.
        temperature: At 1 it aims for the posterior, and at 0 for its mode.
    """

    per_arm: bool = eqx.field(static=True, default=True)
    width: int = eqx.field(static=True, default=64)
    steps: int = eqx.field(static=True, default=2)
    learning_rate: float = 0.002
    temperature: float = 0.01

    takes_missing = True
    side_by_side = False
    quick_draws = 8

    def __check_init__(self) -> None:
        require_range("width", self.width, 1, 2000)
        require_range("steps", self.steps, 1)
        require_range("temperature", self.temperature, 0)
        require_positive("learning_rate", self.learning_rate)

    @property
    def is_chain(self) -> bool:
        return True

    def init(self, key: Array, spec: Spec) -> RewardNetwork:
        room = spec.horizon if spec.repeats else spec.capacity
        network = RewardNetwork.start(key, spec, self.per_arm, self.width, room)
        return dataclasses.replace(network, moments=jax.tree.map(jnp.ones_like, network.weights))

    def observe(self, state: RewardNetwork, feedback: Feedback) -> RewardNetwork:
        def taking(state: RewardNetwork, row: Feedback) -> RewardNetwork:
            return dataclasses.replace(state, rows=state.rows.adding(row, jnp.zeros((), bool)))

        return row_by_row(state, state.own(feedback), taking, RewardNetwork.rescaled)

    def step(self, key: Array, state: RewardNetwork) -> tuple[RewardNetwork, Info]:
        weights, moments = self._moved(key, state, (state.weights, state.moments))
        return dataclasses.replace(state, weights=weights, moments=moments), {}

    def draw(self, key: Array, state: RewardNetwork, arms: Arms) -> Array:
        return self.estimate(state, arms)

    def draws(self, key: Array, state: RewardNetwork, arms: Arms, count: int) -> Array:
        def one(moving: Any, key: Array) -> tuple[Any, Array]:
            drawn = self.estimate(dataclasses.replace(state, weights=moving[0]), arms)
            return self._moved(key, state, moving), drawn

        return jax.lax.scan(one, (state.weights, state.moments), jax.random.split(key, count))[1]

    def estimate(self, state: RewardNetwork, arms: Arms) -> Array:
        outputs = (state.on_offer(state.weights, arms) * state.weights[2]).sum(1)
        return state.zero + state.unit * outputs

    def _moved(self, key: Array, state: RewardNetwork, moving: Any) -> Any:
        (weights, shaped), (moments, _) = map(ravel_pytree, moving)
        precision = (state.rows.size + 1) / NOISE_SD**2

        def move(number: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            weights, moments = carried
            batch_key, noise_key = jax.random.split(jax.random.fold_in(key, number))
            slope = jax.grad(lambda flat: state.loss(shaped(flat), batch_key, BATCH))(weights)
            slope += weights / precision  # under a prior of N(0, 1)
            moments = MEMORY * moments + (1 - MEMORY) * slope**2
            step = self.learning_rate / (jnp.sqrt(moments) + 1e-3)
            noise_sd = jnp.sqrt(2 * self.temperature * step / precision)
            noise = noise_sd * jax.random.normal(noise_key, step.shape)
            return weights - step * slope + noise, moments

        return tuple(map(shaped, jax.lax.fori_loop(0, self.steps, move, (weights, moments))))
