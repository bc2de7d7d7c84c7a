"""Whether a column beside the visitors holds their total or their mean."""

import re
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments import running
from thompsonlab.data.experiments.metrics import Cells
from thompsonlab.data.experiments.roles import MONEY, USUAL_NAMES

DECISIVE = 7.0  # log odds
FEWEST_FREE = 5  # degrees of freedom
TOO_SMOOTH = 1e-3  # the p-value below which whole numbers vary less than counts must
_MEAN = re.compile(
    r"\b(mean|average|avg|median|rate|ratio|per|pct|percent|cvr|ctr|cr|arpu|rpv|aov)\b"
)
_MEASUREMENT = re.compile(r"\b(latency|load (time|ms)|response time|lcp|ttfb|rating)\b")
_TOTAL = re.compile(r"\b(total|sum|count|cum|cumulative|reward)\b")


class Guess(NamedTuple):
    """Whether a column holds means, and whether the other reading may be dropped."""

    means: bool
    sure: bool = True


def named_mean(name: str) -> bool:
    """Whether a name is that of a mean or a rate."""
    return bool(_MEAN.search(words(name)))


def named_measurement(name: str) -> bool:
    """Whether a name is that of something which a user's visits have on average."""
    return named_mean(name) or bool(_MEASUREMENT.search(words(name)) and not named_total(name))


def named_total(name: str) -> bool:
    """Whether a name is that of something that adds up."""
    name = words(name)
    return bool(_TOTAL.search(name) or MONEY.search(name) or name in USUAL_NAMES["orders"])


def holds_means(cells: Cells, name: str, place: int, spread: bool) -> Guess:
    """Totals follow their rows' visitors, and means do not. Where that cannot tell, the name.

    `spread` says that a variance stands beside the column, as it does beside a mean.
    """
    values, visitors = np.abs(cells.flat(f"sum{place}")), cells.flat("counts")
    if named_mean(name):
        return Guess(True)
    if whole := not cells.flat(f"digits{place}").any():
        # A row for those who converted and one for the others, each with its count.
        paired = (cells.flat("rows") == 2) & (values == 1)
        if paired.mean() > 0.8 and values.max() == 1:
            return Guess(True)
    sizes, sums = running.complete_periods(cells, "counts", f"sum{place}")
    # Beside running visitors, a period's own total is as steady as a mean.
    if named_total(name) and (whole or (running.rises(sizes) and values.max() > 1)):
        return Guess(False)
    if not whole and (known := (values > 0) & (visitors > 0)).sum() > 1:
        value, size = np.log(values[known]), np.log(visitors[known])
        as_mean, as_total = value.var(), (value - size).var()
        if size.std() > 0.15 and not 0.25 * as_total < as_mean < 4 * as_total:
            return Guess(bool(as_mean < as_total))
    if not whole and values.max() <= 1 and np.median(visitors) >= 30:
        return Guess(True)
    if len(sums) > 2 and running.rises(sums) and sums[-1].sum() > 1.5 * sums[0].sum():
        return Guess(False)
    if abs(odds := _log_odds_of_means(sizes, sums)) > DECISIVE:
        return Guess(odds > 0)
    if named_total(name) or (f"squares{place}" in cells and not spread):
        return Guess(False)
    if whole and (values <= visitors).all() and not spread:
        return Guess(False, not _smoother_than_counts(sizes, sums))
    return Guess(spread or bool((values < visitors).all()), False)


def _log_odds_of_means(visitors: np.ndarray, values: np.ndarray) -> float:
    """From how the values follow the visitors, whatever each arm's lift. Both are (periods, arms).

    Only the gaps between arms speak for means, since busy periods may well convert less.
    """
    kept = (values > 0).all(1)
    free = (kept.sum() - 1) * (values.shape[1] - 1)
    if free < FEWEST_FREE:
        return 0.0
    logs = np.log([values[kept], values[kept] / visitors[kept]])
    over_time = logs - logs.mean(1, keepdims=True)
    odds = []
    for residuals in (over_time, over_time - over_time.mean(2, keepdims=True)):
        as_mean, as_total = (residuals**2).sum((1, 2)) + 1e-12
        odds.append(float(free / 2 * np.log(as_total / as_mean)))
    return odds[0] if odds[0] < -DECISIVE else odds[1]


def _smoother_than_counts(visitors: np.ndarray, values: np.ndarray) -> bool:
    """Whether the gaps between arms vary less than those of conversions among random visitors."""
    free = (len(values) - 1) * (values.shape[1] - 1)
    if free < FEWEST_FREE or values.min() < 5 or not np.ptp(visitors, axis=0).any():
        return False
    expected = np.outer(values.sum(1), values.sum(0)) / values.sum()
    variances = expected * (1 - values.sum() / visitors.sum()) + 1e-12
    return bool(
        scipy.special.chdtr(free, ((values - expected) ** 2 / variances).sum()) < TOO_SMOOTH
    )
