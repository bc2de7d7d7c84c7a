"""One connection to a store, which threads share and a fork does not."""

import copy
import importlib
import os
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import sqlalchemy as sa

from thompsonlab.data.stores import without_password
from thompsonlab.errors import InputError, StoreError, look_up
from thompsonlab.serving.store.address import address_of
from thompsonlab.serving.store.schema import AGENTS, STATES, STORE, VERSION
from thompsonlab.serving.store.sqlite import LOG_BYTES, SqliteFile

if TYPE_CHECKING:
    from thompsonlab.serving.store.postgresql import PostgresqlServer

TIMEOUT = 5.0  # seconds for a lock or an answer, after which the store counts as unreachable
ERASING_TRIES = 20


class Busy(StoreError):
    """The store did not answer in time."""


class Database:
    """Each statement commits by itself, unless it is within `transaction`.

    One that is opened for `reading` changes nothing, and needs no right to write.

    Attributes:
        source: The path or URL, password included.
        name: The same for messages.
        now: The database's own clock, as those of several machines differ.
    """

    _connection: sa.Connection | None
    _driver: Any
    _log: int | None  # the inode of SQLite's log, as this connection found it

    def __init__(self, source: str | os.PathLike[str], reading: bool = False) -> None:
        address = address_of(source)
        self.path = address if isinstance(address, Path) else None
        self.dialect = "sqlite" if self.path else "postgresql"
        self.source = str(self.path or source)
        self.name = str(self.path or without_password(source))
        self._backend: SqliteFile | PostgresqlServer
        if isinstance(address, Path):
            self._backend = SqliteFile(address, reading)
        else:
            from thompsonlab.serving.store import postgresql

            self._backend = postgresql.PostgresqlServer(address)
        self.now = sa.literal_column(self._backend.now, sa.Double)
        options: Any = self._backend.options
        self._engine = sa.create_engine(
            **options, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT", hide_parameters=True
        )
        driver: Any = self._engine.dialect.dbapi
        self._errors = sa.exc.DBAPIError, driver.Error, OSError
        self.patience, self._durable = TIMEOUT, True
        self._start()

    def another(self, patience: float = TIMEOUT, durable: bool = True) -> Self:
        """A second connection to the same store, which waits so many seconds for it."""
        other = copy.copy(self)
        other.patience, other._durable = patience, durable
        other._start()
        return other

    @property
    def is_connected(self) -> bool:
        """If not, the next statement connects."""
        return self._connection is not None

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that passes over a row whose key is taken."""
        dialect = importlib.import_module(f"sqlalchemy.dialects.{self.dialect}")
        return dialect.insert(table).on_conflict_do_nothing()

    def rows(self, statement: Any, values: Any = None) -> list[Any]:
        """Run one of SQLAlchemy's statements, with one dict of values or a list of them."""
        with self.connected() as connection:
            result = self._backend.retrying(self.patience, connection.execute, statement, values)
            return list(result) if result.returns_rows else []

    def run(self, sql: str, values: Sequence[Any] = ()) -> tuple[int, Any]:
        """Run plain SQL with a ? for each value, which is quick, and waits `patience` at most.

        Gives the number of rows changed, and the first value selected, which may come as text.
        """
        _leave_parent()
        with self._lock:  # as `connected`, which would cost a tenth of a visit's time
            try:
                self._connect()
                return self._backend.run(self._driver, sql, values, self.patience)
            except self._errors as error:
                raise self._failure(error) from None

    @contextmanager
    def transaction(self, reading: bool = False) -> Iterator[None]:
        """All or nothing. One that is `reading` sees the store at one moment."""
        with self.connected():
            self.run(self._backend.begin[reading])
            try:
                yield
                self.run("COMMIT")
            except BaseException:
                self.close()  # which rolls back
                raise

    def require_in_place(self) -> None:
        """Raise if what has been written went to a file that is no longer the store."""
        _leave_parent()
        with self._lock:
            try:
                self._backend.require_in_place(self._log, self._connection and self._driver)
            except self._errors as error:
                raise self._failure(error) from None

    def checkpoint(self) -> None:
        """Keep SQLite's log short, unless the store is busy."""
        if isinstance(self._backend, SqliteFile) and self._backend.log_bytes() > LOG_BYTES:
            with suppress(StoreError):
                self._checkpoint(self._backend)

    def erase_log(self) -> None:
        """Empty SQLite's log of the old pages, which still show what has been deleted.

        Another process may be in the way at every try, and then its traffic overwrites them.
        """
        if not isinstance(self._backend, SqliteFile):
            return
        with suppress(StoreError), self.connected():
            for _ in range(ERASING_TRIES):
                self._checkpoint(self._backend)
                self.run("PRAGMA journal_size_limit = 0")  # the log is cut at the next write
                self.run(f"PRAGMA user_version = {self.run('PRAGMA user_version')[1]}")
                self.run(f"PRAGMA journal_size_limit = {LOG_BYTES}")
                if self._backend.log_bytes() < 2 * self.run("PRAGMA page_size")[1]:
                    return
                time.sleep(1 / ERASING_TRIES)

    def version(self) -> int | None:
        """That of the schema, or None if the tables have not been made."""
        if self.path and not self.path.exists():
            return None
        with self.connected() as connection:
            inspector = sa.inspect(connection)
            if not self._backend.retrying(self.patience, inspector.has_table, STORE.name):
                return None
        if (version := self.rows(sa.select(STORE.c.version))[0].version) > VERSION:
            raise InputError(
                f"{self.name} has schema {version}, and this version reads {VERSION}; upgrade "
                "thompsonlab."
            )
        return version

    def agents(self) -> dict[str, Any]:
        """The rows of all agents by name."""
        rows = self.rows(AGENTS.select().order_by(AGENTS.c.id)) if self.version() else []
        return {row.name: row for row in rows}

    def agent(self, name: str | None) -> Any:
        """The row of the agent with this name, or else of the only one."""
        if not (agents := self.agents()):
            raise InputError(f"There is no agent in {self.name}; make one with live(store=...).")
        if name is None and len(agents) > 1:
            raise InputError(f"{self.name} holds {', '.join(agents)}; give one of them as name.")
        return next(iter(agents.values())) if name is None else look_up("agent", name, agents)

    def state(self, agent: int, kind: str) -> Any:
        """The row of the agent's "base", "snapshot" or "policy"."""
        return self.rows(STATES.select().where(STATES.c.agent == agent, STATES.c.kind == kind))[0]

    def close(self) -> None:
        """The next statement connects again."""
        _leave_parent()
        with self._lock:
            connection, self._connection, self._log = self._connection, None, None
            if connection is not None:
                with suppress(sa.exc.SQLAlchemyError):
                    connection.invalidate()
                    connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def connected(self) -> Iterator[sa.Connection]:
        """The connection, for this thread alone. The database's errors become `StoreError`."""
        _leave_parent()
        with self._lock:
            try:
                yield self._connect()
            except self._errors as error:
                raise self._failure(error) from None

    def _checkpoint(self, file: SqliteFile) -> None:
        self.run(f"UPDATE {STORE.name} SET checkpoints = coalesce(checkpoints, 0) + 1")
        self.require_in_place()
        with self.transaction():
            file.checkpoint()

    def _connect(self) -> sa.Connection:
        if self._connection is None:
            self._connection = self._engine.connect()
            self._driver = self._connection.connection.driver_connection
            self._backend.prepare(self._driver, self._durable, self.patience)
            self._log = self._backend.require_in_place(None)
        return self._connection

    def _failure(self, error: BaseException) -> Exception:
        """The error to raise for one of the database's, after which the connection is closed."""
        if isinstance(error, StoreError):
            return error
        self.close()
        error = getattr(error, "orig", error)
        cause = " ".join(str(error).split("\n")[0].split())
        if "not a database" in cause:
            return InputError(f"{self.name} is not an SQLite file; give a store.")
        lasting = self._backend.is_lasting(error)
        remedy = "this will not pass by itself, so mend it" if lasting else "try again"
        kind = Busy if isinstance(error, TimeoutError) else StoreError
        return kind(f"The store {self.name} failed ({cause}); {remedy}.", lasting=lasting)

    def _start(self) -> None:
        _leave_parent()
        self._connection = self._driver = self._log = None
        self._lock = threading.RLock()
        _OPEN.add(self)


_OPEN: weakref.WeakSet[Database] = weakref.WeakSet()
_HELD = threading.local()
_process, _LEAVING = os.getpid(), threading.RLock()


def _leave_parent() -> None:
    """In a forked process, drop every inherited connection. uWSGI runs no hook at a fork."""
    global _process
    if _process == os.getpid():
        return
    with _LEAVING:
        for database in list(_OPEN) if _process != os.getpid() else ():
            inherited, database._connection, database._log = database._connection, None, None
            database._lock = threading.RLock()
            if inherited is not None:
                database._backend.abandon(database._driver)
                with suppress(sa.exc.SQLAlchemyError):
                    inherited.invalidate()
        _process = os.getpid()


def _before_fork() -> None:
    """SQLite may corrupt a file that was open across a fork, so its connections are closed."""
    _leave_parent()
    _HELD.databases = sorted((each for each in _OPEN if each.path), key=id)
    for database in _HELD.databases:
        database._lock.acquire()
        database.close()


def _after_fork() -> None:
    for database in vars(_HELD).pop("databases", ()):
        database._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_leave_parent
    )
