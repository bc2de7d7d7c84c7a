"""Bounded memory: old visits become one row for each arm, period, position and class of visit.

Such a row holds its visits' counts and mean features, and an offset that keeps its fitted total.
So it still follows any later change in what is known of periods, positions and delays. How the
features vary within it goes into the ledger's `Scatter`, which is an approximation.
"""

import numpy as np

from thompsonlab.models.observation.periods import MOST_PERIODS, neighbours_joined
from thompsonlab.models.observation.rows import (
    ARM,
    FEATURES,
    ID,
    OFFSET,
    OPENED,
    POSITION,
    RECORDED,
    SQUARES,
    SUMS,
    TIME,
    VISIT,
    remembered,
    residual_squares,
    summed,
)
from thompsonlab.samplers.mixed.algebra import by_arm
from thompsonlab.samplers.mixed.design import checked_values
from thompsonlab.samplers.mixed.fitting import MixedFit, score_products
from thompsonlab.samplers.mixed.ledger import Ledger, Scatter
from thompsonlab.samplers.mixed.regression import linked

MOST_CELLS = 2**15  # periods times arms


def merged(fit: MixedFit, leaving: np.ndarray) -> Ledger:
    """The fit's ledger, with the recent rows of this mask merged."""
    model, design, ledger = fit.model, fit.model.design, fit.model.ledger
    structure, chosen = (
        ledger.structure,
        np.r_[np.ones(len(ledger.merged), bool), leaving][design.source],
    )
    rows, arm, (trials, *_) = design.rows[chosen], design.arm[chosen], model.exposure
    visits = np.abs(rows[:, OPENED] + rows[:, RECORDED]) + 1e-9
    if structure.half_life is not None:
        rows[:, TIME] = np.minimum(rows[:, TIME], ledger.now)
    weights = remembered(rows[:, TIME], ledger.now, structure.half_life) * visits
    period, spans, shifts = _periods(fit, chosen, rows[:, TIME], weights)
    keys = np.column_stack([arm, period, rows[:, POSITION], rows[:, VISIT]]).astype(int)
    numbered = np.ravel_multi_index(keys.T, keys.max(0) + 1)  # type: ignore[arg-type]
    _, first, cell = np.unique(numbered, return_index=True, return_inverse=True)
    cells = np.zeros((len(first), FEATURES.start + structure.size))
    cells[:, [ARM, POSITION, VISIT]], cells[:, ID] = rows[first][:, [ARM, POSITION, VISIT]], np.nan

    def mean(values: np.ndarray, by: np.ndarray) -> np.ndarray:
        sums = summed(cell, by[:, None] * np.column_stack([values, np.ones(len(by))]), len(first))
        return sums[:, :-1] / sums[:, -1:]

    # Counts are kept as they are remembered at their row's time.
    cells[:, TIME] = mean(rows[:, TIME], visits)[:, 0].clip(*spans[period[first]].T)
    if structure.half_life is not None:
        np.maximum.at(cells[:, TIME], cell, rows[:, TIME])
    kept = remembered(rows[:, TIME], cells[cell, TIME], structure.half_life) * np.ones(len(rows))
    cells[:, SUMS] = summed(cell, kept[:, None] * rows[:, SUMS], len(first))
    information = np.maximum(model.information(fit.rows)[chosen], 0)
    least = 1e-12 * visits * (information.sum() / visits.sum() or 1)
    centres = mean(design.products[chosen], information + least)
    cells[:, FEATURES.start + design.columns] = centres
    exposed = kept * (np.maximum(trials * fit.rows.multiplier, 0)[chosen] + 1e-12 * visits) + 1e-300
    base, count = mean(fit.rows.base[chosen], exposed)[:, 0], fit.own.shape[1]
    centre = (centres[:, -count:] * fit.own[arm[first]]).sum(1) + shifts[period[first]]
    centre += centres[:, centres.shape[1] - model.shared :] @ fit.others[: model.shared]
    if structure.size > 1 or design.levels:
        cells[:, OFFSET] = linked(model.link, base) - centre
    if structure.outcome != "binary":  # what the features and periods explained is no noise
        counted = np.bincount(cell, kept * trials[chosen])
        share = mean(fit.rows.multiplier[chosen], kept * (np.abs(trials[chosen]) + 1e-9) + 1e-300)
        squares = np.bincount(cell, kept * model.squares(fit.rows.mean)[chosen])
        squares -= residual_squares(cells, counted, share[:, 0] * base, ledger.origin or 0)
        cells[:, SQUARES] += squares
    gaps = design.products[chosen] - centres[cell]
    return ledger._replace(
        recent=ledger.recent[~leaving],
        merged=cells,
        spans=spans,
        units=design.units,
        curves=design.curves,
        score_products=None if structure.outcome == "binary" else score_products(fit, chosen),
        extremes=ledger.extremes.adding(checked_values(ledger, ledger.recent[leaving])),
        scatter=_scatter(fit, chosen, gaps) if structure.size > 1 else None,
    )


