"""Locks, backups, lost files, poolers and mistakes of configuration."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR
from tests.postgres import PASSWORD
from tests.serving.store.helpers import (
    counts,
    learning,
    locked,
    program,
    query,
    summary,
    wait_until,
)
from thompsonlab.commands.live_identity import identities
from thompsonlab.serving.store import hurried, sqlite
from thompsonlab.serving.store.database import Database

pytestmark = pytest.mark.filterwarnings("ignore:The store")


def made(store, arms=("a", "b"), **options):
    return tl.live(list(arms), "uniform-ts", store=store, **options)


def copy(source, target):
    one, other = (
        contextlib.closing(sqlite3.connect(each, timeout=60)) for each in (source, target)
    )
    with one as old, other as new:
        old.backup(new)


def test_under_a_lock_choose_tries_the_store_once_and_then_goes_on(store, monkeypatch):
    monkeypatch.setattr(hurried, "PATIENCE", 0.05)
    with made(store) as agent, learning(store):
        first = agent.choose(user="u")
        agent.sync()
        tried, run = [], Database.run

        def counted(database, sql, values=()):
            if threading.current_thread() is threading.main_thread() and "LOCK" not in sql:
                tried.append(sql.split()[0])
            return run(database, sql, values)

        with locked(store), monkeypatch.context() as patch:
            patch.setattr(Database, "run", counted)
            held = [agent.choose(user=user) for user in ["u", *range(50)]]
            with pytest.raises(tl.InputError, match="no arm"):
                agent.choose(eligible=["gone"])
        assert tried.count("INSERT") <= 1
        assert store.endswith(".db") or tried.count("SELECT") <= 1  # SQLite's readers never wait
        assert held[0].arm == first.arm
        agent.reward(held, [1] * 51)
        assert len(query(store, "SELECT * FROM thompsonlab_users")) == 51
        wait_until(lambda: not agent._worker.hurried.stalled)


def test_decisions_that_wait_are_written_at_a_normal_exit(tmp_path):
    made(store := str(tmp_path / "shop.db")).close()
    code = f"""import sqlite3, thompsonlab as tl
agent, other = tl.StoredAgent({store!r}), sqlite3.connect({store!r})
agent._worker._poll = lambda: None  # so that the thread does not write them first
other.execute("BEGIN IMMEDIATE")
agent.choose_many(5)
del agent
other.rollback()"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert summary(store)["decisions"] == 5


@pytest.mark.parametrize("how", ["deleted", "log deleted", "renamed over", "copied over"])
def test_a_lost_file_is_noticed_before_a_reward_is_acknowledged(how, tmp_path):
    store, backup = tmp_path / "shop.db", tmp_path / "backup.db"
    agent = made(store)
    copy(store, backup)
    with learning(store):
        decisions = agent.choose_many(3000)
        agent._database.erase_log()
        agent.reward(decisions[0], 1)
        agent.sync()
        if how == "copied over":
            subprocess.run(["cp", backup, store], check=True)
        elif how == "renamed over":
            backup.replace(store)
        else:
            Path(f"{store}{'-wal' * (how == 'log deleted')}").unlink()
        for decision in decisions[1:3]:
            with pytest.raises(tl.StoreError) as error:
                agent.reward(decision, 1)
            assert error.value.lasting
        assert agent.choose().arm in agent.arms
    with contextlib.suppress(tl.StoreError):
        agent.close()
    assert store.exists() == (how != "deleted")


@pytest.mark.parametrize("checkpoint", ["its own", "another program's"])
def test_an_older_copy_of_the_same_size_is_noticed(checkpoint, tmp_path):
    store, backup = tmp_path / "shop.db", tmp_path / "backup.db"
    agent = made(store)
    agent._worker._poll = lambda: None  # so that no learner starts
    decisions = agent.choose_many(4)
    copy(store, backup)
    agent.reward(decisions[0], 1)
    if checkpoint == "its own":
        agent._database.erase_log()
        agent.reward(decisions[1], 1)  # which puts the page of events in the log again
    else:
        assert query(store, "PRAGMA wal_checkpoint(TRUNCATE)")[0][0] == 0
    assert store.stat().st_size == backup.stat().st_size
    subprocess.run(["cp", "-p", backup, store], check=True)
    with pytest.raises(tl.StoreError, match="replaced") as error:
        agent.reward(decisions[2], 1)
    assert error.value.lasting
    agent.close()


