"""The classic A/B test: split traffic evenly for a fixed time, then commit to the winner."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import Agent, best_arm
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec


class Tally(NamedTuple):
    """The test's totals and turns by arm, the trials that it has left, and its winner or -1."""

    rewards: Array
    trials: Array
    left: Array
    turns: Array
    winner: Array


class ABTest(Agent):
    """Play the arms in turn, and then only the one with the best average.

    Attributes:
        share: The share of the horizon that the test lasts. At 1 traffic is always split evenly.
    """

    share: float = 0.2

    uses_features = False

    def __check_init__(self) -> None:
        require_range("share", self.share, 0, 1)

    @property
    def needs_horizon(self) -> bool:
        return self.share < 1

    def init(self, key: Array, spec: Spec) -> Tally:
        spec.require_fixed_arms("An A/B test")
        zeros = jnp.zeros(spec.arms)
        length = jnp.where(self.share < 1, self.share * spec.horizon, jnp.inf)
        return Tally(zeros, zeros, length, zeros, jnp.asarray(-1))

    def act(self, key: Array, state: Tally, arms: Arms) -> tuple[Array, Tally]:
        testing = state.left > 0
        averages = state.rewards / jnp.maximum(state.trials, 1)
        arm = best_arm(key, jnp.where(testing, -state.turns, averages), arms.available)
        # The winner is final, even after a tie, unless a new arm with no trials took its slot.
        decided = (state.winner >= 0) & (state.trials[state.winner] > 0)
        arm = jnp.where(decided & arms.available[state.winner], state.winner, arm)
        # It is the best of all the arms that were tried, whether or not it is on offer now.
        best = best_arm(key, averages, arms.available | (state.trials > 0))
        winner = jnp.where(testing | decided, state.winner, best)
        return arm, state._replace(turns=state.turns.at[arm].add(1), winner=winner)

    def probabilities(
        self, key: Array, state: Tally, arms: Arms, draws: int
    ) -> tuple[Array, Tally]:
        """Live, the test picks at random, not in turn, so its log can judge any policy."""
        arm, after = self.act(key, state, arms)
        open_to = jnp.where(state.left > 0, arms.available, jnp.arange(len(state.turns)) == arm)
        return open_to / open_to.sum(), after

    def update(self, state: Tally, feedback: Feedback) -> Tally:
        rows, testing = feedback.cleaned(), state.left > 0
        return state._replace(
            rewards=state.rewards.at[rows.arm].add(testing * rows.rewards),
            trials=state.trials.at[rows.arm].add(testing * rows.trials),
            left=state.left - rows.trials.sum(),
        )
