"""The readings of rows that each hold many visitors: totals or means, running or not."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments import metrics, mixed, running
from thompsonlab.data.experiments.averages import Guess, holds_means
from thompsonlab.data.experiments.describing import (
    ReadingOptions,
    described,
    quoted,
    shared_fields,
)
from thompsonlab.data.experiments.experiment import Alternative, Experiment
from thompsonlab.data.experiments.metrics import Cells
from thompsonlab.data.experiments.roles import MONEY
from thompsonlab.data.experiments.sums import ExperimentColumns
from thompsonlab.errors import InputError

RUNNING_OR_NOT = (
    "The rows may be running totals or each period's own, and the two readings give different "
    "verdicts; say which with --cumulative or --no-cumulative (cumulative=True or False)."
)


def from_totals(
    frame: pd.DataFrame, columns: ExperimentColumns, options: ReadingOptions
) -> Experiment:
    """The likeliest reading, with the others that the numbers allow."""
    if options.cumulative and not columns.roles["time"] and frame["rows"].max() > 1:
        raise InputError("Running totals need a column of times; name it with --time.")
    cells, spread = _cells(frame), bool(columns.roles["variance"] or columns.roles["sd"])
    guesses = [
        holds_means(cells, name, place, spread and not place) if said is None else Guess(said)
        for place, (name, said) in enumerate(zip(columns.metrics, columns.means, strict=True))
    ]
    means = [guess.means for guess in guesses]
    found = _mixed_or_not(frame, columns, options, means)
    for place in (place for place, guess in enumerate(guesses) if not guess.sure):
        name, other = columns.metrics[place], [m != (i == place) for i, m in enumerate(means)]
        remedy = "put “mean” or “total” in its name" if place else "name it with --mean or --total"
        doubt = f"“{name}” may be a row's total or its mean"
        question = f"{doubt}, and the two readings give different verdicts; {remedy}."
        with suppress(InputError):
            alternative = Alternative(_mixed_or_not(frame, columns, options, other), question)
            taken = "mean" if means[place] else "total"
            found = found.noting(f"{doubt}, and was read as a {taken}; to settle it, {remedy}.")
            found = found.allowing(alternative)
    return found


def _cells(frame: pd.DataFrame) -> Cells:
    return Cells(frame, frame["period"].to_numpy(), frame["segment"].to_numpy(object))


def _mixed_or_not(
    frame: pd.DataFrame, columns: ExperimentColumns, options: ReadingOptions, means: Sequence[bool]
) -> Experiment:
    """Where only some columns are running totals, the others are added up to match."""

    def alike() -> Experiment:
        return _running_or_not(_own(cells, columns, options, means), options)

    cells, roles = _cells(frame), columns.roles
    if options.cumulative is False or roles["variance"] or roles["sd"]:
        return alike()
    if (mix := mixed.find_mix(cells, columns.metrics, means)) is None:
        return alike()
    if options.cumulative and not mix.visitors and running.rises(cells["counts"]):
        return alike()
    found = _as_running(_own(_cells(mixed.all_running(frame, mix, means)), columns, options, means))
    runs = zip([str(roles["trials"]), *columns.metrics], [mix.visitors, *mix.metrics], strict=True)
    if own := [name for name, each in runs if not each]:
        found = found.noting(
            f"Beside the running totals, each period's own {quoted(own)} were added up; if no "
            "column is a running total, give --no-cumulative."
        )
    if not options.cumulative and mix.periods < mixed.SURE_PERIODS:
        with suppress(InputError):
            other = alike()
            if mix.periods < mixed.LIKELY_PERIODS:
                note = "A column may be a running total; if so, give --cumulative."
                found, other = other.noting(note), found
            return found.allowing(Alternative(other, RUNNING_OR_NOT))
    return found


def _own(
    cells: Cells, columns: ExperimentColumns, options: ReadingOptions, means: Sequence[bool]
) -> Experiment:
    """The rows as each period's own."""
    metric, *guardrails = (
        metrics.of_totals(
            cells, name, place, means[place], options.binary, str(columns.roles["trials"])
        )
        for place, name in enumerate(columns.metrics)
    )
    what = "Each row holds one period's totals."
    what += f" “{metric.name}” is a mean over its visitors." * means[0]
    what += f" A visitor counts in “{metric.name}” once or not at all." * metric.assumed
    found = Experiment(
        **shared_fields(cells, columns, options),
        observed=metric.totals,
        visitors=cells["counts"],
        metric=metric,
        guardrails=guardrails,
        delays=None,
        reading=described("period", what, columns, means[0]),
    )
    if metric.assumed and MONEY.search(words(metric.name)):
        return found.noting(
            f"“{metric.name}” was read as a count of visitors, as its numbers allow. If it is an "
            "amount, its intervals may be too narrow: give its sum of squares, or --no-binary."
        )
    return found


def _as_running(own: Experiment) -> Experiment:
    sentence = own.reading.sentence.replace("one period's totals", "running totals", 1)
    reading = own.reading._replace(unit="running", sentence=sentence)
    return running.increases(replace(own, reading=reading))


def _running_or_not(own: Experiment, options: ReadingOptions) -> Experiment:
    """The rows as the user said, or else as their numbers say."""
    if options.cumulative:
        return _as_running(own)
    odds = None if options.cumulative is not None else running.log_odds_of_running(own)
    if odds is None:
        for metric in (own.metric, *own.guardrails):
            if (metric.totals[own.counts == 0] != 0).any():
                raise InputError(
                    f"Some {metric.name!r} has no visitors behind it; date it by the visit, or "
                    "give running totals."
                )
        return own
    found, other = (_as_running(own), own) if odds > 0 else (own, _as_running(own))
    flag = "--no-cumulative" if odds > 0 else "--cumulative"
    found = found.noting(
        "The visitors rise from row to row, and were read as "
        f"{'running totals' if odds > 0 else 'growing traffic'}; if that is wrong, give {flag}."
    )
    if abs(odds) < running.DECISIVE:
        return found.allowing(Alternative(other, RUNNING_OR_NOT, odds > 0))
    return found
