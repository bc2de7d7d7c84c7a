"""An upper confidence bound for independent arms."""

import jax.numpy as jnp
from jax import Array

from thompsonlab.agents.base import Agent, best_arm, best_shares
from thompsonlab.errors import require_range
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.models.rates.counts import Counts

FAILURE_CHANCE = 0.1  # that any arm's bound ever fails, at a scale of 0.5


class UCB(Agent):
    """Play each arm once, then the highest bound of Abbasi-Yadkori, Pál and Szepesvári (2011).

    Attributes:
        scale: The rewards' sub-Gaussian scale. No reward from 0 to 1 has more than 0.5.
    """

    scale: float = 0.5

    uses_features = False

    def __check_init__(self) -> None:
        require_range("scale", self.scale, 0)

    def init(self, key: Array, spec: Spec) -> Counts:
        spec.require_fixed_arms("UCB")
        return Counts.none(spec.arms)

    def act(self, key: Array, state: Counts, arms: Arms) -> tuple[Array, Counts]:
        return best_arm(key, self.bounds(state), arms.available), state

    def probabilities(
        self, key: Array, state: Counts, arms: Arms, draws: int
    ) -> tuple[Array, Counts]:
        return best_shares(self.bounds(state), arms.available), state

    def update(self, state: Counts, feedback: Feedback) -> Counts:
        return state.add(feedback)

    def bounds(self, counts: Counts) -> Array:
        """(arms,) Each arm's upper bound, infinite before its first trial."""
        trials = counts.trials
        logarithm = jnp.log(len(trials) * jnp.sqrt(1 + trials) / FAILURE_CHANCE)
        bonus = jnp.sqrt((1 + trials) * (1 + 2 * logarithm)) / trials
        return jnp.where(trials > 0, counts.rate() + self.scale * bonus, jnp.inf)
