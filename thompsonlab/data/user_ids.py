"""Telling who the visitors are whose id is blank, as it is for those who have not logged in."""

from collections.abc import Sequence

from thompsonlab.data import spellings
from thompsonlab.data.column_names import USER_NAMES
from thompsonlab.data.table import Table

FEWEST_IDS = 30  # values, and returns, for a column of any name to be one of ids


def fill_blank_users(table: Table, user: str, arm: str, columns: Sequence[str]) -> str | None:
    """Fill the blanks of `user` from another column of ids, such as a cookie's, and name it.

    A cookie that is elsewhere seen with a user's id is that user.
    """
    blank = f"NOT ({spellings.filled(table.sql(user, 'text'))})"
    if not table.query(f"SELECT bool_or({blank}) FROM cells").iloc[0, 0]:
        return None
    if (other := _other_ids(table, blank, arm, columns)) is None:
        return None
    own, cell = table.sql(user, "text"), table.sql(other, "text")
    table.change(
        f"""UPDATE cells SET {{user}} = who FROM (
            SELECT {cell} AS id,
                coalesce(min({own}) FILTER (NOT ({blank})), 'guest ' || {cell}) AS who
            FROM cells WHERE {spellings.filled(cell)} GROUP BY {cell}
        ) WHERE {blank} AND {cell} = id""",
        user=user,
    )
    return other


def _other_ids(table: Table, blank: str, arm: str, columns: Sequence[str]) -> str | None:
    """The column that joins most of the blank rows: one named for ids, or whose ids keep an arm."""
    shown, usual, found = table.sql(arm, "text"), {*map(table.find, USER_NAMES)}, {}
    shares = f"SELECT count(*) / {table.rows} AS share FROM cells GROUP BY {shown}"
    chance = table.query(f"SELECT sum(share ** 2) FROM ({shares})").iloc[0, 0]
    for column in columns:
        cell = table.sql(column, "text")
        ids, returns, kept = table.query(
            f"""SELECT count(*), coalesce(sum(n - 1), 0), coalesce(sum((n - 1) * same::INT), 0)
            FROM (SELECT count(*) AS n, min({shown}) = max({shown}) AS same FROM cells
                WHERE {blank} AND {spellings.filled(cell)} GROUP BY {cell})"""
        ).iloc[0]
        many = min(ids, returns) >= max(FEWEST_IDS, (ids + returns) / 100)
        if (ids and column in usual) or (many and kept > returns * (1 + chance) / 2):
            found[column] = returns
    return max(found, key=found.__getitem__, default=None)
