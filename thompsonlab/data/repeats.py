"""Counting a returning user once, in a log that marks repeat visits."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from thompsonlab.data import spellings
from thompsonlab.data.table import Table
from thompsonlab.runtime.progress import notice


def fold_repeats(
    table: Table, arm: str, metrics: Sequence[str], position: str | None
) -> np.ndarray:
    """If there are columns `user` and `repeat`, merge a user's repeats into their first row.

    A metric of 0 or 1 becomes whether any visit paid, and any other the sum. If the first visit
    was pruned, the earliest repeat stands for it. Each `position` is merged by itself.

    Returns:
        (rows,) Which of the rows that are left are such repeats.
    """
    if not ((user := table.find("user")) and (repeat := table.find("repeat"))):
        return np.zeros(table.rows, bool)
    is_repeat = f"coalesce({spellings.binary(table.sql(repeat, 'text'))}, 0) = 1"
    if not table.query(f"SELECT bool_or({is_repeat}) FROM cells").iloc[0, 0]:
        return np.zeros(table.rows, bool)
    visits = "visits AS (PARTITION BY coalesce({user}, 'row ' || rowid), {arm}, {position})"
    keys = {"user": user, "arm": arm, "position": position or arm}
    first = f"""coalesce(min(CASE WHEN NOT {is_repeat} THEN rowid END) OVER visits,
        min(rowid) OVER visits)"""
    for metric in metrics:
        value = f"coalesce({table.sql(metric, table.reward_kind(metric), missing=True)}, 0)::DOUBLE"
        is_binary = table.query(f"SELECT bool_and({value} IN (0, 1)) FROM cells").iloc[0, 0]
        combine, aggregate = ("greatest", "max") if is_binary else ("add", "sum")
        table.change(
            f"""UPDATE cells SET {{metric}} = printf('%.17e', folded) FROM (
                SELECT rowid AS place, CASE WHEN rowid != {first} THEN {value} ELSE {combine}(
                    CASE WHEN {is_repeat} THEN 0 ELSE {value} END,
                    {aggregate}(CASE WHEN {is_repeat} THEN {value} ELSE 0 END) OVER visits
                ) END AS folded FROM cells WINDOW {visits}
            ) WHERE cells.rowid = place""",
            metric=metric,
            **keys,
        )
    repeats = table.change(
        f"""DELETE FROM cells WHERE rowid IN (SELECT rowid FROM cells
            WINDOW {visits} QUALIFY {is_repeat} AND rowid != {first})""",
        **keys,
    )
    notice(f"{repeats:,} repeat visits count towards their users' first ones.")
    return table.query(f"SELECT {is_repeat} FROM cells ORDER BY rowid").iloc[:, 0].to_numpy(bool)


def with_lost_propensities(
    propensities: np.ndarray, pruned: np.ndarray, played: np.ndarray, offered: np.ndarray
) -> np.ndarray:
    """A repeat is logged as certain. With no first visit, take its arm's share of such users."""
    lost = pruned & (propensities == 1)
    rows = pd.DataFrame({"offer": offered[lost], "arm": played[lost], "users": 1})
    own, every = (rows.groupby(by)["users"].transform("sum") for by in (["offer", "arm"], "offer"))
    found = propensities.copy()
    found[lost] = own / every
    return found
