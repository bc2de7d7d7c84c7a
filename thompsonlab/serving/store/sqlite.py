"""What is particular to a store in an SQLite file."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from thompsonlab.errors import InputError, StoreError
from thompsonlab.serving.store.schema import EVENTS, STORE

OLDEST = 3, 35  # for RETURNING and DROP COLUMN
LOCK_WAIT = 0.003  # seconds; SQLite backs off in a longer wait, which lets later callers overtake
LOG_BYTES = 2**22  # of the write-ahead log, past which it is due for a checkpoint
PRAGMAS = (
    "foreign_keys = ON",
    "fullfsync = ON",  # on macOS, a plain fsync leaves data in the drive's cache
    "secure_delete = ON",
    "wal_autocheckpoint = 0",  # see `checkpoint`
    f"journal_size_limit = {LOG_BYTES}",
)
# The last event, and a count that is seldom in the log, and so is read from the file itself.
PROGRESS = (
    f"SELECT coalesce(checkpoints, 0), coalesce(number, 0), made FROM {STORE.name} "
    f"LEFT JOIN {EVENTS.name} ON number = (SELECT max(number) FROM {EVENTS.name})"
)
ANOTHER_EVENT = f"SELECT 1 FROM {EVENTS.name} WHERE number = ? AND made != ?"
LASTING = "readonly|malformed|no such (table|column)|access permission denied"


class SqliteFile:
    """One file, which must stay the same file for as long as the store is open."""

    now = "(julianday('now') - 2440587.5) * 86400"
    begin = "BEGIN IMMEDIATE", "BEGIN"  # to write, and to read

    def __init__(self, path: Path, reading: bool) -> None:
        if sqlite3.sqlite_version_info < OLDEST:
            raise InputError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and a store needs 3.35 or "
                "later; upgrade it, or use PostgreSQL."
            )
        self.path, self._log, self._reading = path, Path(f"{path}-wal"), reading
        self._inode, self._size, self._changed, self._gone = 0, 0, 0, False
        self._progress: tuple[int, int, float] | None = None
        self.options: dict[str, Any] = {"url": "sqlite://", "creator": self._connect}

    def prepare(self, connection: Any, durable: bool, patience: float) -> None:
        """Set up a new connection. A write that is not `durable` survives a kill, but it survives
        a power cut only once any durable one has followed it.
        """
        own = "query_only = ON" if self._reading else f"synchronous = {1 + durable}"
        for pragma in (*PRAGMAS, own):
            self.retrying(patience, connection.execute, f"PRAGMA {pragma}")

    def run(
        self, connection: Any, sql: str, values: Sequence[Any], patience: float
    ) -> tuple[int, Any]:
        """As `Database.run`."""
        cursor = self.retrying(patience, connection.execute, sql, values)
        return cursor.rowcount, rows[0][0] if (rows := cursor.fetchall()) else None

    def retrying(self, patience: float, call: Callable[..., Any], *arguments: Any) -> Any:
        """Make a call again while the lock is another's, for up to so many seconds."""
        deadline = time.monotonic() + patience
        while True:
            try:
                return call(*arguments)
            except (sa.exc.OperationalError, sqlite3.OperationalError) as error:
                name = getattr(getattr(error, "orig", error), "sqlite_errorname", "")
                if not name.startswith("SQLITE_BUSY"):
                    raise
                if time.monotonic() > deadline:
                    raise TimeoutError("database is locked") from None
                time.sleep(LOCK_WAIT / 10)

    def is_lasting(self, error: BaseException) -> bool:
        """Whether trying again cannot help."""
        forbidden = "unable to open" in str(error) and not self._writable()
        return forbidden or re.search(LASTING, str(error)) is not None

    def abandon(self, connection: Any) -> None:
        """An inherited connection needs only closing, before the child opens its own."""

    def require_in_place(self, log: int | None, connection: Any = None) -> int | None:
        """Raise if the file, or the log of this inode, has been deleted or replaced.

        SQLite would go on writing to a file that nobody can open again. Gives the log's inode.
        A `connection` tells how far the store has come, so that an older copy is known next time.
        """
        known = progress = self._progress
        if connection is not None and not connection.in_transaction:
            with suppress(sqlite3.DatabaseError):  # such as a lock, or no tables yet
                progress = connection.execute(PROGRESS).fetchall()[0]
        (inode, size, changed), (found, *_) = _stat(self.path), _stat(self._log)
        self._inode = self._inode or inode
        self._gone |= inode != self._inode or log not in (None, found)
        shrunk, self._size = size < self._size, size
        if shrunk and not self._gone:  # by VACUUM, or by copying an older file over it
            self._gone = not self._is_whole()
        if known and changed != self._changed and not self._gone:  # by a checkpoint, or by a copy
            self._gone = not self._has_reached(known)
        self._changed, self._progress = changed, progress
        if self._gone:
            raise StoreError(
                f"The store {self.path} was deleted or replaced while it was open; stop all that "
                "use it, put it back without its -wal and -shm files, and start them again.",
                lasting=True,
            )
        return found or None

    def log_bytes(self) -> int:
        """The size of the write-ahead log."""
        return _stat(self._log)[1]

    def checkpoint(self) -> None:
        """Copy the log into the file. The caller holds the write lock, on another connection.

        Before SQLite 3.51.3, a commit during a checkpoint can corrupt the file (the "WAL-reset
        bug"). So automatic checkpoints are off, and that lock keeps commits out of this one.
        """
        with closing(self._connect()) as connection:
            connection.execute("PRAGMA checkpoint_fullfsync = ON")
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _connect(self) -> sqlite3.Connection:
        """It never makes the file. A reader leaves no log behind, and needs no right to write."""
        self.require_in_place(None)
        mode = "mode=rw"
        if self._reading and self._log.exists():
            mode = "mode=ro"
        elif self._reading and not self._writable():
            mode = "mode=ro&immutable=1"
        return self._opened(mode, LOCK_WAIT)

    def _opened(self, mode: str, timeout: float) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?{mode}"
        return sqlite3.connect(
            uri, timeout=timeout, uri=True, isolation_level=None, check_same_thread=False
        )

    def _writable(self) -> bool:
        return all(os.access(each, os.W_OK) for each in (self.path, self.path.parent))

    def _has_reached(self, known: tuple[int, int, float]) -> bool:
        """It asks a new connection, since the others remember the pages that they have read."""
        try:
            with closing(self._opened("mode=ro", 5)) as connection:
                checkpoints, number, _ = connection.execute(PROGRESS).fetchall()[0]
                taken = connection.execute(ANOTHER_EVENT, known[1:]).fetchall()
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError) and not self.is_lasting(error):
                raise
            return False
        return checkpoints >= known[0] and number >= known[1] and not taken

    def _is_whole(self) -> bool:
        try:
            with closing(self._opened("mode=ro", 5)) as connection:
                return connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
        except sqlite3.DatabaseError as error:
            return isinstance(error, sqlite3.OperationalError)  # such as a lock


def _stat(path: Path) -> tuple[int, int, int]:
    """The inode, the size and the time of the last change, or zeros if there is no such file."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return 0, 0, 0
    return found.st_ino, found.st_size, found.st_ctime_ns
