"""A sampler that sees features made from both an arm's attributes and the round's context."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.models.sequence.base import attributes_of
from thompsonlab.samplers.base import Info, Sampler, State


class WithAttributes(NamedTuple):
    """The arms' attributes, and the inner sampler's state."""

    attributes: Array
    inner: State


class Expanded(Sampler):
    """Give `sampler` the features `expand(an arm's attributes, its features in the round)`."""

    sampler: Sampler
    expand: Callable[[Array, Array], Array]

    uses_attributes = True
    takes_steps = same_as("sampler.takes_steps")
    is_chain = same_as("sampler.is_chain")
    quick_draws = same_as("sampler.quick_draws")
    double_precision = same_as("sampler.double_precision")

    def init(self, key: Array, spec: Spec) -> WithAttributes:
        attributes = attributes_of(spec)
        features = len(self.expand(attributes[0], jnp.zeros(spec.features)))
        inner = self.sampler.init(key, dataclasses.replace(spec, features=features))
        return WithAttributes(attributes, inner)

    def observe(self, state: WithAttributes, feedback: Feedback) -> WithAttributes:
        features = jax.vmap(self.expand)(state.attributes[feedback.arm], feedback.features)
        rows = dataclasses.replace(feedback, features=features)
        return state._replace(inner=self.sampler.observe(state.inner, rows))

    def step(self, key: Array, state: WithAttributes) -> tuple[WithAttributes, Info]:
        inner, info = self.sampler.step(key, state.inner)
        return state._replace(inner=inner), info

    def draw(self, key: Array, state: WithAttributes, arms: Arms) -> Array:
        return self.sampler.draw(key, state.inner, self._arms(state, arms))

    def draws(self, key: Array, state: WithAttributes, arms: Arms, count: int) -> Array:
        return self.sampler.draws(key, state.inner, self._arms(state, arms), count)

    def estimate(self, state: WithAttributes, arms: Arms) -> Array:
        return self.sampler.estimate(state.inner, self._arms(state, arms))

    def diagnostics(self, state: WithAttributes) -> Info:
        return self.sampler.diagnostics(state.inner)

    def _arms(self, state: WithAttributes, arms: Arms) -> Arms:
        return arms._replace(features=jax.vmap(self.expand)(state.attributes, arms.features))
