"""The process that learns for all of a store's agents. A worker starts it, or `learn` does."""

import json
import os
import secrets
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

import sqlalchemy as sa

from thompsonlab.errors import StoreError
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.history import stored_policy
from thompsonlab.serving.store.lease import SECONDS, Lease, classes_of
from thompsonlab.serving.store.own_classes import are_registered, register_packed
from thompsonlab.serving.store.rows import to_text
from thompsonlab.serving.store.schema import AGENTS, BEHIND, LEARNERS, NOTES

if TYPE_CHECKING:
    from thompsonlab.serving.store.publishing import Publisher

REST = 0.2  # seconds between two rounds
IDLE = 60.0  # seconds without events, after which a learner that a worker started leaves
HANDOVER = 1.0  # seconds in which a running worker would take up a free lease
RETRY = 10.0  # seconds before another try at an agent that has failed twice running


class StoreLearner:
    """Within `with`, a thread renews its leases. No agent's failure holds up another agent."""

    def __init__(self, database: Database, token: str | None = None) -> None:
        self.database, self.token = database, token or secrets.token_hex(8)
        self._classes: dict[int, str] = {}
        self._publishers: dict[int, Publisher] = {}
        self._failed: dict[int, float] = {}  # when each may be tried again
        self._leases: dict[str, Lease] = {}
        self._stop = threading.Event()

    def __enter__(self) -> "StoreLearner":
        threading.Thread(target=self._renew, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        with suppress(StoreError):
            self._release()
        self.database.close()

    def lease(self, classes: str) -> Lease:
        """Its lease for the agents that need these classes, held or not."""
        return self._leases.setdefault(classes, Lease(self.database, classes, self.token))

    def serve(self, dismissed: threading.Event | None = None, idle: float = IDLE) -> None:
        """Learn for good; or, given `dismissed`, until all is learned and it is set or all is idle.

        A lasting `StoreError` is raised, and a passing one is waited out.
        """
        worked = wanted = time.monotonic()
        while True:
            now, is_dismissed = time.monotonic(), dismissed is not None and dismissed.is_set()
            is_idle = dismissed is not None and now > worked + idle
            try:
                if busy := self.round(staying=dismissed is None):
                    worked = time.monotonic()
                # Under steady traffic it hands over, or it would outlive every new deployment.
                overdue = is_dismissed and now > wanted + idle
                if overdue or (not busy and (is_idle or is_dismissed)):
                    for publisher in self._publishers.values():
                        publisher.step(leaving=True)
                    self._release()
                    time.sleep(HANDOVER * busy)
                    # A worker that saw the lease held has started no learner for its last event.
                    if not self.round():
                        return
                wanted = now if overdue or not is_dismissed else wanted
            except StoreError as error:
                if error.lasting or is_idle:
                    raise
            time.sleep(REST)

    def round(self, staying: bool = False) -> bool:
        """One step for each agent that needs it. Gives whether any had something to learn."""
        self.database.require_in_place()
        own = sa.select(LEARNERS.c.classes).where(LEARNERS.c.token == self.token)
        held, worked = {row.classes for row in self.database.rows(own)}, False
        for agent, behind in self.database.rows(sa.select(AGENTS.c.id, BEHIND)):
            if time.monotonic() < self._failed.get(agent, 0):
                continue
            try:
                if agent not in self._classes:
                    self._classes[agent] = classes_of(stored_policy(self.database, agent))
                if (classes := self._classes[agent]) not in held:
                    # Another learner may have gone on, and its events may have been pruned.
                    for other in [a for a in self._publishers if self._classes[a] == classes]:
                        del self._publishers[other]
                    able = (behind or staying) and are_registered(classes.split())
                    if not (able and self.lease(classes).claim()):
                        continue
                    held.add(classes)
                if behind or (agent in self._publishers and self._publishers[agent].unsaved):
                    self._step(agent)
                    worked |= bool(behind)
            except StoreError:
                raise
            except Exception as error:
                worked |= agent not in self._failed
                self._note_failure(agent, error)
        self.database.checkpoint()
        return worked

    def _step(self, agent: int) -> None:
        from thompsonlab.serving.store.publishing import Publisher  # JAX, with the lease now kept

        if agent not in self._publishers:
            lease = self.lease(self._classes[agent])
            self._publishers[agent] = Publisher(lease, agent, careful=agent in self._failed)
        with warnings.catch_warnings(action="ignore"):  # they are published with the policy
            self._publishers[agent].step()
        if not self._publishers[agent].unsaved:
            self._publishers[agent].check = None
            self._failed.pop(agent, None)

    def _note_failure(self, agent: int, error: Exception) -> None:
        """Start the agent again from its snapshot, carefully. A second failure is told."""
        self._publishers.pop(agent, None)
        again, self._failed[agent] = agent in self._failed, 0
        if again:
            self._failed[agent] = time.monotonic() + RETRY
            text = to_text(f"The learner has failed ({error!r:.300}).")
            note = {"agent": agent, "kind": "warning", "details": text}
            if not self.database.rows(NOTES.select().filter_by(**note)):
                traceback.print_exception(error)
                self.database.rows(NOTES.insert().values(**note, made=time.time()))

    def _release(self) -> None:
        for lease in list(self._leases.values()):
            lease.release()

    def _renew(self) -> None:
        with self.database.another() as database:
            while not self._stop.wait(SECONDS / 5):
                with suppress(Exception):
                    for lease in list(self._leases.values()):
                        lease._replace(database=database).renew()


def main() -> None:
    """As a worker starts it, which dismisses it by closing its standard input or by ending."""
    source, names, token, classes = json.loads(sys.stdin.readline())
    dismissed = threading.Event()

    def await_dismissal() -> None:
        sys.stdin.read()
        dismissed.set()

    threading.Thread(target=await_dismissal, daemon=True).start()
    with StoreLearner(Database(source), token) as learner:
        learner.lease(names)
        register_packed(classes)
        learner.serve(dismissed)


if __name__ == "__main__":
    try:
        main()
    except StoreError as error:
        print(f"thompsonlab's learner has stopped. {error}", file=sys.stderr, flush=True)
        os._exit(1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # as a thread is still reading
