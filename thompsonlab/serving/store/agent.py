"""The back end that keeps a live agent in a store, which many processes share."""

import functools
import math
import os
import time as wall
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
import sqlalchemy as sa

from thompsonlab.errors import InputError, StoreError, warn
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.front import FrontEnd, Pick, T
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.records import Records
from thompsonlab.serving.inputs.schema import InputSchema, Offer
from thompsonlab.serving.inputs.visits import Visit, Visits
from thompsonlab.serving.log_table import LACKS_ZEROS
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.policy.policy import Chooser
from thompsonlab.serving.store import history
from thompsonlab.serving.store.batches import still_new
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.migration import make_ready
from thompsonlab.serving.store.rewarding import AT_ONCE, Rewarder
from thompsonlab.serving.store.rows import from_text, hashed_user, to_text
from thompsonlab.serving.store.schema import AGENTS, DECISIONS, EVENTS, NOTES, USERS
from thompsonlab.serving.store.users import Users
from thompsonlab.serving.store.worker import Worker

if TYPE_CHECKING:
    from thompsonlab.serving.agent import LiveAgent

TIMEOUT, PAUSE = 120.0, 0.05  # seconds to wait for the learner, and between two polls


class Published(NamedTuple):
    """The learner's latest policy, and its clock moved on to the times given to this process."""

    chooser: Chooser
    schema: InputSchema
    clock: Clock


