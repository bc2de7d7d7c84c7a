"""Rewards that come after an exponential delay.

An agent whose sampler `takes_times` is told of each visit at once, and of its reward when it comes.
Any other waits out a window, and never hears of a reward that comes later.
"""

import dataclasses
import math
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.varying import thinned
from thompsonlab.models.base import Feedback, Spec, Timing
from thompsonlab.models.outcomes import Outcome

LONGEST = 6  # mean delays, after which the last 0.25% of rewards are lost
MOST_ROWS = 200_000


class Delay(eqx.Module):
    """The mean delay and the window, in steps. A reward may come within its own step."""

    mean: float = eqx.field(static=True)
    window: int = eqx.field(static=True)
    outcome: Outcome = eqx.field(static=True)

    def room(self, timed: bool) -> int:
        """For how many steps a row is held."""
        return 1 + (math.ceil(LONGEST * self.mean) if timed else self.window)

    def within(self, key: Array, rewards: Array, steps: int) -> Array:
        """The part of these rewards that comes in so many further steps."""
        share = 1 - (self.mean / (1 + self.mean)) ** (steps + 1)
        return thinned(jax.random.fold_in(key, 2**20 + 1), rewards, share, self.outcome)


class Waiting(NamedTuple):
    """The last steps' rows, (steps, batch, ...), at the step's number modulo their count."""

    arm: Array
    features: Array
    rewards: Array
    trials: Array

    @classmethod
    def none(cls, steps: int, batch: int, spec: Spec) -> Self:
        """No rows yet: all are padding."""
        zeros = jnp.zeros((steps, batch))
        return cls(zeros.astype(int), jnp.zeros((steps, batch, spec.features)), zeros, zeros)

    def adding(self, step: Array, rows: Feedback) -> Self:
        """With this step's rows in place of the oldest."""
        new, place = (rows.arm, rows.features, rows.rewards, rows.trials), step % len(self.arm)
        pairs = zip(self, new, strict=True)
        return type(self)(*(old.at[place].set(own.astype(old.dtype)) for old, own in pairs))

    def oldest(self, step: Array, like: Feedback) -> Feedback:
        """The rows whose window closes with this step."""
        arm, features, rewards, trials = (part[(step + 1) % len(part)] for part in self)
        return dataclasses.replace(like, arm=arm, features=features, rewards=rewards, trials=trials)

    def arriving(self, key: Array, step: Array, delay: Delay) -> tuple[Self, Feedback]:
        """What is still to come; and this step's visits, with all the rewards that come in it."""
        arrived = delay.within(key, self.rewards, 0)
        ages = (step - jnp.arange(len(arrived))) % len(arrived)
        ages = jnp.broadcast_to(ages[:, None], arrived.shape)
        now = jnp.full_like(arrived, step)
        timing = Timing(now - ages, now, (ages > 0) & (arrived != 0))
        rows = Feedback(self.arm, self.features, arrived, self.trials * (ages == 0), timing=timing)
        flat = jax.tree.map(lambda part: part.reshape(arrived.size, *part.shape[2:]), rows)
        return self._replace(rewards=self.rewards - arrived), flat
