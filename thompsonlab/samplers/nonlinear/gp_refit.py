"""Learning a Gaussian process's basis from the rows so far, and fitting its weights again.

The fit is expectation propagation: each row has a Gaussian site, which later refits go on refining.
"""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.elementwise import put, ratio
from thompsonlab.models.regression.dispersion import FADING_ROWS
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.inducing_basis import InducingBasis
from thompsonlab.models.regression.quantiles import Quantiles
from thompsonlab.samplers.gaussian import solved
from thompsonlab.samplers.nonlinear.extremes import Extremes
from thompsonlab.samplers.nonlinear.first_rows import CHUNK, FirstRows
from thompsonlab.samplers.nonlinear.gp_state import ProcessState
from thompsonlab.samplers.nonlinear.reward_scales import RewardScales

PROBES = 128  # rows on which each feature's effect is measured
FILLED = 0.8  # the share of the basis that a refit fills; later rows may take the rest
RELEVANCE_POWER = 0.62  # of a feature's squared effect
LEAST_RELEVANCE = 0.05  # of the usual, so that a feature can still prove itself
DAMPING = 0.7
AMPLITUDE_ROWS = 8  # for clicks, the weight of the last amplitude in the next, in rows
SPREAD_ROWS, NOISE_ROWS = 4, 3  # the pooled variance's weight in an arm's estimates, in rows
QUIETEST = 1e-6  # the least noise variance, as a share of the rewards' variance
AMPLITUDES = 1e-3, 1e4  # the least and the most
# Of a robust fit:
FEATURE_REACH = 1.0  # how far a feature's lone value may stretch its scale, in the others' range
WIDEST = 0.5  # the most amplitude for real rewards, as a share of their variance
FLAT_VARIANCE, FLAT_WORTH, SHARE_POWER = 0.04, 0.02, 4  # see `_worth`


def refitted(state: ProcessState, length: Array | float, robust: bool) -> ProcessState:
    """With a new basis and weights. The kernel falls by e over `length` mean distances."""
    rows, size = state.rows, state.mean.shape[1]
    quantiles = Quantiles.of(rows.features, rows.size)
    if robust:
        low, high = Extremes.of(rows.features, rows.size).limits(FEATURE_REACH, FEATURE_REACH)
        quantiles = Quantiles(quantiles.knots.clip(low[:, None], high[:, None]))
    clipped = rows._replace(rewards=state.clipped(rows.rewards, rows.trials))
    state = dataclasses.replace(state, rows=clipped)
    relevance = _relevance(state, quantiles) / length
    importance = state.importance(rows.block, state.sites[:, 0] + state.sites[:, 2])
    state = _relevelled(state) if state.clicks else _rescaled(state, robust)
    intercept, amplitude = state.basis.intercept, state.basis.amplitude
    basis = InducingBasis.empty(quantiles, relevance, intercept, amplitude, size)
    importance = (importance + 1e-6) * (rows.trials > 0)
    exponentials = np.random.default_rng(0).exponential(size=len(importance))
    _, picked = jax.lax.top_k(importance / exponentials, min(2 * size, len(importance)))
    basis = basis.chosen(quantiles(rows.features[picked]), importance[picked], int(FILLED * size))
    state = _propagated(dataclasses.replace(state, basis=basis))
    return dataclasses.replace(state, rows=rows.refitted())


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
    padding = 4 / PROBES
    relevance = ((own + padding) / (apart + padding)) ** RELEVANCE_POWER
    relevance = ratio(relevance * apart.sum(), relevance @ apart)
    relevance = (1 - LEAST_RELEVANCE) * relevance + LEAST_RELEVANCE
    return relevance / jnp.maximum(relevance @ apart, 0.1)


def _evidence(state: ProcessState) -> tuple[Array, Array]:
    """Each block's squared weights, and the number of them that the data have fixed.

    MacKay's update of the weights' prior variance is the one over the other.
    """
    fixed = 1 - (state.root[..., 1:] ** 2).sum(1) / state.spread[:, None]
    return (state.mean[:, 1:] ** 2).sum(1), jnp.maximum(fixed.sum(1), 0)


def _relevelled(state: ProcessState) -> ProcessState:
    """For clicks: the state with a new mean logit, and a new amplitude that all arms share."""
    squares, fixed = (part.sum() + AMPLITUDE_ROWS for part in _evidence(state))
    amplitude = jnp.clip(state.basis.amplitude * jnp.clip(squares / fixed, 0.5, 2), *AMPLITUDES)
    rate = (state.rows.rewards.sum() + 0.5) / (state.rows.trials.sum() + 1)
    basis = state.basis._replace(amplitude=amplitude)
    return dataclasses.replace(state, basis=basis, level=jax.scipy.special.logit(rate))


