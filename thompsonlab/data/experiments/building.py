"""One stack's sums as an `Experiment`, with the sentence that says how they were read."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.data.experiments import metrics, running
from thompsonlab.data.experiments.experiment import (
    Alternative,
    ConversionDelays,
    Experiment,
    Reading,
    Unit,
)
from thompsonlab.data.experiments.metrics import Cells
from thompsonlab.data.experiments.roles import MONEY, words
from thompsonlab.data.experiments.sums import ExperimentColumns
from thompsonlab.errors import InputError

MOST_ARMS, MOST_MERGED_PERIODS = 100, 1000
FEWEST_VISITORS = 30  # for each arm, in a period that is made from visitors' own times
MOST_CROSSED = 0.01  # the share of users who may have seen several arms
RUNNING_OR_NOT = (
    "The rows may be running totals or each period's own, and the two readings give different "
    "verdicts; say which with --cumulative or --no-cumulative (cumulative=True or False)."
)


class ReadingOptions(NamedTuple):
    """What the user said of the rows, and whether their times are dates."""

    cumulative: bool | None
    binary: bool
    dated: bool


def build(frame: pd.DataFrame, columns: ExperimentColumns, options: ReadingOptions) -> Experiment:
    """The likeliest reading of one stack's cells, with any other that they allow."""
    if not 2 <= (count := frame["arm"].nunique()) <= MOST_ARMS:
        raise InputError(
            f"Column {columns.roles['arm']!r} has {count:,} variant(s), and an experiment takes 2 "
            f"to {MOST_ARMS}; name the column of variants with --arm."
        )
    certain = frame["segment"].to_numpy(object)
    if columns.roles["trials"]:
        if options.cumulative and not columns.roles["time"] and frame["rows"].max() > 1:
            raise InputError("Running totals need a column of times; name it with --time.")
        cells = Cells(frame, frame["period"].to_numpy(), certain)
        return _running_or_not(_from_totals(cells, columns, options), columns, options)
    segments = certain + frame["doubtful"].to_numpy(object)
    periods = _merged_periods(frame, FEWEST_VISITORS * count * min(len(set(segments)), 20))
    found = _from_units(Cells(frame, periods, segments), columns, options)
    if not (doubtful := columns.segments.doubtful):
        return found
    question = (
        f"The arms differ in {quoted(doubtful)}, and the verdict depends on whether that was fixed "
        "before the visit. If so, name it with --segments; if not, give --segments none."
    )
    other = _from_units(Cells(frame, periods, certain), columns, options)
    return replace(found, alternatives=[Alternative(other, question)])


def quoted(names: Sequence[str]) -> str:
    """Up to twelve columns' names, for a sentence."""
    shown = [f"“{name}”" for name in names]
    return ", ".join(shown[:12]) + f" and {len(shown) - 12} more" * (len(shown) > 12)


