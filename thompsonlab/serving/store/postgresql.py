"""What is particular to a store in PostgreSQL.

Behind a pooler, which may give each transaction to another session, nothing is kept in a session.
"""

import itertools
import os
import re
import selectors
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
import sqlalchemy as sa
from psycopg import pq

SETTINGS = {
    "connect_timeout": 2,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 5,
    "client_encoding": "utf8",  # or texts from an SQL_ASCII database would come as bytes
}
# SQLSTATE classes: bad data, no right to log in, no database, no schema, no table or no right to it
LASTING_STATES = "22", "28", "3D", "3F", "42"
# A failure to connect comes with no SQLSTATE.
LASTING_WORDS = (
    "does not exist|authentication failed|pg_hba.conf|no password supplied|not permitted to log|"
    "permission denied|no such (user|database)|invalid .*(option|value)"
)
CANCEL_AFTER = 1.0  # seconds; a hurried call has no time for the connection that cancels
FEW_VALUES = 32  # a statement with more is not worth preparing
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class PostgresqlServer:
    """One database, reached directly or through a pooler."""

    now = "date_part('epoch', clock_timestamp())"
    begin = "BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: sa.URL) -> None:
        self._prepared: WeakKeyDictionary[Any, dict[str, bytes]] = WeakKeyDictionary()
        settings = {name: value for name, value in SETTINGS.items() if name not in url.query}
        connect_args = settings | {"prepare_threshold": None}
        self.options = {"url": url, "connect_args": connect_args, "use_native_hstore": False}

    def prepare(self, connection: Any, durable: bool, patience: float) -> None:
        """Allow prepared statements if the session is this connection's own, and no pooler's."""
        process = self.run(connection, "SELECT pg_backend_pid()", (), patience)[1]
        if int(process) == connection.info.backend_pid:
            self._prepared[connection] = {}

    def run(
        self, connection: Any, sql: str, values: Sequence[Any], patience: float
    ) -> tuple[int, Any]:
        """As `Database.run`. It goes through libpq's own calls, as psycopg's have no time limit."""
        texts = [None if value is None else str(value).encode() for value in values]
        libpq, deadline = connection.pgconn, time.monotonic() + patience
        names = self._prepared.get(connection) if 0 < len(values) <= FEW_VALUES else None
        try:
            if names is None:
                libpq.send_query_params(_numbered(sql), texts)
            else:
                if sql not in names:
                    names[sql] = b"thompsonlab_%d" % len(names)
                    libpq.send_prepare(names[sql], _numbered(sql))
                    _result(libpq, deadline)
                libpq.send_query_prepared(names[sql], texts)
            result = _result(libpq, deadline)
        except TimeoutError:
            if patience >= CANCEL_AFTER:  # or each try would leave a session waiting for the lock
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=CANCEL_AFTER)
            raise
        first = result.get_value(0, 0) if result.ntuples else None
        return result.command_tuples or 0, None if first is None else bytes(first).decode()

    def retrying(self, patience: float, call: Callable[..., Any], *arguments: Any) -> Any:
        """The server itself waits for a lock."""
        return call(*arguments)

    def is_lasting(self, error: BaseException) -> bool:
        """Whether trying again cannot help."""
        state = getattr(error, "sqlstate", None) or ""
        return state.startswith(LASTING_STATES) or bool(re.search(LASTING_WORDS, str(error)))

    def abandon(self, connection: Any) -> None:
        """Let go of an inherited socket, so that closing does not end the parent's session."""
        with suppress(psycopg.Error, OSError), open(os.devnull) as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), connection.fileno())

    def require_in_place(self, log: int | None, connection: Any = None) -> None:
        """The server looks after its own files."""


def _result(connection: Any, deadline: float) -> Any:
    """The answer to the statement that was sent."""
    result = None
    while True:
        sending = connection.flush()
        while not (sending or connection.is_busy()):
            if (another := connection.get_result()) is None:
                return _checked(result)
            result = another
        with _Selector() as selector:
            events = selectors.EVENT_READ | selectors.EVENT_WRITE * bool(sending)
            selector.register(connection.socket, events)
            if not selector.select(deadline - time.monotonic()):
                raise TimeoutError("no answer in time")
        connection.consume_input()


def _checked(result: Any) -> Any:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        error = psycopg.OperationalError(result.error_message.decode(errors="replace"))
        error.sqlstate = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"").decode()
        raise error
    return result


@lru_cache(64)
def _numbered(sql: str) -> bytes:
    places = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(places)}", sql).encode()
