"""Checking how the traffic was split, overall and by period."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.evaluation.experiments.checks import FEWEST_VISITORS
from thompsonlab.evaluation.experiments.traffic import FALSE_ALARM, excess_weights
from thompsonlab.evaluation.experiments.wording import quoted

NEGLIGIBLE = 0.01  # a mismatch in the ratio of two arms' visitors
SUSPICION = 0.03  # the p-value below which a winner must lead by more than the mismatch
NEARLY_EVEN, JUMP = 0.12, 0.05  # relative to an even share; a change of share
MOST_ERAS = 7  # a split that changed more often was adapted, and not set by hand
_LOW = np.array([1, 2, 2.5, 5, 10, 12.5, 15, 100 / 6, 20, 25, 30, 100 / 3, 35, 40, 50]) / 100
ROUND_SHARES = np.concatenate([_LOW, 1 - _LOW])
REMEDY = "Find out why: a redirect, a crash or a bot filter can do it."


class Split(NamedTuple):
    """What the traffic says.

    Attributes:
        changes: The times at which the split changed. An era lasts from one to the next.
        dropped: The times of the periods that are not compared.
        doubted: Those of periods that are, but without which a verdict must hold too.
        surplus: (arms,) Visitors over those that the split should give, if that may not be chance.
    """

    changes: np.ndarray
    dropped: np.ndarray = np.zeros(0)
    doubted: np.ndarray = np.zeros(0)
    surplus: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()


def check_split(experiment: Experiment, planned: np.ndarray | None) -> Split:
    """Test the traffic against the plan, or else the propensities, or else a round split."""
    times, counts = experiment.by_period(experiment.counts.clip(0))
    if planned is None and experiment.weights is not None:
        return Split(times[:0], faults=_against_propensities(experiment))
    # An arm that has hardly a visitor is told of elsewhere.
    tested = (counts.sum(0) >= FEWEST_VISITORS) | (planned is not None)
    if tested.sum() < 2:
        return Split(times[:0])
    arms, counts = np.array(experiment.arms, object)[tested], counts[:, tested]
    starts = era_starts(counts)
    eras, split = np.add.reduceat(counts, starts), Split(times[starts[1:]])
    if planned is not None or len(eras) == 1:
        seen = counts.sum(0)
        shares = _nearest_round(seen) if planned is None else planned
        if _mismatch(seen, shares, SUSPICION):
            surplus = np.ones(len(tested))
            surplus[tested] = seen / (seen.sum() * shares)
            split = split._replace(surplus=surplus)
        split = _against_plan(split, arms, seen, planned, "")
        for start, era in zip(starts, eras, strict=True):
            if len(eras) > 1 and not split.faults:
                when = f" from {experiment.when(times[start])}"
                split = _against_plan(split, arms, era, planned, when)
        return split
    if len(eras) > MOST_ERAS:
        return split
    lengths = np.diff(starts, append=len(counts))
    shares = eras / np.maximum(eras.sum(1, keepdims=True), 1)
    information = eras.sum(1) * (1 - (shares**2).sum(1))
    information /= max(information.sum(), 1e-300)
    odd = np.array([_mismatch(era, _nearest_round(era)) > NEGLIGIBLE for era in eras])
    lasting = odd & (lengths > 2) & np.array([*map(_nearly_even, eras)])
    if information[lasting].sum() > 0.5 and len(eras) <= 3:
        era = int(np.argmax(information * lasting))
        return _against_plan(
            split, arms, eras[era], None, f" from {experiment.when(times[starts[era]])}"
        )

    # Only a second period with the same split shows that it was not changed within the first.
    jumps = np.abs(np.diff(shares, axis=0)).max(1) >= JUMP
    suspect = (lengths == 1) & (np.append(jumps, False) | np.append(False, jumps))
    suspect[0] &= _mismatch(eras[0], _even(eras[0])) > NEGLIGIBLE
    if information[(lengths > 1) & ~odd].sum() > 0.5:
        suspect |= odd
    if information[(lengths > 1) & ~suspect].sum() > 0.5:
        dropped = times[np.repeat(suspect, lengths)]
        note = (
            f"The split moved at {periods_named(experiment, dropped)}, perhaps partway through, "
            "which would bias a comparison. Those rows count as visitors, but are not compared."
        )
        return split._replace(dropped=dropped, notes=(note,) * bool(len(dropped)))
    for end, inner in ((0, 1), (-1, -2)):  # a mixture of two splits is seldom round and extreme
        suspect[end] &= odd[end] or shares[end].min() > shares[inner].min() + JUMP
    few = len(counts) <= 3 or suspect.sum() == 1
    return split._replace(doubted=times[np.repeat(suspect & few, lengths)])


def era_starts(counts: np.ndarray) -> np.ndarray:
    """The first of each run of (periods, arms) that has one split, by binary segmentation."""
    sums, level = np.vstack([0 * counts[:1], counts.cumsum(0)]), FALSE_ALARM / len(counts)
    cuts, pending = [0, len(counts)], [(0, len(counts))]
    while pending:
        low, high = pending.pop()
        if high - low > 1:
            inner = sums[low + 1 : high]
            strength = _difference(inner - sums[low], sums[high] - inner, level)
            if strength.any():
                cuts.append(cut := low + 1 + int(strength.argmax()))
                pending += [(low, cut), (cut, high)]
    starts = [0]
    for cut, end in list(pairwise(sorted(cuts)))[1:]:  # an early cut may prove needless
        if _difference(sums[[cut]] - sums[starts[-1]], sums[[end]] - sums[cut], level)[0]:
            starts.append(cut)
    return np.array(starts)


def periods_named(experiment: Experiment, times: np.ndarray) -> str:
    """A few periods, for a sentence."""
    more = f" and {len(times) - 3} more periods" * (len(times) > 3)
    return ", ".join(map(experiment.when, times[:3])) + more


def _difference(before: np.ndarray, after: np.ndarray, level: float) -> np.ndarray:
    """Pearson's chi-square between each pair of rows, or 0 if it is chance or negligible."""
    n, m = (np.maximum(part.sum(1, keepdims=True), 1e-300) for part in (before, after))
    pooled, gap = np.maximum((before + after) / (n + m), 1e-300), before / n - after / m
    chi_square = (gap**2 / pooled * n * m / (n + m)).sum(1)
    clear = chi_square > scipy.special.chdtri(before.shape[1] - 1, level)
    return chi_square * (clear & (np.abs(gap / pooled).max(1) > 2 * NEGLIGIBLE))


