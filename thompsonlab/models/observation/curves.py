"""Curved effects of a user's numbers, which all arms share.

Raw numbers such as spend seldom act linearly. If arms have had different users, a straight line
leaves the rest of that effect to the arms, and finds a false winner. So a number also acts through
a polynomial in its normal score, which for a lognormal number is its logarithm.

A curve is a row: the number's place among the user's, the power, and the knots of its normal score.
"""

import math

import numpy as np

MOST_CURVES, POWERS = 16, 3
GROUPS, FEWEST_IN_A_GROUP = 14, 12  # a knot is a group's mean, so it is no one user's value
KNOTS, SCORES = slice(2, 2 + GROUPS), slice(2 + GROUPS, None)
NO_CURVES = np.zeros((0, 2 + 2 * GROUPS))
PRIOR_SDS = np.array([1, 0.5, 0.25])  # of each power's weight, in logits, logs or sds of rewards
LEAST_GAIN = 0.02  # in prior variance beyond the straight line, for which a curve is worth its time

_NORMAL = np.linspace(-4, 4, 161)
_BELOW = np.array([1 + math.erf(z / math.sqrt(2)) for z in _NORMAL]) / 2
_EDGES = np.r_[0, np.interp(np.linspace(-2.4, 2.4, GROUPS - 1), _NORMAL, _BELOW), 1]


def with_new_curves(
    curves: np.ndarray, room: int, places: np.ndarray, values: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """With curves for the numbers that have none, up to `room` in all. Skewed ones come first.

    Args:
        curves: Those that are fixed already.
        room: The most that there may be.
        places, values: The numbers' places, and (rows, numbers) their values in standard units.
        trials: (rows,) How many visits had those values.
    """
    if len(curves) >= room or trials.sum() < 2 * GROUPS * FEWEST_IN_A_GROUP:
        return curves
    values, trials = values[trials > 0].T.copy(), trials[trials > 0]
    between = (values > values.min(1, keepdims=True)) & (values < values.max(1, keepdims=True))
    found, gains = [], []
    for at in np.flatnonzero(between.any(1) & ~np.isin(places, curves[:, 0])):
        knots, scores, unexplained = _knots(values[at], trials)
        found += [np.r_[places[at], power, knots, scores] for power in range(1, POWERS + 1)]
        gains += (PRIOR_SDS**2 * [unexplained, 1, 1]).tolist()
    best = np.sort(np.argsort(np.negative(gains), kind="stable")[: room - len(curves)])
    return np.vstack([curves, *(found[at] for at in best if gains[at] > LEAST_GAIN)])


def on_curves(curves: np.ndarray, users: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(rows, curves) Hermite polynomials of the normal scores, times their weights' prior sds.

    `users` holds, in standard units, the numbers that have these `places`, which are in order.
    """
    columns, last = np.empty((len(curves), len(users))), None
    for column, curve in zip(columns, curves, strict=True):
        if (place := curve[0]) != last:
            z = np.interp(users[:, places.searchsorted(place)], curve[KNOTS], curve[SCORES])
        power, last = int(curve[1]), place
        column[:] = z if power == 1 else z * z - 1 if power == 2 else z * (z * z - 3)
        column *= PRIOR_SDS[power - 1] / math.sqrt(math.factorial(power))
    return columns.T


def _knots(values: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each group's mean value and mean score; and the share of the score that is not linear."""
    distinct, place = np.unique(values, return_inverse=True)
    shares = np.bincount(place, trials) / trials.sum()
    below = np.r_[0, shares.cumsum()]
    scores = np.interp(below[1:] - shares / 2, _BELOW, _NORMAL)
    least = np.arange(GROUPS + 1) * FEWEST_IN_A_GROUP / trials.sum()
    edges = _EDGES.clip(least, 1 - least[::-1])
    knots, means = (
        np.diff(np.interp(edges, below, np.r_[0, (shares * of).cumsum()])) / np.diff(edges)
        for of in (distinct, scores)
    )
    x, z = distinct - shares @ distinct, scores - shares @ scores
    linear = (shares @ (x * z)) ** 2 / max(shares @ x**2 * (shares @ z**2), 1e-300)
    return np.maximum.accumulate(knots), means, float(1 - linear)
