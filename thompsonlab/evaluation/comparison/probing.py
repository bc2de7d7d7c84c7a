"""Playing a few of an agent's runs again, and pausing them to look at its sampler's draws."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent, best_arm
from thompsonlab.agents.costs import net_of
from thompsonlab.environments.base import Round
from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.choices import shares_won
from thompsonlab.evaluation.quality.problem import in_full_precision
from thompsonlab.evaluation.simulation import compiled_loop as simulation
from thompsonlab.evaluation.simulation.compiled_loop import Run
from thompsonlab.evaluation.simulation.plan import Plan, Tasks, fold
from thompsonlab.models.base import Arms, Feedback, Spec
from thompsonlab.runtime.programs import program
from thompsonlab.samplers.base import State
from thompsonlab.samplers.history import History

BLOCK, SLATES, DRAWS = 8, 20, 250  # runs side by side; coming rounds; draws in one call
SCORED_ARMS = 5  # of a task, whose mean rewards are kept


class Recorded(NamedTuple):
    """An agent's state, every row of its feedback, and the number of its next random choice."""

    own: State
    history: History
    choice: Array


class Recording(Agent):
    """Plays as another agent does, or with `at_random` learns from arms that `key` chooses."""

    agent: Agent
    costs: Any
    at_random: Any
    key: Array

    def init(self, key: Array, spec: Spec) -> Recorded:
        return Recorded(self.agent.init(key, spec), History.empty(spec), jnp.zeros((), jnp.uint32))

    def act(self, key: Array, state: Recorded, arms: Arms) -> tuple[Array, Recorded]:
        chooser = self.agent if self.costs is None else net_of(self.agent, self.costs)
        arm, own = chooser.act(key, state.own, arms)
        tied = jnp.zeros(len(arms.available))
        drawn = best_arm(jax.random.fold_in(self.key, state.choice), tied, arms.available)
        return jnp.where(self.at_random, drawn, arm), Recorded(own, state.history, state.choice + 1)

    def update(self, state: Recorded, feedback: Feedback) -> Recorded:
        own = self.agent.update(state.own, feedback)
        return state._replace(own=own, history=state.history.append(feedback))


class Drawn(NamedTuple):
    """What a paused run's sampler draws for the coming rounds. Each has the runs first.

    Attributes:
        means: (DRAWS, SLATES, scored arms) Each draw is one function across the rounds.
        shares: (SLATES, arms) How often each arm had the best draw, less any cost.
        predicted: (SLATES, scored arms) As `Sampler.predicted_draw`, if it is a sequence model.
    """

    means: Any
    shares: Any
    predicted: Any


class Probe:
    """One agent's runs, in two compiled programs: one plays and the other draws."""

    def __init__(self, agent: Any, plan: Plan, key: Array) -> None:
        if not isinstance(agent, Agent):
            raise InputError("It runs outside JAX, so its draws cannot be read.")
        if (sampler := agent.posterior) is None:
            raise InputError("It does not draw from a posterior.")
        self.sampler, self.block, self.key = sampler, BLOCK if sampler.side_by_side else 1, key
        self._level = simulation.fastest_level(agent, plan.spec)
        recording = Recording(agent, plan.costs, np.asarray(False), key)
        self.recording, self.plan = in_full_precision(
            (recording, dataclasses.replace(plan, costs=None))
        )

    def paused(
        self, numbers: np.ndarray, steps: Sequence[int], agent_key: Array | None = None
    ) -> Iterator[tuple[int, Run]]:
        """Blocks of these runs after each of the steps, with the step's place among them.

        They are the runs that were scored. With an `agent_key` the arms are played at random
        instead, so that every agent has the same history, and the key seeds the sampler alone.
        """
        recording, plan = self.recording, self.plan
        if agent_key is not None:
            recording = dataclasses.replace(recording, at_random=np.asarray(True))
            plan = dataclasses.replace(plan, agent_key=agent_key)
        for block in np.resize(numbers, (-(-len(numbers) // self.block), self.block)):
            runs = simulation.start(recording, plan, block)
            choice = jax.device_put((block * plan.rounds).astype(np.uint32))
            runs = runs._replace(state=runs.state._replace(choice=choice))
            for place, (first, last) in enumerate(itertools.pairwise([0, *steps])):
                runs = simulation.advance(recording, plan, runs, first, last)
                yield place, runs

    def draws(self, runs: Run, step: int, call: int, chained: bool) -> Drawn:
        """The next decision's draw, many times over; or if `chained`, successive decisions'."""
        numbers = map(np.asarray, (step * self.plan.batch, call, chained))
        given = self.recording, self.plan.tasks, runs, *numbers
        return jax.device_get(_draws.compiled(*given, level=self._level)(*given))


def coming_rounds(tasks: Tasks, number: Array, task: Any, first: Array) -> Round:
    """So many rounds of one run, stacked."""
    return jax.vmap(tasks.round, (None, None, 0))(number, task, first + jnp.arange(SLATES))


def scored_arms(number: Array, arms: int) -> Array:
    """Which of a run's arms are scored. Successive runs take all of them in turn."""
    return (number * SCORED_ARMS + jnp.arange(min(arms, SCORED_ARMS))) % arms


@program
def _draws(
    recording: Recording, tasks: Tasks, runs: Run, first: Array, call: Array, chained: Array
) -> Drawn:
    sampler = recording.agent.posterior
    assert sampler is not None

    def one_run(run: Run, key: Array) -> Drawn:
        slates = coming_rounds(tasks, run.number, run.task, first).arms
        scored, paused = scored_arms(run.number, slates.available.shape[1]), run.state.own

        def decide(carried: tuple[State, Array], key: Array) -> tuple[Any, Array]:
            step_key, draw_key = jax.random.split(key)
            state, _ = sampler.step(step_key, carried[0])
            means = sampler.joint_draw(draw_key, state, slates)
            net = means if recording.costs is None else means - recording.costs
            shares = carried[1] + jax.vmap(shares_won)(net[:, None], slates.available) / DRAWS
            if sampler.takes_steps:
                state = jax.lax.cond(chained, lambda: state, lambda: paused)
            return (state, shares), means[:, scored]

        start = paused, jnp.zeros(slates.available.shape)
        (_, shares), means = jax.lax.scan(decide, start, jax.random.split(key, DRAWS))
        predicted = jax.vmap(sampler.predicted_draw, (None, 0))(paused, slates)
        return Drawn(means, shares, None if predicted is None else predicted[:, scored])

    keys = jax.random.split(fold(recording.key, first, call), len(runs.number))
    with jax.default_matmul_precision("highest"):
        if len(keys) == 1:  # a lone run needs no gathers or masks
            alone = one_run(*jax.tree.map(lambda part: part[0], (runs, keys)))
            return jax.tree.map(lambda part: part[None], alone)
        return jax.vmap(one_run)(runs, keys)
