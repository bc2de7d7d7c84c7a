"""Reading a stored agent's log, and deleting from it."""

import functools
import math
import time
from typing import Any

import pandas as pd
import sqlalchemy as sa

from thompsonlab.errors import InputError, warn
from thompsonlab.serving.inputs.clock import Clock, wrong_kind
from thompsonlab.serving.log_table import log_table
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rewarding import AT_ONCE
from thompsonlab.serving.store.rows import from_text, logged_decision, masked, to_text
from thompsonlab.serving.store.schema import (
    ARM_LISTS,
    BLOCK,
    BLOCKS,
    DECIDED,
    DECISIONS,
    EVENTS,
    NEW,
    NOTES,
    OF_DECISION,
    PAID,
    STATES,
)

ANSWERED = 3600  # seconds, after which no caller still waits to read a refusal
REMEMBERED = 7 * 86400  # seconds for which workers are told that a user has been forgotten
EARLIEST = 1e9  # a smaller number is not taken for seconds since 1970
LEFT_OUT = "A reward has been left out."  # an earlier version's warning, which gave the reason
PRUNED = "A call was refused, and its reason has been pruned with its arguments."


def stored_policy(database: Database, agent: int) -> Frozen:
    """The latest that has been published."""
    return Frozen.from_bytes(database.state(agent, "policy").data, database.name)


def read_log(database: Database, agent: int) -> pd.DataFrame:
    """All decisions in order, with NaN for no reward yet. Times not given are the store's."""
    own = EVENTS.c.made.label("paid"), EVENTS.c.details.label("at"), *EVENTS.c["kind", "reward"]
    query = DECIDED.add_columns(*own).select_from(DECISIONS.outerjoin(EVENTS, OF_DECISION))
    query = query.where(DECISIONS.c.agent == agent)
    rows, late = dict[int, Any](), dict[int, Any]()  # each one's last event, and its late reward
    for row in database.rows(query.order_by(DECISIONS.c.made, DECISIONS.c.id, EVENTS.c.step)):
        if row.id in rows and (rows[row.id].kind, row.kind) == ("expiry", "reward"):
            late[row.id] = row
        elif row.reward is None:
            late.pop(row.id, None)
        rows[row.id] = row
    timed = all(row.time is not None for row in rows.values())
    entries, dates, offers = [], False, dict[Any, Any]()

    @functools.cache
    def arms(digest: str) -> list[Any]:
        """There are none if a restore from a backup came between the list and its decision."""
        found = database.rows(ARM_LISTS.select().where(ARM_LISTS.c.digest == digest))
        return from_text(found[0].arms) if found else []

    listed = functools.cache(lambda digest, mask: masked(arms(digest), mask))
    for row in rows.values():
        entry, dates = logged_decision(row, listed)
        converted = math.nan
        if (event := late.get(row.id)) and (event.at or not timed):
            converted = Clock(None, None).read(from_text(event.at))[0] if timed else event.paid
        entries.append(
            entry._replace(
                time=entry.time if timed else row.made,
                eligible=offers.setdefault(entry.eligible, entry.eligible),
                reward=math.nan if row.reward is None else row.reward,
                converted=converted,
            )
        )
    return log_table(entries, stored_policy(database, agent).context.names, dates or not timed)


def decisions_of(database: Database, agent: int, user: str) -> list[int]:
    """The ids of a user's decisions."""
    named = DECISIONS.c.details.contains(f'"user":{to_text(user)}', autoescape=True)
    found = database.rows(DECIDED.where(DECISIONS.c.agent == agent, named))
    return [row.id for row in found if logged_decision(row)[0].user == user]


def made_before(database: Database, agent: int, before: Any, clock: Clock) -> Any:
    """An SQL condition on decisions. Those with no time go by the computer's clock."""
    if before is None:
        return sa.true()
    moment, read = Clock(None, None).read(before)
    if read.dates and clock.dates is False:
        raise wrong_kind(dated=True)
    timed, untimed = DECISIONS.c.time < moment, DECISIONS.c.time.is_(None)
    if read.dates:  # with no zone, it is local time there, as `datetime.now` gives it
        moment = pd.Timestamp(before).to_pydatetime(warn=False).timestamp()
    if read.dates or EARLIEST < moment < time.time() + 86400:
        return timed | untimed & (DECISIONS.c.made < moment)
    if database.rows(sa.select(sa.exists().where(DECISIONS.c.agent == agent, untimed)))[0][0]:
        if not clock.dates and clock.now is not None:
            warn("Decisions that were made with no time stay, as this number cannot place them.")
        else:
            raise InputError(
                f"Some decisions were made with no time, so {before!r} cannot place them; give a "
                "datetime, or seconds since 1970."
            )
    return timed


def prune(database: Database, agent: int, which: Any, waiting_too: bool = False) -> int:
    """Delete the closed decisions that meet an SQL condition, once the base state holds them."""
    states, own = STATES.c.agent == agent, EVENTS.c.agent == agent
    snapshot = database.state(agent, "snapshot")
    base = STATES.update().where(states, STATES.c.kind == "base", STATES.c.batch <= snapshot.batch)
    database.rows(base.values(batch=snapshot.batch, data=snapshot.data))
    learned = EVENTS.c.batch <= snapshot.batch
    later = sa.exists().where(OF_DECISION, EVENTS.c.batch.is_(None) | ~learned)
    opened = DECISIONS.c.opened.is_(None) | DECISIONS.c.opened.between(NEW + 1, snapshot.batch)
    decisions = sa.select(DECISIONS.c.id).where(DECISIONS.c.agent == agent).order_by("id")
    old = decisions.where(which, opened, ~later, sa.true() if waiting_too else PAID.is_not(None))
    ids, deleted = [row.id for row in database.rows(old)], 0
    for first in range(0, len(ids), AT_ONCE):
        these = decisions.where(DECISIONS.c.id.in_(ids[first : first + AT_ONCE]))
        with database.transaction():
            # A correction that has come meanwhile needs the events before it. Now none can come.
            database.rows(these.with_for_update())
            some = [row.id for row in database.rows(these.where(~later))]
            deleted += len(some)
            database.rows(EVENTS.delete().where(own, EVENTS.c.decision.in_(some)))
            database.rows(
                DECISIONS.delete().where(DECISIONS.c.agent == agent, DECISIONS.c.id.in_(some))
            )
            for number, last in {each // BLOCK: each for each in some}.items():
                block = BLOCKS.c.agent == agent, BLOCKS.c.number == number
                lower = sa.func.coalesce(BLOCKS.c.pruned, 0) < sa.literal(last, sa.BigInteger)
                database.rows(BLOCKS.update().where(*block, lower).values(pruned=last))
        database.checkpoint()
    calls = own, learned, EVENTS.c.decision.is_(None)
    database.rows(EVENTS.delete().where(*calls, EVENTS.c.made < database.now - ANSWERED))
    # A later call's row stays, so that its caller can still learn whether it was refused.
    refusal = sa.case((EVENTS.c.refusal.is_not(None), to_text(PRUNED)))
    database.rows(EVENTS.update().where(*calls).values(details=None, refusal=refusal))
    told = NOTES.c.agent == agent, NOTES.c.details.startswith(f'"{LEFT_OUT}')
    database.rows(NOTES.delete().where(*told, NOTES.c.kind == "warning"))
    expired = NOTES.c.kind == "forgotten", NOTES.c.made < database.now - REMEMBERED
    database.rows(NOTES.delete().where(*expired))
    database.erase_log()
    return deleted
