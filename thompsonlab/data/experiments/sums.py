"""Adding an experiment's rows up by stack, period, segment and arm, out of core."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from thompsonlab.data import spellings
from thompsonlab.data.experiments.structure import SegmentColumns, joined
from thompsonlab.data.table import Table
from thompsonlab.data.time_columns import too_early
from thompsonlab.errors import InputError

MOST_PERIODS, MOST_CELLS, LARGEST_VALUES = 20_000, 5_000_000, 6
_BLANK = "is blank; if that means 0, give --blank-as-zero"


@dataclass(frozen=True)
class ExperimentColumns:
    """What was settled about a table's columns.

    Attributes:
        header: All of them.
        roles: Each role's column, or None.
        metrics: The reward's column, and then the guardrails'.
        squares: For each metric, its column of sums of squares, or None.
        stacks: The columns that tell experiments or metrics apart.
        repeat: The column by which a live agent's log marks a user's later visits.
        means: For each metric, whether it is a mean or a total. None where that is open.
        measure: The one of `stacks` that names the metrics.
        other_ids: The column from which blank users were filled in.
        notes: What was done to the rows.
    """

    header: Sequence[str]
    roles: Mapping[str, str | None]
    metrics: Sequence[str]
    squares: Sequence[str | None]
    stacks: Sequence[str]
    segments: SegmentColumns
    repeat: str | None
    means: Sequence[bool | None]
    measure: str | None
    other_ids: str | None
    notes: Sequence[str]


class Sums(NamedTuple):
    """A row for each cell, the largest values of each stack, and whether times are dates."""

    cells: pd.DataFrame
    largest: pd.DataFrame | None
    dated: bool


def add_up(
    table: Table, columns: ExperimentColumns, blank_as_zero: bool, cap: float | None
) -> Sums:
    """Read and check the cells, make one unit of each user's rows, and add the units up."""
    roles, metrics = columns.roles, range(len(columns.metrics))
    fields = _fields(table, columns, blank_as_zero)
    dated = bool(roles["time"]) and _is_dated(table, str(roles["time"]), fields["time"])
    units = f"SELECT {', '.join(f'{sql} AS {name}' for name, sql in fields.items())} FROM cells"
    table.query(f"CREATE TABLE units AS {units}")
    if roles["user"]:
        table.query(f"CREATE OR REPLACE TABLE units AS {_by_user(columns)}")
    averaged = bool(roles["user"]) and columns.means[0] is None  # as the other reading
    for value in ["value0", *["mean0"] * averaged] if cap is not None else ():
        table.query(f"UPDATE units SET {value} = greatest(least({value}, {cap}), -{cap})")
    sums = {"start": "min(time)", "rows": "sum(rows)", "counts": "sum(n)"}
    if roles["propensity"]:
        sums |= {"weights": "sum(n / propensity)", "weights2": "sum(n / propensity ** 2)"}
    for place in metrics:
        of = _of_totals(columns, place) if roles["trials"] else _of_units(f"value{place}")
        sums |= {f"{name}{place}": sql for name, sql in of.items()}
    if averaged:
        sums |= {f"{name}_mean": sql for name, sql in _of_units("mean0").items()}
    if not roles["trials"]:
        sums |= {"weight": "sum(weight)", "weight2": "sum(weight ** 2)"}
        sums |= {"crossed": "sum(crossed::INT)", "paid": "sum((value0 != 0)::INT)"}
    elif roles["orders"]:
        sums["orders"] = "sum(orders)"
    if roles["converted_at"]:
        sums |= {"times": "sum(time)", "timed": "count(late)", "delays": "sum(late - time)"}
        sums |= {"now": "max(greatest(time, late))", "by_day": "min((late % 1 = 0)::INT)"}
    # Totals that were exported minutes apart are of one period.
    hour = (
        "CASE WHEN max(time) - min(time) > 0.9 THEN 1 / 24 END" if dated and roles["trials"] else 0
    )
    cells = table.query(
        f"""SELECT stack, round((time - origin) / step) AS period, segment, doubtful, arm, guest,
            {", ".join(f'({sql})::DOUBLE AS "{name}"' for name, sql in sums.items())}
        FROM units JOIN (SELECT stack, min(time) AS origin,
                greatest((max(time) - min(time)) / {MOST_PERIODS}, {hour}, 1e-12) AS step
            FROM units GROUP BY stack) USING (stack)
        GROUP BY ALL ORDER BY ALL LIMIT {MOST_CELLS + 1}"""
    )
    if len(cells) > MOST_CELLS:
        raise InputError(
            f"Column {roles['arm']!r} makes over {MOST_CELLS:,} groups with the periods; name the "
            "column of variants with --arm, or give times by the hour or day."
        )
    top = f"max_by({{0}}, abs(value0), {LARGEST_VALUES})"
    query = f"""SELECT stack, {top.format("value0")} AS values, {top.format("place")} AS places,
        sum(value0 ** 2) AS squares FROM units GROUP BY stack"""
    return Sums(cells, None if roles["trials"] else table.query(query).set_index("stack"), dated)


