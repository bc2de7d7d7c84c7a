"""Putting a live agent into a store, with its log, its waiting decisions and its users."""

import math
import time
from typing import Any

from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.errors import InputError
from thompsonlab.models.observation.returning import Visitors
from thompsonlab.models.programs.program import Program
from thompsonlab.registry.components import classes_in
from thompsonlab.serving.decision import LoggedDecision, user_and_position, user_at
from thompsonlab.serving.decision_log import DecisionLog
from thompsonlab.serving.files import components
from thompsonlab.serving.files.saving import Parts, saved
from thompsonlab.serving.learning.observed import ObservedState
from thompsonlab.serving.policy.exporting import exported
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.migration import make_ready
from thompsonlab.serving.store.rows import (
    FEW_ARMS,
    arm_list,
    compressed,
    decision_row,
    hashed_user,
    to_text,
)
from thompsonlab.serving.store.schema import AGENTS, ARM_LISTS, DECISIONS, EVENTS, STATES, USERS


def create(database: Database, name: str, parts: Parts, declared: Any) -> bool:
    """Add the agent, unless the store has one of this name. Gives whether it did."""
    _require_storable(parts.state.agent)
    policy, log = exported(parts).to_bytes(), parts.decisions
    if database.path and not database.path.exists():
        try:
            database.path.parent.mkdir(parents=True, exist_ok=True)
            database.path.touch()
        except OSError as error:
            raise InputError(
                f"Cannot make {database.name} ({error.strerror}); choose another place."
            ) from None
    key = make_ready(database)
    state = compressed(saved(_without_ids(parts, key)))
    with database.transaction():
        row = {"name": name, "declared": to_text(declared), "sealed": 0, "published": 0}
        if not (added := database.rows(database.insert(AGENTS).returning(AGENTS.c.id), row)):
            return False
        agent, dates = added[0].id, parts.state.clock.dates
        held = log.expired | log.rewarded | log.waiting
        entries = sorted(held.values(), key=lambda entry: entry.serial)
        files = {"base": state, "snapshot": state, "policy": policy}
        for table, rows in {
            STATES: [{"kind": kind, "batch": 0, "data": data} for kind, data in files.items()],
            DECISIONS: [
                decision_row(agent, entry, dates, entry.eligible, time.time())
                | {"place": int(entry.order)}
                for entry in entries
            ],
            EVENTS: [_learned(entry) for entry in entries if not math.isnan(entry.reward)],
            USERS: [{"user_id": _hashed(key, u), "arm": to_text(a)} for u, a in log.users.items()],
        }.items():
            if rows:
                database.rows(table.insert().values(agent=agent), rows)
        for arms in {entry.eligible for entry in entries if len(entry.eligible) > FEW_ARMS}:
            database.rows(database.insert(ARM_LISTS), arm_list(arms).row)
    database.checkpoint()
    return True


def _without_ids(parts: Parts, key: str) -> Parts:
    """The agent with an empty log, and with keyed hashes for its users. It is left as it is."""
    state, log = parts.state, DecisionLog(parts.decisions.keep_waiting, parts.decisions.keep_log)
    log.count = parts.decisions.count
    if isinstance(state, ObservedState):
        visitors = Visitors()
        for (user, position), visits in state.observer.visitors.records.items():
            visitors.records[hashed_user(key, user), position] = visits
        state = state._replace(observer=state.observer._replace(visitors=visitors))
    return parts._replace(state=state, decisions=log)


def _hashed(key: str, name: str) -> str:
    """A name that `user_at` gave, with the user's keyed hash in it."""
    user, position = user_and_position(name)
    return user_at(hashed_user(key, user), position)


def _require_storable(agent: Any) -> None:
    if isinstance(agent, MixedEffects):
        return
    if Program in classes_in(agent):
        raise InputError("A store holds no code, such as your program; export the agent instead.")
    try:
        components.described(agent, {}, "agent")
    except components.Foreign as error:
        raise InputError(
            f"A store holds no code, and this agent has a {error} that is not registered; call "
            "register_sampler or register_family, or export the agent instead."
        ) from error


def _learned(entry: LoggedDecision) -> dict[str, Any]:
    kind = "expiry" if entry.expired else "reward"
    closed = {"decision": entry.id, "step": 0, "reward": entry.reward}
    return {"kind": kind, "made": time.time(), "batch": 0, **closed}
