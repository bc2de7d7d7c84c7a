"""Logs of top lists: the column of positions, and whether the lower ones can be compared.

A list that is filled from the top offers each position only the arms that are left, and logs its
propensity among those. The log's favourites are then missing further down, and no weight can make
up for that. Such a log is a fair trial of all the arms in its first position alone.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thompsonlab.data import spellings
from thompsonlab.data.table import Table

POSITION_NAMES = "position", "slot"
LAST_POSITION = 1000
SMALLEST_GAP, LARGEST_ERROR = 0.02, 0.04  # of a mean weight that should be 1
SHORTFALL_ERRORS, EXCESS_ERRORS = 2.5, 4.0
FEWER_ARMS = 0.25  # on offer, on average


class Positions(NamedTuple):
    """A column of them, the SQL that reads it, the first, and whether all offered every arm."""

    column: str
    sql: str
    first: int
    pooled: bool


def find_positions(
    table: Table, column: str, arm: str, propensity: str | None, eligible: str | None, named: bool
) -> Positions | None:
    """None if all rows have one position. A `propensity` of None is uniform.

    A column that the user has not `named` is also passed over if it holds something else, or if
    the arm decided the position, as in a test of layouts.
    """
    place = spellings.plain_number(table.sql(column, "text"))
    valid = f"coalesce({place} % 1 = 0 AND {place} BETWEEN 0 AND {LAST_POSITION}, false)"
    query = f"SELECT avg(({valid})::INT), min({place}), max({place}) FROM cells"
    share, first, last = table.query(query).iloc[0]
    if not (named or share > 0.5):
        return None
    table.refuse(column, f"NOT {valid}", "is not a place in a list; write 1 for the top, 2 below")
    if first == last:
        return None
    shown = table.sql(arm, "text")
    offered = f"len(string_split({table.sql(eligible, 'text')}, ','))" if eligible else None
    inverse = offered or f"(SELECT count(DISTINCT {shown}) FROM cells)"
    if propensity:
        inverse = f"1 / nullif({table.sql(propensity, 'number')}, 0)"
    sums = table.query(
        f"""SELECT top, arm, count(*)::DOUBLE AS rows, sum(offered)::DOUBLE AS offered,
            sum(inverse)::DOUBLE AS weights, sum(inverse ** 2) AS squares
        FROM (SELECT {place} = {first} AS top, {shown} AS arm, {offered or 0} AS offered,
            {inverse} AS inverse FROM cells) GROUP BY ALL"""
    )
    top, lower = (sums[sums["top"] == side].set_index("arm") for side in (True, False))
    favourites = top["rows"] / top["rows"].sum()
    excess, error = _weight_gap(top, favourites)
    if not named and excess > max(EXCESS_ERRORS * error, SMALLEST_GAP):
        return None
    gap, error = _weight_gap(lower, favourites)
    balanced = error <= LARGEST_ERROR and -gap <= max(SHORTFALL_ERRORS * error, SMALLEST_GAP)
    sizes = [part["offered"].sum() / part["rows"].sum() for part in (top, lower)]
    pooled = balanced and abs(sizes[0] - sizes[1]) < FEWER_ARMS
    return Positions(column, place, int(first), bool(pooled))


def _weight_gap(sums: pd.DataFrame, shares: pd.Series) -> tuple[float, float]:
    """How far above 1 the weights of playing the arms in these shares average, and its error."""
    rows = sums["rows"].sum()
    mean = (shares * sums["weights"]).sum() / rows
    variance = (shares**2 * sums["squares"]).sum() / rows - mean**2
    return mean - 1, float(np.sqrt(max(variance, 0) / rows))