def _merged_periods(frame: pd.DataFrame, fewest: int) -> np.ndarray:
    """Each cell's period, with neighbours merged until each has about `fewest` visitors."""
    period = np.unique(frame["period"].to_numpy(), return_inverse=True)[1]
    sizes = np.bincount(period, frame["counts"].to_numpy())
    return ((sizes.cumsum() - sizes) // max(fewest, sizes.sum() / MOST_MERGED_PERIODS))[period]


def _from_units(cells: Cells, columns: ExperimentColumns, options: ReadingOptions) -> Experiment:
    found = [metrics.of_units(cells, name, place) for place, name in enumerate(columns.metrics)]
    rows, units, crossed = (int(cells.flat(name).sum()) for name in ("rows", "counts", "crossed"))
    unit: Unit = "user" if columns.roles["user"] else "visit"
    what, notes, faults = f"Each of the {rows:,} rows is one visitor.", [], []
    if unit == "user" and rows > units:
        what = (
            f"The {rows:,} rows are visits of {units:,} users, and each user counts once: as 1 if "
            "any visit was, for a metric of 0 or 1, and otherwise with their sum."
        )
    seen = f"{crossed:,} of the {units:,} users are in more than one arm"
    if crossed > MOST_CROSSED * units:
        faults.append(
            f"{seen}, so the arms are not separate groups. Find out why; if each visit was "
            "randomised afresh, give --user none."
        )
    elif crossed:
        notes.append(f"{seen}. Each counts under the arm of their first visit.")
    reading = _reading(unit, what, columns, False)
    return Experiment(
        **_shared(cells, columns, options),
        observed=cells["sum0"],
        visitors=found[0][0],
        metric=found[0][1],
        guardrails=[metric for _, metric in found[1:]],
        delays=_delays(cells),
        reading=reading._replace(notes=[*reading.notes, *notes], faults=faults),
    )


def _from_totals(cells: Cells, columns: ExperimentColumns, options: ReadingOptions) -> Experiment:
    named = columns.roles["mean"] is not None
    means = [
        metrics.holds_means(cells, n, i, named and not i) for i, n in enumerate(columns.metrics)
    ]
    metric, *guardrails = (
        metrics.of_totals(
            cells, name, place, means[place], options.binary, str(columns.roles["trials"])
        )
        for place, name in enumerate(columns.metrics)
    )
    what = "Each row holds one period's totals."
    what += f" “{metric.name}” is a mean over its visitors." * means[0]
    what += f" A visitor counts in “{metric.name}” once or not at all." * metric.assumed
    reading = _reading("period", what, columns, means[0])
    if metric.assumed and MONEY.search(words(metric.name)):
        note = (
            f"“{metric.name}” was read as a count of visitors, as its numbers allow. If it is an "
            "amount, its intervals may be too narrow: give its sum of squares, or --no-binary."
        )
        reading = reading._replace(notes=[*reading.notes, note])
    return Experiment(
        **_shared(cells, columns, options),
        observed=metric.totals,
        visitors=cells["counts"],
        metric=metric,
        guardrails=guardrails,
        delays=None,
        reading=reading,
    )


def _running_or_not(
    own: Experiment, columns: ExperimentColumns, options: ReadingOptions
) -> Experiment:
    """The rows as the user said, or else as their numbers say."""

    def as_running() -> Experiment:
        sentence = own.reading.sentence.replace("one period's totals", "running totals", 1)
        reading = own.reading._replace(unit="running", sentence=sentence)
        return running.increases(replace(own, reading=reading))

    odds = None if options.cumulative is not None else running.log_odds_of_running(own)
    if options.cumulative:
        return as_running()
    if odds is None:
        for metric in (own.metric, *own.guardrails):
            if (metric.totals[own.counts == 0] != 0).any():
                raise InputError(
                    f"Some {metric.name!r} has no visitors behind it; date it by the visit, or "
                    "give running totals."
                )
        return own
    found, other = (as_running(), own) if odds > 0 else (own, as_running())
    flag = "--no-cumulative" if odds > 0 else "--cumulative"
    note = (
        "The visitors rise from row to row, and were read as "
        f"{'running totals' if odds > 0 else 'growing traffic'}; if that is wrong, give {flag}."
    )
    return replace(
        found,
        reading=found.reading._replace(notes=[*found.reading.notes, note]),
        alternatives=[Alternative(other, RUNNING_OR_NOT, odds > 0)]
        * (abs(odds) < running.DECISIVE),
    )


def _shared(cells: Cells, columns: ExperimentColumns, options: ReadingOptions) -> dict:
    weights = None
    if "weights" in cells:
        weights = np.array([cells[name].sum(0) for name in ("weights", "weights2")])
    return {
        "arms": cells.arms,
        "times": cells.times,
        "dated": options.dated,
        "segments": cells.segments,
        "counts": cells["counts"],
        "weights": weights,
        "columns": columns.roles,
    }


def _delays(cells: Cells) -> ConversionDelays | None:
    """None unless nearly every conversion has its time."""
    if "timed" not in cells or not cells.flat("timed").sum() > 0.9 * cells.flat("paid").sum():
        return None
    # A last date with no hour lasts until that day's end, half a day beyond its mean visit.
    now = cells.flat("now").max() + 0.5 * np.nanmin(cells.flat("by_day"))
    ages = now - cells["times"] / np.maximum(cells["counts"], 1)
    return ConversionDelays(np.maximum(ages, 1e-9), cells["timed"], cells["delays"])


def _reading(unit: Unit, what: str, columns: ExperimentColumns, means: bool) -> Reading:
    roles = dict.fromkeys(columns.header, "ignored") | dict.fromkeys(
        columns.segments.checked, "checked"
    )
    roles |= dict.fromkeys(columns.segments.used, "segment")
    roles |= dict.fromkeys(columns.stacks, "experiment")
    roles |= dict.fromkeys(columns.metrics[1:], "guardrail")
    roles |= dict.fromkeys(filter(None, columns.squares), "sum_of_squares")
    roles |= dict.fromkeys(filter(None, [columns.repeat]), "repeat")
    roles |= {name: role for role, name in columns.roles.items() if name}
    roles[columns.metrics[0]] = "mean" if means else "reward"
    aside = {"checked": "Checked for balance", "ignored": "Ignored"}
    used = [
        f"“{name}” as {role.replace('_', ' ')}" for name, role in roles.items() if role not in aside
    ]
    sentence = f"{what} Used: {', '.join(used)}."
    for role, label in aside.items():
        if names := [name for name in roles if roles[name] == role]:
            sentence += f" {label}: {quoted(names)}."
    notes = []
    if (uneven := columns.segments.uneven) and not columns.roles["propensity"]:
        notes.append(
            f"The arms differ in their mix of {quoted(uneven)}, so they are compared within each "
            "segment. That is right if a visitor's segment was fixed before they saw an arm; "
            "otherwise give --segments none."
        )
    return Reading(unit, sentence, roles, notes)
