"""Nothing stops learning, and it takes little room."""

import datetime
import json
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import thompsonlab as tl
from tests.serving.store.helpers import add_event, counts, learning, query, summary, wait_until
from thompsonlab.cli.main import main
from thompsonlab.serving.store import launching, publishing, worker
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.history import read_log
from thompsonlab.serving.store.learner import StoreLearner
from thompsonlab.serving.store.lease import Lease


@pytest.fixture
def path(tmp_path):
    tl.live(["a", "b"], "uniform-ts", store=(store := str(tmp_path / "shop.db"))).close()
    return store


def test_an_event_that_fails_is_set_aside_and_counted(path, monkeypatch):
    def exported(parts, real=publishing.exported):
        if "poison" in parts.state.schema.slots:
            raise RuntimeError("no policy")
        return real(parts)

    monkeypatch.setattr(publishing, "exported", exported)
    for kind, details in {
        "record": "not JSON",
        "a later version's": "{}",
        "advance": "[" * 100_000,
        "add": '{"arms": ["poison"], "columns": {}, "only_new": false}',
    }.items():
        add_event(path, kind, details)
        add_event(path, "record", '{"arm": "a", "rewards": 1}')
    tl.learn(path, once=True)
    found = summary(path)
    assert (found["set_aside"], found["unlearned"], found["learning"]) == (4, 0, False)
    assert "no policy" in found["warnings"][0]
    with tl.StoredAgent(path) as agent:
        assert counts(agent) == counts(agent.rebuilt()) == [[4, 0], [0, 0]]


def test_an_agent_that_cannot_learn_is_told_of_and_holds_up_no_other(path, capsys):
    query(path, "UPDATE thompsonlab_states SET data = x'00' WHERE kind = 'snapshot'")
    add_event(path, "record", '{"arm": "a", "rewards": 1}')
    with tl.live(["a"], "uniform-ts", store=path, name="other") as other, learning(path):
        other.record("a", 1)
        assert counts(other) == [[1, 0]]
        assert "damaged" in wait_until(lambda: summary(path)["warnings"])[0]


def test_stalled_learning_warns_workers_and_fails_status(path, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["", "status", path, "--out", str(tmp_path / "status")])
    monkeypatch.setattr("thompsonlab.reports.result.Result.save", lambda *_: None)
    monkeypatch.setattr(worker, "launch", lambda *_: None)
    add_event(path, "record", '{"arm": "a", "rewards": 1}', made=time.time() - 3600)
    with tl.StoredAgent(path) as agent:
        agent._worker.poll()
        with pytest.warns(UserWarning, match="waited over a minute"):
            agent.choose()
    for code in (1, None):
        with pytest.raises(SystemExit) as stopped:
            main()
        assert stopped.value.code == code
        tl.learn(path, once=True)


def test_the_thread_outlives_a_lack_of_file_descriptors(path, monkeypatch):
    tries = []

    def failing(*arguments, **options):
        tries.append(threading.current_thread())
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(launching.subprocess, "Popen", failing)
    with tl.StoredAgent(path) as agent:
        agent.reward(agent.choose(eligible="a"), 1)
        wait_until(lambda: len([each for each in tries if each.daemon]) > 2)
        wait_until(lambda: tl.learn(path, once=True) or agent._worker.published)


def test_a_worker_replaces_its_own_learner_that_stands_still(path, monkeypatch):
    monkeypatch.setattr(launching, "MODULE", "json.tool")  # which only waits for its input to end
    add_event(path, "record", '{"arm": "a", "rewards": 1}')
    with tl.StoredAgent(path) as agent:
        agent._worker.poll()
        first = agent._worker._learner
        monkeypatch.setattr(launching, "FIRST_SECONDS", 0)
        query(path, "UPDATE thompsonlab_learners SET lease = 0")
        agent._worker.poll()
        second = agent._worker._learner
        assert query(path, "SELECT token FROM thompsonlab_learners") == [(second.lease.token,)]
        assert second.lease.token != first.lease.token
    for learner in (first, second):
        learner.process.wait()


