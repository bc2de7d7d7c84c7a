"""The data as any other sampler can take them: as if every visit were a first one, in the first
position and a usual period, and all rewards had come. Counts stay whole numbers.
"""

from typing import NamedTuple

import numpy as np

from thompsonlab.models.observation.rows import ARM, FEATURES, SQUARES, TIME, TOTAL
from thompsonlab.samplers.mixed.fitting import MixedFit
from thompsonlab.samplers.streaming.revenue import ORDER_ROWS, ORDER_VARIANCE


class Adjusted(NamedTuple):
    """(rows, ...) Feedback. `scatter` and `orders` are as in `Feedback`; `features` are raw."""

    arm: np.ndarray
    rewards: np.ndarray
    trials: np.ndarray
    scatter: np.ndarray
    features: np.ndarray
    times: np.ndarray
    orders: np.ndarray


def is_plain(fit: MixedFit) -> bool:
    """Whether the fit adjusts nothing."""
    design = fit.model.design
    adjusts = fit.model.exposure.waiting or design.wild.any() or not design.weights.all()
    return not (adjusts or design.effects.shape[1])


def adjusted_totals(fit: MixedFit) -> Adjusted:
    """A row for each arm of a model with no features.

    Its trials are those that would tell as much of the arm's lead over the others. So they are
    fewer where periods or positions are hard to tell from arms.
    """
    model, rows, structure = fit.model, fit.rows, fit.model.ledger.structure
    exposed, reference = model.exposure.trials * rows.multiplier, fit.reference()
    totals = model.totals + exposed * (reference - rows.base)
    if model.link != "identity":
        totals, exposed = model.totals, exposed * rows.base / np.maximum(reference, 1e-300)
    rewards, trials = model.by_arm(totals, exposed).T
    precision, coupling = fit.solution.root[:, 0, 0] ** -2, fit.solution.coupling[:, 0]
    shares = precision / precision.sum()
    shared = ((coupling - shares @ coupling) ** 2).sum(1) / np.maximum(1 - shares, 1e-9)
    means, kept = rewards / np.maximum(trials, 1e-9), trials / (1 + precision * shared)
    if structure.outcome in ("binary", "count"):
        rewards = np.round(np.maximum(means * kept, 0))
        kept = np.where(rewards > 0, rewards / np.maximum(means, 1e-300), kept)
        trials = np.maximum(
            np.round(kept), rewards if structure.outcome == "binary" else rewards > 0
        )
    else:
        trials = np.round(kept)
        rewards = trials * (means.clip(0, 1) if structure.outcome == "unit" else means)
    variances = model.by_arm(model.squares(rows.mean), model.observations * rows.variance).T
    usual = {"logit": means * (1 - means), "log": means, "identity": 1}[model.link]
    scatter = np.maximum(usual * variances[0] / np.maximum(variances[1], 1e-300) * (trials - 1), 0)
    known = model.by_arm(model.exposure.trials - model.observations)[:, 0] < 1e-6
    arm, now = np.flatnonzero(trials > 0), np.full(model.arms, model.ledger.now)
    parts = rewards, trials, np.where(known, scatter, -1), np.zeros((model.arms, 0)), now
    return Adjusted(arm, *(part[arm] for part in (*parts, np.ones(model.arms))))


def with_order_values(totals: Adjusted, values: MixedFit) -> Adjusted:
    """Totals of revenue, from those of orders and the fit to the orders' values."""
    model, orders = values.model, totals.rewards
    counts, sums = model.by_arm(model.exposure.trials, model.totals).T
    means = np.where(counts > 1e-9, sums / np.maximum(counts, 1e-9), model.mean)
    squares = model.squares(means[model.design.arm])
    within, observed = model.by_arm(squares, model.observations)[totals.arm].T
    means, revenue = means[totals.arm], orders * means[totals.arm]
    # Totals with no squares tell little of how orders vary, so the prior on that counts as well.
    prior = ORDER_ROWS * (counts[totals.arm] - observed > 1e-6)
    squares, free = within.clip(0) + prior * ORDER_VARIANCE * means**2, (observed - 1).clip(0)
    scatter = squares / (free + prior).clip(1) * (orders - 1).clip(0)
    scatter += revenue**2 * (1 / orders.clip(1) - 1 / totals.trials)
    return totals._replace(rewards=revenue, scatter=scatter, orders=orders)


