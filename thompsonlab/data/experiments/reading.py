"""Reading an export: settle the columns, add the rows up, and build each stacked experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments import overlaps, structure
from thompsonlab.data.experiments.averages import named_measurement, named_total
from thompsonlab.data.experiments.building import build
from thompsonlab.data.experiments.describing import ReadingOptions
from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.data.experiments.roles import MEASURE, find_roles
from thompsonlab.data.experiments.sources import Sources, open_export
from thompsonlab.data.experiments.structure import SegmentColumns
from thompsonlab.data.experiments.sums import ExperimentColumns, add_up
from thompsonlab.data.positions import POSITION_NAMES, find_positions
from thompsonlab.data.table import Table, notice_near_duplicates
from thompsonlab.data.user_ids import fill_blank_users
from thompsonlab.errors import InputError

DOMINANCE, FEWEST_PAID = 20, 50  # a value's square over all smaller ones', among so many values


class Request(NamedTuple):
    """What the user said about the table. `analyze` describes the fields."""

    given: Mapping[str, str]
    guardrails: Sequence[str] = ()
    by: Sequence[str] | None = None
    segments: Sequence[str] | None = None
    cumulative: bool | None = None
    binary: bool = True
    blank_as_zero: bool = False
    cap: float | None = None


def read_experiments(source: Sources, request: Request) -> dict[str, Experiment | InputError]:
    """Each stacked experiment, or why it cannot be read. A table of one gives it under ""."""
    with open_export(source, request.given) as table:
        columns = _settle(table, request)
        # In a live agent's log, a blank reward is one that has not come.
        waiting = all(table.find(name) for name in ("decision", "propensity", "eligible"))
        sums = add_up(table, columns, request.blank_as_zero or waiting, request.cap)
    cells = sums.cells.fillna({"delays": 0.0})
    twins = notice_near_duplicates("variants", pd.Index(cells["arm"].unique()))
    found: dict[str, Experiment | InputError] = {}
    for stack, frame in cells.groupby("stack"):
        try:
            experiment = build(
                frame, columns, ReadingOptions(request.cumulative, request.binary, sums.dated)
            )
        except InputError as error:
            found[str(stack)] = error
            continue
        notes, faults = list(experiment.reading.notes), list(experiment.reading.faults)
        notes += [f"{twins} Correct the labels if they are one."] * bool(twins)
        if sums.largest is not None and frame["paid"].sum() >= FEWEST_PAID:
            faults += _dominant_values(experiment.metric.name, *sums.largest.loc[stack])
        reading = experiment.reading._replace(notes=notes, faults=faults)
        if request.cap is not None:
            reading = reading._replace(
                sentence=f"{reading.sentence} Values are capped at {request.cap:,g}."
            )
        parts = zip(columns.stacks, str(stack).split(" / "), strict=False)
        measure = next((part for name, part in parts if name == columns.measure), "")
        found[str(stack)] = replace(experiment, reading=reading, measure=measure)
    return found


def _settle(table: Table, request: Request) -> ExperimentColumns:
    header, given = table.columns, dict(request.given)
    if len(named := [role for role in ("reward", "mean", "total") if role in given]) > 1:
        raise InputError(f"{named[0]} and {named[1]} both name the metric; give one of them.")
    if "total" in given:
        given["reward"] = table.require(given.pop("total"), flag="--total")
    guardrails = [table.require(name, flag="--guardrail") for name in request.guardrails]
    by, segments = (
        None if names is None else table.require_all(names, flag)
        for names, flag in ((request.by, "--by"), (request.segments, "--segments"))
    )
    roles = find_roles(table, given, [*guardrails, *(by or ()), *(segments or ())])
    arm, metrics = str(roles["arm"]), [str(roles["reward"]), *guardrails]
    squares = [
        _squares(table, name, given.get("sum_of_squares"), place == 0) if roles["trials"] else None
        for place, name in enumerate(metrics)
    ]
    repeat = table.find("repeat") if roles["user"] else None
    taken = {*roles.values(), *metrics, *squares, repeat, *(segments or ())}
    free = [column for column in table.columns if column not in taken]
    stacks = structure.find_stacks(table, arm, free) if by is None else by
    free, notes = [column for column in free if column not in stacks], []
    if roles["trials"]:
        notes = overlaps.drop_subtotals(table, roles, stacks, [*free, *(segments or ())])
    elif roles["propensity"] and (position := table.find(*POSITION_NAMES)) in free:
        notes = _keep_first_position(table, str(position), roles)
    measure = next((column for column in stacks if MEASURE.search(words(column))), None)
    if by is None and (repeated := overlaps.find_metric_column(table, roles, stacks, free)):
        stacks, measure = [*stacks, repeated], measure or repeated
        free.remove(repeated)
    stack = structure.joined(table, stacks)
    if roles["trials"] and request.cap is not None:
        raise InputError(
            "cap needs a row for each visitor, and these rows are totals; leave it out."
        )
    if not roles["trials"]:
        if request.cumulative:
            raise InputError("Running totals need a column of visitors; name it with --trials.")
        if "trials" not in given and not roles["user"]:
            _refuse_totals(table, roles, stack)
        if "user" not in given:
            roles["user"] = _user(table, roles, stack, free, repeat)
    free = [column for column in free if column != roles["user"]]
    other_ids = roles["user"] and fill_blank_users(table, roles["user"], arm, free)
    free = [column for column in free if column != other_ids]
    if segments is None:
        found = structure.find_segments(table, roles, stack, free)
    else:
        found = SegmentColumns(used=segments)
    means = [_is_mean(name, roles) for name in metrics]
    if "total" in named or "mean" in named or roles["mean"]:
        means[0] = "total" not in named
    return ExperimentColumns(
        header, roles, metrics, squares, stacks, found, repeat, means, measure, other_ids, notes
    )


def _keep_first_position(table: Table, column: str, roles: Mapping[str, str | None]) -> list[str]:
    """Drop a top list's lower positions, unless they tried every arm. Gives the note, if so."""
    arm, eligible = str(roles["arm"]), table.find("eligible")
    layout = find_positions(table, column, arm, roles["propensity"], eligible, named=False)
    if layout is None or layout.pooled:
        return []
    dropped = table.change(f"DELETE FROM cells WHERE {layout.sql} > {layout.first}")
    return [
        f"All figures are for the first “{column}” of a top list. The {dropped:,} rows in lower "
        "ones are left out, since the log does not show that the arms above had their full "
        "chance there."
    ]


