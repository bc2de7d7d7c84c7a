"""From a ledger to a regression: standard units, and a column for each period and position."""

from typing import NamedTuple, Self

import numpy as np

from thompsonlab.models.observation.curves import on_curves, with_new_curves, with_new_steps
from thompsonlab.models.observation.outliers import UsualRange
from thompsonlab.models.observation.periods import periods_of
from thompsonlab.models.observation.returning import counted_classes
from thompsonlab.models.observation.rows import (
    ARM,
    CLOSED,
    FAR_PAST,
    FEATURES,
    ID,
    OPENED,
    POSITION,
    RECORDED,
    SQUARES,
    TIME,
    TOTAL,
    VISIT,
    remembered,
    summed,
)
from thompsonlab.samplers.mixed.ledger import Ledger


class MixedDesign(NamedTuple):
    """The merged rows and the recent ones together, sorted by arm.

    Attributes:
        rows: Their columns up to the features, with wild values tamed.
        source: Each one's place among the merged rows, followed by the recent ones.
        products: (rows, any) The `curves`, and the products of the features that have varied.
        item_columns, user_columns, columns: Which features, and which columns, those are.
        period, spans: Each row's period, and each period's first and last time.
        levels: How many periods have a level of their own: none, or all.
        positions, classes: The distinct ones. All but the first multiply a row's mean.
        effects: (rows, any) Indicators of the periods, and of those positions and classes.
        weights: How much of each row is remembered.
        ages: In the ledger's time. Negative if no report could have come yet.
        wild: (recent rows, 1 + features) Which rewards and features were tamed.
        unvisited: How many periods of an arm had more rewards than their visits allow.
    """

    rows: np.ndarray
    source: np.ndarray
    arm: np.ndarray
    products: np.ndarray
    item_columns: np.ndarray
    user_columns: np.ndarray
    columns: np.ndarray
    curves: np.ndarray
    units: np.ndarray
    extremes: UsualRange
    period: np.ndarray
    spans: np.ndarray
    levels: int
    positions: np.ndarray
    classes: np.ndarray
    effects: np.ndarray
    weights: np.ndarray
    ages: np.ndarray
    wild: np.ndarray
    unvisited: int

    @classmethod
    def of(cls, ledger: Ledger, items: np.ndarray) -> Self:
        """`items` holds the present arms' features, which count towards their units."""
        structure, split = ledger.structure, ledger.structure.items - 1
        recent, extremes, wild = _tamed(ledger)
        units = _units(ledger, recent, items)
        varied = np.flatnonzero(units[1])
        item_columns = np.append(varied[varied < split], split)
        user_columns = np.append(varied[varied >= split] - split, structure.users - 1)
        columns = (
            structure.curves + (item_columns[:, None] * structure.users + user_columns).ravel()
        )
        rows = np.concatenate([ledger.merged[:, : FEATURES.start], recent[:, : FEATURES.start]])
        source = np.argsort(rows[:, ARM], kind="stable")
        rows, products, curves = rows[source], np.ones((len(rows), 1)), ledger.curves
        if len(varied):
            raw = (recent[:, FEATURES.start + varied] - units[0, varied]) / units[1, varied]
            raw, first = np.where(raw == raw, raw, 0), len(item_columns) - 1
            users, trials = raw[:, first:], recent[:, OPENED] + recent[:, RECORDED]
            curves = with_new_curves(curves, structure.curves, user_columns[:-1], users, trials)
            history = recent[:, ARM].astype(int), recent[:, RECORDED]
            curves = with_new_steps(curves, structure.curves, user_columns[:-1], users, *history)
            columns = np.r_[: len(curves), columns]
            products = np.hstack([on_curves(curves, users, user_columns), _crossed(raw, first)])
            products = np.vstack([ledger.merged[:, FEATURES.start + columns], products])[source]
        arm, visits = rows[:, ARM].astype(int), rows[:, OPENED] + rows[:, RECORDED]
        period, spans = periods_of(rows[:, TIME], visits, ledger.spans, arm * ledger.timed)
        levels = len(spans) if ledger.timed and structure.periods and len(spans) > 1 else 0
        weights = remembered(rows[:, TIME], ledger.now, structure.half_life) * np.ones(len(rows))
        unvisited = _within_visits(ledger, rows, arm * levels + period if levels else arm, weights)
        if rows[:, VISIT].any():
            paid = weights * _conversions(ledger, rows, visits)
            weights *= counted_classes(rows[:, VISIT].astype(int), weights * visits, paid)
        positions, classes = np.unique(rows[:, POSITION]), np.unique(rows[weights > 0, VISIT])
        indicators = (period, np.arange(levels)), (rows[:, POSITION], positions[1:])
        indicators += ((rows[:, VISIT], classes[1:]),)  # type: ignore[assignment]
        effects = np.hstack([of[:, None] == each for of, each in indicators], dtype=float)
        ages, unheard = ledger.reports.ages(rows[:, TIME], ledger.now), rows[:, TIME] >= ledger.now
        ages[unheard & (ledger.reports.heard < ledger.now) & (rows[:, RECORDED] == 0)] = -1
        ages[rows[:, TIME] < FAR_PAST / 1e3] = np.inf
        features = products, item_columns, user_columns, columns, curves, units, extremes
        timing = period, spans, levels, positions, classes, effects, weights, ages
        return cls._make((rows, source, arm, *features, *timing, wild, unvisited))