def adjusted_rows(fit: MixedFit, rng: np.random.Generator, leaving: np.ndarray | None) -> Adjusted:
    """The recent rows, with a visit's failure dropped or repeated by how much it was exposed.

    It is an approximation, as the exposures are taken for known. Rows that are `leaving` will not
    be seen again, so they count as mature, and their late rewards come as rows of their own.
    """
    model, design, rows, ledger = fit.model, fit.model.design, fit.rows, fit.model.ledger
    at = np.argsort(design.source)[len(ledger.merged) :]
    recent = ledger.recent if leaving is None else ledger.recent[leaving]
    at, binary = at if leaving is None else at[leaving], ledger.structure.outcome == "binary"
    multiplier = rows.multiplier / (1 if leaving is None else model.exposure.maturity)
    trials, multiplier, base = model.exposure.trials[at], multiplier[at], rows.base[at]
    totals, reference = _refunded(design.rows[at], trials), fit.reference()[at]
    trials = np.where(totals != 0, np.maximum(trials, 1), np.maximum(trials, 0))
    exposure = multiplier * (
        1 if model.link == "identity" else base / np.maximum(reference, 1e-300)
    )
    if binary:
        kept = exposure * (1 - reference) / np.maximum(1 - exposure * reference, 0.05)
        expected = np.maximum(trials - totals, 0) * kept
    else:
        shift = trials * (reference - base) * (model.link == "identity")
        totals, expected = totals / np.maximum(exposure, 1e-9) + shift, trials * exposure.clip(0, 1)
    order, counts = np.argsort(recent[:, ARM], kind="stable"), np.zeros(len(at))
    counted = design.weights[at] > 0
    counts[order] = np.diff(
        np.floor((expected * counted)[order].cumsum() + rng.random()), prepend=0
    )
    scatter = np.full(len(at), -1.0)
    if binary:
        totals, counts = totals * counted, counts + totals * counted
    else:
        origin, many = ledger.origin or 0, np.maximum(trials, 1)
        within = design.rows[at, SQUARES] - many * (design.rows[at, TOTAL] / many - origin) ** 2
        known = (model.observations[at] > 1) & (counts > 1)
        scatter[known], totals = (within.clip(0) * counts / many)[known], totals * counts / many
        if ledger.structure.outcome != "real":
            whole = ledger.structure.outcome == "count"
            totals = np.floor(totals + rng.random(len(at))) if whole else totals.clip(0, counts)
    # A single visit that counts twice is two rows, for samplers that read one outcome at a time.
    repeats = np.where(trials == 1, counts, counts > 0).astype(int)
    features = design.extremes.tamed(np.column_stack([totals, recent[:, FEATURES]]))[0][:, 1:]
    each = np.maximum(repeats, 1)
    parts = recent[:, ARM].astype(int), totals / each, counts / each, scatter, features
    parts += recent[:, TIME], np.ones(len(at))  # type: ignore[assignment]
    return Adjusted(*(part.repeat(repeats, 0) for part in parts))


def _refunded(rows: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The totals. A refund for a visit that has left is taken from the arm's latest rewards."""
    totals = rows[:, TOTAL].copy()
    for row in np.flatnonzero((trials <= 0) & (totals < 0)):
        own = np.flatnonzero((rows[:, ARM] == rows[row, ARM]) & (totals > 0))[::-1]
        totals[own] = np.minimum(totals[own], (totals[own].cumsum() + totals[row]).clip(0))
        totals[row] = 0
    return totals
