"""How is my live agent doing?"""

from pathlib import Path

from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.evaluation.status.result import Status
from thompsonlab.serving.store.activity import activity
from thompsonlab.serving.store.database import Database


@repeatable
def status(store: str | Path, *, name: str | None = None, out: str | Path | None = None) -> Status:
    """Report a store's traffic, beliefs, waiting rewards and warnings over time. It only reads.

    Args:
        store: The path of an SQLite file, or a PostgreSQL URL; or a result's `settings.json`.
        name: Which agent. By default, all.
        out: A folder to save the result in.

    Returns:
        For each agent, its arms' counts and beliefs, and how far behind its learning is.

    Raises:
        InputError: If the store has no such agent.
        StoreError: If the store cannot be reached.

    Examples:
        >>> with tl.live(["red", "green"], store="news.db") as agent:
        ...     decisions = agent.choose_many(3)
        >>> tl.status("news.db").summary()["agents"]["default"]["waiting"]
        3
    """
    with Database(store, reading=True) as database:
        named = name is not None or not database.agents()
        names = [database.agent(name).name] if named else list(database.agents())
        with database.transaction(reading=True):
            agents = {each: activity(database, database.agent(each)) for each in names}
    settings = stored(store=store)
    settings["name"] = name
    return saved(Status(agents, settings), out)
