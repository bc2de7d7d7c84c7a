"""From a store's events to an agent's state."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from thompsonlab.errors import InputError
from thompsonlab.serving.agent import LiveAgent
from thompsonlab.serving.files.saving import loaded
from thompsonlab.serving.inputs.contexts import Encoded
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rows import decompressed, from_text, logged_decision
from thompsonlab.serving.store.schema import DECISIONS, EVENTS, OF_DECISION

BATCHES_AT_ONCE = 16

Check = Callable[[LiveAgent], object] | None


def restored(database: Database, agent: int, kind: str) -> tuple[LiveAgent, int]:
    """The agent of a stored state, and the last batch in it."""
    row = database.state(agent, kind)
    return LiveAgent.__new__(LiveAgent)._open(
        loaded(decompressed(row.data), database.name)
    ), row.batch


def batches(database: Database, agent: int, after: int, last: int) -> Iterator[list[Any]]:
    """The events of each of these batches, with their decisions."""
    own = [EVENTS.c[name] for name in ("number", "kind", "step", "reward", "batch", "refusal")]
    events = sa.select(*own, EVENTS.c.details.label("arguments"), DECISIONS)
    events = events.select_from(EVENTS.outerjoin(DECISIONS, OF_DECISION))
    events = events.where(EVENTS.c.agent == agent)
    for first in range(after + 1, last + 1, BATCHES_AT_ONCE):
        wanted = EVENTS.c.batch.between(first, min(first + BATCHES_AT_ONCE - 1, last))
        rows = database.rows(events.where(wanted).order_by(EVENTS.c.batch, EVENTS.c.number))
        yield from (list(batch) for _, batch in groupby(rows, lambda row: row.batch))


def learn(live: LiveAgent, batch: Sequence[Any], check: Check = None) -> dict[int, str]:
    """Take in one batch, but for events that fail, or after which `check` raises.

    Gives why each was set aside, by its number. One that was set aside before is passed over.
    """
    refusals: dict[int, str] = {}
    for rewards, group in groupby(batch, lambda event: event.id is not None):
        events = list(group)
        if not rewards or any(e.refusal for e in events) or _refusal(live, events, check):
            for event in events:
                why = from_text(event.refusal) if event.refusal else _refusal(live, [event], check)
                if why and rewards:
                    live._monitor.warn("refused", f"A reward has been left out. {why}")
                if why:
                    refusals[event.number] = why
    return refusals


def _refusal(live: LiveAgent, events: Sequence[Any], check: Check) -> str | None:
    """Learn from these rewards, or from this one call; or else change nothing, and say why."""
    before = live._state
    try:
        if events[0].id is not None:
            _reward(live, events)
        else:
            _call(live, events[0].kind, from_text(events[0].arguments))
        if check is not None:
            check(live)
    except OSError:  # the machine's trouble, and not the event's
        raise
    except Exception as error:
        live._state = before
        plain = isinstance(error, InputError)
        return str(error) if plain else f"The learner failed on this event ({error!r:.300})."
    return None


def _reward(live: LiveAgent, events: Sequence[Any]) -> None:
    entries, clock = [], live._state.clock
    for event in events:
        entry, dated = logged_decision(event)
        entries.append(entry._replace(expired=event.step > 0))
        if not math.isnan(entry.time):
            clock = clock.moved(entry.time, dated)
        if event.arguments:
            clock = clock.read(from_text(event.arguments), any_gap=True)[1]
    state = live._state.at(clock).opened([entry for entry in entries if not entry.expired])
    live._state = state.rewarded(entries, np.array([event.reward for event in events]))
    if visits := [entry.context for entry in entries if not (entry.above or entry.expired)]:
        contexts = np.array(visits)
        live._monitor.count(state.options.context.unknown(contexts), contexts, state.seen is None)
    live._monitor.watch(live._state, sum(event.kind == "expiry" for event in events))


def _call(live: LiveAgent, method: str, arguments: dict[str, Any]) -> None:
    """The front end checks it again, as the agent may have changed since the worker did."""
    if method == "add":
        table = pd.DataFrame(arguments["columns"], pd.Index(arguments["arms"], dtype=object))
        live.add(table.drop(live.arms, errors="ignore") if arguments["only_new"] else table)
    elif method == "record":
        if "encoded" in arguments:
            arguments["context"] = Encoded(*arguments.pop("encoded"))
        live.record(**arguments)
    elif method in ("retire", "advance"):
        getattr(live, method)(*arguments.values())
    elif method != "snapshot":  # which asks only that the state be stored
        raise InputError(f"This version knows no event of the kind {method!r}; upgrade it.")
