"""One connection to a store, which threads share and a fork does not."""

import importlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from thompsonlab.data.stores import is_url, without_password
from thompsonlab.errors import InputError, StoreError, import_extra, look_up
from thompsonlab.serving.store.schema import AGENTS, METADATA, STATES, STORE, VERSION

TIMEOUT = 5  # seconds for a lock or an answer, after which the store counts as unreachable
LOCK_WAIT = 0.003  # seconds; SQLite backs off in a longer wait, which lets later callers overtake
POSTGRESQL = {
    "connect_timeout": 2,
    "tcp_user_timeout": 1000 * TIMEOUT,
    "keepalives_idle": TIMEOUT,
}
PRAGMAS = "journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"
NOW = {  # the database's own clock, as those of several machines differ
    "sqlite": "(julianday('now') - 2440587.5) * 86400",
    "postgresql": "date_part('epoch', clock_timestamp())",
}


class Database:
    """Each statement commits by itself, unless it is within `transaction`.

    Attributes:
        source: The path or URL, password included.
        name: The same for messages.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        if not isinstance(source, str | os.PathLike):
            raise InputError("A store is the path of an SQLite file, or a PostgreSQL URL.")
        url = _url(source)
        self.dialect = url.get_backend_name()
        self.path = Path(str(url.database)) if self.dialect == "sqlite" else None
        self.source = str(self.path or source)
        self.name = str(self.path or without_password(source))
        self.now = sa.literal_column(NOW[self.dialect], sa.Double)
        settings: Any = {name: value for name, value in POSTGRESQL.items() if name not in url.query}
        self._engine = sa.create_engine(
            url,
            poolclass=sa.NullPool,
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            connect_args={"timeout": LOCK_WAIT, "check_same_thread": False}
            if self.path
            else settings,
        )
        self._connection: sa.Connection | None = None
        self._lock, self._compiled = threading.RLock(), dict[Any, Any]()
        _OPEN.add(self)

    def insert(self, table: sa.Table) -> Any:
        """An INSERT that passes over a row whose key is taken."""
        dialect = importlib.import_module(f"sqlalchemy.dialects.{self.dialect}")
        return dialect.insert(table).on_conflict_do_nothing()

    def rows(self, statement: Any, values: Any = None) -> list[Any]:
        """Run a statement, with one dict of values or a list of them."""
        with self._connected() as connection:
            result = _retrying(connection.execute, statement, values)
            return list(result) if result.returns_rows else []

    def changed(self, statement: Any, values: dict[str, Any], durable: bool = True) -> int:
        """How many rows it changes. It is compiled once, as it is on the path of every visit.

        Unless it is `durable`, SQLite leaves it to the next durable write to reach the disk. Until
        then it survives a kill, but not a power cut.
        """
        with self._connected() as connection:
            if (compiled := self._compiled.get(statement)) is None:
                compiled = statement.compile(connection, column_keys=list(values))
                self._compiled[statement] = compiled
            given: Any = compiled.construct_params(values)
            given = tuple(map(given.get, compiled.positiontup)) if compiled.positional else given
            driver: Any = connection.connection.driver_connection
            if durable or not self.path:
                return _retrying(driver.execute, compiled.string, given).rowcount
            driver.execute("PRAGMA synchronous = NORMAL")
            try:
                return _retrying(driver.execute, compiled.string, given).rowcount
            finally:
                driver.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def transaction(self, reading: bool = False) -> Iterator[None]:
        """All or nothing. One that is `reading` sees the store at one moment."""
        modes = ("IMMEDIATE", "") if self.path else ("", "ISOLATION LEVEL REPEATABLE READ")
        with self._connected() as connection:
            _retrying(connection.exec_driver_sql, f"BEGIN {modes[reading]}")
            try:
                yield
            except BaseException:
                self.close()  # which rolls back
                raise
            connection.exec_driver_sql("COMMIT")

    def agents(self) -> dict[str, Any]:
        """The rows of all agents by name. There are none if the tables have not been made."""
        if self.path and not self.path.exists():
            return {}
        with self._connected() as connection:
            if not _retrying(sa.inspect(connection).has_table, STORE.name):
                return {}
        if (version := self.rows(STORE.select())[0].version) > VERSION:
            raise InputError(
                f"{self.name} has schema {version}, and this version reads {VERSION}; upgrade "
                "thompsonlab."
            )
        return {row.name: row for row in self.rows(AGENTS.select().order_by(AGENTS.c.id))}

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

    def make_tables(self) -> None:
        """Within a transaction, which others that would make them then wait for."""
        with self._connected() as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x74686F6D)))
            METADATA.create_all(connection)
            if not self.rows(STORE.select()):
                self.rows(STORE.insert().values(version=VERSION, blocks=0))

    def close(self) -> None:
        """The next statement connects again."""
        with self._lock:
            connection, self._connection = self._connection, None
            if connection is not None:
                with suppress(sa.exc.SQLAlchemyError):
                    connection.invalidate()
                    connection.close()

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        driver: Any = self._engine.dialect.dbapi
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = self._engine.connect()
                    for pragma in PRAGMAS if self.path else ():
                        _retrying(self._connection.exec_driver_sql, f"PRAGMA {pragma}")
                yield self._connection
            except (sa.exc.DBAPIError, driver.Error) as error:
                self.close()
                cause = " ".join(str(getattr(error, "orig", error)).split("\n")[0].split())
                if "not a database" in cause:
                    raise InputError(f"{self.name} is not an SQLite file; give a store.") from None
                raise StoreError(f"The store {self.name} failed ({cause}); try again.") from None


def _retrying(call: Callable[..., Any], *arguments: Any) -> Any:
    """Make a call again for as long as SQLite's lock is another's."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            return call(*arguments)
        except (sa.exc.OperationalError, sqlite3.OperationalError) as error:
            name = getattr(getattr(error, "orig", error), "sqlite_errorname", "")
            if not name.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(LOCK_WAIT / 10)


def _url(source: str | os.PathLike[str]) -> sa.URL:
    if is_url(source):
        try:
            url = sa.make_url(os.fspath(source))
        except (sa.exc.ArgumentError, ValueError):
            url = None
        if url is None or "@" in f"{url.host}{url.database}":
            raise InputError(
                "The store's URL is not valid; give a text like postgresql://user:password@host/"
                "database, with any @ or / in the password escaped."
            )
        if url.get_backend_name().lower().startswith("postgres"):
            import_extra("psycopg", "postgres")
            return url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() != "sqlite":
            raise InputError(
                "A store is an SQLite file or a PostgreSQL database; give one of them."
            )
        source = url.database or ""
    if (path := Path(source).expanduser().resolve()).is_dir() or path.name == ":memory:":
        raise InputError(f"A store must be a file that processes can share, and not {path}.")
    return sa.URL.create("sqlite", database=str(path))


# SQLite may corrupt a file that was open across a fork, so every connection is closed before one.
_OPEN: weakref.WeakSet[Database] = weakref.WeakSet()
_HELD = threading.local()


def _before_fork() -> None:
    _HELD.databases = sorted(_OPEN, key=id)
    for database in _HELD.databases:
        database._lock.acquire()
        database.close()


def _after_fork(child: bool) -> None:
    for database in vars(_HELD).pop("databases", ()):
        if child:
            database._lock = threading.RLock()
        else:
            database._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