class StoredAgent(FrontEnd[Published]):
    """An agent in a store, opened without JAX. `live(..., store=...)` makes one.

    Any process or thread may choose, and any may give the reward. One further process learns for
    the whole store, and is started as needed. The calls are those of `LiveAgent`. A reward is on
    disk when its call returns. `record`, `add`, `retire`, `advance` and the calls that read wait
    for the learner.

    Args:
        store: The path of an SQLite file, or a PostgreSQL URL.
        name: Which agent, if the store holds several.
        explore: This process's share of traffic to spread evenly, in place of the agent's own.

    Raises:
        InputError: If there is no such agent.
        StoreError: If the store cannot be used. `choose` never raises it.

    Examples:
        >>> with tl.live(["red", "green"], store="shop.db") as agent:
        ...     agent.reward(agent.choose(user="u17").id, 1)
        >>> len(tl.StoredAgent("shop.db").log())
        1
    """

    def __init__(
        self,
        store: str | os.PathLike[str],
        name: str | None = None,
        *,
        explore: float | None = None,
    ) -> None:
        self._database = Database(store)
        with self._database:  # which closes it, since a server may fork this process next
            row = self._database.agent(name)
            self._worker = Worker(self._database, row.id, make_ready(self._database), explore)
        self._name, self._id, self._explore = row.name, row.id, explore
        self._users, self._rewarder = Users(self._worker), Rewarder(self._database, row.id)
        self._last: Published | None = None

    def sync(self, timeout: float = TIMEOUT) -> None:
        """Wait until this process's beliefs hold every event so far, or raise `StoreError`."""
        self._worker.ready()
        self._worker.outbox.flush()
        deadline, wanted = wall.monotonic() + timeout, None
        new = still_new(self._database, self._id, self._worker.policy.schema.exposure)
        progress = sa.select(AGENTS.c.sealed, new).where(AGENTS.c.id == self._id)
        while True:
            if wanted is None:
                sealed, waiting = self._database.rows(progress)[0]
                wanted = None if waiting else sealed
            self._worker.poll()
            if wanted is not None and self._worker.published >= wanted:
                return self._worker.relay_warnings()
            if ((outage := self._worker.outage) and outage.lasting) or wall.monotonic() > deadline:
                raise outage or StoreError(
                    f"The learner has not caught up in {timeout:g} s; `status` may tell why."
                )
            wall.sleep(PAUSE)

    def diagnostics(self) -> dict[str, int]:
        """How often each thing has gone wrong in the learner, such as a fit that failed."""
        return dict(self._latest().chooser.frozen.about.get("diagnostics", {}))

    def log(self, clear: bool = False) -> pd.DataFrame:
        """The rewarded decisions that have not been pruned, as a table that `replay` reads."""
        if clear:
            raise InputError("A store's log is shared; to delete old decisions, call prune.")
        table = history.read_log(self._database, self._id)
        rewarded = table.dropna(subset="reward", ignore_index=True)
        if (waiting := len(table) - len(rewarded)) > len(rewarded) and self._omits_zeros():
            warn(LACKS_ZEROS.format(waiting))
        return rewarded

    def rebuilt(self) -> "LiveAgent":
        """The state made again from the events, in this process, and apart from the store."""
        from thompsonlab.serving.store.learning import Learning

        self.sync()
        with self._database.another() as database, database.transaction(reading=True):
            learning = Learning(database, self._id, "base")
            learning.learn(database.agent(self._name).sealed)
        return learning.live

    def prune(self, before: Any) -> int:
        """Delete the closed decisions made before a time, and count them. The beliefs stay.

        Decisions that were given no time go by the computer's clock: a date, or seconds since 1970.
        """
        old = history.made_before(self._database, self._id, before, self._latest().clock)
        self._snapshot()
        return history.prune(self._database, self._id, old)

    def close(self) -> None:
        """Write any waiting decisions. A learner that it started finishes, and leaves."""
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        opening = functools.partial(type(self), explore=self._explore)
        return opening, (self._database.source, self._name)

    def __repr__(self) -> str:
        arms = len(self._worker.policy.schema.slots)
        return f"<StoredAgent: {self._name!r} in {self._database.name}, {arms:,} arms>"

    def _view(self) -> Published:
        chooser, last = self._worker.ready(), self._last
        if last is None or last.chooser is not chooser:
            clock = Clock(*chooser.frozen.about["clock"])
            if last and last.clock.now is not None and clock.dates in (None, last.clock.dates):
                clock = clock.moved(last.clock.now, bool(last.clock.dates))
            self._last = last = Published(chooser, chooser.schema, clock)
        return last

    def _latest(self) -> Published:
        try:
            self.sync()
        except StoreError as error:
            warn(f"These are the last beliefs that this process has. {error}")
        return self._view()

    def _checked(self, check: Callable[..., T], *given: Any) -> tuple[Published, T]:
        try:
            return super()._checked(check, *given)
        except InputError:
            # A time given to this process may be a wrong one, which the learner has put behind it.
            view = self._view()
            if (clock := Clock(*view.chooser.frozen.about["clock"])).now is not None:
                with suppress(InputError):
                    return view._replace(clock=clock), check(view.schema, clock, *given)
            raise

    def _refresh(self, view: Published) -> bool:
        self._worker.catch_up()
        return self._worker.policy is not view.chooser

    def _pick(self, view: Published, visit: Visit, offer: Offer, position: int) -> Pick[Published]:
        self._worker.ready(serving=True)
        arm, propensity = view.chooser.choose(offer, visit.context)
        earlier = None if visit.user is None else self._users.earlier(visit.user, position, arm)
        if repeat := earlier is not None and earlier in offer.ids:
            arm, propensity = offer.ids[offer.ids.index(earlier)], 1.0
        if visit.clock is not view.clock:
            view = view._replace(clock=visit.clock)
        return view, (self._worker.next_id(), arm, propensity), repeat

    def _keep(self, view: Published, entries: list[LoggedDecision], visits: Visits) -> None:
        self._last = view
        if view.schema.exposure and (now := view.clock.now) is not None:
            entries = [e._replace(latest=now) if math.isnan(e.time) else e for e in entries]
        self._worker.write(entries, view.clock.dates, view.schema.everyone.ids)
        view.chooser.warn_of(visits.unknown)

    def _reward(
        self, view: Published, ids: list[int], rewards: list[float], time: float, clock: Clock
    ) -> None:
        self._worker.ready(serving=True)
        self._worker.outbox.flush()
        self._rewarder.reward(ids, rewards, clock.as_given(time), view.schema.takes_late)
        self._last = view if clock is view.clock else view._replace(clock=clock)
        self._worker.after_reward()

    def _correct(self, view: Published, ids: list[int], rewards: np.ndarray) -> None:
        self._worker.ready(serving=True)
        self._worker.outbox.flush()
        self._rewarder.correct(ids, rewards.tolist())
        self._worker.after_reward()

    def _expire(
        self, view: Published, before: float | None, dates: bool | None, reward: float
    ) -> int:
        self._worker.outbox.flush()
        closed = self._rewarder.expire(before, dates, reward)
        self._worker.poll()  # which starts a learner
        return closed

    def _forget(self, user: str) -> int:
        self._worker.ready()
        self._worker.outbox.flush()
        hashed, deleted = hashed_user(self._worker.key, user), 0
        note = {"agent": 0, "kind": "forgotten", "made": self._database.now, "details": hashed}
        self._database.rows(NOTES.insert().values(note))
        for name, row in self._database.agents().items():
            own = USERS.c.agent == row.id, USERS.c.user_id.endswith(hashed)  # in any position
            self._database.rows(USERS.delete().where(*own))
            other = None if row.id == self._id else StoredAgent(self._database.source, name)
            with other or nullcontext(self) as agent:
                deleted += agent._erase(user, hashed)
        self._users.forget(hashed)
        self._database.erase_log()
        return deleted

    def _record(self, view: Published, records: Records) -> None:
        names = "arm", "rewards", "trials", "sum_of_squares", "orders"
        arguments: dict[str, Any] = dict(zip(names, records, strict=False))
        arguments["time"] = list(map(records.clock.as_given, records.times.tolist()))
        if (records.positions > 1).any():
            arguments["position"] = records.positions
        if view.schema.context.columns:
            arguments["encoded"] = records.contexts.tolist(), records.unknown
        self._call("record", arguments)

    def _add(self, table: pd.DataFrame, only_new: bool = False) -> None:
        self._call("add", {"arms": table.index, "columns": table, "only_new": only_new})

    def _retire(self, arms: Sequence[ArmId]) -> None:
        self._call("retire", {"arms": arms})

    def _advance(self, view: Published, time: float, clock: Clock) -> None:
        self._call("advance", {"time": clock.as_given(time)})

    def _shares(self, view: Published, offer: Offer, context: np.ndarray, draws: int) -> Any:
        return view.chooser.shares(offer, context, draws)

    def _drawn(self, view: Published, offer: Offer, context: np.ndarray, draws: int) -> np.ndarray:
        return view.chooser.drawn(offer, context, draws)

    def _warnings(self, view: Published) -> list[str]:
        about = view.chooser.frozen.about
        return about["warnings"] + about["caveats"]

    def _visibility(self, view: Published) -> list[list[float]]:
        return view.chooser.frozen.about.get("visibility", [])

    def _exported(self) -> Frozen:
        return self._latest().chooser.frozen

    def _omits_zeros(self) -> bool:
        return self._view().schema.exposure and self._latest().chooser.frozen.about["omits_zeros"]

    def _erase(self, user: str, hashed: str) -> int:
        """Delete a user from this agent's log and its states, and count their decisions."""
        deleted, in_state = 0, self._view().schema.exposure
        while (ids := history.decisions_of(self._database, self._id, user)[:AT_ONCE]) or in_state:
            if self._view().schema.exposure:
                self.sync()  # so that none of these decisions is learned after the next event
                self._write("forget", {"user": hashed})
            self._snapshot()
            theirs, in_state = DECISIONS.c.id.in_(ids), False
            deleted += history.prune(self._database, self._id, theirs, waiting_too=True)
        return deleted

    def _snapshot(self) -> None:
        """Have the learner store its state, so that the events so far are no longer needed."""
        self._write("snapshot", {})
        self.sync()

    def _write(self, kind: str, arguments: dict[str, Any]) -> int:
        """Write a call for the learner. Gives its number."""
        row = {"agent": self._id, "kind": kind, "made": wall.time(), "details": to_text(arguments)}
        number = self._database.rows(EVENTS.insert().returning(EVENTS.c.number), row)[0].number
        self._database.require_in_place()
        return number

    def _call(self, kind: str, arguments: dict[str, Any]) -> None:
        """Write a call, wait until it is learned, and raise its refusal."""
        number = self._write(kind, arguments)
        try:
            self.sync()
            own = sa.select(EVENTS.c.refusal).where(EVENTS.c.number == number)
            refusal = self._database.rows(own)[0].refusal
        except StoreError as error:
            warn(f"This {kind} is stored, and has yet to be learned: do not repeat it. {error}")
            return
        if refusal is not None:
            raise InputError(from_text(refusal))
