"""From a store's decisions and events to an agent's state."""

import functools
import math
from collections import deque
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from thompsonlab.errors import InputError
from thompsonlab.serving.agent import LiveAgent
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.files.saving import loaded
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.contexts import Encoded
from thompsonlab.serving.learning.observed import ObservedState
from thompsonlab.serving.store.batches import Batch, batches
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rows import decompressed, from_text, hashed_user, logged_decision
from thompsonlab.serving.store.schema import STORE

RECENT_USERS = 16
# The reason may repeat a user's value, so it is kept with the decision and deleted with it.
REFUSED = "A reward or a decision could not be learned, and was set aside; status tells why."
UNOPENED = "Its decision could not be learned."

Check = Callable[[LiveAgent], object] | None


class Learning:
    """An agent that goes on from its "base" or its "snapshot", as one in memory would have.

    Attributes:
        learned: The last batch in `live`.
        refusals, set_aside: Why events, by number, and decisions, by id, could not be learned.
            They may be emptied once the store has them.
        asked: Whether an event has asked for a snapshot.
        contexts: Those of the latest users.
    """

    def __init__(self, database: Database, agent: int, kind: str) -> None:
        self._database, self._agent, row = database, agent, database.state(agent, kind)
        self._key = database.rows(sa.select(STORE.c.secret))[0].secret
        parts = loaded(decompressed(row.data), database.name)
        if "refused" in parts.monitor.warned:  # an earlier version gave the reason
            parts.monitor.warned["refused"] = REFUSED
        self.live, self.learned = LiveAgent.__new__(LiveAgent)._open(parts), row.batch
        self.refusals, self.set_aside, self.asked = dict[int, str](), dict[int, str](), False
        self.contexts = deque[np.ndarray](maxlen=RECENT_USERS)
        self._exposure = parts.state.schema.exposure

    def learn(self, last: int, check: Check = None) -> None:
        """Take in the batches up to this one, but for what fails, or after which `check` raises.

        What was set aside before is passed over.
        """
        for batch in batches(self._database, self._agent, self.learned, last):
            for (kind, _), group in groupby(batch.in_order(), self._call_of):
                rows = [row for _, row in group]
                if kind == "decisions":
                    self._together(self._open, rows, check, is_event=False)
                elif kind == "rewards":
                    self._together(functools.partial(self._reward, batch), rows, check)
                else:
                    self._alone(self._call, rows[0], check)
                    self.asked |= rows[0].kind == "snapshot"
            self.live._decisions.count += len(batch.decisions)
            self.learned = batch.number

    def _call_of(self, item: tuple[bool, Any]) -> tuple[str, Any]:
        """Neighbouring rows for which this is the same are learned at once."""
        is_event, row = item
        if not is_event:
            return "decisions", row.place
        if row.id is None:
            return "call", row.number
        # The observation model takes them call by call, as it would in memory.
        return "rewards", self._exposure and (row.kind, row.happened, row.arguments)

    def _together(
        self, take: Callable[..., None], rows: Sequence[Any], check: Check, is_event: bool = True
    ) -> None:
        known = any(row.refusal if is_event else row.set_aside for row in rows)
        if known or self._failure(take, rows, check):
            for row in rows:
                if self._alone(take, row, check, is_event):
                    self.live._monitor.warn("refused", REFUSED)

    def _alone(
        self, take: Callable[..., None], row: Any, check: Check, is_event: bool = True
    ) -> bool:
        """Gives whether the row is set aside."""
        known = row.refusal if is_event else row.set_aside
        why = from_text(known) if known else self._failure(take, [row], check)
        if why and is_event:
            self.refusals[row.number] = why
        elif why:
            self.set_aside[row.id] = why
        return bool(why)

    def _failure(self, take: Callable[..., None], rows: Sequence[Any], check: Check) -> str | None:
        """Learn from these rows; or else change nothing, and say why."""
        before, contexts = self.live._state, self.contexts.copy()
        try:
            take(rows)
            if check is not None:
                check(self.live)
        except OSError:  # the machine's trouble, and not the event's
            raise
        except Exception as error:
            self.live._state, self.contexts = before, contexts
            plain = isinstance(error, InputError)
            return str(error) if plain else f"The learner failed on this event ({error!r:.300})."
        return None

    def _entry(self, row: Any, clock: Clock | None = None) -> tuple[LoggedDecision, Any]:
        """A decision, with a keyed hash for its user; and a clock moved on to its time."""
        entry, dated = logged_decision(row)
        if self._exposure:
            user = entry.user and hashed_user(self._key, entry.user)
            entry = entry._replace(user=user, order=row.place)
        if clock is not None and not math.isnan(entry.time):
            clock = clock.moved(entry.time, dated)
        return entry, clock

    def _open(self, rows: Sequence[Any]) -> None:
        entries, state = [], self.live._state
        for row in rows:
            entry, clock = self._entry(row, state.clock)
            entries.append(entry)
            state = state.at(clock)
        self.live._state = state.opened(entries)
        self._note(entries)

    def _reward(self, batch: Batch, events: Sequence[Any]) -> None:
        """Rewards, expiries or corrections."""
        state, entries, clock = self.live._state, [], self.live._state.clock
        for event in events:
            if event.set_aside or event.id in self.set_aside:
                raise InputError(UNOPENED)
            if self._exposure:
                entry, _ = self._entry(event)
            else:  # only now does it hear of the decision, and of its time
                entry, clock = self._entry(event, clock)
            entries.append(self._before(entry, event.step, batch) if event.step else entry)
            if event.arguments:
                moment, read = Clock(None, None).read(from_text(event.arguments))
                clock = clock.or_later(clock.moved(moment, bool(read.dates)))
        state, rewards = state.at(clock), np.array([event.reward for event in events], float)
        if events[0].kind == "correction":
            assert isinstance(state, ObservedState)
            self.live._state = state.corrected(entries, rewards)
        else:
            self.live._state = state.rewarded(entries, rewards.tolist())
        if not self._exposure:
            self._note([entry for entry in entries if not entry.expired])
        self.live._monitor.watch(self.live._state, sum(e.kind == "expiry" for e in events))

    def _before(self, entry: LoggedDecision, step: int, batch: Batch) -> LoggedDecision:
        """The decision with the reward that the state holds for it before this step."""
        for event in reversed(batch.steps[entry.id]):
            if event.step < step and not (event.refusal or event.number in self.refusals):
                reward = math.nan if event.reward is None else event.reward
                return entry._replace(reward=reward, expired=event.kind == "expiry")
        return entry

    def _note(self, entries: Sequence[LoggedDecision]) -> None:
        state = self.live._state
        if state.options.context.columns and (seen := [e.context for e in entries if not e.above]):
            contexts = np.array(seen)
            unknown = state.options.context.unknown(contexts)
            self.live._monitor.count(unknown, contexts, state.seen is None)
            self.contexts.extend(seen[-RECENT_USERS:])

    def _call(self, events: Sequence[Any]) -> None:
        """The front end checks it again, as the agent may have changed since the worker did."""
        live, method, arguments = self.live, events[0].kind, from_text(events[0].arguments)
        if method == "add":
            table = pd.DataFrame(arguments["columns"], pd.Index(arguments["arms"], dtype=object))
            live.add(table.drop(live.arms, errors="ignore") if arguments["only_new"] else table)
        elif method == "record":
            if "encoded" in arguments:
                arguments["context"] = Encoded(*arguments.pop("encoded"))
            live.record(**arguments)
        elif method in ("retire", "advance", "forget"):
            getattr(live, method)(*arguments.values())
        elif method != "snapshot":  # which asks only that the state be stored
            raise InputError(f"This version knows no event of the kind {method!r}; upgrade it.")
