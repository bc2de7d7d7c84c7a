"""Writing what `choose` has to store: at once if the store takes it, or else as soon as it does."""

import functools
import itertools
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from thompsonlab.errors import StoreError
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.hurried import Hurried
from thompsonlab.serving.store.schema import ARM_LISTS, BLOCKS, DECISIONS, NOTES, USERS

BUFFER = 100_000  # rows of a table that can wait through an outage
AT_ONCE = 250  # rows in a statement

Row = dict[str, Any]
TYPES = {int: "BIGINT", float: "DOUBLE PRECISION", str: "TEXT"}


class UnwrittenRow(NamedTuple):
    """A row, the hash of its user if it has one, and since when it waits by `time.monotonic`."""

    row: Row
    user: str | None
    since: float


def insertion(table: sa.Table, rows: Sequence[Row]) -> tuple[str, list[Any]]:
    """One statement for `Database.run`, which passes over rows that are there already."""
    sql = _insert(table.name, tuple(rows[0]), len(rows))
    return sql, [value for row in rows for value in row.values()]


@functools.lru_cache(64)
def _insert(table: str, columns: tuple[str, ...], count: int) -> str:
    marks = ",".join([f"({','.join('?' * len(columns))})"] * count)
    return f"INSERT INTO {table} ({','.join(columns)}) VALUES {marks} ON CONFLICT DO NOTHING"


def _late_insertion(
    table: sa.Table, rows: Sequence[UnwrittenRow], shift: float
) -> tuple[str, list[Any]]:
    """As `insertion`, less the rows of users who were forgotten while they waited.

    `shift` takes their times to the database's clock. It is one statement, since `forget` could
    come between two.
    """
    names = list(rows[0].row)
    kinds = [*(table.c[name].type.python_type for name in names), str, float]
    marks = ",".join([f"({','.join(f'CAST(? AS {TYPES[kind]})' for kind in kinds)})"] * len(rows))
    *own, user, since = (f"column{place + 1}" for place in range(len(kinds)))
    sql = (
        f"INSERT INTO {table.name} ({','.join(names)}) SELECT {','.join(own)} "
        f"FROM (VALUES {marks}) AS waiting WHERE NOT EXISTS (SELECT 1 FROM {NOTES.name} "
        f"WHERE kind = 'forgotten' AND details = {user} AND made >= {since}) ON CONFLICT DO NOTHING"
    )
    return sql, [v for each in rows for v in (*each.row.values(), each.user, each.since + shift)]


class Outbox:
    """It opens no transaction, since uWSGI may halt a thread between requests, locks and all."""

    def __init__(self, database: Database, hurried: Hurried) -> None:
        self._database, self._hurried, self._flushing = database, hurried, threading.Lock()
        self._waiting = {
            table: deque[UnwrittenRow]() for table in (BLOCKS, ARM_LISTS, USERS, DECISIONS)
        }

    def add(self, table: sa.Table, rows: Sequence[Row], users: Iterable[str | None] = ()) -> None:
        """Write these rows, or keep them for `flush` with the hashes of their users."""
        done, now = 0, time.monotonic()
        with suppress(StoreError):
            while done < len(rows):
                self._hurried.run("write", *insertion(table, rows[done : done + AT_ONCE]))
                done += AT_ONCE
        if done < len(rows):
            kept = [
                UnwrittenRow(row, user, now) for row, user in itertools.zip_longest(rows, users)
            ]
            self._waiting[table].extend(kept[done:])
            self._hurried.trouble.set()

    def trim(self) -> bool:
        """Drop the oldest rows past the limit, and tell whether there were any."""
        over = [rows for rows in self._waiting.values() if len(rows) > BUFFER]
        for rows in over:
            with suppress(IndexError):  # another thread has taken them
                while len(rows) > BUFFER:
                    rows.popleft()
        return bool(over)

    def flush(self) -> None:
        """Write all that waits, after which `add` tries the store again."""
        with self._flushing:
            if not any(self._waiting.values()):
                return
            while any(self._waiting.values()):
                for table, waiting in self._waiting.items():
                    self._write(table, waiting)
            self._hurried.stalled.pop("write", None)

    def _write(self, table: sa.Table, waiting: deque[UnwrittenRow]) -> None:
        rows: list[UnwrittenRow] = []
        with suppress(IndexError):
            while len(rows) < AT_ONCE:
                rows.append(waiting.popleft())
        try:
            if rows:
                now = float(self._database.run(f"SELECT {self._database.now.name}")[1])
                self._database.run(*_late_insertion(table, rows, now - time.monotonic()))
        except BaseException:
            waiting.extendleft(reversed(rows))
            raise
