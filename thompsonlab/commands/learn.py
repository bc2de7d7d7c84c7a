"""A store's learner, as a command."""

import threading
from pathlib import Path

from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.learner import StoreLearner
from thompsonlab.serving.store.migration import make_ready


def learn(store: str | Path, *, once: bool = False) -> None:
    """Learn for all of a store's agents in this process, so that no worker starts a learner.

    It takes over when any other learner leaves, and waits out a store that is down.

    Args:
        store: The path of an SQLite file, or a PostgreSQL URL.
        once: Return once all is learned, or is left to another learner. By default, never.

    Returns:
        Nothing; `status` tells what has been learned.

    Raises:
        InputError: If the store has no agent.
        StoreError: If the store cannot be reached at first, or fails in a way that lasts.

    Examples:
        >>> tl.live(["red", "green"], store="offers.db").close()
        >>> tl.learn("offers.db", once=True)
    """
    with Database(store) as database:
        if not database.agents():
            database.agent(None)  # which says so
        make_ready(database)
        (dismissed := threading.Event()).set()
        with StoreLearner(database) as learner:
            learner.serve(dismissed if once else None)
