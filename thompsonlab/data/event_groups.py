"""Which events of a log belong together: those of one user, and those of one segment."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from thompsonlab.data import spellings
from thompsonlab.data.table import Table

SEGMENT_NAMES = "device", "platform", "browser", "os", "country", "region", "channel", "segment"
MOST_SEGMENTS = 20  # of one column; the rarer levels are taken together
FEWEST_USERS, FEWEST_USERS_AN_ARM = 50, 5


def user_codes(table: Table, column: str) -> np.ndarray | None:
    """(events,) Each row's user, from 0, or None if none returns. A blank is a user of its own."""
    cell = table.sql(column, "text")
    known = spellings.filled(cell)
    first = f"CASE WHEN {known} THEN min(rowid) OVER (PARTITION BY {cell}) ELSE rowid END"
    rows = table.query(f"SELECT {first} AS first FROM cells ORDER BY rowid")["first"]
    codes, users = pd.factorize(rows.to_numpy())
    return codes if len(users) < table.rows else None


def blank_users(table: Table, column: str, arm: str) -> tuple[int, float]:
    """The rows with no user, and how many times the variance grows if they return as others do.

    Return visits add to it as far as they keep their arm.
    """
    cell = table.sql(column, "text")
    known, squares, kept = table.query(
        f"""SELECT sum(n), sum(n * n), sum((n - 1) * same::INT) / greatest(sum(n - 1), 1)
        FROM (SELECT count(*) AS n, count(DISTINCT {table.sql(arm, "text")}) = 1 AS same
            FROM cells WHERE {spellings.filled(cell)} GROUP BY {cell})"""
    ).to_numpy(float, na_value=0)[0]
    blank = table.rows - int(known)
    return blank, table.rows * squares / known / (squares + blank) if kept > 0.9 else 1.0


def randomised_column(
    table: Table, columns: Iterable[str], arm: str, arms: int, propensity: float
) -> str | None:
    """A column whose many values each keep one arm, as users do, whatever it is called.

    Were every row drawn afresh, two rows would share their arm about as often as the mean
    `propensity` says. Of several such columns, the one with the largest groups is given.
    """
    found: dict[str, int] = {}
    shown = table.sql(arm, "text")
    for column in columns:
        cell = table.sql(column, "text")
        groups, repeats, kept = table.query(
            f"""SELECT count(*), coalesce(sum(n - 1), 0), coalesce(sum((n - 1) * same::INT), 0)
            FROM (SELECT count(*) AS n, min({shown}) = max({shown}) AS same FROM cells
                WHERE {spellings.filled(cell)}
                GROUP BY {cell})"""
        ).iloc[0]
        many = groups >= max(FEWEST_USERS, FEWEST_USERS_AN_ARM * arms)
        if many and repeats >= max(FEWEST_USERS, table.rows / 20):
            found |= {column: repeats} if kept / repeats > (1 + propensity) / 2 else {}
    return max(found, key=found.__getitem__, default=None)


def segment_codes(table: Table, column: str) -> np.ndarray:
    """(events,) Each row's level of a column, or its quarter if the column has many numbers."""
    cells = table.feature_column(column)
    if cells.dtype.kind == "f" and cells.nunique() > MOST_SEGMENTS:
        return np.searchsorted(cells.quantile([0.25, 0.5, 0.75]), cells).astype(np.int8)
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.minimum(ranks, MOST_SEGMENTS).astype(np.int8)[codes]
