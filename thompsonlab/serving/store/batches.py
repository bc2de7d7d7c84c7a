"""Numbering an agent's new events and decisions into batches, and reading those in their order."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rewarding import AT_ONCE
from thompsonlab.serving.store.schema import DECISIONS, EVENTS, NEW, OF_DECISION

LARGEST_BATCH = 20_000  # of events, and of decisions
BATCHES_AT_ONCE = 16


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
    conditions = [sa.false()]
    for new, order in orders[: 1 + decisions_too]:
        if (last := database.rows(sa.select(sa.func.max(order)).where(new))[0][0]) is not None:
            conditions.append(sa.exists().where(new, order <= sa.literal(last, order.type)))
    return sa.or_(*conditions)


def has_news(database: Database, agent: int) -> bool:
    """Whether any event or decision needs a batch."""
    new = sa.exists().where(_new_events(agent)) | sa.exists().where(_new_decisions(agent))
    return bool(database.rows(sa.select(new))[0][0])


def seal(database: Database, agent: int, batch: int, count: int) -> None:
    """Give the oldest events and decisions this batch. `count` decisions have come before it.

    If there are too many of either, both stop at one time, so that delays come out as they were.
    """
    events = sa.select(EVENTS.c.number, EVENTS.c.made).where(_new_events(agent))
    events = events.order_by(EVENTS.c.number).limit(LARGEST_BATCH)
    decisions = sa.select(DECISIONS.c.id, DECISIONS.c.made).where(_new_decisions(agent))
    oldest = decisions.order_by(DECISIONS.c.made, DECISIONS.c.id)
    left_over, until = database.rows(oldest.offset(LARGEST_BATCH).limit(1)), math.inf
    if len(found := database.rows(events)) == LARGEST_BATCH:
        until = max(event.made for event in found)
    if left_over and left_over[0].made <= until:
        until = left_over[0].made
        found = list(itertools.takewhile(lambda event: event.made < until, found))
    if found:
        taken = EVENTS.update().where(_new_events(agent), EVENTS.c.number <= found[-1].number)
        database.rows(taken.values(batch=batch))
    first = oldest.where(DECISIONS.c.made <= until).limit(LARGEST_BATCH).subquery()
    rewarded = decisions.join(EVENTS, OF_DECISION).where(EVENTS.c.batch == batch)
    both = sa.union(sa.select(first), rewarded).subquery()
    rank = sa.func.rank().over(order_by=both.c.made).label("rank")
    ranked, last = sa.select(both, rank).subquery(), DECISIONS.alias()
    # The decisions of one call share their place, even if the last batch took some of them.
    call = last.c.agent == agent, last.c.opened == batch - 1, last.c.made == ranked.c.made
    shared = sa.select(last.c.place).where(*call, last.c.opened != NEW).limit(1).correlate(ranked)
    counted = ranked.c.rank + sa.literal(count - 1, sa.BigInteger)
    numbered = DECISIONS.update().where(DECISIONS.c.agent == agent, DECISIONS.c.id == ranked.c.id)
    place = sa.func.coalesce(shared.scalar_subquery(), counted)
    database.rows(numbered.values(opened=batch, place=place))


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
        again = sorted({row.id for row in rows if row.step})
        for start in range(0, len(again), AT_ONCE):
            theirs = EVENTS.c.agent == agent, EVENTS.c.decision.in_(again[start : start + AT_ONCE])
            for row in database.rows(EVENTS.select().where(*theirs).order_by(EVENTS.c.step)):
                steps[row.decision].append(row)
        yield from found.values()


def _new_events(agent: int) -> Any:
    return (EVENTS.c.agent == agent) & EVENTS.c.batch.is_(None)


def _new_decisions(agent: int) -> Any:
    return (DECISIONS.c.agent == agent) & (DECISIONS.c.opened == NEW)
