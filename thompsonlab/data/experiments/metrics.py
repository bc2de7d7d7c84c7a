"""From a stack's cells to a metric: its totals, and how it varies."""

import numpy as np
import pandas as pd

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments.experiment import Metric
from thompsonlab.data.experiments.roles import USUAL_NAMES
from thompsonlab.errors import InputError

SIGNED = 0.2  # losses over gains, from which a ratio of means says little


class Cells:
    """One stack's sums, laid out as (strata, arms)."""

    def __init__(self, frame: pd.DataFrame, periods: np.ndarray, segments: np.ndarray) -> None:
        self._frame = frame
        arms, self._arm = np.unique(frame["arm"].to_numpy(object), return_inverse=True)
        names, segment = np.unique(segments, return_inverse=True)
        period = np.unique(periods, return_inverse=True)[1]
        strata, self._stratum = np.unique(period * len(names) + segment, return_inverse=True)
        starts = np.full(period.max() + 1, np.inf)
        np.minimum.at(starts, period, self.flat("start"))
        self.arms: list[str] = list(arms)
        self.times, self.segments = starts[strata // len(names)], names[strata % len(names)]

    def __contains__(self, name: str) -> bool:
        return name in self._frame

    def __getitem__(self, name: str) -> np.ndarray:
        shape = len(self.times), len(self.arms)
        places = self._stratum * shape[1] + self._arm
        return np.bincount(places, self.flat(name), shape[0] * shape[1]).reshape(shape)

    def flat(self, name: str) -> np.ndarray:
        """A sum in the cells as they came."""
        return self._frame[name].to_numpy(float)


def of_units(cells: Cells, name: str, place: int | str) -> tuple[np.ndarray, Metric]:
    """The effective visitors and the metric, from rows that are weighed by inverse propensities.

    Weights are scaled in each stratum so that they and their squares both add up to Kish's
    effective sample size. Equal weights thus become 1.
    """
    scale = cells["weight"] / np.maximum(cells["weight2"], 1e-300)
    totals, squares = scale * cells[f"weighted{place}"], scale**2 * cells[f"squares{place}"]
    losses = cells[f"losses{place}"].sum(0)
    signed = bool((losses > SIGNED * (cells[f"sum{place}"].sum(0) + losses)).any())
    return scale * cells["weight"], Metric(name, totals, squares, signed=signed)


def of_totals(
    cells: Cells, name: str, place: int, means: bool, binary: bool, trials: str
) -> Metric:
    """The metric from rows of many visitors. Whole totals within them are conversions."""
    visitors, totals = cells["counts"], cells[f"{'scaled' if means else 'sum'}{place}"]
    lowest, step = cells.flat(f"lowest{place}").min(), 10 ** -cells.flat(f"digits{place}").max()
    orders = cells["orders"] if place == 0 and "orders" in cells else None
    if orders is not None and (np.isnan(orders).any() or np.array_equal(orders, totals)):
        orders = None
    squares, assumed = None, False
    if f"squares{place}" in cells:
        squares = _interpolated(cells[f"{'mean_' * means}squares{place}"], totals, visitors)
    if squares is not None and (squares * visitors < 0.999 * totals**2).any():
        raise InputError(f"The sums of squares of {name!r} are too small; square each visitor's.")
    if squares is None and binary and lowest >= 0:
        if means:
            whole = cells.flat(f"fraction{place}").max() <= step / 2 + 1e-7
            assumed = bool(whole and cells.flat(f"highest{place}").max() <= 1)
        elif step == 1 and orders is None:
            assumed = bool(cells.flat(f"excess{place}").max() <= 0)
            if not assumed and words(name) in USUAL_NAMES["orders"]:
                raise InputError(
                    f"Some {name!r} is more than {trials!r}. If the rows are differences of "
                    "running totals, give those; if a visitor can count twice, give the sum of "
                    "squares, or --no-binary."
                )
        if assumed:
            # A rate that was rounded makes its total vary more.
            rounding = (visitors * step) ** 2 / 12 * (means and step < 1)
            squares = totals + rounding * (rounding.sum() > totals.sum() / 4)
    losses, gains = np.maximum(-totals, 0).sum(0), np.maximum(totals, 0).sum(0)
    return Metric(name, totals, squares, orders, assumed, bool((losses > SIGNED * gains).any()))


def _interpolated(
    squares: np.ndarray, totals: np.ndarray, visitors: np.ndarray
) -> np.ndarray | None:
    """Where a variance is blank, that of the arm's nearest rows. None if an arm has none."""
    if not (blank := np.isnan(squares)).any():
        return squares
    between = totals**2 / np.maximum(visitors, 1)
    variances, rows = (squares - between) / np.maximum(visitors, 1), np.arange(len(squares))
    for arm, known in enumerate((~blank & (visitors > 1) & (totals != 0)).T):
        if not known.any():
            return None
        variances[:, arm] = np.interp(rows, rows[known], variances[known, arm])
    return np.where(blank, between + visitors * variances, squares)
