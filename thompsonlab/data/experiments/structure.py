"""What the columns with no role say: stacked experiments, returning users and segments."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from thompsonlab.data.column_names import words
from thompsonlab.data.experiments.roles import ATTRIBUTE, STACKS, USUAL_NAMES
from thompsonlab.data.table import Table
from thompsonlab.data.time_columns import UNPAID, first_cells
from thompsonlab.errors import InputError

MOST_LEVELS, MOST_SEGMENTS = 60, 400  # of one column, and of all of them crossed
FEWEST_USERS, SAMPLED_ROWS = 30, 200_000
IMBALANCE = 1e-3  # the p-value below which a column's mix differs by arm
_OUTCOMES = {*USUAL_NAMES["orders"], *USUAL_NAMES["reward"], "repeat", "features"}
_AFTER_THE_VISIT = re.compile(
    r"\b(funnel|step|stage|exit|last|status|reached|chosen|selected|scroll|purchased?|checkout)\b"
)
_DEVICE = re.compile(r"mobile|desktop|tablet|phone|ios|android|chrome|safari|firefox")


class SegmentColumns(NamedTuple):
    """Columns that were checked, those that stratify, and those of them whose mix differs by arm.

    `doubtful` ones differ too, but may be outcomes, on which a comparison must not be conditioned.
    """

    checked: Sequence[str] = ()
    used: Sequence[str] = ()
    uneven: Sequence[str] = ()
    doubtful: Sequence[str] = ()


def joined(table: Table, columns: Sequence[str]) -> str:
    """SQL for a row's cells in these columns, as one text."""
    return " || ' / ' || ".join(table.sql(column, "text") for column in columns) or "''"


def levels_of(table: Table, column: str) -> list[str]:
    """A column's distinct cells, or none if it has one alone or too many."""
    query = f"SELECT DISTINCT {table.sql(column, 'text')} FROM cells LIMIT {MOST_LEVELS + 1}"
    levels = sorted(table.query(query).iloc[:, 0])
    return levels if 2 <= len(levels) <= MOST_LEVELS else []


def find_stacks(table: Table, arm: str, free: Sequence[str]) -> list[str]:
    """Columns that name several experiments or metrics, most of which have several arms."""
    found = []
    for column in (column for column in free if STACKS.fullmatch(words(column))):
        levels, whole = table.query(
            f"""SELECT count(*), avg((arms > 1)::INT) FROM (
                SELECT count(DISTINCT {table.sql(arm, "text")}) AS arms
                FROM cells GROUP BY {table.sql(column, "text")})"""
        ).iloc[0]
        found += [column] * bool(levels > 1 and whole >= 0.5)
    return found