def checked_values(ledger: Ledger, rows: np.ndarray) -> np.ndarray:
    """(rows, 1 + features) Each one's mean reward, if it could be wild, and its raw features."""
    reported = rows[:, CLOSED] + rows[:, RECORDED]
    bounded = ledger.structure.link == "logit"
    means = rows[:, TOTAL] / np.maximum(reported, 1)
    # A total in no trials may be of any number of orders, but a decision's late reward is one.
    is_value = ((reported > 0) | (rows[:, TOTAL] > 0) & ~np.isnan(rows[:, ID])) & (not bounded)
    return np.column_stack([np.where(is_value, means, np.nan), rows[:, FEATURES]])


def _tamed(ledger: Ledger) -> tuple[np.ndarray, UsualRange, np.ndarray]:
    recent = ledger.recent
    if ledger.structure.size == 1 and ledger.structure.link == "logit":
        return recent, ledger.extremes, np.zeros((len(recent), 1), bool)
    extremes = ledger.extremes.adding(values := checked_values(ledger, recent))
    values, wild = extremes.tamed(values)
    if wild.any():
        recent, own = recent.copy(), wild[:, 0]
        trials = np.maximum(recent[own, CLOSED] + recent[own, RECORDED], 1)
        recent[:, FEATURES], recent[own, TOTAL] = values[:, 1:], trials * values[own, 0]
        recent[own, SQUARES] = trials * (values[own, 0] - (ledger.origin or 0)) ** 2
    return recent, extremes, wild


def _units(ledger: Ledger, recent: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Centres and widths, as `RunningMoments.scale` gives them. Those of merged rows stay."""
    units, split = ledger.units.copy(), items.shape[1] - 1
    if not len(free := np.flatnonzero(units[1] == 0)):
        return units
    arms = np.full((len(items) if split else 0, units.shape[1]), np.nan)
    arms[:, :split] = items[: len(arms), :-1]
    values = np.vstack([recent[:, FEATURES], arms, units[:1]])[:, free].T.copy()
    low, high = np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)
    units[0, free] = np.where(np.isnan(units[0, free]), low, units[0, free])
    if (varied := high > low).any():
        values, low, high, free = values[varied], low[varied], high[varied], free[varied]
        trials = np.maximum(recent[:, OPENED] + recent[:, RECORDED], 1)
        weights = np.r_[trials, np.full(len(arms), 1 + trials.sum() / len(items)), 1]
        known, shares = values == values, (values - low[:, None]) / (high - low)[:, None]
        shares[~known] = 0
        mean, square = (part @ weights / (known @ weights) for part in (shares, shares**2))
        filled = np.clip((square - mean**2) / (mean * (1 - mean)), 1e-6, 1)
        fixed = ledger.units[0, free]
        units[0, free] = np.where(np.isnan(fixed), low + mean * (high - low), fixed)
        units[1, free] = (high - low) * np.sqrt(filled)
    return units


def _crossed(raw: np.ndarray, split: int) -> np.ndarray:
    ones = np.ones((len(raw), 1))
    users = np.hstack([raw[:, split:], ones])
    if not split:
        return users
    products = np.hstack([raw[:, :split], ones])[:, :, None] * users[:, None]
    return products.reshape(len(raw), (split + 1) * users.shape[1])


def _within_visits(ledger: Ledger, rows: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> int:
    """Cut each cell's total to what its visits could have paid, and count the cells so cut."""
    apart = (rows[:, TOTAL] != 0) & (rows[:, OPENED] + rows[:, RECORDED] == 0)
    least = -np.inf if ledger.structure.outcome == "real" else 0
    if not (ledger.reports.late_totals or apart.any() or (rows[:, TOTAL] < least).any()):
        return 0
    distinct, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    both = np.column_stack([rows[:, OPENED] + rows[:, RECORDED], rows[:, TOTAL]])
    visits, totals = summed(cell, weights[:, None] * both, len(distinct)).T
    allowed = totals.clip(least, visits if ledger.structure.link == "logit" else None) * (
        visits > 0
    )
    cut = np.abs(allowed - totals) > 1e-3
    rows[first[cut], TOTAL] += (allowed - totals)[cut] / np.maximum(weights[first[cut]], 1e-300)
    return int(cut.sum())


def _conversions(ledger: Ledger, rows: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """How many of each row's visits paid. For other rewards than clicks, at least how many."""
    totals, origin = rows[:, TOTAL], ledger.origin or 0
    if ledger.structure.outcome == "binary":
        return totals
    reported = rows[:, CLOSED] + rows[:, RECORDED]
    squares = rows[:, SQUARES] + origin * (2 * totals - reported * origin)
    return np.minimum(totals**2 / np.maximum(squares, 1e-300), np.maximum(visits, 1))
