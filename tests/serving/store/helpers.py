import contextlib
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import sqlalchemy as sa

import thompsonlab as tl
from thompsonlab.models.observation.rows import ARM, CLOSED, FEATURES, OPENED, TOTAL
from thompsonlab.serving.store import launching
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.learner import StoreLearner
from thompsonlab.serving.store.schema import EVENTS


def give_up(reason):
    (pytest.fail if os.environ.get("THOMPSONLAB_NEEDS_SERVERS") else pytest.skip)(reason)


def program(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    return shutil.which(name, path=path) or give_up(f"{name} is not installed")


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def counts(agent):
    """Each arm's successes and failures, in the policy of a uniform Beta prior."""
    belief = agent.export()._frozen.belief
    return (np.hstack([belief.alpha, belief.beta]) - 1).tolist()


def held(agent):
    """Each arm's decisions, those with a reward, and their total, in the observation model."""
    observer = agent.rebuilt()._state.current().observer
    parts = observer.model.ledger.recent, observer.model.ledger.merged
    rows = np.vstack([part[:, : FEATURES.start] for part in parts])
    by_arm = (rows[rows[:, ARM] == block] for block in observer.blocks.values())
    return [own[:, [OPENED, CLOSED, TOTAL]].sum(0).tolist() for own in by_arm]


def assert_same(*agents):
    """Their posteriors have the same parameters. A table of draws also depends on the seed."""
    beliefs = [agent._exported().belief._asdict() | {"table": None} for agent in agents]
    first, *others = (
        np.concatenate([np.ravel(p) for p in belief.values() if isinstance(p, np.ndarray)])
        for belief in beliefs
    )
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-7, atol=1e-7)


def summary(store, name="default"):
    return tl.status(store).summary()["agents"][name]


def query(store, sql):
    with Database(store) as database:
        database.patience = 60
        return database.rows(sa.text(sql))


def add_event(store, kind, details, made=None):
    """Past the front end's checks, as a worker of another version could."""
    row = {"agent": 1, "kind": kind, "made": made or time.time(), "details": details}
    with Database(store) as database:
        database.patience = 60
        database.rows(EVENTS.insert(), row)


@contextlib.contextmanager
def locked(store, mode="ACCESS EXCLUSIVE"):
    with Database(store).another(60) as database, database.transaction():
        for table in () if database.path else ("decisions", "users", "blocks"):
            database.run(f"LOCK TABLE thompsonlab_{table} IN {mode} MODE")
        yield


def learners(folder):
    """The learners that processes started while they worked in this folder."""
    return [
        process
        for process in psutil.process_iter(["cmdline", "cwd"])
        if launching.MODULE in (process.info["cmdline"] or ())
        and process.info["cwd"] == str(Path(folder).resolve())
    ]


@contextlib.contextmanager
def learning(store):
    """A learner in this process, which is quicker to start than one of its own."""
    stop = threading.Event()

    def rounds():
        while not stop.wait(0.02):
            with contextlib.suppress(tl.StoreError):
                learner.round(staying=True)

    with StoreLearner(Database(store)) as learner:
        learner.round(staying=True)
        (thread := threading.Thread(target=rounds)).start()
        try:
            yield learner
        finally:
            stop.set()
            thread.join()