def _fields(table: Table, columns: ExperimentColumns, blank_as_zero: bool) -> dict[str, str]:
    """The SQL that reads each part of a row."""
    roles, segments = columns.roles, columns.segments
    fields = {"place": "rowid", "rows": "1", "crossed": "false", "weight": "1.0::DOUBLE"}
    fields |= {"stack": joined(table, columns.stacks), "segment": joined(table, segments.used)}
    fields |= {"doubtful": joined(table, segments.doubtful), "n": "1", "time": "0"}
    fields["guest"] = "false"
    fields["arm"] = table.sql(str(roles["arm"]), "category")
    if trials := roles["trials"]:
        fields["n"] = _filled(
            table, trials, table.sql(trials, "count", missing=True), blank_as_zero
        )
    if orders := roles["orders"]:
        fields["orders"] = table.sql(orders, "count", missing=True)
    for place, name in enumerate(columns.metrics):
        value = table.sql(name, table.reward_kind(name), missing=True)
        # With no order or no visitor, a blank can only be 0.
        nothing = f"{fields['n']} = 0" + f" OR {fields.get('orders')} = 0" * bool(
            orders and not place
        )
        value = f"coalesce({value}, CASE WHEN {nothing} THEN 0 END)"
        fields[f"value{place}"] = _filled(table, name, value, blank_as_zero) + "::DOUBLE"
        if squares := columns.squares[place]:
            fields[f"squares{place}"] = table.sql(squares, "number", missing=True)
    if spread := roles["variance"] or roles["sd"]:
        value = table.sql(spread, "number", missing=True)
        table.refuse(spread, f"{value} < 0", "is negative; correct the row")
        fields["variance"] = value if roles["variance"] else f"{value} ** 2"
    if time := roles["time"]:
        fields["time"] = table.sql(time, "time")
    elif trials and not (
        segments.used or segments.doubtful
    ):  # the k-th rows of the arms may be of one period
        fields["time"] = _place_in_arm(table, fields["stack"], fields["arm"])
    elif roles["propensity"] and not trials:
        fields["time"] = "rowid"
    if propensity := roles["propensity"]:
        fields["propensity"] = chance = table.sql(propensity, "number")
        table.refuse(propensity, f"NOT ({chance} > 0 AND {chance} <= 1)", "is not a propensity")
        # An arm that was certain to be shown was compared with no other.
        fields["weight"] = f"CASE WHEN {chance} < 1 THEN 1 / {chance} ELSE 0 END"
    if late := roles["converted_at"]:
        fields["late"] = when = table.sql(late, "time", missing=True)
        early = too_early(when, fields["time"])
        if roles["user"] is None:
            table.refuse(
                late, early, f"is before {time!r}; correct it, or give --converted-at none"
            )
        fields["late"] = f"CASE WHEN {when} IS NOT NULL THEN greatest({when}, {fields['time']}) END"
    if user := roles["user"]:
        cell = table.sql(user, "text")
        known = spellings.filled(cell)
        fields["guest"] = f"NOT ({known})"
        fields["who"] = f"CASE WHEN {known} THEN hash({cell}) ELSE hash(rowid) END"
    if columns.repeat:
        # A user whose first visit was pruned is compared with others like them.
        repeat = f"coalesce({spellings.binary(table.sql(columns.repeat, 'text'))}, 0) = 1"
        fields["segment"] += f" || CASE WHEN {repeat} THEN ' (returning)' ELSE '' END"
        fields["weight"] = f"greatest({fields['weight']}, ({repeat})::INT)"
    return fields


def _filled(table: Table, column: str, value: str, blank_as_zero: bool) -> str:
    if not blank_as_zero:
        first = table.query(f"SELECT min(rowid) FROM cells WHERE {value} IS NULL").iloc[0, 0]
        if pd.notna(first):
            raise InputError(f"Column {column!r}, row {first + 1} of {table.name} {_BLANK}.")
    return f"coalesce({value}, 0)"


