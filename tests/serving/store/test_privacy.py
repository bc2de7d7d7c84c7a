"""What a store keeps of users and of passwords."""

import datetime
import hashlib
import os
import subprocess
import sys
import time
import uuid

import pytest

import thompsonlab as tl
from tests.postgres import PASSWORD
from tests.serving.store.helpers import add_event, counts, learning, query, summary
from thompsonlab.cli.main import main
from thompsonlab.data.stores import is_url, without_password

LATER = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)


def all_of(store, folder):
    """The rows, and for SQLite every byte of its files. Another process reads those, since closing
    a file would drop this one's locks on it.
    """
    rows = [
        query(store, f"SELECT * FROM thompsonlab_{name}")
        for name in ("users", "decisions", "events")
    ]
    files = subprocess.run(["cat", os.devnull, *folder.glob("shop.db*")], capture_output=True)
    return repr([tuple(row) for table in rows for row in table]).encode() + files.stdout


def test_after_pruning_an_id_is_only_a_keyed_hash(store, tmp_path):
    users = [f"ann{number}@example.org" for number in range(200)]
    with tl.live(["a", "b"], "uniform-ts", store=store) as agent, learning(store):
        first = agent.choose_many(200, user=users)
        assert users[0].encode() in all_of(store, tmp_path)
        assert agent.expire() == agent.prune(LATER) == 200
        assert b"example.org" not in (kept := all_of(store, tmp_path))
        assert hashlib.sha256(users[0].encode()).hexdigest()[:32].encode() not in kept
        with tl.StoredAgent(store) as other:
            assert [d.arm for d in other.choose_many(200, user=users)] == [d.arm for d in first]


def test_one_call_forgets_a_user_in_all_agents_and_keeps_what_was_learned(store, tmp_path):
    one, other = (tl.live(["a", "b"], "uniform-ts", store=store, name=name) for name in "xy")
    with one, other, learning(store):
        one.reward([one.choose(eligible="a", user=user) for user in ("a_n%é", "A_N%é")], [1, 1])
        waiting = other.choose(user="a_n%é")
        assert one.forget("a_n%é") == 2
        assert b"a_n%" not in all_of(store, tmp_path)
        assert one.log()["user"].tolist() == ["A_N%é"]
        assert counts(one) == counts(one.rebuilt()) == [[2, 0], [0, 0]]
        assert len(query(store, "SELECT * FROM thompsonlab_users")) == 1
        with pytest.raises(tl.InputError, match="forgotten"):
            other.reward(waiting, 1)
        other.reward(other.choose(user="a_n%é"), 0)
        assert not other.log()["repeat"].any()


@pytest.mark.filterwarnings("ignore:The store")
def test_a_forgotten_user_is_not_written_later_by_another_worker(store, tmp_path):
    with tl.live(["a"], "uniform-ts", store=store) as agent, tl.StoredAgent(store) as idle:
        idle._worker._poll = lambda: None  # as under uWSGI, between requests
        idle._worker.hurried.stalled["write"] = tl.StoreError("The store is locked.")
        idle.choose_many(3, user=["bob@example.org", "cy", None])
        agent.forget("bob@example.org")
        query(store, "UPDATE thompsonlab_notes SET made = made + 1")  # past any clock's rounding
        idle._worker.outbox.flush()
        assert b"example.org" not in all_of(store, tmp_path)
        assert len(query(store, "SELECT * FROM thompsonlab_users")) == 1
        assert summary(store)["decisions"] == 2
        query(store, "UPDATE thompsonlab_notes SET made = made - 3600")
        idle._worker.hurried.stalled["write"] = tl.StoreError("The store is locked.")
        idle.choose(user="bob@example.org")  # who has come back since
    assert summary(store)["decisions"] == 3


