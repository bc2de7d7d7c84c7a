"""Learning a Gaussian process's basis from the rows so far, and fitting its weights again.

The fit is expectation propagation: each row has a Gaussian site, which later refits go on refining.
"""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.autoscaling import UNKNOWN_SPREAD
from thompsonlab.models.elementwise import put, ratio
from thompsonlab.models.families import Bernoulli
from thompsonlab.models.gaussian_prior import GaussianPrior
from thompsonlab.models.inducing_basis import INTERCEPT_SD, InducingBasis
from thompsonlab.models.quantiles import Quantiles
from thompsonlab.samplers.first_rows import CHUNK, FirstRows
from thompsonlab.samplers.moment_matching import Match, matched, solved

PROBES = 128  # rows on which each feature's effect is measured
FILLED = 0.8  # of the basis; the rest is for rows that surprise before the next refit
LEAST_RELEVANCE = 0.1  # of the usual, so that a feature can still prove itself
DAMPING = 0.7
AMPLITUDE_LOOKS, NOISE_LOOKS = 4, 3  # what the last amplitude, and all arms' noise, are worth
QUIETEST = 1e-3  # noise variance, in units of the rewards' own


class ProcessState(eqx.Module):
    """The predictor is `level` + basis · weights. A real reward is `zero` + `unit` times that.

    Attributes:
        mean, root: (blocks, size) and (blocks, size, size) The weights are `mean + noise @ root`.
        sites: (rows, 3) Each row's precision, its precision times mean, and its squared slope.
        noise: (blocks,) The variance of a real reward, in that unit.
        context: As in `Spec`.
    """

    rows: FirstRows
    basis: InducingBasis
    mean: Array
    root: Array
    sites: Array
    level: Array
    zero: Array
    unit: Array
    noise: Array
    context: int = eqx.field(static=True)
    clicks: bool = eqx.field(static=True)

    def match(
        self, block: Array, mean: Array, variance: Array, rewards: Array, trials: Array
    ) -> Match:
        """For rows of one block."""
        if self.clicks:
            return matched(Bernoulli(), mean, variance, rewards, trials)
        spread = self.noise[block] + trials * variance
        return Match(trials * (self.standard(rewards, trials) - mean) / spread, trials / spread)

    def standard(self, rewards: Array, trials: Array) -> Array:
        """Rows' mean rewards, in the predictor's unit. They are 0 until there is one."""
        known = (trials > 0) & (self.unit != UNKNOWN_SPREAD)
        return jnp.where(known, (ratio(rewards, trials) - self.zero) / self.unit, 0)


def refitted(state: ProcessState, length: Array | float) -> ProcessState:
    """With a new basis and weights. The kernel falls by e over `length` mean distances."""
    rows, size = state.rows, state.mean.shape[1]
    quantiles = Quantiles.of(rows.features, rows.size)
    basis = InducingBasis.empty(
        quantiles, _relevance(state, quantiles) / length, _amplitude(state), size
    )
    state = _levelled(state)
    importance = (state.sites[:, 0] + state.sites[:, 2] + 1e-6) * (rows.trials > 0)
    luck = np.random.default_rng(0).exponential(size=len(importance))
    _, picked = jax.lax.top_k(importance / luck, min(2 * size, len(importance)))
    basis = basis.chosen(quantiles(rows.features[picked]), importance[picked], int(FILLED * size))
    return _propagated(dataclasses.replace(state, basis=basis, rows=rows.refitted()))


def _relevance(state: ProcessState, quantiles: Quantiles) -> Array:
    """Each feature's, from its effect on the last fit. The mean distance between rows is then 1."""
    probes, old = state.rows.features[state.rows.spread_evenly(PROBES)], state.basis
    shuffle = np.random.default_rng(0).permutation(PROBES)
    points = old.quantiles(probes)
    effects = old.sensitivity(state.mean, points, points[shuffle])
    points = quantiles(probes)
    apart = jnp.abs(points - points[shuffle]).mean(0)
    # A feature that seldom varies has shown little, and keeps the usual relevance.
    own = ratio(effects, effects.sum()) * apart.sum()
    doubt = 4 / PROBES
    relevance = jnp.sqrt((own + doubt) / (apart + doubt))
    relevance = (1 - LEAST_RELEVANCE) * ratio(
        relevance * apart.sum(), relevance @ apart
    ) + LEAST_RELEVANCE
    return relevance / jnp.maximum(relevance @ apart, 0.1)