def _place_in_arm(table: Table, stack: str, arm: str) -> str:
    sizes = f"SELECT {stack} AS stack, count(*) AS n FROM cells GROUP BY stack, {arm}"
    alike = "count(DISTINCT (stack, n)) = count(DISTINCT stack) AND min(n) > 2"
    even = table.query(f"SELECT {alike} FROM ({sizes})")
    place = f"row_number() OVER (PARTITION BY {stack}, {arm} ORDER BY rowid)"
    return place if even.iloc[0, 0] else "0"


def _by_user(columns: ExperimentColumns) -> str:
    """A user has the arm and time of their first visit. Unless averaged, 0s and 1s make "any"."""
    roles, places = columns.roles, range(len(columns.metrics))
    # Within one time, the order of the rows may be that of the arms' names.
    order = "(time, place)" if columns.repeat else "(time, hash(who, arm), place)"
    firsts = ["segment", "doubtful", "guest", "weight", *["propensity"] * bool(roles["propensity"])]
    parts = [f"arg_min({name}, {order}) AS {name}" for name in firsts]
    parts.append("arm" if columns.repeat else f"arg_min(arm, {order}) AS arm")
    for i, mean in enumerate(columns.means):
        other = f"{'avg' if mean else 'sum'}(value{i})"
        any_ = "false" if mean else f"bool_and(binary{i})"
        parts.append(f"CASE WHEN {any_} THEN max(value{i}) ELSE {other} END AS value{i}")
    parts.append("CASE WHEN bool_and(binary0) THEN max(value0) ELSE avg(value0) END AS mean0")
    parts += ["min(late) AS late"] * bool(roles["converted_at"])
    binary = ", ".join(f"bool_and(value{i} IN (0, 1)) AS binary{i}" for i in places)
    return f"""SELECT stack, arg_max(place, abs(value0)) AS place, count(*) AS rows, 1 AS n,
            min(time) AS time, min(hash(arm)) != max(hash(arm)) AS crossed, {", ".join(parts)}
        FROM units JOIN (SELECT stack, {binary} FROM units GROUP BY stack) USING (stack)
        GROUP BY stack, who{", arm" * bool(columns.repeat)}"""


def _of_units(value: str) -> dict[str, str]:
    return {
        "sum": f"sum({value})",
        "losses": f"sum(greatest(-{value}, 0))",
        "weighted": f"sum(weight * {value})",
        "squares": f"sum((weight * {value}) ** 2)",
    }


def _of_totals(columns: ExperimentColumns, place: int) -> dict[str, str]:
    """Enough to read the column as totals or as means, whichever it turns out to hold."""
    value = f"value{place}"
    digits = " ".join(f"WHEN abs({value} - round({value}, {k})) < 1e-12 THEN {k}" for k in range(9))
    sums = {
        "sum": f"sum({value})",
        "scaled": f"sum(n * {value})",
        "lowest": f"min({value})",
        "highest": f"max({value})",
        "excess": f"max({value} - n)",
        "digits": f"max(CASE {digits} ELSE 9 END)",
        "fraction": f"max(abs(n * {value} - round(n * {value})) / greatest(n, 1))",
    }

    def complete(sql: str) -> str:
        known = f"coalesce({sql}, CASE WHEN n <= 1 OR {value} = 0 THEN n * {value} ** 2 END)"
        return f"CASE WHEN count({known}) = count(*) THEN sum({known}) END"

    if columns.squares[place]:
        sums["squares"] = sums["mean_squares"] = complete(f"squares{place}")
    elif place == 0 and (columns.roles["variance"] or columns.roles["sd"]):
        within = "greatest(n - 1, 0) * variance"
        sums["squares"] = complete(f"{within} + {value} ** 2 / greatest(n, 1)")
        sums["mean_squares"] = complete(f"{within} + n * {value} ** 2")
    return sums


def _is_dated(table: Table, column: str, timestamp: str) -> bool:
    """Whether its times were read as dates, and not as the numbers that they are."""
    cell = f"try_cast(replace({table.sql(column, 'text')}, ',', '.') AS DOUBLE)"
    as_written = f"SELECT bool_and({cell} IS NOT DISTINCT FROM {timestamp}) FROM cells"
    return not table.query(as_written).iloc[0, 0]
