"""A store in place of a table."""

from typing import Any

from thompsonlab.data.stores import is_store
from thompsonlab.errors import InputError
from thompsonlab.runtime.progress import notice


def table_or_log(source: Any, name: str | None) -> Any:
    """A table as it is, or a store's log, in which a decision that still waits has paid nothing."""
    if not is_store(source):
        if name is not None:
            raise InputError("name picks an agent in a store; for a table, leave it out.")
        return source
    from thompsonlab.serving.store.database import Database  # SQLAlchemy takes a while to import
    from thompsonlab.serving.store.history import read_log

    with Database(source, reading=True) as database:
        log = read_log(database, database.agent(name).id)
    if log.empty:
        raise InputError(f"The agent in {database.name} has made no decisions yet.")
    if waiting := int(log["reward"].isna().sum()):
        notice(f"{waiting:,} of {len(log):,} decisions have had no reward yet, and count as 0.")
    return log.fillna({"reward": 0.0})