def test_upkeep_by_another_program_is_not_taken_for_a_copy(tmp_path):
    with made(store := tmp_path / "shop.db") as agent, learning(store):
        for upkeep in ("PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM") * 2:
            agent.reward(agent.choose_many(100, eligible="a"), [1] * 100)
            agent.prune(None)
            query(store, upkeep)
            os.utime(store)
        assert counts(agent) == [[400, 0], [0, 0]]


def test_workers_and_the_learner_go_on_after_a_restore(tmp_path):
    store, backup = tmp_path / "shop.db", tmp_path / "backup.db"
    with made(store) as one, learning(store):
        one.reward(one.choose(eligible="a"), 1)
        one.sync()
        copy(store, backup)
        lost = [one.choose(eligible="a") for _ in range(3)]
        for decision in lost:
            one.reward(decision, 0)
            one.sync()
        copy(backup, store)
        with tl.StoredAgent(store) as other:
            new = [agent.choose(eligible="b") for agent in (one, other) * 3]
            other.reward(new, [1] * 6)
        assert len({decision.id for decision in lost + new}) == 9
        assert counts(one) == counts(one.rebuilt()) == [[1, 0], [6, 0]]


def test_behind_pgbouncer_in_transaction_mode(server):
    with server.pooled(program("pgbouncer")) as store, made(store) as agent, learning(store):

        def visits(first):
            with tl.StoredAgent(store) as own:
                for user in range(first, 150, 3):
                    own.reward(own.choose(user=user, eligible="a"), 1)
                    own._worker.poll()
                    assert own._worker.outage is None

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(visits, range(3)))
        assert len(query(store, "SELECT * FROM thompsonlab_users")) == 150
        assert counts(agent) == counts(agent.rebuilt()) == [[150, 0], [0, 0]]


def test_lasting_errors_are_named_as_such(server):
    url = server.database()
    for wrong in (url.replace("shop:", "nobody:"), url.replace(PASSWORD, "x"), f"{url}_none"):
        with pytest.raises(tl.StoreError, match="will not pass") as error:
            tl.StoredAgent(wrong)
        assert error.value.lasting
    with made(
        store := server.database("-E", "SQL_ASCII", "-T", "template0", "-l", "C"), "é"
    ) as agent:
        assert agent.choose(user="é").arm == "é"
        assert summary(store)["decisions"] == 1


def test_reading_changes_nothing(tmp_path):
    with contextlib.closing(sqlite3.connect(other := tmp_path / "app.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    with made(store := tmp_path / "shop.db") as agent:
        agent.choose_many(40)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for read in (tl.analyze, tl.status, tl.StoredAgent, tl.learn):
        with pytest.raises(tl.InputError, match="no agent"):
            read(other)
    assert summary(store)["decisions"] == 40
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    with tempfile.TemporaryDirectory() as folder:
        Path(kept := shutil.copy(store, folder)).chmod(0o444)
        Path(folder).chmod(0o555)
        code = f"""import os, thompsonlab as tl
tl.status({str(store)!r})  # which imports all, while it may
if os.getuid() == 0:
    os.setuid(65534)
assert tl.status({kept!r}).summary()["agents"]["default"]["decisions"] == 40"""
        subprocess.run([sys.executable, "-c", code], check=True)


def test_sqlite_is_safe_by_default_and_its_log_stays_short(tmp_path, monkeypatch):
    with made(store := tmp_path / "shop.db") as agent:
        for pragma, value in {"wal_autocheckpoint": 0, "fullfsync": 1, "synchronous": 2}.items():
            assert agent._database.run(f"PRAGMA {pragma}")[1] == value
        sizes = [agent.choose() and os.stat(f"{store}-wal").st_size for _ in range(3000)]  # noqa: PTH116
        assert sizes != sorted(sizes)
    monkeypatch.setattr(sqlite, "OLDEST", (9,))
    with pytest.raises(tl.InputError, match="upgrade it"):
        tl.StoredAgent(store)


def test_a_changed_model_or_prior_is_refused(tmp_path):
    def opened(sd):
        model = tl.GLM(tl.Gaussian(), tl.GaussianPrior(sd=sd), per_arm=True)
        options = {"context": 1, "outcome": "real", "store": tmp_path / "shop.db"}
        return tl.live(["a"], "linear-ts", model=model, **options)

    for _ in range(2):
        opened(2.0).close()
    with pytest.raises(tl.InputError, match="another model"):
        opened(3.0)
    others = [
        SAVED_PRIOR,
        tl.ItemPrior.load(SAVED_PRIOR),
        SAVED_PRIOR.parents[1] / "format_3/prior",
    ]
    folder, loaded, retrained = (identities({"prior": prior})["prior"] for prior in others)
    assert folder == loaded != retrained
