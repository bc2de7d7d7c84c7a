"""The policy that always plays one arm."""

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import Agent, best_arm
from thompsonlab.errors import InputError, require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.samplers.base import State


class Always(Agent):
    """Play the arm of this number, from 0, or a random one while it is not on offer."""

    arm: int = eqx.field(static=True)

    uses_features = False

    def init(self, key: Array, spec: Spec) -> State:
        if not spec.fixed_arms:
            raise InputError("This problem has new arms in every round, so none can be kept to.")
        require_range("The arm's number", self.arm, 0, spec.arms - 1)
        return ()

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        return best_arm(key, jnp.arange(len(arms.available)) == self.arm, arms.available), state

    def update(self, state: State, feedback: Feedback) -> State:
        return state
