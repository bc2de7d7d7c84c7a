"""Kills, restarts and failing writes under load."""

import contextlib
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import thompsonlab as tl
from tests.serving.store.helpers import (
    add_event,
    assert_same,
    counts,
    held,
    learners,
    locked,
    query,
    summary,
    wait_until,
)
from thompsonlab.serving.learning.observed import ObservedState

pytestmark = pytest.mark.thorough


def watched(agent):
    """It is rebuilt, and with it come the calls that each decision went through."""
    calls = {}

    def noting(name, real):
        def method(state, entries, *rewards):
            for entry in entries:
                calls.setdefault(entry.id, []).append(name)
            return real(state, entries, *rewards)

        return method

    with pytest.MonkeyPatch.context() as patch:
        for name in ("opened", "rewarded"):
            patch.setattr(ObservedState, name, noting(name, getattr(ObservedState, name)))
        return agent.rebuilt(), calls


@pytest.mark.parametrize("name", ["uniform-ts", None])
def test_a_soak_learns_every_acknowledged_reward_once(store, name, request, tmp_path):
    """Workers and learners are killed, locks held and the server restarted, amid bad calls."""
    tl.live(["a", "b", "c"], name, store=store).close()
    rng, acknowledged = np.random.default_rng(0), tmp_path / "acknowledged"
    driver = [sys.executable, Path(__file__).with_name("load.py"), store, tmp_path]

    def more_rewards():
        size = acknowledged.stat().st_size if acknowledged.exists() else 0
        wait_until(lambda: acknowledged.exists() and acknowledged.stat().st_size > size + 17 * 30)

    with subprocess.Popen(driver, cwd=tmp_path, stdin=subprocess.PIPE, bufsize=0) as load:
        for trouble in rng.permutation(
            ["worker"] * 12 + ["lock", "server", "event"] * 2 + ["learner"]
        ):
            more_rewards()
            if trouble == "worker":
                load.stdin.write(b"%d\n" % rng.integers(4))
            elif trouble == "lock":
                with locked(store):
                    time.sleep(0.5)
            elif trouble == "server" and store.startswith("postgresql"):
                (server := request.getfixturevalue("server")).stop()
                server.start()
            elif trouble == "event":
                add_event(store, "record", '{"arm": "a", "rewards": [1, 2, 3]}')
            elif trouble == "learner":
                wait_until(lambda: query(store, "SELECT published FROM thompsonlab_agents")[0][0])
                for learner in wait_until(lambda: learners(tmp_path)):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        learner.kill()
        more_rewards()
    assert load.returncode == 0
    issued = pd.read_csv(tmp_path / "issued", sep=r"\s+", names=["id", "arm"], index_col="id")
    with tl.StoredAgent(store) as agent:
        log = agent.log().set_index("decision")
        assert issued.index.is_unique
        assert set(np.loadtxt(acknowledged, int)) <= set(log.index)
        assert log["arm"].tolist() == issued["arm"][log.index].tolist()
        assert (log["reward"] == (log.index % 3 == 0)).all()
        logged = pd.crosstab(log["arm"], log["reward"]).reindex(list("abc"), fill_value=0)
        if name:
            assert counts(agent) == counts(agent.rebuilt()) == logged[[1, 0]].to_numpy().tolist()
        else:
            rebuilt, calls = watched(agent)
            made = [number for (number,) in query(store, "SELECT id FROM thompsonlab_decisions")]
            assert calls == {each: ["opened"] + ["rewarded"] * (each in log.index) for each in made}
            assert_same(agent, rebuilt)
    assert summary(store)["set_aside"] == 2


@contextlib.contextmanager
def full_disk(pid, user):
    """No file of this process or its children may grow, or be written past its first byte."""
    family = [pid, *(child.pid for child in psutil.Process(pid).children() if user != "self")]

    def limit(size):
        for each in family:
            if user == "self":
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            else:
                wanted = ["prlimit", f"--pid={each}", f"--fsize={size}:"]
                subprocess.run(wanted, user=user, capture_output=True)

    limit(1)
    try:
        yield
    finally:
        limit(resource.RLIM_INFINITY)


@pytest.mark.filterwarnings("ignore:The store")
def test_a_full_disk_refuses_rewards_and_loses_nothing(store, request):
    server = request.getfixturevalue("server") if store.startswith("postgresql") else None
    with tl.live(["a"], store=store) as agent:
        decisions = agent.choose_many(3)
        with full_disk(*((server.pid, server.user) if server else (os.getpid(), "self"))):
            with pytest.raises(tl.StoreError):
                agent.reward(decisions[0], 1)
            decisions.append(agent.choose())
        if server:
            server.stop()
            server.start()
        wait_until(lambda: agent._worker.poll() or agent._worker.outage is None)
        agent.reward(decisions, [1, 1, 0, 1])
        assert held(agent) == [[4, 4, 3]]
        assert_same(agent, agent.rebuilt())
