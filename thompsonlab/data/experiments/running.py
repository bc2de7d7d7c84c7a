"""Telling running totals from each period's own, and turning them into their increases."""

from dataclasses import replace

import numpy as np

from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.data.experiments.metrics import Cells
from thompsonlab.errors import InputError

SLACK = 0.99  # a running count may dip a little, as when bots are removed
LEAST_GROWTH = 1.05
DECISIVE = 5.0  # log odds beyond which the other reading is dropped
STEADY_ODDS = 2.5  # for each period in which visitors grow as the sum of steady traffic does
LEEWAY, MOST_PER_STEP = 2, 3  # real running totals are rougher than theory, and have glitches


def complete_periods(cells: Cells, *names: str) -> list[np.ndarray]:
    """These sums as (periods, arms), in the periods that have every arm."""
    starts = np.unique(cells.times, return_index=True)[1]
    kept = (np.add.reduceat(cells["counts"], starts) > 0).all(1)
    return [np.add.reduceat(cells[name], starts)[kept] for name in names]


def rises(sums: np.ndarray, slack: float = 1.0) -> bool:
    """Whether no arm's sum ever falls from one period to the next."""
    return len(sums) > 1 and bool((sums[1:] >= slack * sums[:-1]).all())


def log_odds_of_running(experiment: Experiment) -> float | None:
    """The evidence that rows are running totals. None if they do not look like it at all.

    Growing traffic looks the same, but for its noise: the gap between two arms is new in each
    period's own totals, and is carried forward in running ones.
    """
    kept = _complete(experiment)
    if not kept.any():
        return None
    experiment = experiment.take(kept)
    visitors, totals = (
        experiment.by_period(p)[1] for p in (experiment.counts, experiment.observed)
    )
    present = visitors[-1] > 0
    visitors, totals = visitors[:, present], totals[:, present]
    sizes, periods = visitors.sum(1), len(visitors)
    if periods < 2 or (visitors[1:] < SLACK * visitors[:-1]).any():
        return None
    if sizes[-1] <= LEAST_GROWTH * sizes[0] or (np.diff(sizes) > 0).mean() < 0.5:
        return None
    if not experiment.metric.signed and (totals[1:] < 0.98 * totals[:-1]).mean() > 0.2:
        return None
    growth = np.diff(sizes) / sizes[0]
    odds = STEADY_ODDS * (periods - 1) * (((growth > 0.5) & (growth < 2)).mean() >= 0.8)
    if periods < 5 and sizes[-1] < 1.25 * sizes[0]:  # ordinary traffic often rises so
        odds -= DECISIVE / 2
    # Rows may be rough for many reasons, but only running totals are smoother than chance allows.
    found = [_evidence(visitors, np.broadcast_to(sizes[:, None], visitors.shape), sizes)]
    if (squares := experiment.metric.squares) is not None:
        squares = experiment.by_period(squares)[1][:, present]
        variances = (squares - totals**2 / np.maximum(visitors, 1)).clip(0).sum(1)
        found.append(_evidence(totals, visitors, variances))
    evidence = max((each for each in found if each is not None), default=0.0)
    # Without a spread, or under a moving split, roughness proves little.
    if squares is None or np.ptp(visitors / sizes[:, None], axis=0).max() > 0.05:
        evidence = max(evidence, 1 - DECISIVE)
    return float(odds + evidence)


def increases(experiment: Experiment) -> Experiment:
    """Each stratum less the one before it in its segment. An arm that has ended adds nothing."""
    experiment = experiment.take(_complete(experiment))
    present = experiment.counts > 0
    segments = [np.flatnonzero(experiment.segments == s) for s in np.unique(experiment.segments)]

    def differences(sums: np.ndarray) -> np.ndarray:
        found = np.zeros_like(sums)
        for rows in segments:
            found[rows] = np.diff(sums[rows], axis=0, prepend=0) * present[rows]
        return found

    found = experiment.mapped(differences)
    if (fell := found.counts < -0.1 * experiment.counts).any():
        stratum, arm = np.argwhere(fell)[0]
        raise InputError(
            f"The visitors of {experiment.arms[arm]!r} fall at "
            f"{experiment.when(experiment.times[stratum])}, so the rows are not running totals; "
            "leave out --cumulative, or the rows from before a restart."
        )
    return replace(found, weights=None)


def _complete(experiment: Experiment) -> np.ndarray:
    """(strata,) Whether no arm is missing that its segment has both before and after."""
    kept = np.ones(len(experiment.times), bool)
    for segment in np.unique(experiment.segments):
        rows = experiment.segments == segment
        present = experiment.counts[rows] > 0
        before, after = present.cumsum(0) > 0, present[::-1].cumsum(0)[::-1] > 0
        kept[rows] = present.any(1) & ~(before & after & ~present).any(1)
    return kept


def _evidence(totals: np.ndarray, exposures: np.ndarray, variances: np.ndarray) -> float | None:
    """The log likelihood ratio of the steps in the largest arm's gap from its expected total.

    A step has the variance of two rows if they are independent, and of what was added if they run.
    `variances` are those of each period's total over all arms.
    """
    arm = exposures[-1].argmax()
    with np.errstate(all="ignore"):
        expected = exposures * np.nan_to_num(totals.sum(0) / exposures.sum(0))
        if (totals < 0).any():
            expected = exposures
        shares = np.nan_to_num(expected[:, arm] / expected.sum(1))
        gaps, variances = totals[:, arm] - shares * totals.sum(1), variances * shares * (1 - shares)
        if np.abs(gaps).max() <= 1 and (totals % 1 == 0).all():  # no noise but that of rounding
            return None
        apart = variances[1:] + variances[:-1]
        added = np.clip(LEEWAY * np.abs(np.diff(variances)), apart / 1000, apart)
        steps = (np.log(apart / added) + np.diff(gaps) ** 2 * (1 / apart - 1 / added)) / 2
    return float(np.nan_to_num(steps).clip(-MOST_PER_STEP, MOST_PER_STEP).sum())
