"""The environment protocol. An environment, never an agent, knows the mean rewards."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Model, Spec

Task = Any  # a pytree: the hidden truth of one run


class Round(NamedTuple):
    """One decision's arms, and what each would pay.

    Attributes:
        arms: What the agent sees.
        means: (arms,) The expected reward of one trial. Regret is measured against these.
        rewards: (arms,) The total reward that each arm would give over the round's trials.
        truth: (arms,) What credible intervals should contain, if not the means.
    """

    arms: Arms
    means: Array
    rewards: Array
    truth: Array | None = None


class Environment(eqx.Module):
    """A distribution over tasks, and each task's rounds.

    Attributes:
        trials: How many trials (impressions) one decision serves.
    """

    trials: int = eqx.field(static=True, default=1, kw_only=True)

    @property
    def true_model(self) -> Model | None:
        """The model whose prior draws the tasks and whose likelihood the rewards, if there is one.

        The rounds' features must then not depend on the task.
        """
        return None

    @property
    def knows_means(self) -> bool:
        """False if `Round.means` are only labels. Predictions are then scored instead."""
        return True

    @abc.abstractmethod
    def init(self, key: Array) -> Task:
        """Draw the task of one run."""

    @abc.abstractmethod
    def spec(self, task: Task, horizon: int) -> Spec:
        """What an agent may know of the task, in a run of `horizon` trials."""

    def round(self, key: Array, task: Task) -> Round:
        """Draw one round. Define this, or else `round_at`."""
        if type(self).round_at is Environment.round_at:
            raise InputError(f"{type(self).__name__} must define round or round_at.")
        return self.round_at(key, task, jnp.zeros((), int))

    def round_at(self, key: Array, task: Task, number: Array) -> Round:
        """Draw the round of this number, from 0. By default, all rounds are alike."""
        return self.round(key, task)

    def spec_of(
        self, horizon: int, arms: int, features: int, distinct: int | None = None, **others: Any
    ) -> Spec:
        """A `Spec` with capacity for a whole run, or for `distinct` rows if rows repeat."""
        rounds = horizon // self.trials
        single, repeats = self.trials == 1, (distinct or rounds) < rounds
        capacity = distinct if distinct and repeats else _rounded_up(rounds)
        return Spec(arms, features, horizon, capacity, single=single, repeats=repeats, **others)

    def clicks(self, key: Array, arms: Arms, means: Array) -> Round:
        """The round in which each trial pays 1 with its arm's mean as the probability."""
        clicked = jax.random.uniform(key, (self.trials, len(means))) < means
        return Round(arms, means, clicked.sum(0, dtype=means.dtype))


class OneTask(Environment):
    """An environment in which every run has the same task, so that none is drawn."""

    def init(self, key: Array) -> tuple[()]:
        return ()


def _rounded_up(rows: int) -> int:
    """Round a capacity up, so that runs of a similar length share their compiled programs.

    The sizes are powers of two up to 2,048, and from there at most an eighth apart.
    """
    power = 2 ** (rows - 1).bit_length()
    step = max(power, 32) if rows <= 2048 else power // 16
    return -(-rows // step) * step


def all_available(features: Array) -> Arms:
    """Arms with these features, every one of which may be played."""
    return Arms(features, jnp.ones(len(features), bool))
