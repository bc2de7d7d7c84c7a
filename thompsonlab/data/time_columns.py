"""Finding the columns that say when a visit was and when it paid, by what they hold."""

import re
from collections.abc import Sequence

from thompsonlab.data import spellings
from thompsonlab.data.column_names import words
from thompsonlab.data.table import Table
from thompsonlab.errors import InputError

UNIX_DAYS = 14_610, 25_567  # 2010 to 2040, where a large number of any name may be a time
UNIX_SPAN = 1 / 24, 1100  # in days: ids in sequence span less, and random ones more
UNPAID = r"'(?i)|0+([.,]0*)?|false|no|f|n|nan?'"
# Moments in a user's life or an export's, which seldom are the visit's.
OTHER_MOMENT = re.compile(r"\b(sign(ed)? ?up|birth|dob|regist|join|install|last|export|updated)")
_TIME_NAME = re.compile(r"(.* )?(date|day|week|timestamp|ts|dt|period)( (index|number|id|utc))?")
_MOMENT_NAME = re.compile(r".*\b(time|at)\b.*")
_ID_NAME = re.compile(r".*\b(id|key|user|number)")
_DATE = re.compile(r"(?i)\d{4}[-/.]\d+[-/.]\d|\d+[-/. ]\w+[-/. ]\d{2}|[a-z]{3,},? \d+,? .*\d{4}")
_STAMP = re.compile(r"[12](\d{7,}(\.\d*)?|\.\d+[eE]\+?\d+)")


def first_cells(table: Table, column: str) -> list[str]:
    """Up to 50 of a column's first filled cells."""
    cell = table.sql(column, "text")
    query = f"SELECT {cell} FROM cells WHERE {spellings.filled(cell)} LIMIT 50"
    return list(table.query(query).iloc[:, 0])


def visit_time(table: Table, named: str | None, columns: Sequence[str]) -> str | None:
    """The `named` one if it varies, or else the one with the shortest span: not the birthdays."""
    if named:
        cell = table.sql(named, "text")
        if table.query(f"SELECT min({cell}) != max({cell}) FROM cells").iloc[0, 0]:
            return named
    ranks = {}
    for column in columns:
        cell, name = next(iter(first_cells(table, column)), ""), words(column)
        stamp = _STAMP.fullmatch(cell)
        sure = bool(_DATE.match(cell) or _TIME_NAME.fullmatch(name) or "since start" in name)
        sure |= bool(stamp and _MOMENT_NAME.fullmatch(name))
        if not (sure or (stamp and not _ID_NAME.fullmatch(name))):
            continue
        try:
            time = table.sql(column, "time")
        except InputError as error:
            if "ambiguous" in str(error) and _TIME_NAME.fullmatch(name):
                raise
            continue
        first, last = table.query(f"SELECT min({time}), max({time}) FROM cells").iloc[0]
        recent = UNIX_DAYS[0] < first < last < UNIX_DAYS[1]
        if last > first and (sure or (recent and UNIX_SPAN[0] < last - first < UNIX_SPAN[1])):
            ranks[column] = bool(OTHER_MOMENT.search(name)), not recent, last - first
    return min(ranks, key=ranks.__getitem__, default=named)


def conversion_time(table: Table, columns: Sequence[str], reward: str, time: str) -> str | None:
    """A column of times that follow the visits', and are there just where a visit paid."""
    paid = f"NOT regexp_full_match({table.sql(reward, 'text')}, {UNPAID})"
    for column in columns:
        cell = next(iter(first_cells(table, column)), "")
        if not (_DATE.match(cell) or _STAMP.fullmatch(cell)):
            continue
        try:
            when = table.sql(column, "time", missing=True)
        except InputError:
            continue
        visit = table.sql(time, "time")
        with_pay, without, early, wait = table.query(
            f"""SELECT avg((late IS NOT NULL)::INT) FILTER (paid),
                avg((late IS NOT NULL)::INT) FILTER (NOT paid),
                count(*) FILTER ({too_early("late", "visit")}), max(late - visit)
            FROM (SELECT {when} AS late, {visit} AS visit, {paid} AS paid FROM cells)"""
        ).to_numpy(float, na_value=float("nan"))[0]
        if with_pay > 0.9 and without < 0.01 and not early and wait < UNIX_SPAN[1]:
            return column
    return None


def too_early(conversion: str, visit: str) -> str:
    """SQL for a conversion that comes before its visit. One with no hour may be of the same day."""
    return f"{conversion} < {visit} AND {conversion} != floor({visit})"
