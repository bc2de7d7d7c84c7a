"""Simulation-based calibration (Talts and others 2018).

Draw parameters from the prior and rewards from them. Under an exact sampler the truth is then one
more posterior draw, so its rank among the draws is uniform.
"""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.chains import walk
from thompsonlab.evaluation.quality.gaps import FALSE_ALARM
from thompsonlab.evaluation.quality.problem import Problem, in_full_precision
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.density import Density
from thompsonlab.runtime.programs import program
from thompsonlab.samplers.base import ParameterSampler, Sampler

SIMULATIONS = 200
MOST_ROWS = 64  # enough to move the posterior; fewer also leave a wrong prior in plain sight
DRAWS, THINNING, WARM_UP_DRAWS = 9, 12, 5


class Ranks(NamedTuple):
    """One sampler's simulation-based calibration.

    Attributes:
        ranks: (simulations, quantities) How many of its `DRAWS` draws fell below the truth.
        names: Of the quantities.
        false_alarm: How often an exact sampler leaves the band.
    """

    ranks: np.ndarray
    names: Sequence[str]
    false_alarm: float = FALSE_ALARM

    @property
    def levels(self) -> np.ndarray:
        """The uniform distribution function at each rank but the last."""
        return np.arange(1, DRAWS + 1) / (DRAWS + 1)

    @property
    def ecdf(self) -> np.ndarray:
        """(quantities, levels) The share of ranks up to each."""
        return (self.ranks[..., None] <= np.arange(DRAWS)).mean(0)

    @property
    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Simultaneous lower and upper limits for an exact sampler's ECDFs."""
        count, confidence = len(self.ranks), 1 - self.false_alarm / self.ecdf.size
        low, high = scipy.stats.binom.interval(confidence, count, self.levels)
        return low / count, high / count

    @property
    def worst(self) -> int:
        """The quantity that goes furthest towards the band's edge, or past it."""
        (low, high), error = self.band, self.ecdf - self.levels
        room = np.where(error > 0, high - self.levels, low - self.levels)
        return int((error / room).max(1).argmax())

    @property
    def calibrated(self) -> bool:
        """Whether every quantity's ECDF stays within the band."""
        low, high = self.band
        return bool(((self.ecdf >= low) & (self.ecdf <= high)).all())


def require_prior(problem: Problem) -> None:
    """Refuse a problem that cannot simulate data of its own."""
    if isinstance(problem.model, Density) or not getattr(problem.model, "proper", True):
        raise InputError(
            "Calibration needs a table or a built-in problem, and a prior that is not flat and has "
            "no factor; leave it out."
        )


def simulate_ranks(
    sampler: Sampler, problem: Problem, key: Array, simulations: int = SIMULATIONS
) -> Ranks:
    """Rank the truth in data sets simulated on some of the problem's rows."""
    count = min(MOST_ROWS, len(problem.rows.trials))
    spread = np.linspace(0, len(problem.rows.trials) - 1, count, dtype=int)
    rows = jax.tree.map(lambda part: part[spread], problem.rows)
    spec = Spec(**{**vars(problem.spec), "capacity": count})
    keys = jax.random.split(key, simulations)
    ranks = np.asarray(_ranks(in_full_precision(sampler), problem.model, spec, rows, keys))
    if isinstance(sampler, ParameterSampler):
        return Ranks(ranks, [*problem.parameter_names, "the log likelihood"])
    return Ranks(ranks, problem.names)


@program
def _ranks(sampler: Sampler, model: Model, spec: Spec, rows: Feedback, keys: Array) -> Array:
    def one(key: Array) -> Array:
        truth_key, reward_key, init_key, walk_key = jax.random.split(key, 4)
        truth = model.sample_prior(truth_key, spec)
        rewards = model.sample_reward(reward_key, truth, rows)
        data = eqx.tree_at(lambda part: part.rewards, rows, rewards).cleaned()
        state = sampler.observe(sampler.init(init_key, spec), data)
        size = WARM_UP_DRAWS + DRAWS
        draws = walk(sampler, walk_key, state, spec, size, size * THINNING, THINNING)[1][0][-DRAWS:]
        if not isinstance(sampler, ParameterSampler):
            arms = Arms(jnp.zeros((spec.arms, spec.features)), jnp.ones(spec.arms, bool))
            return (draws < model.mean_reward(truth, arms)).sum(0)

        # Ranks of parameters alone would pass a sampler that ignored the data (Modrák and others).
        def with_likelihood(flat: Array) -> Array:
            return jnp.append(flat, model.log_likelihood(flat.reshape(truth.shape), data).sum())

        return (jax.vmap(with_likelihood)(draws) < with_likelihood(truth.ravel())).sum(0)

    return jax.vmap(one)(keys)
