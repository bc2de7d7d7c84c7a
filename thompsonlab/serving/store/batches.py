"""Numbering an agent's new events and decisions into batches, and reading those in their order."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rewarding import AT_ONCE
from thompsonlab.serving.store.schema import AGENTS, DECISIONS, EVENTS, NEW, NEWS, OF_DECISION

LARGEST_BATCH = 20_000  # of events, and of decisions
BATCHES_AT_ONCE, PLACES_AT_ONCE = 16, 200


class Batch(NamedTuple):
    """Rows of decisions, and rows of events with the columns of their decisions.

    `steps` holds all the events, in order, of each decision that has a second or later one here.
    """

    number: int
    decisions: list[Any]
    events: list[Any]
    steps: dict[int, list[Any]]

    def in_order(self) -> Iterator[tuple[bool, Any]]:
        """Each row as it happened, and whether it is an event.

        Workers' clocks may differ, but no event comes before its decision.
        """
        waiting, unopened = deque(self.decisions), {row.id for row in self.decisions}
        for event in self.events:
            while waiting and (waiting[0].made <= event.happened or event.id in unopened):
                unopened.remove(waiting[0].id)
                yield False, waiting.popleft()
            yield True, event
        yield from ((False, row) for row in waiting)


def still_new(database: Database, agent: int, decisions_too: bool) -> Any:
    """An SQL condition: whether any of what has no batch now still has none."""
    orders = [(_new_events(agent), EVENTS.c.number), (_new_decisions(agent), DECISIONS.c.made)]
    conditions: list[Any] = [sa.false()]
    for new, order in orders[: 1 + decisions_too]:
        if (last := database.rows(sa.select(sa.func.max(order)).where(new))[0][0]) is not None:
            conditions.append(sa.exists(order).where(new, order <= sa.literal(last, order.type)))
    return sa.or_(*conditions)


def has_news(database: Database, agent: int) -> bool:
    """Whether any event or decision needs a batch."""
    return bool(
        database.rows(sa.select(NEWS).select_from(AGENTS).where(AGENTS.c.id == agent))[0][0]
    )


def seal(database: Database, agent: int, batch: int, count: int) -> None:
    """Give the oldest events and decisions this batch. `count` decisions have come before it.

    If there are too many of either, both stop at one time, so that delays come out as they were.
    """
    new = sa.select(EVENTS.c.number, EVENTS.c.made).where(_new_events(agent))
    events = database.rows(new.order_by(EVENTS.c.number).limit(LARGEST_BATCH))
    until = max(event.made for event in events) if len(events) == LARGEST_BATCH else math.inf
    new = sa.select(DECISIONS.c.made, DECISIONS.c.id).where(_new_decisions(agent))
    oldest = database.rows(new.order_by("made", "id").limit(LARGEST_BATCH + 1))
    if len(oldest) > LARGEST_BATCH and oldest[-1].made <= until:
        events = list(itertools.takewhile(lambda event: event.made < oldest[-1].made, events))
    made = {number: time for time, number in oldest[:LARGEST_BATCH] if time <= until}
    if events:
        taken = EVENTS.update().where(_new_events(agent), EVENTS.c.number <= events[-1].number)
        rewarded = database.rows(taken.values(batch=batch).returning(EVENTS.c.decision))
        others = {number for (number,) in rewarded if number is not None} - made.keys()
        made |= {row.id: row.made for row in _found(database, agent, others) if row.opened == NEW}
    if made:
        _number(database, agent, batch, count, made)


def _number(database: Database, agent: int, batch: int, count: int, made: dict[int, float]) -> None:
    """Those made at one time share their place, even if the last batch took some of them."""
    ids, places = sorted(made, key=made.__getitem__), dict[float, int]()
    if batch - 1 != NEW:
        last = DECISIONS.c.agent == agent, DECISIONS.c.opened == batch - 1
        since = sa.select(*DECISIONS.c["made", "id"]).where(*last, DECISIONS.c.made >= made[ids[0]])
        one_each = {row.made: row.id for row in database.rows(since)}
        parted = {one_each[time] for time in one_each.keys() & made.values()}
        places = {row.made: row.place for row in _found(database, agent, parted)}
    for place, number in enumerate(ids, count):
        places.setdefault(made[number], place)
    for first in range(0, len(ids), PLACES_AT_ONCE):
        some = ids[first : first + PLACES_AT_ONCE]
        cases = " ".join(f"WHEN {number:d} THEN {places[made[number]]:d}" for number in some)
        database.run(
            f"UPDATE {DECISIONS.name} SET opened = {batch:d}, place = CASE id {cases} END "
            f"WHERE agent = {agent:d} AND id IN ({','.join(map(str, some))})"
        )


def _found(database: Database, agent: int, ids: Iterable[int]) -> Iterator[Any]:
    rows = sa.select(*DECISIONS.c["id", "made", "opened", "place"]).filter_by(agent=agent)
    for some in _parts(ids):
        yield from database.rows(rows.where(DECISIONS.c.id.in_(some)))


def _parts(ids: Iterable[int]) -> list[list[int]]:
    listed = sorted(ids)
    return [listed[first : first + AT_ONCE] for first in range(0, len(listed), AT_ONCE)]


def batches(database: Database, agent: int, after: int, last: int) -> Iterator[Batch]:
    """Those after one number, up to another."""
    own = EVENTS.c["number", "kind", "step", "reward", "batch", "refusal"]
    renamed = EVENTS.c.details.label("arguments"), EVENTS.c.made.label("happened")
    events = sa.select(*own, *renamed, DECISIONS).where(EVENTS.c.agent == agent)
    events = events.select_from(EVENTS.outerjoin(DECISIONS, OF_DECISION))
    decisions = DECISIONS.select().where(DECISIONS.c.agent == agent)
    decisions = decisions.order_by(*DECISIONS.c["opened", "made", "id"])
    for first in range(after + 1, last + 1, BATCHES_AT_ONCE):
        span = first, min(first + BATCHES_AT_ONCE - 1, last)
        steps, wanted = defaultdict[int, list[Any]](list), EVENTS.c.batch.between(*span)
        found = {number: Batch(number, [], [], steps) for number in range(first, span[1] + 1)}
        for row in database.rows(decisions.where(DECISIONS.c.opened.between(*span))):
            found[row.opened].decisions.append(row)
        rows = database.rows(events.where(wanted).order_by(EVENTS.c.batch, EVENTS.c.number))
        for row in rows:
            found[row.batch].events.append(row)
        for some in _parts({row.id for row in rows if row.step}):
            theirs = EVENTS.c.agent == agent, EVENTS.c.decision.in_(some)
            for row in database.rows(EVENTS.select().where(*theirs).order_by(EVENTS.c.step)):
                steps[row.decision].append(row)
        yield from found.values()


def _new_events(agent: int) -> Any:
    return (EVENTS.c.agent == agent) & EVENTS.c.batch.is_(None)


def _new_decisions(agent: int) -> Any:
    return (DECISIONS.c.agent == agent) & (DECISIONS.c.opened == NEW)
