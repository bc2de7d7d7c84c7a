"""What a stored agent has been doing, added up by the database."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from thompsonlab.serving.inputs.tables import beliefs_table
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.history import stored_policy
from thompsonlab.serving.store.lease import is_held
from thompsonlab.serving.store.rows import from_text, logged_decision
from thompsonlab.serving.store.schema import DECIDED, DECISIONS, EVENTS, NEW, NOTES, PAID

STRETCHES, DRAWS = 40, 4000
COUNTS = ["decisions", "waiting", "reward"]
BELIEFS = ["mean", "low", "high", "probability_best"]


class Activity(NamedTuple):
    """Times are those given to `choose` if every decision has one, or else the computer's.

    Attributes:
        arms: A row for each arm that is offered or in the log, with its counts and beliefs.
        traffic: The counts by `time`, the start of a stretch, and `arm`.
        beliefs: By `time` and `arm`. With a context, they are for the users of that time.
        warnings: Each with the computer's time.
        unlearned, lag: How many events the policy lacks, and the age of the oldest in seconds.
        learning: Whether a learner is running.
        set_aside, reason: How many events could not be learned, and why the last could not.
        warned: The times of the warnings, on the clock of `traffic` and `beliefs`.
        dates: That clock is in seconds since 1970, and not in numbers of the user's own.
        exposure: The agent learns from decisions too, which then count among the events.
        corrected: How many decisions have had their reward corrected or taken back.
    """

    arms: pd.DataFrame
    traffic: pd.DataFrame
    beliefs: pd.DataFrame
    warnings: list[tuple[float, str]]
    unlearned: int
    lag: float
    learning: bool
    set_aside: int
    reason: str | None
    warned: list[float]
    dates: bool
    exposure: bool
    corrected: int


def activity(database: Database, agent: Any) -> Activity:
    """From the agent's row."""
    now, frozen = database.rows(sa.select(database.now))[0][0], stored_policy(database, agent.id)
    notes = database.rows(NOTES.select().where(NOTES.c.agent == agent.id).order_by(NOTES.c.made))
    noted = [(n.made, *row) for n in notes if n.kind == "beliefs" for row in from_text(n.details)]
    beliefs = pd.DataFrame(noted, columns=["time", "arm", *BELIEFS], dtype=object)
    beliefs = beliefs.astype(dict.fromkeys(["time", *BELIEFS], float))
    if frozen.context.columns or not frozen.arms:
        latest = beliefs[beliefs["time"] == beliefs["time"].max()].set_index("arm")[BELIEFS]
    else:
        drawn = frozen.mean_rewards(frozen.items, np.zeros(0), DRAWS)
        latest = beliefs_table(drawn, frozen.arms, 0.9)
    told = [(note.made, from_text(note.details)) for note in notes if note.kind == "warning"]
    warned, own = [made for made, _ in told], DECIDED.where(DECISIONS.c.agent == agent.id)
    one = database.rows(own.order_by(DECISIONS.c.time.is_not(None)).limit(1))
    if timed := bool(one) and one[0].time is not None:
        given = {note.made: from_text(note.details) for note in notes if note.kind == "clock"}
        warned = [given[made] for made in warned if made in given]
        beliefs = beliefs.assign(time=beliefs["time"].map(given)).dropna(subset="time")
        beliefs = beliefs.drop_duplicates(["time", "arm"], keep="last").reset_index(drop=True)
    dates = not timed or logged_decision(one[0])[1]
    traffic = _traffic(database, agent.id, timed)
    ids = pd.Index(list(dict.fromkeys([*frozen.arms, *traffic["arm"]])), dtype=object, name="arm")
    arms = traffic.groupby("arm", sort=False)[COUNTS].sum().reindex(ids, fill_value=0)
    arms[BELIEFS] = latest.reindex(ids).to_numpy(float)
    arms["offered"] = ids.isin(frozen.arms)
    exposure = bool(frozen.about.get("exposure"))
    unlearned, oldest, reasons = 0, now, list[str]()
    sources: list[Any] = [
        (DECISIONS, DECISIONS.c.opened == NEW, *DECISIONS.c["opened", "set_aside", "made"]),
        (EVENTS, EVENTS.c.batch.is_(None), *EVENTS.c["batch", "refusal", "number"]),
    ]
    for table, new, batch, refusal, order in sources if exposure else sources[1:]:
        of_agent, lacked = table.c.agent == agent.id, new | (batch > agent.published)
        behind = sa.select(sa.func.count(), sa.func.min(table.c.made)).where(of_agent, lacked)
        count, made = database.rows(behind)[0]
        unlearned, oldest = unlearned + count, min(oldest, made or now)
        refused = sa.select(refusal).where(of_agent, refusal.is_not(None)).order_by(order)
        reasons += [why for (why,) in database.rows(refused)]
    learning = database.version() != 1 and bool(
        database.rows(sa.select(is_held(database, frozen)))[0][0]
    )
    reason = from_text(reasons[-1]) if reasons else None
    health = unlearned, now - oldest, learning, len(reasons), reason
    changed = sa.select(sa.func.count(EVENTS.c.decision.distinct()))
    changed = changed.where(EVENTS.c.agent == agent.id, EVENTS.c.kind == "correction")
    corrected = database.rows(changed)[0][0]
    return Activity(arms, traffic, beliefs, told, *health, warned, dates, exposure, corrected)


def _traffic(database: Database, agent: int, timed: bool) -> pd.DataFrame:
    own, made = DECISIONS.c.agent == agent, DECISIONS.c.time if timed else DECISIONS.c.made
    first, last = database.rows(sa.select(sa.func.min(made), sa.func.max(made)).where(own))[0]
    width = max((last or 0) - (first or 0), 0 if timed else 1) / STRETCHES or 1
    stretch = sa.cast(sa.func.round((made - (first or 0)) / width), sa.Integer).label("stretch")
    each = sa.select(stretch, DECISIONS.c.arm, PAID.label("paid")).where(own).subquery()
    counts = sa.func.count(), sa.func.count(each.c.paid), sa.func.sum(each.c.paid)
    keys = each.c.stretch, each.c.arm
    grouped = database.rows(sa.select(*keys, *counts).group_by(*keys).order_by(*keys))
    rows = [
        (first + width * place, from_text(arm), count, count - closed, total or 0.0)
        for place, arm, count, closed, total in grouped
    ]
    table = pd.DataFrame(rows, columns=["time", "arm", *COUNTS], dtype=object)
    return table.astype({"time": float, "decisions": int, "waiting": int, "reward": float})
