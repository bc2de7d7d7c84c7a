"""Reading a stored agent's log, and pruning it."""

import math
from typing import Any

import pandas as pd
import sqlalchemy as sa

from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.log_table import log_table
from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rewarding import AT_ONCE
from thompsonlab.serving.store.rows import from_text, logged_decision
from thompsonlab.serving.store.schema import BLOCK, BLOCKS, DECISIONS, EVENTS, OF_DECISION, STATES

ANSWERED = 3600  # seconds, after which no caller still waits to read a refusal


def stored_policy(database: Database, agent: int) -> Frozen:
    """The latest that has been published."""
    own = STATES.select().where(STATES.c.agent == agent, STATES.c.kind == "policy")
    return Frozen.from_bytes(database.rows(own)[0].data, database.name)


def read_log(database: Database, agent: int) -> pd.DataFrame:
    """All decisions in order, with NaN for no reward yet. Times not given are the store's."""
    closing = (
        EVENTS.c.reward,
        EVENTS.c.step,
        EVENTS.c.made.label("paid"),
        EVENTS.c.details.label("at"),
    )
    query = sa.select(DECISIONS, *closing).select_from(DECISIONS.outerjoin(EVENTS, OF_DECISION))
    order = DECISIONS.c.made, DECISIONS.c.id, EVENTS.c.step
    rows = {
        r.id: r for r in database.rows(query.where(DECISIONS.c.agent == agent).order_by(*order))
    }
    timed, entries, dates, offers = all(r.time is not None for r in rows.values()), [], False, {}  # type: ignore[var-annotated]
    for row in rows.values():
        entry, dates = logged_decision(row)
        converted = math.nan
        if row.step and (row.at or not timed):
            converted = Clock(None, None).read(from_text(row.at))[0] if timed else row.paid
        entries.append(
            entry._replace(
                time=entry.time if timed else row.made,
                eligible=offers.setdefault(entry.eligible, entry.eligible),
                reward=math.nan if row.reward is None else row.reward,
                converted=converted,
            )
        )
    return log_table(entries, stored_policy(database, agent).context.names, dates or not timed)


def prune(database: Database, agent: int, before: Any) -> int:
    """Delete the closed decisions that meet an SQL condition, once the base state holds them."""
    states, own = STATES.c.agent == agent, EVENTS.c.agent == agent
    snapshot = database.rows(STATES.select().where(states, STATES.c.kind == "snapshot"))[0]
    base = STATES.update().where(states, STATES.c.kind == "base", STATES.c.batch <= snapshot.batch)
    database.rows(base.values(batch=snapshot.batch, data=snapshot.data))
    learned = EVENTS.c.batch <= snapshot.batch
    later = sa.exists().where(OF_DECISION, EVENTS.c.batch.is_(None) | ~learned)
    old = sa.select(DECISIONS.c.id).where(DECISIONS.c.agent == agent, before)
    ids = [
        row.id
        for row in database.rows(
            old.where(sa.exists().where(OF_DECISION), ~later).order_by(DECISIONS.c.id)
        )
    ]
    for first in range(0, len(ids), AT_ONCE):
        some = ids[first : first + AT_ONCE]
        with database.transaction():
            database.rows(EVENTS.delete().where(own, learned, EVENTS.c.decision.in_(some)))
            gone = (
                DECISIONS.c.agent == agent,
                DECISIONS.c.id.in_(some),
                ~sa.exists().where(OF_DECISION),
            )
            database.rows(DECISIONS.delete().where(*gone))
            for number, last in {each // BLOCK: each for each in some}.items():
                block = BLOCKS.c.agent == agent, BLOCKS.c.number == number
                lower = sa.func.coalesce(BLOCKS.c.pruned, 0) < sa.literal(last, sa.BigInteger)
                database.rows(BLOCKS.update().where(*block, lower).values(pruned=last))
    called = EVENTS.c.decision.is_(None), EVENTS.c.made < database.now - ANSWERED
    database.rows(EVENTS.delete().where(own, learned, *called))
    return len(ids)
