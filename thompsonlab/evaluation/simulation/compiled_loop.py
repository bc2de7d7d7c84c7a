"""The compiled simulator: a loop over rounds, vectorised over runs."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.agents.costs import net_of
from thompsonlab.environments.base import Task
from thompsonlab.evaluation.simulation.coverage import coverage_and_width
from thompsonlab.evaluation.simulation.delays import Delay, Waiting
from thompsonlab.evaluation.simulation.plan import CURVE_POINTS, Plan, PlayedBlock, Tasks, fold
from thompsonlab.evaluation.simulation.predictions import BINS, tallied
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.regression.glm import FEW_FEATURES, GLM, SHORT_CHUNKS
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.programs import light_program, quick_program
from thompsonlab.samplers.base import State
from thompsonlab.samplers.history import MOST_CHUNKS
from thompsonlab.samplers.markov import MarkovSampler

PAUSES = 10  # how often a block stops to move the progress bar
INVALID_CHOICE = "chose an arm that was not on offer, or had a score of NaN"


class Run(NamedTuple):
    """One run in progress. `regret` and `reward` are totals for each stretch of the curve.

    `predictions` is as `tallied` gives it, where the agent's predictions are scored.
    """

    number: Array
    task: Task
    state: State
    regret: Array
    reward: Array
    arm_rewards: Array
    valid: Array
    predictions: Array
    waiting: Waiting | None


class RunSchedule(eqx.Module):
    """A plan as the compiled loop takes it. Its lengths are traced, so any horizon will do."""

    tasks: Tasks
    agent_key: Array
    rounds: Array
    steps: Array
    stride: Array
    batch: int = eqx.field(static=True)
    delay: Delay | None
    costs: Array | np.ndarray | None

    @classmethod
    def of(cls, plan: Plan) -> "RunSchedule":
        lengths = jax.device_put([np.asarray(n) for n in (plan.rounds, plan.steps, plan.stride)])
        return cls(plan.tasks, plan.agent_key, *lengths, plan.batch, plan.delay, plan.costs)  # type: ignore[call-arg]


class Simulator:
    """An agent and a plan, compiled for blocks of `size` runs."""

    def __init__(self, agent: Agent, plan: Plan, size: int, level: Optimisation) -> None:
        self.agent, self.plan = agent, plan = _on_device((agent, plan))
        numbers, step, schedule = np.arange(size), np.asarray(0), RunSchedule.of(plan)
        opening = agent, dataclasses.replace(plan, checkpoints=())  # one program serves any of them
        self._start = functools.partial(start.compiled(*opening, numbers), *opening)
        given = agent, schedule, self._start(numbers), step
        compiled = _advance.compiled(*given, step, level=level)
        self._advance = functools.partial(compiled, agent, schedule)
        self._measured = plan.checkpoints if agent.posterior is not None else ()
        if self._measured:
            compiled = _posterior_draws.compiled(*given, plan.draws, level=level)
            self._draws = functools.partial(compiled, agent, schedule)

    def play(
        self, numbers: np.ndarray, real: int, progress: Callable[[float], None]
    ) -> PlayedBlock:
        """Play the runs with these numbers. `progress` is told each further share of the work.

        Those past the first `real` only fill the block, and their diagnostics are not counted.
        """
        began, measuring, intervals, steps = time.time(), 0.0, [], self.plan.steps
        runs = self._start(numbers)
        pauses = np.linspace(0, steps, PAUSES + 1, dtype=int).tolist()
        for first, last in itertools.pairwise([0, *sorted({*pauses, *self._measured})]):
            runs = self._advance(runs, np.asarray(first), np.asarray(last))
            if not np.asarray(runs.valid).all():
                raise FloatingPointError(INVALID_CHOICE)
            if last in self._measured:
                paused = time.time()
                draws, truth, counted = jax.device_get(self._draws(runs, np.asarray(last)))
                intervals.append(coverage_and_width(draws.swapaxes(0, 1), truth, counted))
                measuring += time.time() - paused
            progress((last - first) / steps)
        ended = time.time()
        curves = {
            "regret": np.asarray(runs.regret, float)[:, : self.plan.points].cumsum(1),
            "reward": np.asarray(runs.reward, float)[:, : self.plan.points].cumsum(1),
            "best_arm_reward": np.asarray(runs.arm_rewards, float).max(1),
        }
        if runs.predictions.size:
            curves["predictions"] = np.asarray(runs.predictions, float)
        if intervals:
            curves["coverage"], curves["width"] = np.stack(intervals, axis=2)
        diagnostics = jax.device_get(self.agent.diagnostics(runs.state))
        counts = {name: int(np.atleast_1d(each)[:real].sum()) for name, each in diagnostics.items()}
        return PlayedBlock(curves, counts, began, ended, ended - began - measuring)


def fastest_level(agent: Agent, spec: Spec) -> Optimisation:
    """For many decisions. Blocks already share the cores, so no level with threads is wanted.

    A chain on a small regression has no matrix product that needs a library, so its loops can be
    compiled whole. That would slow a Gaussian process ninefold.
    """
    chain = agent.belief
    small = spec.features <= FEW_FEATURES and spec.capacity <= MOST_CHUNKS * max(SHORT_CHUNKS)
    whole = small and isinstance(chain, MarkovSampler) and isinstance(chain.model, GLM)
    return "looped" if whole else "serial"


def _on_device(components: Any) -> Any:
    """Make float settings arrays, so that they are traced, and copy tables over just once."""
    return jax.tree.map(
        lambda leaf: jax.device_put(leaf) if isinstance(leaf, float | np.ndarray) else leaf,
        components,
    )


def _over_runs(one_run: Callable[..., Any]) -> Callable[..., Any]:
    """A function of (agent, plan or schedule, one run, ...), for a block of runs."""

    @functools.wraps(one_run)
    def block(agent: Agent, plan: Plan | RunSchedule, runs: Any, *others: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # a GPU would keep only three digits
            if len(jax.tree.leaves(runs)[0]) == 1:  # a lone run needs no gathers or masks
                alone = one_run(agent, plan, jax.tree.map(lambda part: part[0], runs), *others)
                return jax.tree.map(lambda part: part[None], alone)
            return jax.vmap(lambda run: one_run(agent, plan, run, *others))(runs)

    return block


@quick_program
@_over_runs
def start(agent: Agent, plan: Plan, number: Array) -> Run:
    """The runs with these numbers, before their first round."""
    task, spec = plan.task(number)
    state = agent.init(fold(plan.agent_key, number, 0), spec)
    curve = jnp.zeros(CURVE_POINTS)
    scored = agent.posterior is not None and not plan.environment.knows_means
    predictions = jnp.zeros((BINS * (scored and spec.outcome == "binary"), 4))
    totals = curve, curve, jnp.zeros(spec.arms)
    steps = 0 if plan.delay is None else plan.delay.room(_timed(agent))
    waiting = Waiting.none(steps, plan.batch, spec) if steps else None
    run = Run(number, task, state, *totals, jnp.ones((), bool), predictions, waiting)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), run)  # not weak


def advance(agent: Agent, plan: Plan, runs: Run, first: int, last: int) -> Run:
    """The runs after the steps from `first` up to `last`."""
    return _advance(agent, RunSchedule.of(plan), runs, np.asarray(first), np.asarray(last))


@light_program
@_over_runs
def _advance(agent: Agent, plan: RunSchedule, run: Run, first: Array, last: Array) -> Run:
    return jax.lax.fori_loop(first, last, functools.partial(_step, agent, plan), run)


def _step(agent: Agent, plan: RunSchedule, step: Array, run: Run) -> Run:
    """A batch of decisions, and then one update."""
    costs = None if plan.costs is None else jnp.asarray(plan.costs)
    chooser = agent if costs is None else net_of(agent, costs)

    def decide(run: Run, number: Array) -> tuple[Run, Feedback]:
        offered = plan.tasks.round(run.number, run.task, number)
        arms, live = offered.arms, number < plan.rounds
        arm, state = chooser.act(fold(plan.agent_key, run.number, 1 + number), run.state, arms)
        trials = jnp.asarray(live * plan.tasks.environment.trials, offered.means.dtype)
        rewards = jnp.where(live, offered.rewards, 0)
        means, net = offered.means, rewards
        if costs is not None:
            means, net = means - costs, rewards - trials * costs
        best = means.max(where=arms.available, initial=-jnp.inf)
        run = run._replace(
            state=state,
            regret=run.regret.at[step // plan.stride].add(trials * (best - means[arm])),
            reward=run.reward.at[step // plan.stride].add(net[arm]),
            arm_rewards=run.arm_rewards + net * arms.available,
            valid=run.valid & (arm >= 0) & (arm < len(rewards)) & arms.available[arm],
        )
        if len(run.predictions) and agent.posterior is not None:
            rate = agent.posterior.predict(state, arms, arm)
            run = run._replace(predictions=tallied(run.predictions, rate, rewards[arm], trials))
        if plan.delay and not _timed(agent):
            rewards = plan.tasks.in_window(run.number, number, rewards, plan.delay)
        single = plan.tasks.environment.trials == 1
        return run, Feedback(arm, arms.features[arm], rewards[arm], trials, single=single)

    run, feedback = jax.lax.scan(decide, run, step * plan.batch + jnp.arange(plan.batch))
    if plan.delay and run.waiting is not None:
        waiting = run.waiting.adding(step, feedback)
        if _timed(agent):
            key = fold(plan.tasks.key, run.number, 1 + step * plan.batch)
            waiting, feedback = waiting.arriving(key, step, plan.delay)
        else:
            feedback = waiting.oldest(step, feedback)
        run = run._replace(waiting=waiting)
    return run._replace(state=agent.update(run.state, feedback))


def _timed(agent: Agent) -> bool:
    return agent.belief is not None and agent.belief.takes_times


@light_program
@_over_runs
def _posterior_draws(
    agent: Agent, plan: RunSchedule, run: Run, step: Array, count: int
) -> tuple[Array, Array, Array]:
    """Draws for the next round's arms, the truth, and which arms count."""
    assert agent.posterior is not None
    offered = plan.tasks.round(run.number, run.task, step * plan.batch)
    key = fold(plan.agent_key, run.number, 1 + plan.steps * plan.batch + step)
    draws = agent.posterior.draws(key, run.state, offered.arms, count)
    return draws, offered.means if offered.truth is None else offered.truth, offered.arms.available
