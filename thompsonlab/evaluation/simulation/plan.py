"""What every agent of a comparison goes through, and the record of a block of its runs."""

import dataclasses
import math
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment, Round, Task
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.simulation.delays import MOST_ROWS, Delay
from thompsonlab.models.base import Spec

LEVELS = (0.5, 0.8, 0.9, 0.95)  # of the credible intervals whose coverage is measured
CURVE_POINTS = 200
MOST_ROUNDS = 10_000_000


class Tasks(NamedTuple):
    """Every run's task and rounds. Keys are folded by run and round, so all agents are paired."""

    environment: Environment
    key: Array

    def task(self, run: Array | int) -> Task:
        """One run's hidden truth."""
        return self.environment.init(fold(self.key, run, 0))

    def round(self, run: Array | int, task: Task, number: Array) -> Round:
        """One round of one run."""
        return self.environment.round_at(fold(self.key, run, 1 + number), task, number)

    def in_window(self, run: Array | int, number: Array, rewards: Array, delay: Delay) -> Array:
        """What an agent that waits out the window hears of that round's rewards."""
        return delay.within(fold(self.key, run, 1 + number), rewards, delay.window)


class Plan(eqx.Module):
    """The tasks and the schedule.

    Attributes:
        environment: Where tasks and rewards come from.
        task_key, agent_key: The roots of the environment's and the agents' randomness.
        horizon: Trials in a run. A round serves `environment.trials` of them.
        batch: Rounds between an agent's updates. A step is one such batch.
        checkpoints: The steps before which coverage is measured.
        draws: Posterior draws behind each credible interval.
        delay: How late rewards come, if they do.
        costs: (arms,) What a trial of each arm costs, if anything.
    """

    environment: Environment
    task_key: Array
    agent_key: Array
    horizon: int = eqx.field(static=True)
    batch: int = eqx.field(static=True, default=1)
    checkpoints: tuple[int, ...] = eqx.field(static=True, default=())
    draws: int = eqx.field(static=True, default=199)
    delay: Delay | None = None
    costs: np.ndarray | None = None

    def __check_init__(self) -> None:
        trials = self.environment.trials
        require_range("horizon", self.horizon, trials, MOST_ROUNDS * trials)
        require_range("batch", self.batch, 1, self.rounds)
        if self.delay and max(map(self.delay.room, (True, False))) * self.batch > MOST_ROWS:
            raise InputError(f"Over {MOST_ROWS:,} decisions would wait; shorten delay or window.")
        if self.horizon % trials:
            raise InputError(
                f"The horizon is {self.horizon:,}, but a decision here serves {trials} "
                f"impressions; make it a multiple of {trials}."
            )

    def with_costs(self, costs: Any) -> Self:
        """The plan in which each arm has its cost, after checking that there is one for each."""
        if costs is None:
            return self
        if not (spec := self.spec).fixed_arms:
            raise InputError(
                "This study has new arms in every round, so none has a cost of its own."
            )
        try:
            amounts = np.asarray(costs, float)
        except (TypeError, ValueError):
            amounts = np.array(np.nan)
        if amounts.shape != (spec.arms,) or not np.isfinite(amounts).all():
            raise InputError(f"costs is {costs!r}; give a number for each of the {spec.arms} arms.")
        return dataclasses.replace(self, costs=amounts)

    @property
    def rounds(self) -> int:
        return self.horizon // self.environment.trials

    @property
    def steps(self) -> int:
        return math.ceil(self.rounds / self.batch)

    @property
    def stride(self) -> int:
        """Steps between two points of a curve."""
        return math.ceil(self.steps / CURVE_POINTS)

    @property
    def points(self) -> int:
        return math.ceil(self.steps / self.stride)

    @property
    def trials_at_points(self) -> np.ndarray:
        return self.trials_before(self.stride * (1 + np.arange(self.points)))

    @property
    def trials_at_checkpoints(self) -> np.ndarray:
        return self.trials_before(np.array(self.checkpoints, int))

    def trials_before(self, steps: np.ndarray) -> np.ndarray:
        """The trials played before each of these steps."""
        return np.minimum(steps * self.batch * self.environment.trials, self.horizon)

    @property
    def tasks(self) -> Tasks:
        return Tasks(self.environment, self.task_key)

    @property
    def spec(self) -> Spec:
        """What agents are told, with a shape in place of the arms' attributes."""
        return eqx.filter_eval_shape(self.task, 0)[1]

    def task(self, run: Array | int) -> tuple[Task, Spec]:
        """One run's hidden truth, and what the agent is told of it."""
        task = self.tasks.task(run)
        return task, self.environment.spec(task, self.horizon)

    def round(self, run: Array | int, task: Task, number: Array) -> Round:
        """One round of one run."""
        return self.tasks.round(run, task, number)


def fold(key: Array, run: Array | int, number: Array | int) -> Array:
    """The key of one event of one run."""
    return jax.random.fold_in(jax.random.fold_in(key, run), number)


class PlayedBlock(NamedTuple):
    """What some runs of one agent gave.

    Attributes:
        curves: Arrays with the runs first. "regret" and "reward" are cumulative, by point.
            "best_arm_reward" is the most that any one arm would have paid over the run. An agent
            with a posterior adds "coverage" and "width", by checkpoint and level; and where true
            means are not known, "predictions".
        diagnostics: How often each thing went wrong.
        began, ended: Clock times, in seconds.
        playing: The seconds between those that went on playing, and not on measuring.
        compiling: The seconds of compiling that came before.
    """

    curves: dict[str, np.ndarray]
    diagnostics: dict[str, int]
    began: float
    ended: float
    playing: float
    compiling: float = 0.0
