"""Scoring samplers' draws after histories that all share, whose arms are played at random."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.log_loss import OutcomeSets
from thompsonlab.evaluation.comparison.probing import (
    BLOCK,
    DRAWS,
    Probe,
    coming_rounds,
    scored_arms,
)
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.quality.mixing import mixing
from thompsonlab.evaluation.simulation.plan import Plan, Tasks
from thompsonlab.models.base import with_sized_models
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.names import AGENTS
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import light_program

OUTCOMES_AN_ARM = 30  # in the longer history. The shorter has a tenth as many
MOST_TASKS, CHAINS = 64, 4


class DrawScores(NamedTuple):
    """One sampler's, after each history.

    Attributes:
        joint, marginal: (tasks, histories) The log losses.
        ess, rhat: For a Markov chain, the least bulk effective sample size and the largest R-hat
            of an arm's mean reward, as medians over tasks. Otherwise NaN.
        coherence: For a sequence model, the root mean square of how far its draws' mean is from
            its prediction, with the draws' own noise taken out. Otherwise NaN.
    """

    joint: np.ndarray
    marginal: np.ndarray
    ess: float
    rhat: float
    coherence: float


class CommonHistories:
    """A study's first tasks, and the held-out outcomes that follow two histories of each."""

    def __init__(self, study: Study, plan: Plan) -> None:
        spec, self._seed = plan.spec, study.seed
        unknowns = spec.arms if spec.fixed_arms else spec.features
        trials = plan.batch * plan.environment.trials
        longer = min(math.ceil(OUTCOMES_AN_ARM * unknowns / trials), max(plan.steps // 2, 1))
        self.steps = sorted({math.ceil(longer / 10), longer})
        self.trials = plan.trials_before(np.array(self.steps))
        self.numbers = np.arange(min(BLOCK * math.ceil(study.runs / BLOCK), MOST_TASKS))
        self.held_out, rng = [], np.random.default_rng(study.seed)
        for step in self.steps:
            found = _held_out(plan.tasks, self.numbers, np.asarray(step * plan.batch))
            means, rewards = (np.asarray(part, float) for part in found[:2])
            self.dyadic = plan.environment.knows_means and found[2]
            # A round's reward is a total, so its noise is scaled to that of one trial.
            each = plan.environment.trials
            rewards = means + (rewards - each * means) / each**0.5
            self.held_out.append(
                OutcomeSets.dyadic(means, rewards, spec.outcome, rng)
                if self.dyadic
                else OutcomeSets.observed(rewards, spec.outcome)
            )

    def scores(self, probe: Probe, independent: bool = False) -> DrawScores:
        """Of the draws of so many successive decisions, with no new data between them.

        An `independent` sampler shares no random numbers with the agents', and gives only losses.
        """
        means, predicted = self._draws(probe, self.numbers, self.steps, CHAINS * independent)
        if not np.isfinite(means).all():
            raise InputError("Some of its draws are not finite.")
        losses = [each.losses(own) for each, own in zip(self.held_out, means, strict=True)]
        ess = rhat = coherence = math.nan
        if probe.sampler.is_chain and not independent:
            few = self.numbers[:BLOCK], self.steps[-1:]
            others = [self._draws(probe, *few, chain)[0][0] for chain in range(1, CHAINS)]
            chains = np.stack([means[-1, :BLOCK], *others], 1)[..., 0, :]
            mixed = [mixing(task.astype(float)) for task in chains]
            ess = float(np.median([each.ess_bulk.min() for each in mixed]))
            rhat = float(np.median([each.rhat.max() for each in mixed]))
        if predicted is not None:
            squares = (means.mean(2) - predicted) ** 2 - means.var(2, ddof=1) / DRAWS
            coherence = math.sqrt(max(squares.mean(), 0))
        return DrawScores(*np.transpose(losses, (1, 2, 0)), ess, rhat, coherence)  # type: ignore[call-arg]

    def _draws(
        self, probe: Probe, numbers: np.ndarray, steps: list[int], chain: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """(histories, tasks, ...) `Drawn.means` and `Drawn.predicted`."""
        key = root_key(self._seed, f"chain {chain} on common histories")
        calls = itertools.count(1000 * (1 + chain))
        drawn = [
            probe.draws(runs, steps[place], next(calls), chained=True)
            for place, runs in probe.paused(numbers, steps, key)
        ]
        count = len(steps)
        joined = [
            jax.tree.map(lambda *parts: np.concatenate(parts), *drawn[place::count])
            for place in range(count)
        ]
        means, _, predicted = jax.tree.map(lambda *parts: np.stack(parts), *joined)
        return means, predicted


def exact_agent(study: Study, plan: Plan) -> Agent | None:
    """Thompson sampling on the posterior under the prior that draws the tasks, if that is known."""
    if study.cycle or study.drift:
        return None
    if (oracle := study.problem().oracle) is not None:
        return Thompson(oracle)
    if (model := study.environment.true_model) is None:
        return None
    name = "laplace-hmc-ts" if isinstance(model, GLM) else "dense-nuts-ts"
    agent = AGENTS[name].build(BanditProblem(spec=plan.spec, model=model))
    return with_sized_models(agent, plan.spec)  # type: ignore[return-value]


@light_program
def _held_out(tasks: Tasks, numbers: Array, first: Array) -> tuple[Array, Array, bool]:
    """(tasks, rounds, arms) The scored arms' means and rewards, and whether the means are true."""

    def one(number: Array) -> tuple[Array, Array, Array | None]:
        arms, means, rewards, truth = coming_rounds(tasks, number, tasks.task(number), first)
        scored = scored_arms(number, means.shape[1])
        means, rewards = jnp.where(arms.available, jnp.stack([means, rewards]), jnp.nan)
        return means[:, scored], rewards[:, scored], truth

    means, rewards, stand_in = jax.lax.map(one, numbers)
    return means, rewards, stand_in is None
