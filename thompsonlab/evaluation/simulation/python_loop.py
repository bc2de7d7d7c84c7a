"""The same tasks and measures as the compiled simulator, for agents that JAX cannot trace."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from thompsonlab.agents.base import AgentFactory
from thompsonlab.environments.base import Round, Task
from thompsonlab.evaluation.simulation.delays import Waiting
from thompsonlab.evaluation.simulation.plan import Plan, PlayedBlock, fold
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.runtime.programs import light_program, quick_program

ROUNDS_AT_ONCE = 250


class PythonLoop:
    """A plain agent's factory and a plan, whose environment is compiled."""

    def __init__(self, factory: AgentFactory, plan: Plan) -> None:
        self.factory, self.plan = factory, plan
        next(_rounds(plan, 0, _task(plan, np.asarray(0))[0]))

    def play(self, numbers: np.ndarray, progress: Callable[[float], None]) -> PlayedBlock:
        """Play the runs with these numbers, one after another."""
        began, runs = time.time(), []
        for number in numbers:
            runs.append(_play(self.factory, self.plan, number))
            progress(1 / len(numbers))
        ended = time.time()
        curves = {name: np.stack([run[name] for run in runs]) for name in runs[0]}
        return PlayedBlock(curves, {}, began, ended, ended - began)


def _play(factory: AgentFactory, plan: Plan, number: int) -> dict[str, np.ndarray]:
    task, spec, seed = _task(plan, np.asarray(number))
    agent = factory(jax.device_get(spec), np.random.default_rng(np.asarray(seed)))
    regret, reward, arm_rewards = np.zeros(plan.points), np.zeros(plan.points), np.zeros(spec.arms)
    rounds, trials = _rounds(plan, number, task), float(plan.environment.trials)
    waiting: deque[Feedback] = deque()
    unpaid = None
    if plan.delay and getattr(agent, "takes_times", False):
        unpaid = Waiting.none(plan.delay.room(True), plan.batch, spec)
    for step in range(plan.steps):
        rows = []
        for (arms, means, rewards, _), heard in itertools.islice(rounds, plan.batch):
            arm = agent.act(arms)
            if not (0 <= arm < spec.arms and arms.available[arm]):
                raise ValueError(f"chose arm {arm}, which was not on offer")
            regret[step // plan.stride] += trials * (means[arms.available].max() - means[arm])
            reward[step // plan.stride] += rewards[arm]
            arm_rewards += rewards * arms.available
            rows.append(
                (arm, arms.features[arm], (heard if unpaid is None else rewards)[arm], trials)
            )
        feedback = Feedback(*map(np.array, zip(*rows, strict=True)), single=trials == 1)  # type: ignore[arg-type,misc]
        if unpaid is None:
            waiting.append(feedback)
            if len(waiting) > (plan.delay.window if plan.delay else 0):
                agent.update(waiting.popleft())
        elif step < plan.steps - 1:  # the last batch may be short, and no decision follows it
            unpaid, feedback = _arriving(
                plan, np.asarray(number), np.asarray(step), unpaid, feedback
            )
            agent.update(jax.device_get(feedback))
    best = arm_rewards.max()
    return {"regret": regret.cumsum(), "reward": reward.cumsum(), "best_arm_reward": best}


def _rounds(plan: Plan, run: int, task: Task) -> Iterator[tuple[Round, np.ndarray]]:
    for first in range(0, plan.rounds, ROUNDS_AT_ONCE):
        numbers = first + np.arange(ROUNDS_AT_ONCE)
        offered, heard = jax.device_get(_many_rounds(plan, np.asarray(run), task, numbers))
        features, available = offered.arms.features.astype(float), offered.arms.available
        means, rewards, heard = (p.astype(float) for p in (offered.means, offered.rewards, heard))
        for index in range(min(ROUNDS_AT_ONCE, plan.rounds - first)):
            arms = Arms(features[index], available[index])
            yield Round(arms, means[index], rewards[index]), heard[index]


@quick_program
def _task(plan: Plan, run: Array | np.ndarray) -> tuple[Task, Spec, Array]:
    run = jax.numpy.asarray(run)
    return *plan.task(run), jax.random.bits(fold(plan.agent_key, run, 0), (4,))


@light_program
def _arriving(
    plan: Plan, run: Any, step: Any, unpaid: Waiting, rows: Feedback
) -> tuple[Waiting, Feedback]:
    assert plan.delay is not None
    key = fold(plan.task_key, run, 1 + step * plan.batch)
    return unpaid.adding(step, rows).arriving(key, step, plan.delay)


@light_program
def _many_rounds(plan: Plan, run: Any, task: Task, numbers: Any) -> tuple[Round, Array]:
    def one(number: Array) -> tuple[Round, Array]:
        offered, delay = plan.round(run, task, number), plan.delay
        if delay is None:
            return offered, offered.rewards
        return offered, plan.tasks.in_window(run, number, offered.rewards, delay)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(numbers)
