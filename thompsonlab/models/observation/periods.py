"""Times of any unit as a bounded number of periods, within which arms are compared."""

import numpy as np

MOST_PERIODS = 48  # of merged visits
RECENT_PERIODS, FEWEST_TRIALS = 24, 20  # the other visits are cut into so many, of at least so many


def periods_of(
    times: np.ndarray, trials: np.ndarray, spans: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's period, and (periods, 2) each period's first and last time, in order.

    A row joins one of the `spans` that holds its time. FittedRows of one time are never parted.
    """
    distinct, place = np.unique(times, return_inverse=True)
    begun, ended = spans[:, 0].searchsorted(distinct, "right"), spans[:, 1].searchsorted(distinct)
    new = np.bincount(place, np.maximum(trials, 0), len(distinct)) * (begun == ended)
    size = max(FEWEST_TRIALS, new.sum() / RECENT_PERIODS)
    chunk = (new.cumsum() - new) // size * (begun == ended)
    opens = np.ones(len(distinct), bool)
    opens[1:] = (np.diff(begun + ended) != 0) | (np.diff(chunk) != 0)
    first = np.flatnonzero(opens)
    found = np.column_stack([distinct[first], distinct[np.append(first, len(opens))[1:] - 1]])
    held = begun[first] > ended[first]
    found[held] = spans[ended[first][held]]
    return (opens.cumsum() - 1)[place], found


def neighbours_joined(trials: np.ndarray, most: int) -> np.ndarray:
    """From (periods, arms): the longer period that each becomes part of, of `most` in all.

    Those are joined that are small, and whose traffic was split alike, since only a change of
    split confounds arms with time.
    """
    trials, sizes = trials[:, trials.any(0)], [1] * len(trials)
    while len(sizes) > most:
        one, both = trials[:-1], trials[:-1] + trials[1:]
        total = both.sum(1, keepdims=True) + 1e-300
        share = one.sum(1, keepdims=True) / total
        unlike = (one - both * share) ** 2 / (both * share * (1 - share) + 1e-9)
        pair = int(np.argmin(total[:, 0] * (1 + unlike.sum(1) / max(trials.shape[1], 1))))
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