def _is_mean(metric: str, roles: Mapping[str, str | None]) -> bool | None:
    """What is known before the rows are added up. Of a user's visits, only the name can tell."""
    if roles["trials"]:
        return None
    if roles["user"] and named_measurement(metric):
        return True
    return False if named_total(metric) else None


def _squares(table: Table, metric: str, given: str | None, first: bool) -> str | None:
    if given == "none":
        return None
    usual = [f"{metric} {ending}" for ending in ("squares", "squared", "sum of squares", "sq")]
    return table.choose(
        given if first else None, usual + ["sum of squares"] * first, "--sum-of-squares"
    )


def _user(
    table: Table,
    roles: Mapping[str, str | None],
    stack: str,
    free: Sequence[str],
    repeat: str | None,
) -> str | None:
    """The unit's column. Under logged propensities, visits may have been randomised one by one."""
    arm, user = str(roles["arm"]), roles["user"]
    if user is None:
        return structure.find_user(table, arm, stack, free)
    if roles["propensity"] and not repeat:
        return None if structure.stickiness(table, user, arm, stack)[0] < 0.5 else user
    return user


def _refuse_totals(table: Table, roles: Mapping[str, str | None], stack: str) -> None:
    """A few rows for every arm in every period, hardly any of them 0 or 1, are not visitors."""
    time = table.sql(roles["time"], "text") if roles["time"] else "''"
    arm, reward = (table.sql(str(roles[role]), "text") for role in ("arm", "reward"))
    most, fewest, arms, plain = table.query(
        f"""SELECT max(n), min(n), min(arms), sum(plain) / sum(n) FROM (
            SELECT count(*) AS n, count(*) OVER (PARTITION BY stack, period) AS arms,
                sum(regexp_full_match(reward, '(?i)|[01]([.,]0*)?|true|false|yes|no')::INT) AS plain
            FROM (SELECT {stack} AS stack, {time} AS period, {arm} AS arm, {reward} AS reward
                FROM cells LIMIT 100000) GROUP BY stack, period, arm)"""
    ).iloc[0]
    if most == fewest <= 12 and arms > 1 and plain < 0.2:
        raise InputError(
            f"The rows of {table.name} look like totals, but no column of visitors was found; name "
            "it with --trials, or give --trials none if each row is one visitor."
        )


def _dominant_values(
    name: str, values: np.ndarray, places: np.ndarray, squares: float
) -> list[str]:
    """A fault if one value, or a few, vary more than all the others together many times over."""
    values = np.asarray(values, float)
    below = squares - np.cumsum(values**2)
    dominant = np.flatnonzero((values**2 > DOMINANCE * below)[:-1] & (values[1:] != 0))
    if not len(dominant):
        return []
    count = dominant[-1] + 1
    rows = ", ".join(
        f"{v:,.6g} in row {p + 1:,}" for v, p in zip(values[:count], places, strict=False)
    )
    return [
        f"“{name}” is dominated by {rows}; the next largest is {values[count]:,.6g}. Correct it, "
        f"or cap every visitor's value, as with --cap {float(f'{abs(values[count]):.2g}'):.12g}."
    ]
