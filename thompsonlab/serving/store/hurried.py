"""The connection of `choose`, which gives up on a store that is slow, and then leaves it alone."""

import threading
from collections.abc import Sequence
from typing import Any

from thompsonlab.errors import StoreError
from thompsonlab.serving.store.database import Busy, Database

PATIENCE = 0.05  # seconds, beyond the store's usual time to answer


class Hurried:
    """After a statement fails, others of its kind fail at once, until the worker's thread has
    found the store well again. So a lock on writing does not keep returning users from being read.

    Attributes:
        stalled: The failures of "read" and of "write", while they last.
        stale: The connection is to be made anew.
        trouble: Set at a failure, to wake that thread.
    """

    def __init__(self, database: Database, round_trip: float) -> None:
        self._database = database.another(PATIENCE + 2 * round_trip, durable=False)
        self._lock, self.trouble = threading.Lock(), threading.Event()
        self.stalled: dict[str, StoreError] = {}
        self.stale, self._used, self._writes = False, False, 0

    def run(self, kind: str, sql: str, values: Sequence[Any]) -> tuple[int, Any]:
        """As `Database.run`. Only a process's first statement waits to connect to a server."""
        with self._lock:
            if kind in self.stalled:
                raise Busy(str(self.stalled[kind]))
            try:
                if self._used and not (self._database.path or self._database.is_connected):
                    raise Busy(f"The store {self._database.name} is not connected.")
                self._used = True
                answer = self._database.run(sql, values)
            except StoreError as error:
                self.stalled[kind], self.stale = error, not self._database.is_connected
                self.trouble.set()
                raise
            self._writes += len(values)
            if self._writes > 1000:
                self._writes = 0
                self._database.checkpoint()
            return answer

    def reconnect(self) -> None:
        """If it is needed, and without holding up `run`."""
        if self.stale and self._used and not self._database.path:
            fresh = self._database.another(self._database.patience, durable=False)
            with fresh.connected():
                pass
            with self._lock:
                old, self._database, self.stale = self._database, fresh, False
            old.close()

    def close(self) -> None:
        """The next statement connects again."""
        with self._lock:
            self._database.close()
            self._used = False
