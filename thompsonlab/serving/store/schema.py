"""A store's tables. Times of the store's own, such as `made`, are seconds since 1970.

`decisions` and `events` are the truth. The learner numbers events into batches as it finds them,
so the same batches in the same order give the same state again.
"""

import sqlalchemy as sa

VERSION = 1
BLOCK = 2**24  # of ids, which a process takes at once
SPARE_BLOCKS = 2**28  # so many are picked from at random while the store is away, from this one up

METADATA = sa.MetaData()
_Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _table(name: str, *parts: sa.schema.SchemaItem, rowid: bool = True) -> sa.Table:
    return sa.Table(f"thompsonlab_{name}", METADATA, *parts, sqlite_with_rowid=rowid)


def _agent(primary_key: bool = True) -> sa.Column[int]:
    return sa.Column("agent", sa.Integer, primary_key=primary_key, nullable=False)


# No id depends on `blocks`, which is part of schema 1.
STORE = _table("store", sa.Column("version", sa.Integer), sa.Column("blocks", sa.BigInteger))
AGENTS = _table(
    "agents",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, unique=True, nullable=False),
    sa.Column("declared", sa.Text, nullable=False),  # the arguments that it was made with
    sa.Column("sealed", sa.BigInteger, nullable=False),  # the last batch that has been numbered
    sa.Column("published", sa.BigInteger, nullable=False),  # and the last in the policy
    sa.Column("learner", sa.Text),
    sa.Column("lease", sa.Double, nullable=False),  # until when that process is the learner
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
DECISIONS = _table(
    "decisions",
    _agent(),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("made", sa.Double, nullable=False),
    sa.Column("time", sa.Double),  # on the user's clock
    sa.Column("arm", sa.Text, nullable=False),  # in JSON, as all texts of the user's are
    sa.Column("propensity", sa.Double, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
    rowid=False,
)
# A "reward" or an "expiry" closes a decision at step 0, and a late reward is step 1. Any other
# kind is a method of `LiveAgent`, with its arguments in `details`.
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
    sa.Column("user_id", sa.Text, primary_key=True),
    sa.Column("arm", sa.Text, nullable=False),
    rowid=False,
)
# For `status`: "beliefs" now and then, and each "warning" once.
NOTES = _table(
    "notes",
    _agent(primary_key=False),
    sa.Column("made", sa.Double, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("details", sa.Text, nullable=False),
)
OF_DECISION = (EVENTS.c.agent == DECISIONS.c.agent) & (EVENTS.c.decision == DECISIONS.c.id)
