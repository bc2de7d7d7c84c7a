"""A store's tables. Times of the store's own, such as `made`, are seconds since 1970.

`decisions` and `events` are the truth. The learner numbers them into batches as it finds them,
so the same batches in the same order give the same state again.
"""

import sqlalchemy as sa

VERSION = 2
NEW = 0  # in place of a decision's batch
BLOCK = 2**24  # of ids, which a process takes at once
SPARE_BLOCKS = 2**28  # so many are picked from at random while the store is away, from this one up

METADATA = sa.MetaData()
_Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _table(name: str, *parts: sa.schema.SchemaItem, rowid: bool = True) -> sa.Table:
    return sa.Table(f"thompsonlab_{name}", METADATA, *parts, sqlite_with_rowid=rowid)


def _agent(primary_key: bool = True) -> sa.Column[int]:
    return sa.Column("agent", sa.Integer, primary_key=primary_key, nullable=False)


STORE = _table(
    "store",
    sa.Column("version", sa.Integer),
    sa.Column("secret", sa.Text),  # the key under which users' ids are hashed
    sa.Column("checkpoints", sa.BigInteger),  # of SQLite's log, by which an older file is known
)
# One process learns for all agents that need the same classes of the user's own, usually none.
LEARNERS = _table(
    "learners",
    sa.Column("classes", sa.Text, primary_key=True),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("lease", sa.Double, nullable=False),  # until when that process is the learner
)
AGENTS = _table(
    "agents",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, unique=True, nullable=False),
    sa.Column("declared", sa.Text, nullable=False),  # the arguments that it was made with
    sa.Column("sealed", sa.BigInteger, nullable=False),  # the last batch that has been numbered
    sa.Column("published", sa.BigInteger, nullable=False),  # and the last in the policy
)
# The agent's file before the events that are kept ("base"), a later one ("snapshot"), and "policy".
STATES = _table(
    "states",
    _agent(),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("batch", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
BLOCKS = _table(
    "blocks",
    _agent(),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("pruned", sa.BigInteger),  # its highest id that has been pruned
)
# A long list of arms is stored once, and decisions name it by its digest.
ARM_LISTS = _table(
    "arm_lists",
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("arms", sa.Text, nullable=False),
)
# The observation model also learns from a decision that waits. For any other agent, `opened` is
# NULL and the index stays empty. So it is for a decision that came with its agent from memory.
DECISIONS = _table(
    "decisions",
    _agent(),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("made", sa.Double, nullable=False),
    sa.Column("time", sa.Double),  # on the user's clock
    sa.Column("arm", sa.Text, nullable=False),  # in JSON, as all texts of the user's are
    sa.Column("propensity", sa.Double, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
    sa.Column("opened", sa.BigInteger),  # its batch, or NEW until it has one
    sa.Column("place", sa.BigInteger),  # as `LoggedDecision.order`, given with the batch
    sa.Column("set_aside", sa.Text),  # why it could not be learned
    rowid=False,
)
_OPENED = DECISIONS.c.opened.is_not(None)
BY_BATCH = sa.Index(
    "thompsonlab_decisions_by_batch",
    *DECISIONS.c["agent", "opened", "made"],
    sqlite_where=_OPENED,
    postgresql_where=_OPENED,
)
# The decisions as either schema has them, for those who only read.
DECIDED = sa.select(*DECISIONS.c["agent", "id", "made", "time", "arm", "propensity", "details"])
# A "reward", an "expiry" or a "correction" sets a decision's reward, at steps 0, 1 and so on. With
# a reward of NULL, it waits again. Any other kind is a call, with its arguments in `details`. An
# event with a `refusal` has been set aside.
EVENTS = _table(
    "events",
    sa.Column("number", _Serial, primary_key=True),
    _agent(primary_key=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("made", sa.Double, nullable=False),
    sa.Column("decision", sa.BigInteger),
    sa.Column("step", sa.Integer),
    sa.Column("reward", sa.Double),
    sa.Column("details", sa.Text),
    sa.Column("batch", sa.BigInteger),
    sa.Column("refusal", sa.Text),
    sa.UniqueConstraint("agent", "decision", "step"),
    sa.ForeignKeyConstraint(["agent", "decision"], [DECISIONS.c.agent, DECISIONS.c.id]),
    sa.Index("thompsonlab_events_by_batch", "agent", "batch", "number"),
)
USERS = _table(
    "users",
    _agent(),
    sa.Column("user_id", sa.Text, primary_key=True),  # a keyed hash, as `user_at` names it
    sa.Column("arm", sa.Text, nullable=False),
    rowid=False,
)
# For `status`: "beliefs" now and then, and each "warning" once, with the user's "clock" then.
# Under agent 0, the hash of a user who has lately been "forgotten", for workers with rows to write.
NOTES = _table(
    "notes",
    _agent(primary_key=False),
    sa.Column("made", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
)
OF_DECISION = (EVENTS.c.agent == DECISIONS.c.agent) & (EVENTS.c.decision == DECISIONS.c.id)
# Of a decision's row: its reward as it stands, which is NULL while it waits.
PAID = (
    sa.select(EVENTS.c.reward).where(OF_DECISION).order_by(EVENTS.c.step.desc()).limit(1)
).scalar_subquery()
# Of an agent's row: whether any event or decision has no batch, and whether its policy lacks any.
# SQLite reads every decision, in place of the index, if a query asks for a column that this lacks.
NEWS = sa.or_(
    sa.exists().where(EVENTS.c.agent == AGENTS.c.id, EVENTS.c.batch.is_(None)),
    sa.exists(DECISIONS.c.id).where(DECISIONS.c.agent == AGENTS.c.id, DECISIONS.c.opened == NEW),
)
BEHIND = (AGENTS.c.published < AGENTS.c.sealed) | NEWS
