"""How fast regret grows: as fitted to runs, and as bounded in docs/results/regret.md."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.evaluation.simulation.plan import Plan, Tasks
from thompsonlab.evaluation.statistics import standard_error
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.programs import quick_program

FITTED_FROM = 0.25  # the share of the horizon left out, since all regret starts by growing linearly
SAMPLED_ROUNDS = 1024  # behind the estimate of the features' size


class Exponent(NamedTuple):
    """The power of the trials that mean regret follows, and its standard error over runs."""

    value: float
    error: float


def growth_exponent(trials: np.ndarray, regret: np.ndarray) -> Exponent:
    """The slope of log mean regret on log trials, from (runs, points) cumulative regret.

    NaN if there are too few points, or no regret yet where the fit starts.
    """
    late = trials >= FITTED_FROM * trials[-1]
    mean = regret[:, late].mean(0)
    if late.sum() < 3 or not (mean > 0).all():
        return Exponent(np.nan, np.nan)
    centred = np.log(trials[late]) - np.log(trials[late]).mean()
    weights = centred / (centred @ centred)
    # Points of one curve are far from independent, so the error comes from each run's influence.
    influences = regret[:, late] / mean @ weights
    return Exponent(float(np.log(mean) @ weights), float(standard_error(influences)))


@dataclass(frozen=True)
class RegretBound:
    """The most Bayesian regret that exact Thompson sampling can have.

    Attributes:
        arms: K, the arms on offer in a round.
        parameters: D, the number of weights in all.
        reward_range: R, the largest reward less the smallest.
        curvature: c·v, the most that one round bends the log likelihood, on the prior's scale.
    """

    arms: int
    parameters: int
    reward_range: float
    curvature: float

    def information(self, trials: np.ndarray) -> np.ndarray:
        """The most nats that so many trials can tell of the weights."""
        return self.parameters / 2 * (1 + np.log1p(self.curvature * trials / self.parameters))

    def at(self, trials: np.ndarray) -> np.ndarray:
        """The bound after so many trials."""
        return self.reward_range * np.sqrt(self.arms * trials * self.information(trials) / 2)


def regret_bound(plan: Plan) -> RegretBound | None:
    """The bound for these tasks, or None unless they meet its conditions.

    It needs tasks drawn from the prior of a logistic or softmax regression, feedback after
    every trial, and no costs. The features' size v is estimated from sampled rounds.
    """
    model = plan.environment.true_model
    if not isinstance(model, GLM) or plan.batch > 1 or plan.environment.trials > 1:
        return None
    if plan.costs is not None:
        return None
    if isinstance(family := model.family, Bernoulli) and family.logistic:
        family = Categorical((0, 1))
    if not isinstance(family, Categorical):
        return None
    count = len(family.values)
    between = family.joint_prior(model.prior).between
    bend = np.trace(between @ (np.eye(count - 1) - 1 / count)) / 2
    spec = plan.spec
    parameters = (spec.arms if model.per_arm else 1) * (count - 1) * spec.features
    size = float(_largest_prior_variance(model, plan.tasks))
    return RegretBound(spec.arms, parameters, float(np.ptp(family.values)), float(bend * size))


@quick_program
def _largest_prior_variance(model: GLM, tasks: Tasks) -> Array:
    """The mean over rounds of the largest xᵀ Σ x on offer."""

    def largest(run: Array) -> Array:
        features = tasks.round(run, tasks.task(run), jnp.zeros_like(run)).arms.features
        spread = jnp.asarray(model.prior.spread)
        scaled = features @ spread if spread.ndim == 2 else features * spread
        return (scaled**2).sum(1).max()

    return jax.lax.map(largest, jnp.arange(SAMPLED_ROUNDS)).mean()