@pytest.mark.parametrize("dates", [True, False])
def test_status_goes_by_the_times_that_were_given(path, dates, monkeypatch):
    monkeypatch.setattr(publishing, "NOTE_SECONDS", -1)
    monkeypatch.setattr(publishing, "NOTE_SHARE", -1)
    days = [datetime.datetime(2020, 1, day) if dates else day for day in (1, 11, 21)]
    with tl.StoredAgent(path) as agent, learning(path):
        for day in days:
            agent.reward(agent.choose(time=day), 1)
            agent.sync()
        agent.prune(days[1])
    found = (status := tl.status(path)).agents["default"]
    times = [1577836800 + 864000 * step for step in range(3)] if dates else days
    assert found.traffic["time"].tolist() == times[1:]
    assert found.beliefs["time"].unique().tolist() == times
    assert ("2020-01-11" if dates else "time 11") in status.finding()[0]


def test_a_learner_leaves_when_idle_and_never_learns_beside_another(path):
    add_event(path, "record", '{"arm": "a", "rewards": 1}')
    with Database(path) as database:
        lease = Lease(database, "", "another")
        assert lease.claim()
        database.run("UPDATE thompsonlab_learners SET lease = 1e12")
        tl.learn(path, once=True)
        assert summary(path)["unlearned"] == 1
        lease.release()
    with StoreLearner(Database(path)) as learner:
        learner.serve(threading.Event(), idle=0.3)
    assert query(path, "SELECT batch FROM thompsonlab_states WHERE kind = 'snapshot'") == [(1,)]


def test_snapshots_are_spaced_by_their_cost(path, monkeypatch):
    """On a clock by which each takes 3 s, and nothing else any time."""
    clock, taken = SimpleNamespace(now=0.0, time=time.time), []
    clock.monotonic = lambda: clock.now

    def saved(parts, real=publishing.saved):
        clock.now += 3
        taken.append(clock.now)
        return real(parts)

    monkeypatch.setattr(publishing, "time", clock)
    monkeypatch.setattr(publishing, "saved", saved)
    with StoreLearner(Database(path)) as learner:
        for _ in range(30):
            add_event(path, "record", '{"arm": "a", "rewards": 1}')
            clock.now += 5
            learner.round()
    assert len(taken) > 1
    assert (3 / np.diff(taken) < 0.1).all()


def test_a_decision_among_many_arms_is_small_and_comes_back_whole(tmp_path):
    arms, rng = [f"item-{number}" for number in range(1000)], np.random.default_rng(0)
    users, some = rng.normal(size=(2, 50)), rng.permutation(arms)[:500].tolist()
    with pytest.warns(UserWarning, match="ignores the context"):
        agent = tl.live(arms, "uniform-ts", context=50, store=(store := tmp_path / "shop.db"))
    with agent, learning(store):
        agent.reward([agent.choose(users[0]), agent.choose(users[1], eligible=some)], [1, 0])
        log = agent.log()
    assert (
        max(len(repr(tuple(row))) for row in query(store, "SELECT * FROM thompsonlab_decisions"))
        < 1000
    )
    assert [set(json.loads(each)) for each in log["eligible"]] == [set(arms), set(some)]
    assert (log.filter(like="context").to_numpy() == users).all()


def test_features_stay_with_their_arms_in_a_long_list(tmp_path):
    store, some = tmp_path / "shop.db", list(range(19, 4, -1))
    with tl.live(np.arange(20.0)[:, None], store=store) as agent:
        agent.choose(eligible=some, features=[[arm / 2] for arm in some])
    with Database(store) as database:
        (features,) = read_log(database, 1)["features"]
    assert json.loads(features) == {str(arm): [arm / 2] for arm in some}
