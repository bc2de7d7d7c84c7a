"""SquareCB: exploring in inverse proportion to each arm's predicted shortfall."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import best_shares
from thompsonlab.agents.randomised import RandomisedAgent
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec, same_as
from thompsonlab.samplers.base import Info, Sampler, State


class Clocked(NamedTuple):
    """The sampler's state, and the trials seen."""

    belief: State
    trials: Array


class SquareCB(RandomisedAgent):
    """Play each arm with probability 1 / (arms + γ·shortfall), and the best with what is left.

    From Foster and Rakhlin (2020).

    Attributes:
        sampler: Where the predictions come from.
        gamma, power: At trial t, γ is gamma · t^power. More explores less.
    """

    sampler: Sampler
    gamma: float = 100.0
    power: float = 0.5

    uses_features = same_as("sampler.uses_features")

    def __check_init__(self) -> None:
        require_range("gamma", self.gamma, 0)
        require_range("power", self.power, 0, 1)

    def init(self, key: Array, spec: Spec) -> Clocked:
        return Clocked(self.sampler.init(key, spec), jnp.zeros(()))

    def probabilities(
        self, key: Array, state: Clocked, arms: Arms, draws: int
    ) -> tuple[Array, Clocked]:
        belief, _ = self.sampler.step(key, state.belief)
        predicted = self.sampler.estimate(belief, arms)
        shortfall = predicted.max(where=arms.available, initial=-jnp.inf) - predicted
        gamma = self.gamma * (state.trials + 1) ** self.power
        shares = jnp.where(arms.available, 1 / (arms.available.sum() + gamma * shortfall), 0)
        rest = jnp.maximum(1 - shares.sum(), 0) * best_shares(predicted, arms.available)
        return shares + rest, state._replace(belief=belief)

    def update(self, state: Clocked, feedback: Feedback) -> Clocked:
        belief = self.sampler.observe(state.belief, feedback)
        return Clocked(belief, state.trials + feedback.trials.sum())

    def diagnostics(self, state: Clocked) -> Info:
        return self.sampler.diagnostics(state.belief)
