"""Making a store's tables, and bringing those of an earlier schema up to date."""

import secrets
import time

import sqlalchemy as sa

from thompsonlab.serving.store.database import Busy, Database
from thompsonlab.serving.store.rows import from_text, hashed_user
from thompsonlab.serving.store.schema import (
    AGENTS,
    BY_BATCH,
    DECISIONS,
    METADATA,
    STORE,
    USERS,
    VERSION,
)

LONGEST = 600  # seconds to wait for another process that is doing the same
TABLES_LOCK = 0x74686F6D  # PostgreSQL's advisory lock of that work


def make_ready(database: Database) -> str:
    """Do what the store needs in one transaction, which a kill undoes. Gives the key of hashes."""
    if database.path:
        database.run("PRAGMA journal_mode = WAL")
    deadline = time.monotonic() + LONGEST
    while database.version() != VERSION:
        try:
            with database.transaction(), database.connected() as connection:
                if not database.path:
                    database.rows(sa.select(sa.func.pg_advisory_xact_lock(TABLES_LOCK)))
                version, key = database.version(), secrets.token_hex(32)
                METADATA.create_all(connection)
                if version is None:
                    database.rows(STORE.insert().values(version=VERSION, secret=key))
                elif version == 1:
                    _from_schema_1(database, key)
        except Busy:
            if time.monotonic() > deadline:
                raise
        database.erase_log()
    return database.rows(sa.select(STORE.c.secret))[0].secret


def _from_schema_1(database: Database, key: str) -> None:
    """It had a lease for each agent, and users' ids as given. Its other rows are valid still."""
    for change in (
        f"{AGENTS.name} DROP COLUMN learner",
        f"{AGENTS.name} DROP COLUMN lease",
        f"{STORE.name} ADD COLUMN secret TEXT",
        f"{STORE.name} ADD COLUMN checkpoints BIGINT",
        f"{STORE.name} DROP COLUMN blocks",
        f"{DECISIONS.name} ADD COLUMN opened BIGINT",
        f"{DECISIONS.name} ADD COLUMN place BIGINT",
        f"{DECISIONS.name} ADD COLUMN set_aside TEXT",
    ):
        database.rows(sa.text(f"ALTER TABLE {change}"))
    database.rows(sa.schema.CreateIndex(BY_BATCH))
    users = [
        {"agent": agent, "user_id": hashed_user(key, from_text(user)), "arm": arm}
        for agent, user, arm in database.rows(USERS.select())
    ]
    database.rows(USERS.delete())
    if users:
        database.rows(USERS.insert(), users)
    database.rows(STORE.update().values(version=VERSION, secret=key))
