import datetime
import json
import pickle
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.postgres import PASSWORD
from tests.serving.store.helpers import counts, wait_until
from tests.summaries import assert_keys_are_kept
from thompsonlab.serving.store import outbox

RELEASED = Path(__file__).parents[1] / "released"
LATER = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)


def test_any_process_takes_a_reward_and_it_counts_once(store):
    with tl.live(["a", 7], "uniform-ts", store=store) as one, tl.StoredAgent(store) as other:
        first, second = one.choose(eligible=["a"]), other.choose(eligible=[7])
        assert first.id != second.id
        for _ in range(2):
            other.reward(first.id, 1)
            one.reward([second], [0])
        with pytest.raises(tl.InputError, match="counts once"):
            one.reward([one.choose(), first], [1, 0])
        assert counts(other) == counts(one.rebuilt()) == [[1, 0], [0, 1]]
        assert pickle.loads(pickle.dumps(one)).log()["arm"].tolist() == ["a", 7]


@pytest.fixture
def east_of_greenwich():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("east_of_greenwich")
def test_arms_history_late_rewards_and_pruning(store):
    with tl.live(["a", "b"], store=store) as agent:
        agent.record(pd.Series(["a", "b"]), np.array([10, 300]), trials=1000)
        agent.add(["c"])
        kept = agent.choose(eligible=["a"], user=17)
        agent.retire("a")
        assert agent.arms == ["b", "c"]
        moved = agent.choose(user="17")
        assert {agent.choose(user=17).arm for _ in range(20)} == {moved.arm}
        assert agent.expire() == 22
        agent.reward(kept, 1)
        assert agent.log()["reward"].sum() == 1
        before, waiting = agent.beliefs(), agent.choose()
        assert before["mean"]["b"] == pytest.approx(0.3, abs=0.03)
        assert agent.prune(datetime.datetime.now() - datetime.timedelta(minutes=30)) == 0
        assert agent.prune(LATER) == 22
        assert agent.log().empty
        with pytest.raises(tl.InputError, match="pruned"):
            agent.reward(moved, 1)
        agent.reward(waiting, 1)
        rebuilt, published = (each.export()._frozen.belief for each in (agent.rebuilt(), agent))
        np.testing.assert_allclose(rebuilt.mean, published.mean, rtol=1e-9)


def test_contexts_times_and_several_agents_in_one_store(tmp_path):
    store, rng = tmp_path / "shop.db", np.random.default_rng(0)
    users = pd.DataFrame({"age": rng.uniform(20, 80, 600), "device": ["phone", "desk"] * 300})
    times = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(600), unit="h")
    with tl.live(
        ["young", "old"], store=store, context=users, outcome="real", explore=0.2
    ) as agent:
        decisions = agent.choose_many(users, time=times, user=np.arange(600) % 500)
        paid = [
            1000 * ((each.arm == "old") == (age > 50))
            for each, age in zip(decisions, users["age"], strict=True)
        ]
        agent.reward(decisions, paid + rng.normal(size=600))
        assert agent.beliefs({"age": 75, "device": "phone"})["probability_best"]["old"] > 0.99
        assert agent.choose_top(2, users.iloc[0], time=times[-1])[1].propensity == 1
        assert agent.log()["repeat"].sum() == 100
        other = tl.live(["x"], store=store, name="banner")
        with pytest.raises(tl.InputError, match="no decision"):
            other.reward(decisions[0], 1)
    with pytest.raises(tl.InputError, match="give one of them as name"):
        tl.analyze(store)
    assert tl.analyze(store, name="default").arms["visitors"].sum() == 501  # in the first position
    replayed = tl.replay(store, name="default", agents=["always:old"])
    assert len(replayed.events.rewards) == 501
    assert_keys_are_kept("status", summary := tl.status(store).summary())
    summary = summary["agents"]
    assert [(own["decisions"], own["waiting"]) for own in summary.values()] == [(602, 2), (0, 0)]