def test_pruning_leaves_nothing_of_a_call_that_was_set_aside(store, tmp_path):
    with tl.live(["a"], "uniform-ts", store=store) as agent, learning(store):
        add_event(store, "record", '{"arm": "carol@example.org", "rewards": 1}')
        agent.record("a", 1)
        assert "carol" in summary(store)["warnings"][0]
        agent.prune(LATER)
        assert b"carol" not in all_of(store, tmp_path)
        assert counts(agent.rebuilt()) == [[1, 0]]


def test_pruning_by_a_number_places_decisions_with_no_time_or_is_refused(tmp_path):
    store, user = str(tmp_path / "shop.db"), uuid.UUID(int=7)
    with tl.live(["a"], "uniform-ts", store=store) as agent, learning(store):
        agent.reward(str(agent.choose(user=user).id), 1)  # both as a web framework gives them
        assert agent.log()["user"].tolist() == [str(user)]
        for number in (30, time.time() * 1000):
            with pytest.raises(tl.InputError, match="seconds since 1970"):
                agent.prune(number)
        assert [agent.prune(time.time() + gap) for gap in (-3600, 3600)] == [0, 1]
        agent.reward([agent.choose(time=5), agent.choose()], [1, 1])
        with pytest.warns(UserWarning, match="no time stay"):
            assert agent.prune(6) == 1


def test_a_live_agent_forgets_too(tmp_path):
    agent = tl.live(["a", "b"], "uniform-ts")
    agent.reward(agent.choose(user="ann@example.org"), 1)
    agent.choose_many(2, user=["ann@example.org", "bo"])
    assert agent.forget("ann@example.org") == 2
    agent.save(tmp_path / "agent")
    assert b"example.org" not in (tmp_path / "agent").read_bytes()
    assert agent.expire() == 1


def test_other_forms_of_a_postgresql_address_are_understood(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tl.live(["a"], "uniform-ts", store=(url := server.database())).close()
    name, port = url.rpartition("/")[2], server.port
    for store in (
        f"host=127.0.0.1 port={port} dbname={name} user=shop password={PASSWORD}",
        f"password = '{PASSWORD}' hostaddr=127.0.0.1 port={port} dbname={name} user=shop",
        f"jdbc:postgresql://127.0.0.1:{port}/{name}?password={PASSWORD}&user=shop",
    ):
        with tl.StoredAgent(store) as agent:
            assert agent.arms == ["a"]
            assert PASSWORD not in repr([agent, tl.status(store).settings])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "store",
    [
        "Server=db;Database=shop;Uid=me;Pwd=s3cret;",
        "Host=db;Username=me;Password=s3cret",
        "host=db pasword=s3cret",
        "host=db password='s3cret",
        "jdbc:mysql://db/shop?password=s3cret",
        "$DATABASE_URL",
        "${DATA}/shop.db",
        "%DATABASE_URL%",
        "redis://:s3cret@db",
        "me:s3cret@db/shop",
        "postgresql://me:s3cret@x@db:port/shop",
    ],
)
def test_any_other_address_is_refused_without_its_password(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for call in (lambda store: tl.live(["a"], store=store), tl.status, tl.analyze):
        with pytest.raises(tl.InputError) as error:
            call(store)
        assert "s3cret" not in str(error.value)
    assert not list(tmp_path.iterdir())


def test_a_password_is_left_out_wherever_it_stands():
    for url in ("postgresql://u:p%40ss@h/db", "postgresql://u@h/db?password=p"):
        assert without_password(url) == "postgresql://u@h/db"
    assert without_password(r"host=h password='a \' b' user=u") == "host=h user=u"
    assert not any(map(is_url, ["user=5/part.parquet", "C:/logs/a@b.csv", "a=1 b.csv", "log.csv"]))


def test_the_learner_takes_no_password_on_its_command_line(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(sys, "argv", ["", "learn", f"host={tmp_path} password=s3cret"])
    with pytest.raises(SystemExit):
        main()
    assert "PGPASSWORD" in capsys.readouterr().err
