"""Writing what `choose` has to store: at once if the store takes it, or else as soon as it does."""

import functools
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from thompsonlab.errors import StoreError
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.hurried import Hurried
from thompsonlab.serving.store.schema import ARM_LISTS, BLOCKS, DECISIONS, USERS

BUFFER = 100_000  # rows of a table that can wait through an outage
AT_ONCE = 250  # rows in a statement

Row = dict[str, Any]


def insertion(table: sa.Table, rows: Sequence[Row]) -> tuple[str, list[Any]]:
    """One statement for `Database.run`, which passes over rows that are there already."""
    sql = _insert(table.name, tuple(rows[0]), len(rows))
    return sql, [value for row in rows for value in row.values()]


@functools.lru_cache(64)
def _insert(table: str, columns: tuple[str, ...], count: int) -> str:
    marks = ",".join([f"({','.join('?' * len(columns))})"] * count)
    return f"INSERT INTO {table} ({','.join(columns)}) VALUES {marks} ON CONFLICT DO NOTHING"


class Outbox:
    """It opens no transaction, since uWSGI may halt a thread between requests, locks and all."""

    def __init__(self, database: Database, hurried: Hurried) -> None:
        self._database, self._hurried, self._flushing = database, hurried, threading.Lock()
        self._waiting = {table: deque[Row]() for table in (BLOCKS, ARM_LISTS, USERS, DECISIONS)}

    def add(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Write these rows, or keep them for `flush`."""
        done = 0
        with suppress(StoreError):
            while done < len(rows):
                self._hurried.run("write", *insertion(table, rows[done : done + AT_ONCE]))
                done += AT_ONCE
        if done < len(rows):
            self._waiting[table].extend(rows[done:])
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

    def _write(self, table: sa.Table, waiting: deque[Row]) -> None:
        rows: list[Row] = []
        with suppress(IndexError):
            while len(rows) < AT_ONCE:
                rows.append(waiting.popleft())
        try:
            if rows:
                self._database.run(*insertion(table, rows))
        except BaseException:
            waiting.extendleft(reversed(rows))
            raise
