"""Times of any unit as a bounded number of periods, within which arms are compared."""

import numpy as np

USUAL_PERIODS, MOST_PERIODS = 48, 256  # of merged visits; the latter if their splits differ
RECENT_PERIODS, FEWEST_TRIALS = 24, 20  # the other visits are cut into so many, of at least so many
BUSIEST = 64  # a change of split is sought among so many arms
ALIKE = 0.05  # two periods' chi-square over their trials, below which joining them loses little


def periods_of(
    times: np.ndarray, trials: np.ndarray, spans: np.ndarray, arms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's period, and (periods, 2) each period's first and last time, in order.

    A row joins one of the `spans` that holds its time. FittedRows of one time are never parted. The
    others are cut evenly, and also wherever the split between their `arms` changes.
    """
    distinct, place = np.unique(times, return_inverse=True)
    begun, ended = spans[:, 0].searchsorted(distinct, "right"), spans[:, 1].searchsorted(distinct)
    new = np.bincount(place, np.maximum(trials, 0), len(distinct)) * (begun == ended)
    size = max(FEWEST_TRIALS, new.sum() / RECENT_PERIODS)
    chunk = (new.cumsum() - new) // size * (begun == ended)
    opens = np.ones(len(distinct), bool)
    opens[1:] = (np.diff(begun + ended) != 0) | (np.diff(chunk) != 0)
    if arms.any() and new.sum() > RECENT_PERIODS * FEWEST_TRIALS:
        steps = opens.copy()
        steps[1:] |= np.diff((new.cumsum() - new) // FEWEST_TRIALS) != 0
        fresh = np.maximum(trials, 0) * (begun == ended)[place]
        opens[np.flatnonzero(steps)[1:]] |= _split_changes((steps.cumsum() - 1)[place], arms, fresh)
    first = np.flatnonzero(opens)
    found = np.column_stack([distinct[first], distinct[np.append(first, len(opens))[1:] - 1]])
    held = begun[first] > ended[first]
    found[held] = spans[ended[first][held]]
    return (opens.cumsum() - 1)[place], found


def traffic_ranks(arms: np.ndarray, trials: np.ndarray, last: int) -> np.ndarray:
    """Each arm's rank by its trials, from 0 for the busiest. The quieter ones share the `last`."""
    return np.argsort(np.argsort(-np.bincount(arms, trials))).clip(max=last)


def _split_changes(step: np.ndarray, arms: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Whether each step's split clearly differs from the one before, by Pearson's chi-square."""
    rank = traffic_ranks(arms, trials, BUSIEST)
    shape = step.max() + 1, rank.max() + 1
    table = np.bincount(step * shape[1] + rank[arms], trials, shape[0] * shape[1]).reshape(shape)
    squares, shown = _unlike(table)
    return squares > 2 * shown + 4


def _unlike(trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (periods, arms): the chi-square between each and the next, and their number of arms."""
    one, both = trials[:-1], trials[:-1] + trials[1:]
    share = one.sum(1, keepdims=True) / (both.sum(1, keepdims=True) + 1e-300)
    squares = (one - both * share) ** 2 / (both * share * (1 - share) + 1e-9)
    return squares.sum(1), np.count_nonzero(both, 1)


def neighbours_joined(trials: np.ndarray, most: int) -> np.ndarray:
    """From (periods, arms): the longer period that each becomes part of, of `most` at most.

    Those are joined that are small, and whose traffic was split alike, since only a change of
    split confounds arms with time.
    """
    trials, sizes = trials[:, trials.any(0)], [1] * len(trials)
    while len(sizes) > min(most, USUAL_PERIODS):
        both, (squares, shown) = trials[:-1] + trials[1:], _unlike(trials)
        alike = squares <= 2 * shown + 4 + ALIKE * both.sum(1)
        if not alike.any() and len(sizes) <= most:
            break
        costs = both.sum(1) * (1 + squares / max(trials.shape[1], 1))
        pair = int(np.argmin(np.where(alike | ~alike.any(), costs, np.inf)))
        trials = np.vstack([trials[:pair], both[pair : pair + 1], trials[pair + 2 :]])
        sizes[pair : pair + 2] = [sizes[pair] + sizes[pair + 1]]
    return np.repeat(np.arange(len(sizes)), sizes)


def stamped_together(
    times: np.ndarray, arms: np.ndarray, earlier: np.ndarray, earlier_arms: np.ndarray
) -> np.ndarray:
    """The times of totals. Those reported arm by arm, a moment apart, all get the first one's."""
    known = np.unique(earlier)[-2:].tolist()
    seen = set(earlier_arms[earlier == known[-1]].tolist()) if known else set()
    distinct, place = np.unique(times, return_inverse=True)
    alone, arm_at = np.bincount(place) == 1, np.zeros(len(distinct))
    arm_at[place], piecemeal = arms, len(seen) == 1 or len(set(earlier_arms[-2:])) == 2
    for at, (time, arm) in enumerate(zip(distinct.tolist(), arm_at.tolist(), strict=True)):
        pause = known[-1] - known[-2] if len(known) > 1 else np.inf
        if known and time <= known[-1]:
            continue
        if known and piecemeal and alone[at] and arm not in seen and time - known[-1] < pause / 20:
            distinct[at] = known[-1]
            seen.add(arm)
        else:
            known, seen, piecemeal = [*known[-1:], time], {arm}, alone[at]
    return distinct[place]
