"""One process's side of a stored agent: its policy, its ids, and decisions not yet written."""

import os
import secrets
import subprocess
import threading
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from thompsonlab.errors import StoreError, warn
from thompsonlab.serving.decision import first_id
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.policy.policy import Chooser
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.lease import Lease
from thompsonlab.serving.store.own_classes import packed_classes
from thompsonlab.serving.store.schema import (
    AGENTS,
    BLOCK,
    BLOCKS,
    DECISIONS,
    EVENTS,
    SPARE_BLOCKS,
)

POLL = 0.25  # seconds
BUFFER = 100_000


class Worker:
    """It starts at its first use in each process, and a thread then keeps it fresh.

    Attributes:
        outage: The store's error at the last try, if any. Decisions are buffered until it is back.
    """

    policy: Chooser
    outage: StoreError | None
    _stop: threading.Event | None
    _id: int
    _warned: set[str]

    def __init__(self, database: Database, agent: int, explore: float | None) -> None:
        self.database, self.agent, self._explore = database, agent, explore
        self.published, self._insert = -1, database.insert(DECISIONS)
        self._learner: subprocess.Popen[bytes] | None = None
        self._reset()
        self._refresh()
        own = EVENTS.c.agent == agent
        new = sa.exists().where(own, EVENTS.c.batch.is_(None))
        idle = AGENTS.c.lease < database.now
        behind = new | (AGENTS.c.published < AGENTS.c.sealed)
        self._progress = sa.select(AGENTS.c.published, idle & behind).where(AGENTS.c.id == agent)
        _WORKERS.add(self)

    def ready(self) -> Chooser:
        """The latest policy."""
        if self._stop is None:
            with self._lock:
                if self._stop is None:
                    self.poll()
                    self._stop = threading.Event()
                    given = weakref.ref(self), self._stop
                    threading.Thread(target=_keep_fresh, args=given, daemon=True).start()
        return self.policy

    def next_id(self) -> int:
        """An id that no process has given. After an outage or a restore, almost surely."""
        with self._lock:
            if not self._id % BLOCK:
                self._id = BLOCK * self._block()
            self._id += 1
            return self._id - 1

    def write(self, rows: list[dict[str, Any]]) -> None:
        """Write these decisions, or keep them until the store is back."""
        try:
            if self.outage is None and len(rows) == 1:
                self.database.changed(self._insert, rows[0], durable=False)
            elif self.outage is None and rows:
                with self.database.transaction():
                    self.database.rows(self._insert, rows)
        except StoreError as error:
            self.outage = error
        if self.outage is not None:
            self._warn_once(
                "outage", f"{self.outage} Until then, choices come from the last beliefs."
            )
            if len(self._buffer) + len(rows) > BUFFER:
                self._warn_once(
                    "full", f"Only the last {BUFFER:,} decisions can wait for the store."
                )
            self._buffer.extend(rows)

    def flush(self) -> None:
        """Write the buffer."""
        while self._buffer:
            with self._flushing:
                rows = [self._buffer.popleft() for _ in range(min(len(self._buffer), 5000))]
                if not rows:  # another thread has written them
                    return
                numbers = {row["id"] // BLOCK for row in rows}
                blocks = [{"agent": self.agent, "number": number} for number in numbers]
                try:
                    with self.database.transaction():
                        self.database.rows(self.database.insert(BLOCKS), blocks)
                        self.database.rows(self._insert, rows)
                except StoreError:
                    overflow = max(0, len(rows) + len(self._buffer) - BUFFER)
                    self._buffer.extendleft(reversed(rows[overflow:]))
                    raise

    def poll(self) -> None:
        """Write the buffer, take up a new policy, and start a learner if one is needed."""
        try:
            self.flush()
            self._reap_learner()
            published, unattended = self.database.rows(self._progress)[0]
            if published > self.published:
                self._refresh()
            with self._starting:
                if unattended and self._learner is None:
                    self._start_learner()
        except StoreError as error:
            self.outage = error
        else:
            self.outage = None
            self._warned -= {"outage", "full"}

    def close(self) -> None:
        """Stop the thread and any learner of this process, and write the buffer."""
        with self._lock, self._starting:
            stop, learner, self._stop, self._learner = self._stop, self._learner, None, None
            if stop is not None:
                stop.set()
            if learner is not None:
                learner.kill()
                learner.communicate()
                with suppress(StoreError):
                    self._lease.renew(-1)
        try:
            self.flush()
        finally:
            self.database.close()

    def relay_warnings(self) -> None:
        """Pass on the learner's, each once."""
        for message in self.policy.frozen.about["warnings"]:
            self._warn_once(message, message)

    def _start_learner(self) -> None:
        names = self.policy.frozen.about.get("own_classes", [])
        if (classes := packed_classes(names)) is None:
            self._warn_once(
                "classes",
                f"Rewards wait for a process that can learn from them; register {', '.join(names)} "
                "in this one, or keep one running that has.",
            )
        elif lease := Lease.claim(self.database, self.agent):
            self._learner, self._lease = lease.start_learner(classes), lease

    def _warn_once(self, key: str, message: str) -> None:
        if key not in self._warned:
            self._warned.add(key)
            warn(message)

    def _refresh(self) -> None:
        row = self.database.state(self.agent, "policy")
        policy = Chooser(Frozen.from_bytes(row.data, self.database.name), self._explore)
        policy.warned = self._warned
        with self._starting:
            if row.batch > self.published:
                self.policy, self.published = policy, row.batch

    def _block(self) -> int:
        """A random one, since a counter would go back when the store is restored from a backup."""
        try:
            while self.outage is None:
                claim = self.database.insert(BLOCKS).returning(BLOCKS.c.number)
                number = first_id() // BLOCK
                if self.database.rows(claim, {"agent": self.agent, "number": number}):
                    return number
        except StoreError as error:
            self.outage = error
        return SPARE_BLOCKS + secrets.randbelow(SPARE_BLOCKS)

    def _reap_learner(self) -> None:
        """Free the lease of a killed learner. One that failed keeps it, to slow the retries."""
        with self._starting:
            if (learner := self._learner) is not None and learner.poll() is not None:
                self._learner = None
                learner.communicate()
                if learner.returncode < 0:
                    self._lease.renew(-1)

    def _reset(self) -> None:
        """As in a new process. What the parent had yet to write is the parent's."""
        if self._learner is not None and self._learner.stdin is not None:
            self._learner.stdin.close()
            self._learner.returncode = 0  # it is not this process's child, to wait for
        self._lock, self._flushing, self._starting = (threading.RLock() for _ in range(3))
        self._stop = None
        self._buffer: deque[dict[str, Any]] = deque(maxlen=BUFFER)
        self.outage = None
        self._learner, self._id, self._warned = None, 0, set[str]()


def _keep_fresh(worker: weakref.ref[Worker], stop: threading.Event) -> None:
    while not stop.wait(POLL) and (alive := worker()) is not None:
        alive.poll()
        del alive


_WORKERS: weakref.WeakSet[Worker] = weakref.WeakSet()


def _after_fork() -> None:
    for worker in _WORKERS:
        worker._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