def stickiness(table: Table, column: str, arm: str, stack: str) -> tuple[float, int]:
    """How far rows that share a value share an arm (0 by chance, 1 always), and the values."""
    cell, share = table.sql(column, "text"), -(-table.rows // SAMPLED_ROWS)
    same, chance, repeated, values, rows = (
        table.query(
            f"""WITH counts AS (
            SELECT {stack} AS stack, {cell} AS id, {table.sql(arm, "text")} AS arm, count(*) AS n
            FROM cells WHERE {cell} != '' AND hash({cell}) % {share} = 0 GROUP BY ALL),
        ids AS (SELECT sum(n) AS total, sum(n * (n - 1)) AS pairs FROM counts GROUP BY stack, id),
        arms AS (SELECT sum(n) / sum(sum(n)) OVER (PARTITION BY stack) AS share, sum(n) AS total
            FROM counts GROUP BY stack, arm)
        SELECT avg(pairs / (total * (total - 1))) FILTER (total > 1),
            (SELECT sum(share * total) / sum(total) FROM arms),
            count(*) FILTER (total > 1), count(*), sum(total) FROM ids"""
        )
        .astype(float)
        .iloc[0]
    )
    if not (repeated >= FEWEST_USERS and chance < 0.99 and rows * share > table.rows / 4):
        return np.nan, 0
    return (same - chance) / (1 - chance), int(values)


def find_user(table: Table, arm: str, stack: str, free: Sequence[str]) -> str | None:
    """The coarsest column of ids whose rows stay in one arm: that is what was randomised."""
    found = {}
    for column in free:
        if words(column) in _OUTCOMES or ATTRIBUTE.search(words(column)):
            continue
        if not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", c) for c in first_cells(table, column)):
            sticky, values = stickiness(table, column, arm, stack)
            if sticky > 0.7:
                found[column] = values
    return min(found, key=found.__getitem__, default=None)


def find_segments(
    table: Table, roles: Mapping[str, str | None], stack: str, free: Sequence[str]
) -> SegmentColumns:
    """Check each column with few levels. It stratifies if it splits totals, or is uneven."""
    checked, uneven, doubtful, sizes = [], [], [], {}
    for column in (column for column in free if words(column) not in _OUTCOMES):
        if not (levels := levels_of(table, column)):
            continue
        counts = _counts(table, roles, stack, table.sql(column, "text"))
        known, totals = _is_fixed_before(column, levels), bool(roles["trials"])
        if not _divides_visitors(counts, totals) or (not (known or totals) and _is_funnel(counts)):
            continue
        checked.append(column)
        sizes[column] = len(levels)
        if _p_value(counts) < IMBALANCE:
            uneven.append(column)
            doubtful += [column] * (not known)
    used = list(uneven)
    if np.prod([float(sizes[column]) for column in used]) > MOST_SEGMENTS:
        query = f"SELECT count(DISTINCT {joined(table, used)}) FROM cells"
        if table.query(query).iloc[0, 0] > MOST_SEGMENTS and not roles["propensity"]:
            raise InputError(
                f"The arms differ in their mix of {', '.join(map(repr, used))}, too many to "
                "compare within; name those that were fixed before the visit with --segments."
            )
        used = used if not roles["propensity"] else []
    for column in checked if roles["trials"] else ():
        if column not in used and np.prod([sizes[c] for c in (*used, column)]) <= MOST_LEVELS:
            used.append(column)
    used, uneven = ([c for c in each if c not in doubtful] for each in (used, uneven))
    # Propensities make the arms comparable, whatever a column is.
    return SegmentColumns(checked, used, uneven, [] if roles["propensity"] else doubtful)


def _is_fixed_before(column: str, levels: Sequence[str]) -> bool:
    """Whether it is known for a trait of the visitor. Counts cannot tell a trait from an effect."""
    name = words(column)
    if name.startswith("context ") or sum(bool(_DEVICE.fullmatch(words(c))) for c in levels) > 1:
        return True
    return bool(ATTRIBUTE.search(name) and not _AFTER_THE_VISIT.search(name))


def _counts(table: Table, roles: Mapping[str, str | None], stack: str, cell: str) -> pd.DataFrame:
    """Visitors, and rows that paid, by stack, level and arm; for totals, by period too."""
    trials, time = roles["trials"], roles["time"]
    visitors = f"coalesce({table.sql(trials, 'count', missing=True)}, 0)" if trials else "1"
    period = table.sql(time, "text") if time and trials else "''"
    paid = f"NOT regexp_full_match({table.sql(str(roles['reward']), 'text')}, {UNPAID})"
    return table.query(
        f"""SELECT stack, level, arm, sum(visitors) AS visitors, sum(paid) AS paid,
            coalesce(sum(visitors) FILTER (arms > 1), 0) AS shared,
            coalesce(sum(visitors) FILTER (levels > 1), 0) AS divided
        FROM (SELECT *, count(*) OVER (PARTITION BY stack, period, level) AS arms,
                count(DISTINCT level) OVER (PARTITION BY stack, period) AS levels
            FROM (SELECT {stack} AS stack, {period} AS period, {cell} AS level,
                {table.sql(str(roles["arm"]), "text")} AS arm, sum({visitors})::DOUBLE AS visitors,
                sum(({paid})::INT)::DOUBLE AS paid FROM cells GROUP BY ALL))
        GROUP BY ALL"""
    )


def _divides_visitors(counts: pd.DataFrame, totals: bool) -> bool:
    """Not so for another name of the arm or the period, or for another metric's totals."""
    divided = min(counts["shared"].sum(), counts["divided"].sum())
    return divided >= (0.75 if totals else 0.2) * counts["visitors"].sum() > 0


def _is_funnel(counts: pd.DataFrame) -> bool:
    """Whether many visitors are in levels that never pay, as those with an empty cart are."""
    levels = counts.groupby("level")[["visitors", "paid"]].sum()
    expected = levels["visitors"] * levels["paid"].sum() / levels["visitors"].sum()
    return expected[levels["paid"] == 0].sum() > max(10, levels["paid"].sum() / 20)


def _p_value(counts: pd.DataFrame) -> float:
    """Pearson's, that within each stack the arms have the same mix of levels."""
    counts = counts[counts["visitors"] > 0]

    def total(*keys: str) -> pd.Series:
        return counts.groupby(["stack", *keys])["visitors"].transform("sum")

    expected = total("level") * total("arm") / total()
    chi_square = (counts["visitors"] ** 2 / expected).sum() - counts["visitors"].sum()
    dof = (counts.groupby("stack")[["level", "arm"]].nunique() - 1).prod(axis=1).sum()
    return scipy.special.chdtrc(dof, max(chi_square, 0)) if dof else 1.0
