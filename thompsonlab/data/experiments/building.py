"""One stack's sums as an `Experiment`, with the other readings that they allow."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from thompsonlab.data.experiments import metrics
from thompsonlab.data.experiments.describing import (
    ReadingOptions,
    described,
    quoted,
    shared_fields,
)
from thompsonlab.data.experiments.experiment import Alternative, ConversionDelays, Experiment, Unit
from thompsonlab.data.experiments.metrics import Cells
from thompsonlab.data.experiments.sums import ExperimentColumns
from thompsonlab.data.experiments.totals import from_totals
from thompsonlab.errors import InputError

MOST_ARMS, MOST_MERGED_PERIODS = 100, 1000
FEWEST_VISITORS = 30  # for each arm, in a period that is made from visitors' own times
MOST_CROSSED = 0.01  # the share of users who may have seen several arms
MOST_UNSEEN = 0.01  # the share of units that may be return visits of users with no id


def build(frame: pd.DataFrame, columns: ExperimentColumns, options: ReadingOptions) -> Experiment:
    """The likeliest reading of one stack's cells, with any other that they allow."""
    if not 2 <= (count := frame["arm"].nunique()) <= MOST_ARMS:
        raise InputError(
            f"Column {columns.roles['arm']!r} has {count:,} variant(s), and an experiment takes 2 "
            f"to {MOST_ARMS}; name the column of variants with --arm."
        )
    read = from_totals if columns.roles["trials"] else _from_units
    found = read(frame, columns, options)
    if doubtful := columns.segments.doubtful:
        question = (
            f"The arms differ in {quoted(doubtful)}, and the verdict depends on whether that was "
            "fixed before the visit. If so, name it with --segments; if not, give --segments none."
        )
        within = frame.assign(segment=frame["segment"] + " / " + frame["doubtful"])
        with suppress(InputError):  # a running total by a stage that visitors leave can fall
            found = found.allowing(Alternative(read(within, columns, options), question))
    return _with_guests(found, frame, columns, options) if frame["guest"].any() else found


def _with_guests(
    found: Experiment, frame: pd.DataFrame, columns: ExperimentColumns, options: ReadingOptions
) -> Experiment:
    """Rows with no id may be return visits, as others are. A verdict must hold without them."""
    known, guests = frame[~frame["guest"]], int(frame["rows"][frame["guest"]].sum())
    blank = f"“{columns.roles['user']}” is blank in {guests:,} row(s)"
    found = found.noting(f"{blank}, and each counts as a user of its own.")
    unseen = guests * (1 - known["counts"].sum() / max(known["rows"].sum(), 1))
    if columns.repeat or known.empty or unseen <= MOST_UNSEEN * frame["counts"].sum():
        return found
    if known["arm"].nunique() < len(found.arms):
        return found
    question = (
        f"{blank}, which may be return visits, and the verdict is another without them. Name a "
        "complete column of ids with --user, or leave those rows out."
    )
    return found.allowing(Alternative(_from_units(known, columns, options), question))


def _merged_periods(frame: pd.DataFrame, fewest: int) -> np.ndarray:
    """Each cell's period, with neighbours merged until each has about `fewest` visitors."""
    period = np.unique(frame["period"].to_numpy(), return_inverse=True)[1]
    sizes = np.bincount(period, frame["counts"].to_numpy())
    return ((sizes.cumsum() - sizes) // max(fewest, sizes.sum() / MOST_MERGED_PERIODS))[period]


def _from_units(
    frame: pd.DataFrame, columns: ExperimentColumns, options: ReadingOptions
) -> Experiment:
    segments = frame["segment"].to_numpy(object)
    fewest = FEWEST_VISITORS * frame["arm"].nunique() * min(len(set(segments)), 20)
    cells = Cells(frame, _merged_periods(frame, fewest), segments)
    sums = [metrics.of_units(cells, name, place) for place, name in enumerate(columns.metrics)]
    rows, units, crossed = (int(cells.flat(name).sum()) for name in ("rows", "counts", "crossed"))
    unit: Unit = "user" if columns.roles["user"] else "visit"
    what, notes, faults = f"Each of the {rows:,} rows is one visitor.", [], []
    averaged = bool(columns.means[0]) and rows > units
    if rows > units:
        how = "as 1 if any visit was, for a metric of 0 or 1, and otherwise with their sum"
        what = (
            f"The {rows:,} rows are visits of {units:,} users, and each user counts once: "
            f"{'with the mean of their visits' if averaged else how}."
        )
    seen = f"{crossed:,} of the {units:,} users are in more than one arm"
    if crossed > MOST_CROSSED * units:
        faults.append(
            f"{seen}, so the arms are not separate groups. Find out why; if each visit was "
            "randomised afresh, give --user none."
        )
    elif crossed:
        notes.append(f"{seen}. Each counts under the arm of their first visit.")
    reading = described(unit, what, columns, averaged)
    found = Experiment(
        **shared_fields(cells, columns, options),
        observed=cells["sum0"],
        visitors=sums[0][0],
        metric=sums[0][1],
        guardrails=[metric for _, metric in sums[1:]],
        delays=_delays(cells),
        reading=reading._replace(notes=[*reading.notes, *notes], faults=faults),
    )
    # What hardly a visit is without may be a measurement, such as a page's load time.
    if "sum_mean" not in cells or rows == units or cells.flat("paid").sum() < 0.95 * units:
        return found
    name = columns.metrics[0]
    question = (
        f"A user's values of “{name}” may be added up or averaged, and the two give different "
        "verdicts; name it with --total or --mean."
    )
    mean = metrics.of_units(cells, name, "_mean")[1]
    return found.allowing(Alternative(replace(found, metric=mean), question))


def _delays(cells: Cells) -> ConversionDelays | None:
    """None unless nearly every conversion has its time."""
    if "timed" not in cells or not cells.flat("timed").sum() > 0.9 * cells.flat("paid").sum():
        return None
    # A last date with no hour lasts until that day's end, half a day beyond its mean visit.
    now = cells.flat("now").max() + 0.5 * np.nanmin(cells.flat("by_day"))
    ages = now - cells["times"] / np.maximum(cells["counts"], 1)
    return ConversionDelays(np.maximum(ages, 1e-9), cells["timed"], cells["delays"])