def _periods(
    fit: MixedFit, chosen: np.ndarray, times: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen rows' periods once they are few enough, and each one's span and level."""
    design, arms = fit.model.design, fit.model.arms
    used, period = np.unique(design.period[chosen], return_inverse=True)
    table = np.bincount(period * arms + design.arm[chosen], weights, len(used) * arms)
    most = min(max(MOST_CELLS // arms, 8), MOST_PERIODS)
    longer = neighbours_joined(table.reshape(len(used), arms), most)
    spans = np.tile([np.inf, -np.inf], (longer[-1] + 1, 1))
    # A row that was merged before stands for all times of its period, where rewards may yet fall.
    old = design.source[chosen] < len(fit.model.ledger.merged)
    first, last = np.where(old, design.spans[used[period]].T, times)
    np.minimum.at(spans[:, 0], longer[period], first)
    np.maximum.at(spans[:, 1], longer[period], last)
    if not design.levels:
        return longer[period], spans, np.zeros(len(spans))
    groups = np.full(design.levels, len(spans))
    groups[used] = longer
    return longer[period], spans, fit.usual_level(groups)[0]


def _scatter(fit: MixedFit, chosen: np.ndarray, gaps: np.ndarray) -> Scatter:
    """The ledger's scatter, with that of the chosen rows' features about their new means."""
    model, rows, structure = fit.model, fit.rows, fit.model.ledger.structure
    design, arm, size = model.design, model.design.arm[chosen], structure.size
    own, shared = gaps[:, -fit.own.shape[1] :], gaps[:, gaps.shape[1] - model.shared :]
    moved = np.einsum("ij,ij->i", own, fit.own[arm]) + shared @ fit.others[: model.shared]
    score, information = (rows.precision * rows.slope)[chosen], model.information(rows)[chosen]
    # Totals are measured from the mean of all, which cancels, so that they keep their digits.
    usual = (
        (model.exposure.trials * rows.multiplier)[chosen] * model.mean * (model.link == "identity")
    )
    expected = score * ((model.exposure.trials * rows.mean)[chosen] - usual) - information * moved
    right = np.column_stack(
        [score * (model.totals[chosen] - usual), expected, information[:, None] * gaps]
    )
    mine, ours = by_arm(arm, own, right, model.arms), shared.T @ right
    shapes: list[tuple[int, ...]] = [(model.arms, structure.own)] * 2 + [
        (model.arms, structure.own, size)
    ]
    shapes += [(structure.shared,)] * 2 + [(structure.shared,) * 2, (2,)]
    scatter = model.scatter(rows, fit.noise.values) or Scatter(*map(np.zeros, shapes))
    mine_at = model.own_places
    ours_at = model.shared_columns - (size - structure.shared)
    scatter.own_observed[:, mine_at] += mine[..., 0]
    scatter.own_expected[:, mine_at] += mine[..., 1]
    scatter.own_information[:, mine_at[:, None], design.columns] += mine[..., 2:]
    scatter.observed[ours_at] += ours[:, 0]
    scatter.expected[ours_at] += ours[:, 1]
    scatter.information[np.ix_(ours_at, ours_at)] += ours[:, ours.shape[1] - model.shared :]
    return scatter._replace(sums=model.extents(rows, fit.noise.values)[:, chosen].sum(1))
