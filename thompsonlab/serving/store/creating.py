"""Putting a live agent into a store, with its log, its waiting decisions and its users."""

import math
import time
from typing import Any

import sqlalchemy as sa

from thompsonlab.errors import InputError
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.decision_log import DecisionLog
from thompsonlab.serving.files import components
from thompsonlab.serving.files.saving import Parts, saved
from thompsonlab.serving.policy.exporting import exported
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rows import decision_row, to_text
from thompsonlab.serving.store.schema import AGENTS, BLOCK, DECISIONS, EVENTS, STATES, STORE, USERS


def create(database: Database, name: str, parts: Parts, declared: Any) -> bool:
    """Add the agent, unless the store has one of this name. Gives whether it did."""
    policy, log = exported(parts).to_bytes(), parts.decisions
    if not components.is_built_in(parts.state.learner.agent):
        raise InputError(
            "A store holds no code, so its agent must be built in; export yours instead."
        )
    state = saved(parts._replace(decisions=DecisionLog(log.keep_waiting, log.keep_log)))
    if database.path:
        database.path.parent.mkdir(parents=True, exist_ok=True)
    with database.transaction():
        database.make_tables()
        row = {"name": name, "declared": to_text(declared), "sealed": 0, "published": 0, "lease": 0}
        if not (added := database.rows(database.insert(AGENTS).returning(AGENTS.c.id), row)):
            return False
        agent, dates = added[0].id, parts.state.clock.dates
        held = log.expired | log.rewarded | log.waiting
        entries = sorted(held.values(), key=lambda entry: entry.serial)
        files = {"base": state, "snapshot": state, "policy": policy}
        for table, rows in {
            STATES: [{"kind": kind, "batch": 0, "data": data} for kind, data in files.items()],
            DECISIONS: [decision_row(agent, entry, dates) for entry in entries],
            EVENTS: [_learned(entry) for entry in entries if not math.isnan(entry.reward)],
            USERS: [{"user_id": to_text(u), "arm": to_text(arm)} for u, arm in log.users.items()],
        }.items():
            if rows:
                database.rows(table.insert().values(agent=agent), rows)
        used = sa.literal(log.made // BLOCK, sa.BigInteger)
        database.rows(STORE.update().where(STORE.c.blocks < used).values(blocks=used))
    return True


def _learned(entry: LoggedDecision) -> dict[str, Any]:
    kind = "expiry" if entry.expired else "reward"
    closed = {"decision": entry.id, "step": 0, "reward": entry.reward}
    return {"kind": kind, "made": time.time(), "batch": 0, **closed}
