"""Each arm's total reward and trials: all that a count-based sampler or agent remembers."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback


class Counts(NamedTuple):
    """Total rewards (for clicks, the successes) out of trials. Either may be fractional."""

    rewards: Array
    trials: Array

    @classmethod
    def none(cls, *shape: int) -> "Counts":
        """No trials yet."""
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    @property
    def failures(self) -> Array:
        """The trials that did not pay."""
        return self.trials - self.rewards

    def rate(self, unseen: float = 0.5) -> Array:
        """The mean reward so far, or `unseen` before any trial."""
        seen = self.trials > 0
        return jnp.where(seen, self.rewards / jnp.where(seen, self.trials, 1), unseen)

    def add(self, feedback: Feedback) -> "Counts":
        """The counts of all arms after these rows."""
        rows = feedback.cleaned()
        return Counts(
            self.rewards.at[rows.arm].add(rows.rewards), self.trials.at[rows.arm].add(rows.trials)
        )
