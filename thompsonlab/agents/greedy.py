"""Agents that explore blindly, or not at all."""

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import Agent, SamplerAgent, best_arm, best_shares
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.samplers.base import State


class Greedy(SamplerAgent):
    """Play the arm with the best central estimate.

    Attributes:
        sampler: Where the estimates come from.
        epsilon: The probability of playing a random available arm instead.
    """

    epsilon: float = 0.0

    def __check_init__(self) -> None:
        require_range("epsilon", self.epsilon, 0, 1)

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        step_key, explore_key, tie_key = jax.random.split(key, 3)
        state, _ = self.sampler.step(step_key, state)
        explore = jax.random.uniform(explore_key) < self.epsilon
        scores = jnp.where(explore, 0, self.sampler.estimate(state, arms))
        return best_arm(tie_key, scores, arms.available), state

    def probabilities(
        self, key: Array, state: State, arms: Arms, draws: int
    ) -> tuple[Array, State]:
        state, _ = self.sampler.step(key, state)
        best = best_shares(self.sampler.estimate(state, arms), arms.available)
        even = arms.available / arms.available.sum()
        return (1 - self.epsilon) * best + self.epsilon * even, state


class Random(Agent):
    """Play every available arm with the same probability."""

    uses_features = False

    def init(self, key: Array, spec: Spec) -> State:
        return ()

    def act(self, key: Array, state: State, arms: Arms) -> tuple[Array, State]:
        return best_arm(key, jnp.zeros(len(arms.available)), arms.available), state

    def probabilities(
        self, key: Array, state: State, arms: Arms, draws: int
    ) -> tuple[Array, State]:
        return arms.available / arms.available.sum(), state

    def update(self, state: State, feedback: Feedback) -> State:
        return state
