"""An agent that is told only whether a trial ended in the best category."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.regression.families import require_single_trials
from thompsonlab.samplers.base import Info, State


class TopCategory(Agent):
    """Show another agent a 1 for a purchase and a 0 for anything else, to see what that costs.

    Attributes:
        agent: One that takes rewards of 0 or 1.
        value: What the best category pays.
    """

    agent: Agent
    value: float = 1.0

    def init(self, key: Array, spec: Spec) -> State:
        require_single_trials("Telling the best category from the rest", spec)
        return self.agent.init(key, dataclasses.replace(spec, outcome="binary"))

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        return self.agent.act(key, state, arms)

    def update(self, state: State, feedback: Feedback) -> State:
        best = jnp.asarray(feedback.rewards == self.value, float)
        return self.agent.update(state, eqx.tree_at(lambda rows: rows.rewards, feedback, best))

    def diagnostics(self, state: State) -> Info:
        return self.agent.diagnostics(state)
