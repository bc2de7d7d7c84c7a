"""A store of schema 1 becomes one of schema 2, on both databases, and a kill loses nothing."""

import gzip
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa

import thompsonlab as tl
from tests.released.pinned import PINNED, as_dated, copied_store
from tests.serving.store.helpers import add_event, counts, learning, query, summary
from thompsonlab.serving.store.database import Database

SCHEMA_2 = Path(__file__).parents[2] / "format_3" / "store.sqlite.gz"


def released(store, folder):
    """The pinned store "context", which for PostgreSQL is copied there."""
    file, tables = copied_store("context", folder), sa.MetaData()
    if store == str(file):
        return
    with Database(file, reading=True) as old, Database(store) as new:
        with old.connected() as source, new.connected() as target:
            tables.reflect(source)
            for column in (column for table in tables.tables.values() for column in table.c):
                column.type = column.type.as_generic()
            tables.create_all(target)
        for table in tables.sorted_tables:
            for row in old.rows(table.select()):
                new.rows(table.insert(), row._asdict())
        new.run("SELECT setval('thompsonlab_events_number_seq', 100000)")


def layout(store):
    with Database(store) as database, database.connected() as connection:
        found = sa.inspect(connection).get_multi_columns()
    return {table: [column["name"] for column in columns] for table, columns in found.items()}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_killed_migration_is_undone_and_a_stuck_store_recovers(store, tmp_path):
    released(store, tmp_path)
    case = PINNED["stores"]["context"]
    add_event(store, "record", '{"arm":["a","b"],"rewards":[1,0],"context":[{"age":30},null]}')
    before = layout(store), summary(store, case["name"])["decisions"]
    code = """import os, thompsonlab as tl
from thompsonlab.serving.store import migration
migration.hashed_user = lambda *_: os.kill(os.getpid(), 9)
tl.StoredAgent(input())"""
    killed = subprocess.run([sys.executable, "-c", code], input=store, text=True)
    assert killed.returncode == -signal.SIGKILL
    assert (layout(store), summary(store, case["name"])["decisions"]) == before
    with tl.StoredAgent(store) as agent, learning(store):
        agent.sync()
        assert agent.log()["reward"].tolist() == case["logged"]
        for user, arm in case["users"].items():
            assert not query(
                store, f"""SELECT 1 FROM thompsonlab_users WHERE user_id = '"{user}"'"""
            )
            again = agent.choose(case["context"], user=user, **as_dated(case["now"], case))
            assert (again.arm, again.propensity) == (arm, 1)
    assert summary(store, case["name"])["set_aside"] >= 1
    tl.live(["a"], "uniform-ts", store=tmp_path / "new.db").close()
    assert layout(store) == layout(tmp_path / "new.db")


def test_the_pinned_store_of_schema_2_goes_on(tmp_path):
    """Arms 0 to 11. "ann" was shown 3 alone, and paid 1; "bo" one of 1 to 11, and still waits."""
    (store := tmp_path / "shop.db").write_bytes(gzip.decompress(SCHEMA_2.read_bytes()))
    with tl.StoredAgent(store) as agent, learning(store):
        assert agent.expire() == 1
        log = agent.log()
        assert log["eligible"].tolist() == ["[3]", str(list(range(1, 12)))]
        assert log[["user", "reward", "context_age"]].to_numpy().tolist() == [
            ["ann", 1, 30],
            ["bo", 0, 41.5],
        ]
        assert counts(agent) == counts(agent.rebuilt())
        assert counts(agent)[0::3][:2] == [[20, 80], [1, log["arm"][1] == 3]]
        again = agent.choose([30], user="ann")
        assert (again.arm, again.propensity) == (3, 1)