def _amplitude(state: ProcessState) -> Array:
    """MacKay's update: the weights' squares, over the number of them that the data have fixed.

    An arm that pays a fixed amount is flat beyond doubt, and would flatten all the others too.
    """
    squares, fixed = (state.mean[:, 1:] ** 2).sum(1), (1 - (state.root[..., 1:] ** 2).sum(1)).sum(1)
    counted = True if state.clicks else ~state.rows.constant()
    squares, fixed = squares.sum(where=counted), fixed.sum(where=counted)
    factor = (squares + AMPLITUDE_LOOKS) / (jnp.maximum(fixed, 0) + AMPLITUDE_LOOKS)
    return jnp.clip(state.basis.amplitude * jnp.clip(factor, 0.5, 2), 1e-3, 1e4)


def _levelled(state: ProcessState) -> ProcessState:
    rows = state.rows
    if state.clicks:
        rate = (rows.rewards.sum() + 0.5) / (rows.trials.sum() + 1)
        return dataclasses.replace(state, level=jax.scipy.special.logit(rate))
    zero, unit = rows.units()
    varied = rows.trials * ~rows.constant()[rows.block]
    others = rows._replace(rewards=rows.rewards * (varied > 0), trials=varied)
    unit = jnp.maximum(unit, (unit > 0) * others._replace(size=(varied > 0).sum()).units()[1])
    state = dataclasses.replace(state, zero=zero, unit=jnp.where(unit > 0, unit, UNKNOWN_SPREAD))
    precisions = rows.trials / state.noise[rows.block]
    shifts = precisions * state.standard(rows.rewards, rows.trials)
    return dataclasses.replace(
        state, sites=state.sites.at[:, :2].set(jnp.stack([precisions, shifts], 1))
    )


def _propagated(state: ProcessState) -> ProcessState:
    """Each block is fitted to its sites, the sites and the noise to that fit, and it to them."""
    rows, fold, size = state.rows, state.rows.by_block(), state.mean.shape[1]

    def expand(number: Array, design: Array) -> Array:
        chunk = jax.lax.dynamic_slice_in_dim(rows.features, number * CHUNK, CHUNK)
        return jax.lax.dynamic_update_slice_in_dim(design, state.basis(chunk), number * CHUNK, 0)

    design = jax.lax.fori_loop(
        0, -(-rows.size // CHUNK), expand, jnp.zeros((len(rows.trials), size))
    )

    def fit(block: Array, sites: Array) -> tuple[Array, Array]:
        def add(at: Array, real: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            (precisions, shifts), part = real * sites[at, :2].T, design[at]
            return sums[0] + (precisions * part.T) @ part, sums[1] + (
                shifts - precisions * state.level
            ) @ part

        return solved(*fold(block, add, (jnp.eye(size), jnp.zeros(size))))

    def refine(block: Array, now: ProcessState) -> ProcessState:
        mean, root = now.mean[block], now.root[block]

        def add(at: Array, real: Array, carried: tuple[Array, Array]) -> tuple[Array, Array]:
            sites, sums = carried
            (precisions, shifts), part = sites[at, :2].T, design[at]
            rewards, trials = rows.rewards[at], rows.trials[at]
            fitted, variance = now.level + part @ mean, ((part @ root.T) ** 2).sum(1)
            left = jnp.maximum(1 - precisions * variance, 1e-3)  # without the row's own site
            cavity = (fitted - variance * shifts) / left, variance / left
            match = now.match(block, *cavity, rewards, trials)
            new = jnp.stack([*match.site(*cavity), match.slope**2], 1)
            new = DAMPING * new + (1 - DAMPING) * sites[at]
            squares = trials * (now.standard(rewards, trials) - fitted) ** 2
            sites = sites.at[jnp.where(real, at, len(rows.trials))].set(new, mode="drop")
            return sites, sums + jnp.stack([squares, left]) @ real

        sites, (squares, freedom) = fold(block, add, (now.sites, jnp.zeros(2)))
        noise = (squares + NOISE_LOOKS / (1 + freedom / 30)) / (
            freedom + NOISE_LOOKS / (1 + freedom / 30)
        )
        noises = now.noise.at[block].set(jnp.maximum(noise, QUIETEST))
        return dataclasses.replace(now, sites=sites, noise=noises)

    def sweep(number: Array, now: ProcessState) -> ProcessState:
        block = number // 2
        mean, root = fit(block, now.sites)
        now = dataclasses.replace(
            now, mean=put(now.mean, block, mean), root=put(now.root, block, root)
        )
        now = jax.lax.fori_loop(0, 1 - number % 2, lambda _, now: refine(block, now), now)
        return now if now.clicks else _levelled(now)

    return jax.lax.fori_loop(0, 2 * len(state.mean), sweep, state)


def weights_prior(state: ProcessState) -> GaussianPrior:
    """That of a logistic regression on the basis, with the level in the intercept's mean."""
    mean = jnp.zeros(state.mean.shape[1]).at[0].set(state.level / INTERCEPT_SD)
    return eqx.tree_at(lambda prior: prior.location, GaussianPrior(), mean)