def _rescaled(state: ProcessState, robust: bool) -> ProcessState:
    """For real rewards: new scales, and each arm's amplitude, shrunk to the rewards' variance.

    Shrunk towards its last value or the other arms', that of a seldom tried arm would dwindle away.
    Where only some users' rewards are noisy, one with no bound grows until it fits their noise.
    What was learned in a much smaller unit says nothing of the rewards that outgrew it.
    """
    (squares, fixed), scales = _evidence(state), RewardScales.of(state.rows)
    most = WIDEST if robust else AMPLITUDES[1]
    own = jnp.minimum((squares + SPREAD_ROWS) / (fixed + SPREAD_ROWS), most)
    kept = jnp.minimum((2 * state.scales.unit / scales.unit) ** 2, 1)
    spread, noise = (kept * each + 1 - kept for each in (own, state.noise))
    worth = _worth(state.rows, scales) if robust else None
    state = dataclasses.replace(state, scales=scales, spread=spread, noise=noise, worth=worth)
    return _with_normal_sites(state)


def _worth(rows: FirstRows, scales: RewardScales) -> Array:
    """(blocks,) From `FLAT_WORTH` for one whose rewards have hardly varied, up to 1.

    An arm that pays seldom and much looks just so until it first pays. Halfway lies one that has
    shown `FLAT_VARIANCE` of all the rewards' variance. One that is played nearly as much as any
    counts in full: it needs no more trials, and doubts of it would only push users to worse arms.
    """

    def mean(values: Array) -> Array:
        columns = jnp.stack([values, jnp.ones_like(values)], 1) * (rows.trials > 0)[:, None]
        return ratio(*jax.ops.segment_sum(columns, rows.block, len(rows.counts)).T)

    rewards = scales.standard(rows.rewards, rows.trials)
    variances = mean(rows.trials * (rewards - mean(rewards)[rows.block]) ** 2)
    worth = FLAT_WORTH ** (1 / (1 + (variances / FLAT_VARIANCE) ** 2))
    return jnp.maximum(worth, ratio(rows.counts, rows.counts.max()) ** SHARE_POWER)


def _with_normal_sites(state: ProcessState) -> ProcessState:
    rows = state.rows
    precisions = rows.trials / state.noise[rows.block]
    shifts = precisions * state.scales.standard(rows.rewards, rows.trials)
    sites = state.sites.at[:, :2].set(jnp.stack([precisions, shifts], 1))
    return dataclasses.replace(state, sites=sites)


def _propagated(state: ProcessState) -> ProcessState:
    """One pass of expectation propagation: fit each block, update its sites and noise, refit."""
    rows, fold, size = state.rows, state.rows.by_block(), state.mean.shape[1]

    def expand(number: Array, design: Array) -> Array:
        chunk = jax.lax.dynamic_slice_in_dim(rows.features, number * CHUNK, CHUNK)
        return jax.lax.dynamic_update_slice_in_dim(design, state.basis(chunk), number * CHUNK, 0)

    chunks = -(-rows.size // CHUNK)
    design = jax.lax.fori_loop(0, chunks, expand, jnp.zeros((len(rows.trials), size)))

    def fit(block: Array, sites: Array) -> tuple[Array, Array]:
        def add(at: Array, real: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            (precisions, shifts), part = real * sites[at, :2].T, design[at]
            centred = shifts - precisions * state.level
            return sums[0] + (precisions * part.T) @ part, sums[1] + centred @ part

        prior = jnp.diag(jnp.full(size, 1 / state.spread[block]).at[0].set(1))
        return solved(*fold(block, add, (prior, jnp.zeros(size))))

    def refine(block: Array, now: ProcessState, mean: Array, root: Array) -> ProcessState:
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
            squares = trials * (now.scales.standard(rewards, trials) - fitted) ** 2
            sites = sites.at[jnp.where(real, at, len(rows.trials))].set(new, mode="drop")
            return sites, sums + jnp.stack([squares, left]) @ real

        sites, (squares, freedom) = fold(block, add, (now.sites, jnp.zeros(2)))
        prior_rows = NOISE_ROWS / (1 + freedom / FADING_ROWS)
        noise = (squares + prior_rows) / (freedom + prior_rows)
        noises = now.noise.at[block].set(jnp.maximum(noise, QUIETEST))
        now = dataclasses.replace(now, sites=sites, noise=noises)
        return now if now.clicks else _with_normal_sites(now)

    def sweep(number: Array, now: ProcessState) -> ProcessState:
        """Each block takes two sweeps, so the fit compiles once. Only the first updates sites."""
        block = number // 2
        mean, root = fit(block, now.sites)
        times = 1 - number % 2
        now = jax.lax.fori_loop(0, times, lambda _, now: refine(block, now, mean, root), now)
        means, roots = put(now.mean, block, mean), put(now.root, block, root)
        return dataclasses.replace(now, mean=means, root=roots)

    return jax.lax.fori_loop(0, 2 * len(state.mean), sweep, state)


def weights_prior(state: ProcessState) -> GaussianPrior:
    """That of a logistic regression on the basis, with the level in the intercept's mean."""
    mean = jnp.zeros(state.mean.shape[1]).at[0].set(state.level / state.basis.intercept)
    return eqx.tree_at(lambda prior: prior.location, GaussianPrior(), mean)
