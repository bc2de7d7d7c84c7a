"""One process's side of a stored agent: its policy, its ids, and the thread that keeps it fresh."""

import atexit
import os
import secrets
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.util import Finalize
from typing import Any

import sqlalchemy as sa

from thompsonlab.errors import StoreError, warn
from thompsonlab.serving.decision import LoggedDecision, first_id
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.policy.policy import Chooser
from thompsonlab.serving.store import outbox
from thompsonlab.serving.store.database import Busy, Database
from thompsonlab.serving.store.hurried import Hurried
from thompsonlab.serving.store.launching import Launched, launch
from thompsonlab.serving.store.lease import MAX_LAG, classes_of, is_held
from thompsonlab.serving.store.own_classes import packed_classes
from thompsonlab.serving.store.rows import FEW_ARMS, arm_list, decision_row, hashed_user
from thompsonlab.serving.store.schema import (
    AGENTS,
    ARM_LISTS,
    BLOCK,
    BLOCKS,
    DECISIONS,
    EVENTS,
    NEW,
    SPARE_BLOCKS,
    STATES,
    STORE,
    USERS,
)

POLL = 0.25  # seconds
LEAVING = 10.0  # seconds that `close` waits for a learner with nothing left to learn
PUBLISHED = f"SELECT batch FROM {STATES.name} WHERE agent = ? AND kind = 'policy'"
OLDEST_DECISION = (
    f"SELECT {{}} - made FROM {DECISIONS.name} WHERE agent = ? AND opened {{}} ? "
    "ORDER BY opened, made LIMIT 1"
)
STALLED = (
    "Events have waited over a minute to be learned; `thompsonlab status` tells why, and "
    "`thompsonlab learn` learns them."
)


