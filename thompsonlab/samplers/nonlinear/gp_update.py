"""One row's effect on a Gaussian process, between its refits."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import by_itself, put, ratio
from thompsonlab.models.regression.moment_matching import Match, conditioned
from thompsonlab.samplers.nonlinear.change_detection import click_evidence, real_evidence
from thompsonlab.samplers.nonlinear.gp_state import ProcessState

SETTLED_ROWS = 1000  # before so many, a wrong prediction is no sign of a change
DOUBT = 0.35  # sds by which a prediction may be too high, as the agent picks those that are high


def taking(state: ProcessState, raw: Feedback) -> ProcessState:
    """After one step of moment matching. The row is kept unclipped, as it may yet prove usual."""
    if state.extremes is not None:
        reward = ratio(raw.rewards, raw.trials)  # that of several trials is not lone: add it twice
        extremes = state.extremes.adding(reward, raw.trials > 0).adding(reward, raw.trials > 1)
        state = dataclasses.replace(state, extremes=extremes)
    row = Feedback(raw.arm, raw.features, state.clipped(raw.rewards, raw.trials), raw.trials)
    point = state.basis.quantiles(row.features)
    mean = state.mean[row.arm]
    root = by_itself(lambda roots, arm: roots[arm])(state.root, row.arm)  # copied once for all uses
    white = state.basis.white(point)
    design = state.basis.scaled(white)
    fitted, loading = state.level + design @ mean, root @ design
    gap = row.rewards - row.trials * state.mean_reward(fitted)
    surprise = gap / state.scales.unit / (1 if state.clicks else state.noise[row.arm])
    importance = state.importance(row.arm, surprise**2) + 1e-3
    basis, more = state.basis.adding(point, white, (row.trials > 0) * importance)
    # The weight of a new inducing row is still at its prior, so only its loading is added.
    loading += jnp.sqrt(state.spread[row.arm]) * (basis.scaled(more) - design)
    given = fitted, loading @ loading, row.rewards, row.trials
    match = Match(*(part[0] for part in state.match(row.arm, *(part[None] for part in given))))
    site = jnp.stack([*match.site(*given[:2]), match.slope**2])
    mean, root = conditioned(mean, root, loading, match)
    urgent = state.scales.outgrown(row.rewards, row.trials) & (not state.clicks)
    state = dataclasses.replace(
        state,
        rows=state.rows.adding(raw, urgent),
        basis=basis,
        trials=state.trials.at[row.arm].add(row.trials),
        mean=put(state.mean, row.arm, mean),
        root=put(state.root, row.arm, root),
        sites=put(state.sites, state.rows.size, site, state.rows.size < len(state.sites)),
    )
    return _watching(state, row, *given[:2])


def _watching(state: ProcessState, row: Feedback, mean: Array, variance: Array) -> ProcessState:
    """With the row's evidence of a change, given its predictor. A change makes a refit due."""
    if state.detector is None:
        return state
    settled = state.rows.size >= min(SETTLED_ROWS, len(state.sites))
    rewards, trials = settled * row.rewards, settled * row.trials
    low = mean - DOUBT * jnp.sqrt(variance)
    if state.clicks:
        evidence = click_evidence(low, mean, rewards, trials)
    else:
        reward = state.scales.standard(rewards, trials)
        evidence = real_evidence(low - reward, reward - mean, trials, state.scales.outlier_size)
    detector = state.detector.adding(row.arm, evidence, mean > state.level, rewards != 0)
    rows = state.rows._replace(due=jnp.where(detector.found, 0, state.rows.due))
    return dataclasses.replace(state, detector=detector, rows=rows)
