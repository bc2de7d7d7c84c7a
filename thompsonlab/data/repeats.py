"""Counting a returning user once, in a log that marks repeat visits."""

from collections.abc import Sequence

from thompsonlab.data import spellings
from thompsonlab.data.table import Kind, Table
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice


def fold_repeats(table: Table, arm: str, metrics: Sequence[str]) -> None:
    """If there are columns `user` and `repeat`, a user's first row takes in the repeats.

    A metric of 0 or 1 becomes whether any visit paid, and any other the sum.
    """
    if not ((user := table.find("user")) and (repeat := table.find("repeat"))):
        return
    again = f"coalesce({spellings.binary(table.sql(repeat, 'text'))}, 0) = 1"
    if not table.query(f"SELECT bool_or({again}) FROM cells").iloc[0, 0]:
        return
    for metric in metrics:
        kind: Kind = "binary" if table.kind_of(metric) == "binary" else "number"
        value = f"coalesce({table.sql(metric, kind, missing=True)}, 0)::DOUBLE"
        clicks = table.query(f"SELECT bool_and({value} IN (0, 1)) FROM cells").iloc[0, 0]
        both, over = ("greatest", "max") if clicks else ("add", "sum")
        table.change(
            f"""UPDATE cells SET {{metric}} = printf('%.17e', folded) FROM (
                SELECT rowid AS place, {both}({value}, CASE
                    WHEN rowid = min(CASE WHEN NOT {again} THEN rowid END) OVER visits
                    THEN {over}(CASE WHEN {again} THEN {value} ELSE 0 END) OVER visits
                    ELSE 0 END) AS folded
                FROM cells WINDOW visits AS (PARTITION BY {{user}}, {{arm}})
            ) WHERE cells.rowid = place""",
            metric=metric,
            user=user,
            arm=arm,
        )
    repeats = table.change(f"DELETE FROM cells WHERE {again}")
    if not table.rows:
        raise InputError(f"Every row of {table.name} is a repeat; give the first visits too.")
    notice(f"{repeats:,} repeat visits count towards their users' first ones.")