def test_a_second_start_opens_the_agent_without_jax_and_refuses_other_settings(tmp_path):
    tl.live(["a", "b"], store=(store := tmp_path / "shop.db")).close()
    code = f"""import sys, thompsonlab as tl
agent = tl.live(["a", "b"], store={str(store)!r}, explore=1)
assert agent.choose().propensity == 0.5 and "jax" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
    with pytest.raises(tl.InputError, match="made with outcome=None"):
        tl.live(["a", "b"], store=store, outcome="real")
    with pytest.warns(UserWarning, match="still offers 'b'"):
        tl.live(["a"], store=store)
    with pytest.raises(tl.InputError, match="needs JAX"):
        tl.live(["a"], "ucb", store=store, name="other")
    with sqlite3.connect(store) as connection:
        connection.execute("UPDATE thompsonlab_store SET version = 3")
    with pytest.raises(tl.InputError, match="upgrade"):
        tl.StoredAgent(store)


def test_a_released_file_moves_into_a_store(tmp_path):
    old = tl.LiveAgent.load(shutil.copy(RELEASED / "real.agent", tmp_path))
    waiting, user = old.choose_many([[0.5]] * 4), [0.5]
    with tl.live(old, store=tmp_path / "shop.db") as moved:
        assert len(moved.log()) == len(old.log())
        assert moved.choose(user).id not in {*old.log()["decision"], *(each.id for each in waiting)}
        for agent in (old, moved):
            agent.reward(waiting, [1.5] * len(waiting))
        ours, theirs = (agent.beliefs(user, draws=20_000) for agent in (moved, old))
        np.testing.assert_allclose(ours, theirs, atol=0.05)


def test_while_the_store_is_away_choices_go_on_and_rewards_can_be_retried(server, monkeypatch):
    monkeypatch.setattr(outbox, "BUFFER", 3)
    with tl.live(["a", "b"], store=server.database()) as agent:
        first = agent.choose(user="u")
        server.stop()
        try:
            wait_until(lambda: agent._worker.outage)
            with pytest.warns(UserWarning, match="last beliefs|last 3") as said:
                lost, *kept = (agent.choose(user="u") for _ in range(4))
            with pytest.raises(tl.StoreError) as error:
                agent.reward(first, 1)
        finally:
            server.start()
        assert {each.arm for each in kept} == {first.arm}
        assert PASSWORD not in repr([error.value, agent, *(each.message for each in said)])
        wait_until(lambda: agent._worker.outage is None)
        agent.reward([first, *kept], [1] * 4)
        with pytest.raises(tl.StoreError, match="not in the store"):
            agent.reward(lost, 1)
        assert len(agent.log()) == 4


def test_no_password_reaches_a_result_or_the_terminal(server, tmp_path):
    with tl.live(["<b>a</b>", "b"], store=(url := server.database())) as agent:
        agent.reward(agent.choose_many(80), [0, 1] * 40)
    command = [sys.executable, "-m", "thompsonlab", "status", url]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    tl.analyze(url, out=tmp_path / "analysis")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() + bytes(path) for path in files)
    assert PASSWORD not in shown.stdout + shown.stderr
    (folder,) = (tmp_path / "thompsonlab-results").iterdir()
    assert json.loads((folder / "summary.json").read_text())["agents"]["default"]["decisions"] == 80
    assert "<b>a</b>" not in (folder / "report.html").read_text()


def test_what_is_no_store_is_refused_and_left_alone(tmp_path):
    (table := tmp_path / "log.db").write_text("arm,reward\n" * 100)
    for wrong, words in {
        table: "not an SQLite",
        tmp_path / "none.db": "no agent",
        tmp_path: "a file",
    }.items():
        with pytest.raises(tl.InputError, match=words):
            tl.StoredAgent(wrong)
    assert [path.name for path in tmp_path.iterdir()] == ["log.db"]


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["laplace-ucb", "horizon-aware", "laplace-hmc-ts"])
def test_bounds_and_chains_are_served_and_learn(name, tmp_path):
    with tl.live(["a", "b"], name, horizon=2000, store=tmp_path / "store.db") as agent:
        agent.record(["a", "b"], [10, 80], trials=100)
        assert agent.probabilities()["b"] > 0.99
        agent.record("a", 2000, trials=2000)
        assert agent.probabilities()["a"] > 0.99


def test_an_id_from_after_a_backup_is_not_issued_again(tmp_path):
    store, backup = tmp_path / "shop.db", tmp_path / "backup.db"
    tl.live(["a", 7], store=store).close()
    with sqlite3.connect(store) as source, sqlite3.connect(backup) as copy:
        source.backup(copy)
    with tl.StoredAgent(store) as agent:
        lost = agent.choose()
    with tl.StoredAgent(backup) as restored:
        assert restored.choose().id != lost.id
        with pytest.raises(tl.InputError, match="made no decision"):
            restored.reward(lost.id, 1)