def _against_plan(
    split: Split, arms: np.ndarray, seen: np.ndarray, planned: np.ndarray | None, when: str
) -> Split:
    shares = _nearest_round(seen) if planned is None else planned
    even = np.allclose(shares, _even(seen))
    written = "/".join(f"{100 * share:.3g}" for share in shares)
    if not (mismatch := _mismatch(seen, shares)):
        note = f"The split is taken to have been planned as {written}; give --split to check that."
        return split._replace(notes=(note,)) if planned is None and not even else split
    what = "an even split" if even else f"the nearest round split, {written}"
    what = f"{what} (give --split for another)" if planned is None else "the planned split"
    arm = int(np.argmax((seen - seen.sum() * shares) ** 2 / shares))
    message = (
        f"The traffic{when} does not match {what}: {quoted(arms[arm])} had "
        f"{seen[arm] / seen.sum():.2%} of the visitors, and not {shares[arm]:.2%}. {REMEDY}"
    )
    if mismatch > NEGLIGIBLE:
        return split._replace(notes=(), faults=(message,))
    return split._replace(notes=(message,))


def _mismatch(seen: np.ndarray, shares: np.ndarray, level: float = FALSE_ALARM) -> float:
    """The largest relative error in the ratio of two arms' visitors, or 0 if it may be chance."""
    expected = np.maximum(seen.sum() * shares, 1e-300)
    if scipy.special.chdtrc(len(seen) - 1, ((seen - expected) ** 2 / expected).sum()) > level:
        return 0.0
    return float(1 - (seen / expected).min() / (seen / expected).max())


def _even(seen: np.ndarray) -> np.ndarray:
    return np.full(len(seen), 1 / len(seen))


def _nearly_even(seen: np.ndarray) -> bool:
    return bool(np.abs(seen * len(seen) / max(seen.sum(), 1) - 1).max() <= NEARLY_EVEN)


def _nearest_round(seen: np.ndarray) -> np.ndarray:
    """The split that was likely meant: even; one round share and the rest even; or all round."""
    if _nearly_even(seen) or not _mismatch(seen, _even(seen)):
        return _even(seen)
    shares = seen / seen.sum()
    rounded = ROUND_SHARES[np.abs(shares[:, None] - ROUND_SHARES).argmin(1)]
    options = list(
        np.where(np.eye(len(seen)), rounded[:, None], (1 - rounded[:, None]) / (len(seen) - 1))
    )
    for each in (rounded, np.maximum(np.round(20 * shares), 1) / 20)[: 1 + (len(seen) > 2)]:
        options += [each] * bool(abs(each.sum() - 1) < 1e-9)
    return min(options, key=lambda option: ((shares - option) ** 2 / option).sum())


def _against_propensities(experiment: Experiment) -> tuple[str, ...]:
    weights, squares = experiment.weights  # type: ignore[misc]
    excess = excess_weights(weights, squares, np.full(len(weights), experiment.counts.sum()))
    parts = [
        f"{quoted(experiment.arms[arm])} was shown {excess[arm]:.0%} more than they say"
        for arm in np.flatnonzero(excess).tolist()
    ]
    return (f"The traffic does not match its propensities: {', '.join(parts)}. {REMEDY}",) * bool(
        parts
    )
