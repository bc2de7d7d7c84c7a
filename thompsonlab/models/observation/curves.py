"""Curved effects of a user's numbers, which all arms share.

Raw numbers such as spend seldom act linearly. If arms have had different users, a straight line
leaves the rest of that effect to the arms, and finds a false winner. So a number also acts through
a polynomial in its score. That is the number itself, or if it has a long tail its normal score,
which for a lognormal number is its logarithm. And it has a step wherever a recorded history changed
its split between the arms, so that arms are compared among users who were assigned alike.

A curve is a row: the number's place among the user's, the power, and the knots of its score. A step
has the power 0; its knots are where it lies, and its scores are the share of visits above that.
"""

import itertools
import math

import numpy as np

from thompsonlab.models.observation.periods import traffic_ranks

MOST_POWERS, MOST_STEPS = 16, 8  # of all numbers together
POWERS, STEP_SD = 4, 1.0
GROUPS, FEWEST_IN_A_GROUP = 14, 12  # a knot is a group's mean, so it is no one user's value
KNOTS, SCORES = slice(2, 2 + GROUPS), slice(2 + GROUPS, None)
NO_CURVES = np.zeros((0, 2 + 2 * GROUPS))
PRIOR_SDS = np.array(
    [1, 0.5, 0.35, 0.25]
)  # of each power's weight, in logits, logs or sds of rewards
LEAST_GAIN = 0.02  # in prior variance beyond the straight line, for which a curve is worth its time

LONG_TAIL = 3.5  # a kurtosis
SPLIT_ARMS, UNLIKE = 8, 20.0  # a change of split is sought among so many, and needs this chi-square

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
    room = min(room, MOST_POWERS + (curves[:, 1] == 0).sum())
    if len(curves) >= room or trials.sum() < 2 * GROUPS * FEWEST_IN_A_GROUP:
        return curves
    values, trials = values[trials > 0].T.copy(), trials[trials > 0]
    between = (values > values.min(1, keepdims=True)) & (values < values.max(1, keepdims=True))
    found, gains = [], []
    for at in np.flatnonzero(between.any(1) & ~np.isin(places, curves[curves[:, 1] > 0, 0])):
        knots, scores, unexplained = _knots(values[at], trials)
        found += [np.r_[places[at], power, knots, scores] for power in range(1, POWERS + 1)]
        gains += (PRIOR_SDS**2 * np.r_[unexplained, np.ones(POWERS - 1)]).tolist()
    best = np.sort(np.argsort(np.negative(gains), kind="stable")[: room - len(curves)])
    return np.vstack([curves, *(found[at] for at in best if gains[at] > LEAST_GAIN)])


def with_new_steps(
    curves: np.ndarray,
    room: int,
    places: np.ndarray,
    values: np.ndarray,
    arms: np.ndarray,
    trials: np.ndarray,
) -> np.ndarray:
    """As `with_new_curves`, with steps where these arms' split changes most, found one by one."""
    room = min(room - len(curves), MOST_STEPS - (curves[:, 1] == 0).sum())
    if room <= 0 or trials.sum() < 2 * GROUPS * FEWEST_IN_A_GROUP:
        return curves
    values, arms, trials = (part[trials > 0] for part in (values, arms, trials))
    column = traffic_ranks(arms, trials, SPLIT_ARMS - 1)[arms]
    found, width = [], column.max() + 1
    for place, own in zip(places, values.T, strict=True):
        distinct, at = np.unique(own, return_inverse=True)
        if len(distinct) > 2:
            table = np.bincount(at * width + column, trials, len(distinct) * width)
            below = np.vstack([np.zeros(width), table.reshape(-1, width).cumsum(0)])
            known = curves[(curves[:, 0] == place) & (curves[:, 1] == 0), 2]
            edges = np.unique([0, *distinct.searchsorted(known), len(distinct)])
            for size, cut in _changes(below, edges.tolist(), room):
                above = 1 - below[cut].sum() / trials.sum()
                step = np.repeat([distinct[cut - 1 : cut + 1].mean(), above], GROUPS)
                found.append((size, np.r_[place, 0, step]))
    found.sort(key=lambda pair: -pair[0])
    return np.vstack([curves, *(step for _, step in found[:room])])


def _changes(below: np.ndarray, edges: list[int], most: int) -> list[tuple[float, int]]:
    """Pearson's chi-square and the place of each change of split, by binary segmentation.

    `below` holds each arm's trials before each place, and `edges` the places already cut.
    """
    found, parts = list[tuple[float, int]](), list(itertools.pairwise(edges))
    while parts and len(found) < most:
        first, last = parts.pop(0)
        left, whole = below[first + 1 : last] - below[first], below[last] - below[first]
        sizes, total = left.sum(1), whole.sum()
        enough = np.minimum(sizes, total - sizes) >= FEWEST_IN_A_GROUP
        gaps = (left - np.outer(sizes / total, whole)) ** 2 @ (1 / np.maximum(whole, 1e-9))
        squares = enough * gaps * total**2 / (sizes * (total - sizes))
        if squares.max(initial=0) > UNLIKE + 2 * np.count_nonzero(whole):
            found.append((squares.max(), cut := first + 1 + int(squares.argmax())))
            parts += (first, cut), (cut, last)
    return found


def on_curves(curves: np.ndarray, users: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(rows, curves) Steps and Hermite polynomials of scores, times their weights' prior sds.

    `users` holds, in standard units, the numbers that have these `places`, which are in order.
    """
    columns, last = np.empty((len(curves), len(users))), None
    for column, curve in zip(columns, curves, strict=True):
        values, power = users[:, places.searchsorted(curve[0])], int(curve[1])
        if not power:
            column[:] = STEP_SD * ((values > curve[2]) - curve[-1])
            continue
        if curve[0] != last:
            z, last = np.interp(values, curve[KNOTS], curve[SCORES]), curve[0]
            powers = z, (square := z * z) - 1, z * (square - 3), square * (square - 6) + 3
        column[:] = powers[power - 1] * PRIOR_SDS[power - 1] / math.sqrt(math.factorial(power))
    return columns.T


def _knots(values: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each group's mean value and mean score; and the share of the score that is not linear."""
    distinct, place = np.unique(values, return_inverse=True)
    shares = np.bincount(place, trials) / trials.sum()
    below = np.r_[0, shares.cumsum()]
    x = distinct - shares @ distinct
    x /= math.sqrt(shares @ x**2)
    long_tail = shares @ (x * x) ** 2 > LONG_TAIL
    scores = np.interp(below[1:] - shares / 2, _BELOW, _NORMAL) if long_tail else x
    least = np.arange(GROUPS + 1) * FEWEST_IN_A_GROUP / trials.sum()
    edges = _EDGES.clip(least, 1 - least[::-1])
    knots, means = (
        np.diff(np.interp(edges, below, np.r_[0, (shares * of).cumsum()])) / np.diff(edges)
        for of in (distinct, scores)
    )
    z = scores - shares @ scores
    linear = (shares @ (x * z)) ** 2 / max(shares @ z**2, 1e-300)
    return np.maximum.accumulate(knots), means, float(1 - linear)
