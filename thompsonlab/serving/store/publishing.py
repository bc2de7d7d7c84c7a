"""One agent's round: number the new events, learn from them, and publish the policy."""

import time
from typing import Any

import numpy as np
import sqlalchemy as sa

from thompsonlab.serving.files.saving import saved
from thompsonlab.serving.inputs.tables import beliefs_table
from thompsonlab.serving.policy.exporting import exported
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.store.batches import has_news, seal
from thompsonlab.serving.store.learning import Learning
from thompsonlab.serving.store.lease import Lease
from thompsonlab.serving.store.rows import compressed, to_text
from thompsonlab.serving.store.schema import AGENTS, DECISIONS, EVENTS, NOTES, STATES

SNAPSHOT_SECONDS, NOTE_SECONDS = 5.0, 2.0
SNAPSHOT_SHARE = 0.05  # of the learner's time, at most
POLICY_BYTES_A_SECOND = 5e6  # at most, as every worker has to read each policy
NOTE_SHARE = 0.02  # of the agent's age, which passes between two notes of its beliefs
NOTED_ARMS, NOTED_DRAWS = 50, 500


class Publisher:
    """A `StoreError` in any step leaves it ready to take that step again.

    One that is `careful` also sets aside any event after which no policy can be made.
    """

    learning: Learning
    next_policy: float

    def __init__(self, lease: Lease, agent: int, careful: bool = False) -> None:
        self.lease, self.database, self.agent = lease, lease.database, agent
        self.check = (lambda live: exported(live._parts).to_bytes()) if careful else None
        self._restore()
        times = sa.select(sa.func.min(NOTES.c.made), sa.func.max(NOTES.c.made))
        first, last = self.database.rows(times.where(NOTES.c.agent == self.agent))[0]
        self.born, self.noted_at = first or time.time(), last or 0.0

    @property
    def unsaved(self) -> bool:
        """Whether it has learned anything since the last snapshot."""
        return self.snapshot < self.learning.learned

    def step(self, leaving: bool = False) -> None:
        """It changes the store only while it holds the lease. On `leaving`, it saves all."""
        own = AGENTS.c.id == self.agent
        row = self.database.rows(AGENTS.select().where(own))[0]
        if (sealed := row.sealed) < self.learning.learned:  # a backup has been put in place
            self._restore()
        self.learning.learn(sealed, self.check)
        if has_news(self.database, self.agent):
            with self.database.transaction():
                counted = AGENTS.update().where(own, AGENTS.c.sealed == sealed)
                counted = counted.values(sealed=(sealed := sealed + 1)).returning(AGENTS.c.id)
                if not (self.lease.renew() and self.database.rows(counted)):
                    return
                seal(self.database, self.agent, sealed, self.learning.live._decisions.count)
            self.learning.learn(sealed, self.check)
        now = time.monotonic()
        snapshot = self.unsaved and (leaving or self.learning.asked or now > self.next_snapshot)
        if snapshot or (row.published < sealed and now > self.next_policy):
            self._publish(snapshot)

    def _restore(self) -> None:
        began = time.monotonic()
        self.learning = Learning(self.database, self.agent, "snapshot")
        self.snapshot, self.next_policy = self.learning.learned, 0.0
        self._space_snapshots(time.monotonic() - began)  # until one has been timed

    def _space_snapshots(self, cost: float) -> None:
        self.next_snapshot = time.monotonic() + max(SNAPSHOT_SECONDS, cost / SNAPSHOT_SHARE)

    def _publish(self, snapshot: bool) -> None:
        live, learned, began = self.learning.live, self.learning.learned, time.monotonic()
        frozen, now = exported(live._parts), time.time()
        files = {"policy": frozen.to_bytes()}
        notes = [("warning", text) for text in self._new_warnings(frozen)]
        noting = now > self.noted_at + max(NOTE_SECONDS, NOTE_SHARE * (now - self.born))
        if noting and (beliefs := self._beliefs(frozen)):
            notes.append(("beliefs", to_text(beliefs)))
        if notes and (moment := live._state.clock.now) is not None:
            notes.append(("clock", to_text(moment)))
        if snapshot:
            files["snapshot"] = compressed(saved(live._parts))
        with self.database.transaction():
            own = AGENTS.update().where(AGENTS.c.id == self.agent, AGENTS.c.sealed == learned)
            own = own.values(published=learned).returning(AGENTS.c.id)
            if not (self.lease.renew() and self.database.rows(own)):
                return
            for kind, data in files.items():
                state = STATES.update().where(STATES.c.agent == self.agent, STATES.c.kind == kind)
                self.database.rows(state.values(batch=learned, data=data))
            for number, why in self.learning.refusals.items():
                refused = EVENTS.update().where(EVENTS.c.number == number)
                self.database.rows(refused.values(refusal=to_text(why)))
            for number, why in self.learning.set_aside.items():
                refused = DECISIONS.update().filter_by(agent=self.agent, id=number)
                self.database.rows(refused.values(set_aside=to_text(why)))
            for kind, text in notes:
                note = NOTES.insert().values(agent=self.agent, made=now, kind=kind, details=text)
                self.database.rows(note)
        self.database.checkpoint()
        self.learning.refusals, self.learning.set_aside = {}, {}
        self.noted_at = now if noting else self.noted_at
        self.next_policy = time.monotonic() + len(files["policy"]) / POLICY_BYTES_A_SECOND
        if snapshot:
            self.snapshot, self.learning.asked = learned, False
            self._space_snapshots(time.monotonic() - began)

    def _new_warnings(self, frozen: Frozen) -> list[str]:
        """Those that the store lacks, as JSON."""
        texts = [to_text(warning) for warning in frozen.about["warnings"]]
        earlier = NOTES.select().where(NOTES.c.agent == self.agent, NOTES.c.kind == "warning")
        known = {row.details for row in self.database.rows(earlier)} if texts else set()
        return [text for text in texts if text not in known]

    def _beliefs(self, frozen: Frozen) -> list[Any]:
        """The best arms' means and intervals, averaged over some recent users."""
        users = list(self.learning.contexts) if frozen.context.columns else [np.zeros(0)]
        if not (users and frozen.arms):
            return []
        drawn = [frozen.mean_rewards(frozen.items, user, NOTED_DRAWS) for user in users]
        table = beliefs_table(np.mean(drawn, 0), frozen.arms, 0.9)
        return list(table.nlargest(NOTED_ARMS, "mean").itertuples(name=None))
