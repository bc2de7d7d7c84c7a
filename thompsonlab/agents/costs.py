"""Choosing on draws less a known cost for each arm, while learning from the rewards as paid."""

from typing import Any

import equinox as eqx
import jax
from jax import Array

from thompsonlab.agents.ab_test import ABTest
from thompsonlab.agents.always import Always
from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.agents.greedy import Greedy, Random
from thompsonlab.agents.on_draws import OnDraws
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.standardised import Standardised
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.models.regression.units import Units
from thompsonlab.samplers.base import Info, Sampler, State

# They choose by their sampler's draws or estimates of mean rewards, and by nothing else.
ON_MEANS = Thompson, Greedy, OnDraws, SquareCB


def require_takes_costs(agent: AnyAgent) -> None:
    """Refuse an agent that would go on choosing by rewards alone."""
    if not isinstance(agent, Agent):
        raise InputError(
            "It runs outside JAX, so costs cannot be taken off its draws; leave out this agent, or "
            "the costs."
        )
    inner = agent.agent if isinstance(agent, Standardised) else agent
    even_split = isinstance(inner, ABTest) and inner.share == 1
    if not (isinstance(inner, (*ON_MEANS, Random, Always)) or even_split):
        raise InputError(
            "It does not choose by draws or estimates of mean rewards, so costs cannot be taken "
            "off them; leave out this agent, or the costs."
        )


def net_of(agent: Agent, costs: Array) -> Agent:
    """The agent that acts on its draws less these costs. It has the same state."""

    def charged(part: Any) -> Any:
        if isinstance(part, Standardised):
            return _StandardisedNet(part.agent, costs)
        if isinstance(part, ON_MEANS):
            return eqx.tree_at(lambda own: own.sampler, part, _Net(part.sampler, costs))
        return part

    return jax.tree.map(charged, agent, is_leaf=lambda p: isinstance(p, (Standardised, *ON_MEANS)))


class _StandardisedNet(Standardised):
    """Its inner agent draws in standard units, so the costs are put in those too."""

    costs: Array

    def under(self, units: Units, spec: Spec) -> Agent:
        return net_of(super().under(units, spec), self.costs / units.unit)


class _Net(Sampler):
    """Another sampler's belief about each arm's mean reward less its cost."""

    sampler: Sampler
    costs: Array

    cheap_estimate = same_as("sampler.cheap_estimate")

    def init(self, key: Array, spec: Spec) -> State:
        return self.sampler.init(key, spec)

    def observe(self, state: State, feedback: Feedback) -> State:
        return self.sampler.observe(state, feedback)

    def step(self, key: Array, state: State) -> tuple[State, Info]:
        return self.sampler.step(key, state)

    def draw(self, key: Array, state: State, arms: Arms) -> Array:
        return self.sampler.draw(key, state, arms) - self.costs

    def draws(self, key: Array, state: State, arms: Arms, count: int) -> Array:
        return self.sampler.draws(key, state, arms, count) - self.costs

    def estimate(self, state: State, arms: Arms) -> Array:
        return self.sampler.estimate(state, arms) - self.costs
