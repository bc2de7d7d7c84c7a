"""Writing each decision's reward exactly once."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa

from thompsonlab.errors import InputError, StoreError
from thompsonlab.serving.decision import closed_decision, no_decision
from thompsonlab.serving.front import UNTIMED
from thompsonlab.serving.inputs.clock import wrong_kind
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rows import logged_decision, to_text
from thompsonlab.serving.store.schema import (
    BLOCK,
    BLOCKS,
    DECISIONS,
    EVENTS,
    OF_DECISION,
    SPARE_BLOCKS,
)

AT_ONCE = 2000  # rows in a long job's transaction, so that no worker waits long
ARRIVAL = 3.0  # seconds to wait for a decision that another worker has yet to write
INSERT = (
    f"INSERT INTO {EVENTS.name} (agent, decision, kind, made, step, reward, details) "
    f"SELECT agent, id, ?, ?, ?, ?, ? FROM {DECISIONS.name} WHERE agent = ? AND id = ? "
    "ON CONFLICT DO NOTHING"
)


class NotYetWritten(StoreError):
    """A decision is not in the store, but may be on its way."""


class Rewarder:
    """The rewards of one agent."""

    def __init__(self, database: Database, agent: int) -> None:
        self._database, self._agent = database, agent

    def reward(
        self, ids: Sequence[int], rewards: Sequence[float], when: Any, takes_late: bool
    ) -> None:
        """All of them or none. The same reward again is taken for a retry, and changes nothing."""
        details, deadline = None if when is None else to_text(when), time.monotonic() + ARRIVAL
        while True:
            try:
                with self._database.transaction() if len(ids) > 1 else nullcontext():
                    for number, reward in sorted(zip(ids, rewards, strict=True)):
                        if not self._add(number, "reward", 0, reward, details):
                            self._again(number, reward, details, takes_late)
                return self._database.require_in_place()
            except NotYetWritten:
                if time.monotonic() > deadline:
                    raise
                time.sleep(ARRIVAL / 200)

    def expire(self, before: float | None, dates: bool | None, reward: float) -> int:
        """Close the waiting decisions, or those whose time is before this one, and count them."""
        unrewarded = ~sa.exists().where(OF_DECISION)
        waiting = DECISIONS.select().where(DECISIONS.c.agent == self._agent, unrewarded)
        if before is not None:
            untimed_first = waiting.order_by(DECISIONS.c.time.is_not(None))
            for row in self._database.rows(untimed_first.limit(1)):
                if row.time is None:
                    raise InputError(UNTIMED)
                if logged_decision(row)[1] != dates:  # the learner has yet to see any time
                    raise wrong_kind(bool(dates))
            waiting = waiting.where(DECISIONS.c.time < before)
        waiting = waiting.with_only_columns(DECISIONS.c.id).order_by(DECISIONS.c.id)
        ids = [row.id for row in self._database.rows(waiting)]
        closed, kind = 0, "reward" if reward else "expiry"
        for first in range(0, len(ids), AT_ONCE):
            with self._database.transaction():
                for number in ids[first : first + AT_ONCE]:
                    closed += self._add(number, kind, 0, reward, None)
        self._database.require_in_place()
        return closed

    def _add(self, number: int, kind: str, step: int, reward: float, details: str | None) -> int:
        values = kind, time.time(), step, reward, details, self._agent, number
        return self._database.run(INSERT, values)[0]

    def _again(self, number: int, reward: float, details: str | None, takes_late: bool) -> None:
        own = EVENTS.select().where(EVENTS.c.agent == self._agent, EVENTS.c.decision == number)
        if not (earlier := self._database.rows(own.order_by(EVENTS.c.step))):
            raise self._unknown(number)
        if earlier[-1].reward == reward:
            return
        if earlier[-1].kind != "expiry":
            raise closed_decision(number)
        if not takes_late:
            raise closed_decision(number, expired=True)
        if not self._add(number, "reward", 1, reward, details):
            self._again(number, reward, details, takes_late)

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
