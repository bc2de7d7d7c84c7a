"""Counting a returning user once, in a log that marks repeat visits."""

from collections.abc import Sequence

from thompsonlab.data import spellings
from thompsonlab.data.table import Table
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice


def fold_repeats(table: Table, arm: str, metrics: Sequence[str]) -> None:
    """If there are columns `user` and `repeat`, merge a user's repeats into their first row.

    A metric of 0 or 1 becomes whether any visit paid, and any other the sum.
    """
    if not ((user := table.find("user")) and (repeat := table.find("repeat"))):
        return
    is_repeat = f"coalesce({spellings.binary(table.sql(repeat, 'text'))}, 0) = 1"
    if not table.query(f"SELECT bool_or({is_repeat}) FROM cells").iloc[0, 0]:
        return
    for metric in metrics:
        value = f"coalesce({table.sql(metric, table.reward_kind(metric), missing=True)}, 0)::DOUBLE"
        is_binary = table.query(f"SELECT bool_and({value} IN (0, 1)) FROM cells").iloc[0, 0]
        combine, aggregate = ("greatest", "max") if is_binary else ("add", "sum")
        table.change(
            f"""UPDATE cells SET {{metric}} = printf('%.17e', folded) FROM (
                SELECT rowid AS place, {combine}({value}, CASE
                    WHEN rowid = min(CASE WHEN NOT {is_repeat} THEN rowid END) OVER visits
                    THEN {aggregate}(CASE WHEN {is_repeat} THEN {value} ELSE 0 END) OVER visits
                    ELSE 0 END) AS folded
                FROM cells WINDOW visits AS (PARTITION BY {{user}}, {{arm}})
            ) WHERE cells.rowid = place""",
            metric=metric,
            user=user,
            arm=arm,
        )
    # With no first visit, the propensity with which the user got their arm is lost.
    orphans = table.change(
        f"""DELETE FROM cells WHERE rowid IN (SELECT rowid FROM cells
            QUALIFY bool_and({is_repeat}) OVER (PARTITION BY {{user}}, {{arm}}))""",
        user=user,
        arm=arm,
    )
    repeats = table.change(f"DELETE FROM cells WHERE {is_repeat}")
    if not table.rows:
        raise InputError(f"Every row of {table.name} is a repeat; give the first visits too.")
    notice(f"{repeats:,} repeat visits count towards their users' first ones.")
    if orphans:
        notice(f"{orphans:,} repeat visits have no first visit in the log, and are left out.")