class Worker:
    """It starts anew in each process, and its thread starts with the first decision or reward.

    Attributes:
        outage: The store's error at the last try, if any.
        lag: How many seconds the oldest event or decision had waited to be learned, if any had.
    """

    policy: Chooser
    outage: StoreError | None
    lag: float | None
    _process: int
    _id: int
    _stop: threading.Event | None
    _listed: tuple[ArmId, ...]  # the arms whose list it has written

    def __init__(self, database: Database, agent: int, key: str, explore: float | None) -> None:
        self.database, self.agent, self.key, self._explore = database, agent, key, explore
        self.published, self._warned = -1, set[str]()
        self._learner: Launched | None = None
        began = time.monotonic()
        database.run(PUBLISHED, [agent])
        self._round_trip = time.monotonic() - began
        self._reset()
        self._refresh(database)
        made = sa.select(EVENTS.c.made).where(EVENTS.c.agent == agent).limit(1).correlate(AGENTS)
        made = made.order_by(EVENTS.c.batch, EVENTS.c.number)
        unlearned = EVENTS.c.batch > AGENTS.c.published, EVENTS.c.batch.is_(None)
        oldest = sa.func.coalesce(*(made.where(each).scalar_subquery() for each in unlearned))
        held, secret = is_held(database, self.policy.frozen), sa.select(STORE.c.secret)
        asked = AGENTS.c.published, database.now - oldest, held, secret.scalar_subquery()
        self._progress = sa.select(*asked).where(AGENTS.c.id == agent)

    def ready(self, serving: bool = False) -> Chooser:
        """The latest policy. Call it before anything else, as it notices a fork."""
        if self._process != os.getpid():
            with _FORKED:
                if self._process != os.getpid():
                    self._reset()
        if serving and self._stop is None:
            with self._lock, suppress(RuntimeError):  # no thread can start just now
                if self._stop is None:
                    given = weakref.ref(self), self.hurried.trouble, (stop := threading.Event())
                    threading.Thread(target=_keep_fresh, args=given, daemon=True).start()
                    self._stop = stop
                    # Ahead of the libraries imported so far, as JAX's exit can crash under uWSGI.
                    atexit.register(_close, weakref.ref(self))
                    # Unlike `atexit`, this also runs in a process that `multiprocessing` started.
                    Finalize(self, _close, [weakref.ref(self)], exitpriority=0)
        return self.policy

    def next_id(self) -> int:
        """An id that no process has given. After an outage or a restore, almost surely."""
        with self._lock:
            if not self._id % BLOCK:
                self._id = BLOCK * self._block()
            self._id += 1
            return self._id - 1

    def write(
        self, entries: list[LoggedDecision], dates: bool | None, arms: tuple[ArmId, ...]
    ) -> None:
        """Write these decisions among these arms, or keep them until the store is back."""
        if len(arms) > FEW_ARMS and arms != self._listed:
            self.outbox.add(ARM_LISTS, [arm_list(arms).row])
            self._listed = arms
        made = time.time()  # by which the learner knows the decisions of one call
        rows = [decision_row(self.agent, entry, dates, arms, made) for entry in entries]
        for row in rows if self.policy.schema.exposure else ():
            row["opened"] = NEW
        self.outbox.add(
            DECISIONS, rows, (e.user and hashed_user(self.key, e.user) for e in entries)
        )
        if (failure := self.hurried.stalled.get("write")) is not None:
            _UNWRITTEN.add(self)
        if outage := self.outage or (None if isinstance(failure, Busy) else failure):
            self.warn_once("outage", f"{outage} Until then, choices come from the last beliefs.")
            if self.outbox.trim():
                most = f"Only the last {outbox.BUFFER:,} decisions can wait for the store."
                self.warn_once("full", most)
        if (self.lag or 0) > MAX_LAG:
            self.warn_once("stalled", STALLED)

    def poll(self) -> None:
        """Write what waits, take up a new policy, and start a learner if one is needed."""
        try:
            self._poll()
        except StoreError as error:
            self.outage = error
        except Exception as error:  # such as a second without file descriptors
            self.outage = StoreError(f"The store {self.database.name} failed ({error!r}).")
        else:
            self.outage = None
            self._warned -= {"outage", "full"}
            return
        self.hurried.stale, self._listed = True, ()

    def after_reward(self) -> None:
        """See that it will be learned, even if this process ends at once or has no threads."""
        if not self._attended or time.monotonic() > self._polled + 4 * POLL:
            self.poll()
        self.relay_warnings()

    def catch_up(self) -> None:
        """Take up any new policy, unless the store is slow."""
        with suppress(StoreError):
            if int(self.hurried.run("read", PUBLISHED, [self.agent])[1]) != self.published:
                with self.database.another() as database:  # as the first may wait for a lock
                    self._refresh(database)

    def close(self) -> None:
        """Write what waits, and stop the thread. A learner leaves once all is learned."""
        self.ready()
        with self._lock:
            stop, self._stop = self._stop, None
        try:
            if stop is not None:
                stop.set()
                self.outbox.flush()
                self.poll()
        finally:
            with self._starting:
                learner, self._learner = self._learner, None
            if learner is not None:
                learner.dismiss(LEAVING if self.lag is None and self.outage is None else 0)
            self.hurried.close()
            self.database.close()

    def relay_warnings(self) -> None:
        """Pass on the learner's, each once."""
        for message in self.policy.frozen.about["warnings"]:
            self.warn_once(message, message)

    def warn_once(self, key: str, message: str) -> None:
        """Unless this process has been told already."""
        if key not in self._warned:
            self._warned.add(key)
            warn(message)

    def _poll(self) -> None:
        self._polled = time.monotonic()
        self.hurried.reconnect()
        self.database.require_in_place()
        _UNWRITTEN.discard(self)
        try:
            self.outbox.flush()
        except BaseException:
            _UNWRITTEN.add(self)
            raise
        with self._starting:
            if self._learner is not None and self._learner.has_ended():
                self._learner = None
            found = self.database.rows(self._progress)
            if not found or found[0][3] != self.key:
                raise StoreError(
                    f"{self.database.name} is no longer the store that was opened; open it again.",
                    lasting=True,
                )
            published, lag, held, _ = found[0]
            lags = lag, *self._lags_of_decisions(published)
            self.lag = max((float(each) for each in lags if each is not None), default=None)
            self._attended = held or self.lag is not None
            if self.lag is None:
                self._warned.discard("stalled")
            elif not held and (self._learner is None or self._learner.has_had_time()):
                self._start_learner()
        if published != self.published:  # it is lower after a restore from a backup
            self._refresh(self.database)
        if "read" in self.hurried.stalled:
            self.database.run(f"SELECT 1 FROM {USERS.name} LIMIT 1")
            self.hurried.stalled.pop("read", None)

    def _lags_of_decisions(self, published: int) -> Iterator[Any]:
        """Of the oldest with no batch, and of the oldest whose batch has not been published."""
        for sign, batch in (("=", NEW), (">", published)) if self.policy.schema.exposure else ():
            sql = OLDEST_DECISION.format(self.database.now.name, sign)
            yield self.database.run(sql, (self.agent, batch))[1]

    def _start_learner(self) -> None:
        names = classes_of(self.policy.frozen)
        if (classes := packed_classes(names.split())) is None:
            self.warn_once(
                "classes",
                "Rewards wait for a process that can learn from them; register "
                f"{', '.join(names.split())} in this one, or keep one running that has.",
            )
        elif (launched := launch(self.database, names, classes)) is not None:
            if self._learner is not None:  # it has stood still, and leaves if it wakes
                self._learner.dismiss()
            self._learner = launched

    def _refresh(self, database: Database) -> None:
        before, row = self.published, database.state(self.agent, "policy")
        policy = Chooser(Frozen.from_bytes(row.data, database.name), self._explore)
        policy.warned = self._warned
        with self._lock:
            if row.batch < before:  # a backup may lack this block of ids and this list of arms
                self._id, self._listed = 0, ()
            if row.batch < before or row.batch > self.published:
                self.policy, self.published = policy, row.batch

    def _block(self) -> int:
        """A random one, since a counter would go back when the store is restored from a backup."""
        with suppress(StoreError):
            while True:
                row = {"agent": self.agent, "number": (number := first_id() // BLOCK)}
                if self.hurried.run("write", *outbox.insertion(BLOCKS, [row]))[0]:
                    return number
        number = SPARE_BLOCKS + secrets.randbelow(SPARE_BLOCKS)
        self.outbox.add(BLOCKS, [{"agent": self.agent, "number": number}])
        return number

    def _reset(self) -> None:
        """As in a new process. What the parent had yet to write is the parent's."""
        if self._learner is not None:
            self._learner.dismiss()
        self._lock, self._starting = threading.RLock(), threading.RLock()
        self.hurried = Hurried(self.database, self._round_trip)
        self.outbox = outbox.Outbox(self.database, self.hurried)
        self._stop, self.outage, self.lag, self._listed = None, None, None, ()
        self._learner, self._id, self._attended, self._polled = None, 0, False, 0.0
        self._warned.clear()
        self._process = os.getpid()


def _keep_fresh(
    worker: weakref.ref[Worker], trouble: threading.Event, stop: threading.Event
) -> None:
    while not stop.is_set() and (alive := worker()) is not None:
        trouble.clear()
        alive.poll()
        failed = alive.outage is not None
        del alive
        (stop if failed else trouble).wait(POLL)


def _close(worker: weakref.ref[Worker]) -> None:
    if (alive := worker()) is not None:
        try:
            alive.close()
        except StoreError as error:
            warn(f"This process ends with decisions that could not be written. {error}")


_UNWRITTEN: set[Any] = set()  # workers that must not be collected while their decisions wait
_FORKED = threading.Lock()
