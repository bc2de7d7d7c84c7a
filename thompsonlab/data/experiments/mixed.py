"""Tables in which some columns are running totals, and the others each period's own."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments import running
from thompsonlab.data.experiments.metrics import Cells

STEADIER = 4  # times less variance in the log rate, for a reading to be preferred
LEAST_DRIFT = 0.04  # the variance of the log rate that calls for an explanation
LIKELY_PERIODS, SURE_PERIODS, FEWEST_RISES = 3, 6, 8
_RUNNING = re.compile(r"\b(cum|cumul\w*|running|to date|so far|[my]td)\b")


class Mix(NamedTuple):
    """Which columns run, and the periods that show it. A name counts as enough of them."""

    visitors: bool
    metrics: Sequence[bool]
    periods: int


def find_mix(cells: Cells, names: Sequence[str], means: Sequence[bool]) -> Mix | None:
    """A running total over a period's visitors makes a rate that soars, and the reverse sinks."""
    sizes, *sums = running.complete_periods(
        cells, "counts", *(f"sum{i}" for i in range(len(names)))
    )
    if len(sizes) < 2:
        return None
    visitors = sizes.sum(1)
    if running.rises(sizes, running.SLACK) and visitors[-1] > running.LEAST_GROWTH * visitors[0]:
        runs = [
            mean or running.rises(of, 0.98) or not _steadier(of, of.cumsum(0).sum(1), visitors)
            for of, mean in zip(sums, means, strict=True)
        ]
        steep = visitors[-1] > 0.4 * len(sizes) * visitors[0]
        return Mix(True, runs, len(sizes)) if steep and not all(runs) else None
    # The same uneven counts in every period are the same people, as after one mailing.
    cohort = not np.ptp(sizes, axis=0).any() and 0 < np.ptp(sizes) < 0.1 * sizes.mean()
    named, runs = [bool(_RUNNING.search(words(name))) for name in names], []
    for of, mean, said in zip(sums, means, named, strict=True):
        totals = of.sum(1)
        clear = (np.diff(of, axis=0) > 0).sum() >= FEWEST_RISES
        clear |= totals[-1] - totals[0] > 4 * np.sqrt(abs(totals[-1] + totals[0]))
        soars = cohort or _steadier(of, totals / visitors.cumsum() * visitors, visitors)
        runs.append(said if mean else bool(running.rises(of) and (said or (clear and soars))))
    periods = SURE_PERIODS if any(named) else len(sizes)
    return Mix(cohort, runs, periods) if any(runs) else None


def all_running(frame: pd.DataFrame, mix: Mix, means: Sequence[bool]) -> pd.DataFrame:
    """The cells, in the order of time, with each period's own columns made running totals too."""
    series = frame.groupby(["segment", "doubtful", "arm"])
    falling = "orders" in frame and bool((series["orders"].diff() < 0).any())
    own = ["counts"] * (not mix.visitors) + ["orders"] * (falling or not mix.metrics[0])
    for place in (place for place, runs in enumerate(mix.metrics) if not runs):
        own += [f"{name}{place}" for name in ("sum", "scaled", "squares", "mean_squares")]
    own = [name for name in own if name in frame]
    found = frame.copy()
    found[own] = series[own].cumsum()
    visitors = found["counts"]
    for place, runs in enumerate(mix.metrics):
        found[f"excess{place}"] = found[f"sum{place}"] - visitors
        if runs and means[place]:
            totals = frame[f"scaled{place}"] * visitors / frame["counts"].clip(lower=1)
            found[f"scaled{place}"] = totals
            found[f"fraction{place}"] = (totals - totals.round()).abs() / visitors.clip(lower=1)
    return found


def _steadier(sums: np.ndarray, other: np.ndarray, visitors: np.ndarray) -> bool:
    """Whether the rate drifts far, and is much steadier with the `other` totals."""
    totals = sums.sum(1)
    if (sums < 0).any() or (kept := totals > 0).sum() < 2 or totals.sum() < 30:
        return False
    drift, left = (np.log(each[kept] / visitors[kept]).var() for each in (totals, other))
    return bool(drift > max(LEAST_DRIFT, STEADIER * left))
