"""Which one process learns for a store."""

from typing import Any, NamedTuple

import sqlalchemy as sa

from thompsonlab.serving.policy.frozen import Frozen
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.schema import LEARNERS

SECONDS, FIRST_SECONDS = 5.0, 15.0  # a lease lasts; the first must cover the learner's start
MAX_LAG = 60.0  # seconds that an event may wait, before learning counts as stalled


def classes_of(policy: Frozen) -> str:
    """The user's own classes that the agent needs, separated by spaces. They name its lease."""
    return " ".join(policy.about.get("own_classes", []))


def is_held(database: Database, policy: Frozen) -> Any:
    """An SQL condition: whether some process learns for this agent."""
    own = LEARNERS.c.classes == classes_of(policy)
    return sa.exists().where(own, LEARNERS.c.lease > database.now)


class Lease(NamedTuple):
    """The right to number and publish batches, which each such write checks."""

    database: Database
    classes: str
    token: str

    def claim(self) -> bool:
        """Take it, if the last holder's has run out."""
        table, now = LEARNERS.name, self.database.now.name
        sql = (
            f"INSERT INTO {table} (classes, token, lease) VALUES (?, ?, {now} + ?) "
            "ON CONFLICT (classes) DO UPDATE SET token = excluded.token, lease = excluded.lease "
            f"WHERE {table}.lease < {now}"
        )
        return bool(self.database.run(sql, (self.classes, self.token, FIRST_SECONDS))[0])

    def renew(self) -> bool:
        """Extend it, unless another process has taken over."""
        now = self.database.now.name
        sql = f"UPDATE {LEARNERS.name} SET lease = {now} + ? WHERE classes = ? AND token = ?"
        return bool(self.database.run(sql, (SECONDS, self.classes, self.token))[0])

    def release(self) -> None:
        """Give it up."""
        sql = f"DELETE FROM {LEARNERS.name} WHERE classes = ? AND token = ?"
        self.database.run(sql, (self.classes, self.token))
