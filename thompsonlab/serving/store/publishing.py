"""The learner's round: number the new events, learn from them, and publish the policy."""

import time
from typing import Any

import numpy as np
import sqlalchemy as sa

from thompsonlab.serving.files.saving import saved
from thompsonlab.serving.inputs.tables import beliefs_table
from thompsonlab.serving.policy.exporting import exported
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.store.learning import batches, learn, restored
from thompsonlab.serving.store.lease import Lease
from thompsonlab.serving.store.rows import from_text, to_text
from thompsonlab.serving.store.schema import AGENTS, EVENTS, NOTES, STATES

LARGEST_BATCH = 20_000
SNAPSHOT_SECONDS, NOTE_SECONDS = 5.0, 2.0
NOTE_SHARE = 0.02  # of the agent's age, which passes between two notes of its beliefs
NOTED_USERS, NOTED_ARMS, NOTED_DRAWS = 16, 50, 500


class Publisher:
    """A `StoreError` in any step leaves it ready to take that step again."""

    def __init__(self, lease: Lease) -> None:
        self.lease, (self.database, self.agent, _) = lease, lease
        self.live, self.learned = restored(self.database, self.agent, "snapshot")
        self.refusals: dict[int, str] = {}
        self.contexts: list[np.ndarray] = []
        self.snapshot, self.saved_at = self.learned, -np.inf
        times = sa.select(sa.func.min(NOTES.c.made), sa.func.max(NOTES.c.made))
        first, last = self.database.rows(times.where(NOTES.c.agent == self.agent))[0]
        self.born, self.noted_at = first or time.time(), last or 0.0

    def step(self) -> bool:
        """Gives whether this is still the learner."""
        row = self.database.rows(AGENTS.select().where(AGENTS.c.id == self.agent))[0]
        own = sa.select(EVENTS.c.number).where(EVENTS.c.agent == self.agent)
        new = own.where(EVENTS.c.batch.is_(None))
        sealed = row.sealed
        if self.database.rows(new.limit(1)):
            with self.database.transaction():
                if not self.lease.renew(sealed=(sealed := sealed + 1)):
                    return False
                oldest = new.order_by(EVENTS.c.number).limit(LARGEST_BATCH)
                numbered = EVENTS.update().where(EVENTS.c.number.in_(oldest)).values(batch=sealed)
                self.database.rows(numbered)
        for batch in batches(self.database, self.agent, self.learned, sealed):
            self.refusals |= learn(self.live, batch)
            self.learned = batch[0].batch
            recent = [from_text(e.details)["context"] for e in batch[-NOTED_USERS:] if e.details]
            self.contexts = [*self.contexts, *map(np.array, recent)][-NOTED_USERS:]
        self.learned = sealed
        due = self.snapshot < sealed and time.monotonic() > self.saved_at + SNAPSHOT_SECONDS
        if due or row.published < sealed:
            return self._publish(due)
        return row.learner == self.lease.token

    def _publish(self, snapshot: bool) -> bool:
        frozen, now = exported(self.live._parts), time.time()
        files = {"policy": frozen.to_bytes()}
        if snapshot:
            files["snapshot"] = saved(self.live._parts)
        notes = [("warning", text) for text in self._new_warnings(frozen)]
        noting = now > self.noted_at + max(NOTE_SECONDS, NOTE_SHARE * (now - self.born))
        if noting and (beliefs := self._beliefs(frozen)):
            notes.append(("beliefs", to_text(beliefs)))
        with self.database.transaction():
            if not self.lease.renew(published=self.learned):
                return False
            for kind, data in files.items():
                own = STATES.update().where(STATES.c.agent == self.agent, STATES.c.kind == kind)
                self.database.rows(own.values(batch=self.learned, data=data))
            for number, why in self.refusals.items():
                refused = EVENTS.update().where(EVENTS.c.number == number)
                self.database.rows(refused.values(refusal=to_text(why)))
            for kind, text in notes:
                note = NOTES.insert().values(agent=self.agent, made=now, kind=kind, details=text)
                self.database.rows(note)
        self.refusals, self.noted_at = {}, now if noting else self.noted_at
        if snapshot:
            self.snapshot, self.saved_at = self.learned, time.monotonic()
        return True

    def _new_warnings(self, frozen: Frozen) -> list[str]:
        """Those that the store lacks, as JSON."""
        texts = [to_text(warning) for warning in frozen.about["warnings"]]
        earlier = NOTES.select().where(NOTES.c.agent == self.agent, NOTES.c.kind == "warning")
        known = {row.details for row in self.database.rows(earlier)} if texts else set()
        return [text for text in texts if text not in known]

    def _beliefs(self, frozen: Frozen) -> list[Any]:
        """The best arms' means and intervals, averaged over some recent users."""
        users = self.contexts if frozen.context.columns else [np.zeros(0)]
        if not (users and frozen.arms):
            return []
        drawn = [frozen.mean_rewards(frozen.items, user, NOTED_DRAWS) for user in users]
        table = beliefs_table(np.mean(drawn, 0), frozen.arms, 0.9)
        return list(table.nlargest(NOTED_ARMS, "mean").itertuples(name=None))
