"""Checks of a fit against its data, which data from the model itself should almost never trip."""

import numpy as np

from thompsonlab.models.observation.rows import OPENED, RECORDED
from thompsonlab.samplers.mixed.algebra import by_arm
from thompsonlab.samplers.mixed.fitting import MixedFit

STRAY, FEWEST_EVENTS = 2.5, 50  # a Brownian bridge passes 2.5 once in 100,000 times
GROUPS, CURVED = 8, 40.0  # a chi-square on 7 degrees of freedom passes that once in a million
FAR = 5.0  # standard deviations


def changing_arms(fit: MixedFit) -> int:
    """How many arms' residuals lean one way in early periods, and the other way in late ones."""
    model, design, rows = fit.model, fit.model.design, fit.rows
    refunded = model.totals.min(initial=0) < 0 and model.link != "identity"
    if refunded and not design.levels:  # so that refunds have no period of their own
        return 0
    structure = model.ledger.structure
    if structure.half_life or structure.discount or (model.exposure.waiting and not design.levels):
        return 0
    scores = model.scores(rows)
    information, periods = model.information(rows), len(design.spans)
    cells, shape = design.arm * periods + design.period, (model.arms, periods)
    score, weight = (
        np.bincount(cells, part, model.arms * periods).reshape(shape).cumsum(1)
        for part in (scores, information)
    )
    if not periods:
        return 0
    bridge = score - weight / (weight[:, -1:] + 1e-300) * score[:, -1:]
    enough = weight[:, -1] * model.unit**2 > FEWEST_EVENTS
    strays = enough & ((bridge**2).max(1) > STRAY**2 * weight[:, -1])
    if model.own.shape[1] > 1 and model.ledger.scatter is not None:
        strays |= enough & _leaning(fit, scores, information)
    return int(strays.sum())


def _leaning(fit: MixedFit, scores: np.ndarray, information: np.ndarray) -> np.ndarray:
    """(arms,) Whether the recent rows' residuals lean along a feature."""
    model, design = fit.model, fit.model.design
    recent = design.source >= len(model.ledger.merged)
    recent &= design.rows[:, OPENED] + design.rows[:, RECORDED] > 0
    arm, features = design.arm[recent], model.own[recent, :-1]
    sums = by_arm(arm, features, scores[recent, None], model.arms)[..., 0]
    both = np.column_stack([scores**2, information])[recent]
    variances = by_arm(arm, features**2, both, model.arms).max(2)
    return (sums**2 > FAR**2 * variances).any(1)


def curved_features(fit: MixedFit) -> np.ndarray:
    """The user's raw features, by their place among all, whose effect the fit clearly misses."""
    model, design, rows = fit.model, fit.model.design, fit.rows
    trials, count = model.exposure.trials, len(design.user_columns)
    recent = np.flatnonzero((design.source >= len(model.ledger.merged)) & (trials > 0))
    if count == 1 or len(recent) < 10 * FEWEST_EVENTS:
        return np.zeros(0, int)
    scores = model.scores(rows)[recent]
    information, found = model.information(rows)[recent], []
    scores -= information * scores.sum() / max(information.sum(), 1e-300)
    features = design.products[recent, -count:-1]
    edges = np.sort(features[:: len(recent) // 256], 0)
    edges = edges[np.arange(1, GROUPS) * len(edges) // GROUPS]
    for values, cuts in zip(features.T, edges.T, strict=True):
        group = cuts.searchsorted(values)
        sums, seen, expected = (np.bincount(group, of) for of in (scores, scores**2, information))
        found.append((sums**2 / np.maximum(seen, expected + 1e-300)).sum() > CURVED)
    return design.user_columns[:-1][found] + model.ledger.structure.items - 1
