"""Writing each decision's reward, and each correction of it, exactly once."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import sqlalchemy as sa

from thompsonlab.errors import InputError, StoreError
from thompsonlab.serving.decision import (
    LISTED_TWICE,
    closed_decision,
    no_decision,
    waiting_decision,
)
from thompsonlab.serving.front import UNTIMED
from thompsonlab.serving.inputs.clock import wrong_kind
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rows import logged_decision, to_text
from thompsonlab.serving.store.schema import (
    BLOCK,
    BLOCKS,
    DECIDED,
    DECISIONS,
    EVENTS,
    OF_DECISION,
    PAID,
    SPARE_BLOCKS,
)

AT_ONCE = 2000  # rows in a long job's transaction, so that no worker waits long
ARRIVAL = 3.0  # seconds to wait for a decision that another worker has yet to write
INSERT = (
    f"INSERT INTO {EVENTS.name} (agent, decision, kind, made, details, step, reward) "
    f"SELECT agent, id, ?, ?, ?, ?, ? FROM {DECISIONS.name} WHERE agent = ? AND id = ? "
    "ON CONFLICT DO NOTHING"
)


class NotYetWritten(StoreError):
    """A decision is not in the store, but may be on its way."""


class Call(NamedTuple):
    """What the events of one call share. The learner knows them by it, and takes them at once."""

    kind: str
    made: float
    details: str | None = None


class Rewarder:
    """The rewards of one agent."""

    def __init__(self, database: Database, agent: int) -> None:
        self._database, self._agent = database, agent

    def reward(
        self, ids: Sequence[int], rewards: Sequence[float], when: Any, takes_late: bool
    ) -> None:
        """All of them or none. The same reward again is taken for a retry, and changes nothing."""
        call = Call("reward", time.time(), None if when is None else to_text(when))

        def write(number: int, reward: float) -> None:
            if not self._add(call, number, 0, reward):
                self._again(call, number, reward, takes_late)

        self._all(write, ids, rewards)

    def correct(self, ids: Sequence[int], rewards: Sequence[float]) -> None:
        """All of them or none. NaN takes a reward back. One that stands already changes nothing."""
        if len(set(ids)) < len(ids):
            raise InputError(LISTED_TWICE)
        self._all(functools.partial(self._correct, Call("correction", time.time())), ids, rewards)

    def expire(self, before: float | None, dates: bool | None, reward: float) -> int:
        """Close the waiting decisions, or those whose time is before this one, and count them."""
        waiting = DECIDED.where(DECISIONS.c.agent == self._agent, PAID.is_(None))
        if before is not None:
            untimed_first = waiting.order_by(DECISIONS.c.time.is_not(None))
            for row in self._database.rows(untimed_first.limit(1)):
                if row.time is None:
                    raise InputError(UNTIMED)
                if logged_decision(row)[1] != dates:  # the learner has yet to see any time
                    raise wrong_kind(bool(dates))
            waiting = waiting.where(DECISIONS.c.time < before)
        steps = sa.select(sa.func.count()).where(OF_DECISION).scalar_subquery()
        oldest = waiting.with_only_columns(DECISIONS.c.id, steps).order_by(DECISIONS.c.made, "id")
        due, closed = self._database.rows(oldest), 0
        call = Call("reward" if reward else "expiry", time.time())
        for first in range(0, len(due), AT_ONCE):
            with self._database.transaction():
                for number, step in sorted(due[first : first + AT_ONCE]):
                    closed += self._add(call, number, step, reward)
        self._database.require_in_place()
        return closed

    def _all(
        self, write: Callable[[int, float], None], ids: Sequence[int], rewards: Sequence[float]
    ) -> None:
        deadline = time.monotonic() + ARRIVAL
        while True:
            try:
                with self._database.transaction() if len(ids) > 1 else nullcontext():
                    for number, reward in sorted(zip(ids, rewards, strict=True)):
                        write(number, reward)
                return self._database.require_in_place()
            except NotYetWritten:
                if time.monotonic() > deadline:
                    raise
                time.sleep(ARRIVAL / 200)

    def _add(self, call: Call, number: int, step: int, reward: float | None) -> int:
        """Gives 0 if there is no such decision, or another process has taken this step."""
        return self._database.run(INSERT, (*call, step, reward, self._agent, number))[0]

    def _events(self, number: int) -> list[Any]:
        own = EVENTS.select().where(EVENTS.c.agent == self._agent, EVENTS.c.decision == number)
        return self._database.rows(own.order_by(EVENTS.c.step))

    def _again(self, call: Call, number: int, reward: float, takes_late: bool) -> None:
        if not (earlier := self._events(number)):
            raise self._unknown(number)
        if (last := earlier[-1]).reward is not None:
            given = [event.reward for event in earlier if event.kind != "correction"]
            if reward in (last.reward, given[-1]):  # a retry may come after a correction
                return
            if last.kind != "expiry" or not takes_late:
                raise closed_decision(number, expired=last.kind == "expiry")
        if not self._add(call, number, last.step + 1, reward):
            self._again(call, number, reward, takes_late)

    def _correct(self, call: Call, number: int, given: float) -> None:
        reward = None if math.isnan(given) else given
        if not (earlier := self._events(number)):
            own = DECIDED.where(DECISIONS.c.agent == self._agent, DECISIONS.c.id == number)
            raise waiting_decision(number) if self._database.rows(own) else self._unknown(number)
        if (last := earlier[-1]).reward == reward and last.kind != "expiry":
            return
        if last.reward is None:
            raise waiting_decision(number)
        if not self._add(call, number, last.step + 1, reward):
            self._correct(call, number, given)

    def _unknown(self, number: int) -> Exception:
        self._database.require_in_place()
        own = BLOCKS.select().where(BLOCKS.c.agent == self._agent)
        block = self._database.rows(own.where(BLOCKS.c.number == number // BLOCK))
        if block and number <= (block[0].pruned or -1):
            return InputError(
                f"Decision {number} has been pruned or forgotten; leave its reward out."
            )
        if not block and not SPARE_BLOCKS <= number // BLOCK < 2 * SPARE_BLOCKS:
            return no_decision(number)
        return NotYetWritten(
            f"Decision {number} is not in the store. If it was made while the store was away, try "
            "again in a few seconds; unless its process has died or its user has been forgotten, "
            "it will be there."
        )
