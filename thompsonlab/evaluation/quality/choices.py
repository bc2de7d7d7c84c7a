"""What a sampler's error does to a bandit: the change in how often each arm is played."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.agents.base import highest
from thompsonlab.evaluation.quality.gaps import FALSE_ALARM, TESTS, Gap
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.models.base import Arms, Model
from thompsonlab.runtime.programs import program, quick_program

CHOICE_TOLERANCE = 0.05


def choice_probabilities(problem: Problem, draws: Draws) -> np.ndarray | None:
    """(slates, arms) How often each arm is best in these draws. None if there are no arms."""
    if problem.slates is not None:
        if (parameters := draws.values if problem.view is None else draws.parameters) is None:
            return None
        parameters = parameters.reshape(-1, *problem.shape)
        return np.asarray(shares_on_slates(problem.model, parameters, problem.slates))
    if len(problem.arms):
        means = draws.pooled[:, list(problem.arms)]
        return np.asarray(shares_won(means, np.ones(len(problem.arms), bool)))[None]
    return None


@quick_program
def shares_won(means: Array, available: Array) -> Array:
    """(arms,) How often each available arm is best in (draws, arms). Ties are shared."""
    means = jnp.where(available, means, -jnp.inf)
    best = highest(means)
    return (best / best.sum(-1, keepdims=True)).mean(0)


def total_variation(
    found: np.ndarray, exact: np.ndarray, noise: float, false_alarm: float = FALSE_ALARM
) -> Gap:
    """The total variation between two sets of choice probabilities, averaged over slates."""
    error = np.abs(found - exact).sum(-1).mean() / 2
    bound = noise * np.sqrt(np.clip(exact * (1 - exact), 0, None)).sum(-1).mean() / 2
    chance = bound + noise * math.sqrt(math.log(TESTS / false_alarm) / 2)  # McDiarmid's inequality
    return Gap(float(error), float(bound) * math.sqrt(2 / math.pi), max(CHOICE_TOLERANCE, chance))


@program
def shares_on_slates(model: Model, parameters: Any, slates: Arms, costs: Any = 0) -> Array:
    """(slates, arms) How often each arm is best, less its cost, in these draws of parameters."""

    def one(arms: Arms) -> Array:
        means = jax.vmap(model.mean_reward, (0, None))(parameters, arms)
        return shares_won(means - costs, arms.available)

    return jax.lax.map(one, slates)
