"""Rows that count the same visitors again: subtotals, and a row for each of several metrics."""

import re
from collections.abc import Mapping, Sequence

from thompsonlab.data import spellings
from thompsonlab.data.column_names import words
from thompsonlab.data.experiments.roles import ATTRIBUTE, MEASURE
from thompsonlab.data.experiments.structure import FEWEST_USERS, joined, levels_of
from thompsonlab.data.table import Table, literal

MOSTLY = 0.9  # of the groups of rows, for a pattern to be the table's
_TOTAL = re.compile(r"(all|any|overall|combined|(grand |sub ?)?totals?)( (?!other)\w+)?")
Roles = Mapping[str, str | None]


def find_metric_column(
    table: Table, roles: Roles, stacks: Sequence[str], free: Sequence[str]
) -> str | None:
    """A column whose every level has the very same visitors, which no segments would."""
    keys = [*stacks, *filter(None, (roles["time"], roles["arm"], roles["user"]))]
    for column in sorted(free, key=lambda column: not MEASURE.search(words(column))):
        cell, named = table.sql(column, "text"), MEASURE.search(words(column))
        if (ATTRIBUTE.search(words(column)) and not named) or not levels_of(table, column):
            continue
        sizes = f"SELECT count(*) AS n FROM cells GROUP BY {cell}"
        if not roles["trials"] and table.query(sizes)["n"].nunique() > 1:
            continue
        same, together, varied, groups, largest = table.query(
            f"""SELECT avg((least = most)::INT) FILTER (levels > 1),
                max(levels) = (SELECT count(DISTINCT {cell}) FROM cells),
                count(DISTINCT most) > 1 AND bool_or(most % 10 > 0), count(*), max(most)
            FROM (SELECT count(*) AS levels, min(n) AS least, max(n) AS most
                FROM (SELECT {joined(table, keys)} AS key, {cell} AS level,
                    sum({_visitors(table, roles)}) AS n FROM cells GROUP BY ALL)
                WHERE n > 0 GROUP BY key)"""
        ).to_numpy(float, na_value=0)[0]
        # Where rows have one size, or round ones, it is no wonder that they agree.
        telling = named or varied or (largest == 1 and groups >= FEWEST_USERS)
        if same >= MOSTLY and together and telling:
            return column
    return None


def drop_subtotals(
    table: Table, roles: Roles, stacks: Sequence[str], columns: Sequence[str]
) -> list[str]:
    """Leave out the rows that add up others, as under device "All", with a sentence for each."""
    arm, notes = str(roles["arm"]), []
    levels = {column: of for column in (*columns, arm) if len(of := levels_of(table, column)) > 1}
    labels = [c for c, of in levels.items() if any(re.search(r"[^\W\d_]", each) for each in of)]
    always = [*stacks, *filter(None, [roles["time"]]), arm]
    # Totals of totals go one layer at a time: within the other columns' levels, and then across.
    for others in (labels, labels, []) if len(labels) > 2 else ([],):
        for column in (column for column in levels if len(levels[column]) > 2):
            keys = joined(table, [key for key in (*always, *others) if key != column])
            if (level := _subtotal(table, roles, keys, column)) is not None:
                cell = table.sql(column, "text")
                table.change(
                    f"""DELETE FROM cells WHERE rowid IN (SELECT rowid FROM cells
                        QUALIFY {cell} = {literal(level)}
                            AND count(DISTINCT {cell}) OVER (PARTITION BY {keys}) > 1)"""
                )
                notes.append(f"Rows whose “{column}” is “{level}” add up others, and are left out.")
    # A named total that is not the sum of its parts: they overlap, or some are not listed.
    for column in (column for column in labels if column != arm):
        if not (named := [level for level in levels[column] if _TOTAL.fullmatch(words(level))]):
            continue
        cell, level = table.sql(column, "text"), literal(named[0])
        (whole,) = table.query(
            f"""SELECT avg((coalesce(own, 0) >= most)::INT) FROM (
                SELECT max(n) FILTER (level = {level}) AS own, max(n) AS most
                FROM (SELECT {joined(table, always)} AS key, {cell} AS level,
                    max({_visitors(table, roles)}) AS n FROM cells GROUP BY ALL) GROUP BY key)"""
        ).iloc[0]
        if whole >= MOSTLY and table.change(f"DELETE FROM cells WHERE {cell} != {level}"):
            notes.append(f"Only rows whose “{column}” is “{named[0]}” count; they hold all.")
    return list(dict.fromkeys(notes))


def _subtotal(table: Table, roles: Roles, keys: str, column: str) -> str | None:
    """The level whose visitors are those of all the others, where chance cannot explain that."""
    value = f"coalesce({spellings.plain_number(table.sql(str(roles['reward']), 'text'))}, 0)"
    visitors = _visitors(table, roles)
    found = table.query(
        f"""SELECT level, bool_or(n % 10 > 0) AND count(DISTINCT n) > 1 AND {MOSTLY} <= avg(
                (abs(2 * y - ys) <= abs(y) / 100 OR abs(2 * ny - nys) <= abs(ny) / 100)::INT)
            FROM (SELECT *, sum(n) OVER rows AS ns, sum(y) OVER rows AS ys, sum(ny) OVER rows AS nys
                FROM (SELECT {keys} AS key, {table.sql(column, "text")} AS level,
                    sum({visitors}) AS n, sum({value}) AS y, sum({visitors} * {value}) AS ny
                    FROM cells GROUP BY ALL)
                WINDOW rows AS (PARTITION BY key) QUALIFY count(*) OVER rows > 2)
            GROUP BY level HAVING avg((2 * n = ns)::INT) >= {MOSTLY} ORDER BY level"""
    )
    for level, telling in found.to_numpy():
        # A control may well have half of the traffic.
        if not level or _TOTAL.fullmatch(words(level)) or (telling and column != roles["arm"]):
            return str(level)
    return None


def _visitors(table: Table, roles: Roles) -> str:
    trials = roles["trials"]
    return f"coalesce({table.sql(trials, 'count', missing=True)}, 0)" if trials else "1"
