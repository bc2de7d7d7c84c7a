"""Any environment, with rewards that follow a cycle or drift."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.environments.base import Environment, Round, Task
from thompsonlab.errors import InputError, require_positive, require_range
from thompsonlab.models.base import Spec
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.variates import binomial


def thinned(key: Array, rewards: Array, share: Array | float, outcome: Outcome) -> Array:
    """Each click or count is kept with this probability. Other rewards are kept or lost whole."""
    share = jnp.full(rewards.shape, share, rewards.dtype)
    if outcome in ("binary", "count"):
        return binomial(key, rewards, share)
    return rewards * jax.random.bernoulli(key, share)


class Varying(Environment):
    """The rewards of another environment, times factors from 0 to 1 that vary over time.

    Attributes:
        cycle: How far all arms fall together, from a peak to a trough. Intervals are judged on the
            mean over a whole cycle.
        drift: How far each arm falls by itself, out of step with the others, in one swing a run.
        length, horizon: The trials in a cycle, and in the run.
    """

    inner: Environment
    outcome: Outcome = eqx.field(static=True)
    cycle: float
    drift: float
    length: float
    horizon: float

    def __check_init__(self) -> None:
        require_range("cycle", self.cycle, 0, 1)
        require_range("drift", self.drift, 0, 1)
        require_positive("cycle_length", self.length)
        if self.outcome == "category":
            raise InputError("A category has no level to vary; leave out cycle and drift.")

    @property
    def knows_means(self) -> bool:
        return self.inner.knows_means

    def init(self, key: Array) -> Task:
        return self.inner.init(key), jax.random.uniform(jax.random.fold_in(key, 2**20), (2,))

    def spec(self, task: Task, horizon: int) -> Spec:
        return self.inner.spec(task[0], horizon)

    def round_at(self, key: Array, task: Task, number: Array) -> Round:
        arms, means, rewards, truth = self.inner.round_at(key, task[0], number)
        trial, phases = number * self.trials, jnp.arange(len(means)) / len(means)
        drift_start, cycle_start = task[1]
        drift_dip = jnp.sin(jnp.pi * (drift_start + phases + trial / self.horizon)) ** 2
        cycle_dip = jnp.sin(jnp.pi * (cycle_start + trial / self.length)) ** 2
        drifted = 1 - self.drift * drift_dip
        level = drifted * (1 - self.cycle * cycle_dip)
        if self.outcome in ("binary", "count"):
            rewards = thinned(jax.random.fold_in(key, 2**20), rewards, level, self.outcome)
        else:
            rewards = level * rewards
        truth = drifted * (1 - self.cycle / 2) * (means if truth is None else truth)
        return Round(arms, level * means, rewards, truth)
