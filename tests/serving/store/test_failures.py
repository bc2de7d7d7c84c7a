"""Kills, restarts and failing writes under load, and real workers behind a web server."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import thompsonlab as tl

pytestmark = pytest.mark.thorough


def beta_counts(agent):
    belief = agent.export()._frozen.belief
    return (np.hstack([belief.alpha, belief.beta]) - 1).tolist()


def wait_for_rewards(path, count):
    size, deadline = path.stat().st_size if path.exists() else 0, time.monotonic() + 120
    while not path.exists() or path.stat().st_size < size + 10 * count:
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_every_acknowledged_reward_is_there_once(store, request, tmp_path):
    tl.live(["a", "b", "c"], store=store).close()
    driver = [sys.executable, Path(__file__).with_name("load.py"), store, tmp_path, "100"]
    with subprocess.Popen(driver) as load:
        wait_for_rewards(tmp_path / "acknowledged", 300)
        if store.startswith("postgresql"):
            (server := request.getfixturevalue("server")).stop()
            time.sleep(1)
            server.start()
    assert load.returncode == 0
    issued = pd.read_csv(tmp_path / "issued", sep=r"\s+", names=["id", "arm"], index_col="id")
    acknowledged = set(np.loadtxt(tmp_path / "acknowledged", int))
    with tl.StoredAgent(store) as agent:
        log = agent.log().set_index("decision")
        assert issued.index.is_unique
        assert len(acknowledged) > 200
        assert acknowledged <= set(log.index)
        assert log["arm"].tolist() == issued["arm"][log.index].tolist()
        assert (log["reward"] == (log.index % 3 == 0)).all()
        logged = pd.crosstab(log["arm"], log["reward"]).reindex(list("abc"), fill_value=0)
        assert (
            beta_counts(agent) == beta_counts(agent.rebuilt()) == logged[[1, 0]].to_numpy().tolist()
        )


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
        time.sleep(0.5)
        agent.reward(decisions, [1, 1, 0, 1])
        assert beta_counts(agent) == beta_counts(agent.rebuilt()) == [[3, 1]]


def test_learning_passes_on_when_the_learner_dies(tmp_path):
    with (
        tl.live(["a"], store=tmp_path / "shop.db") as one,
        tl.StoredAgent(tmp_path / "shop.db") as other,
    ):
        for paid in (1, 2):
            one.reward(other.choose(), 1)
            assert beta_counts(one) == beta_counts(other) == [[paid, 0]]
            (learner,) = filter(None, [each._worker._learner for each in (one, other)])
            learner.kill()


def test_the_example_under_gunicorn(tmp_path):
    store, examples = str(tmp_path / "shop.db"), Path(__file__).parents[3] / "examples"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--workers", "4", "--preload", "shop:app"]
        command += ["--bind", f"fd://{listener.fileno()}", "--chdir", examples]
        given = {"env": os.environ | {"SHOP_STORE": store, "HOME": str(tmp_path)}}
        web = subprocess.Popen(command, pass_fds=[listener.fileno()], **given)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(path, data=None):
            address = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            return json.load(opener.open(address, data, timeout=120))

        def visit(user):
            decision = ask(f"/choose?user={user}")
            ask(f"/reward?id={decision['id']}&reward={int(decision['arm'] == 'green')}", b"")
            return decision

        try:
            with ThreadPoolExecutor(8) as pool:
                early = pd.DataFrame(pool.map(visit, np.arange(400) // 2))
                with tl.StoredAgent(store) as agent:
                    assert np.sum(beta_counts(agent)) == 400
                    time.sleep(2)
                    again, late = (
                        pd.DataFrame(pool.map(visit, range(n, n + 200))) for n in (0, 200)
                    )
        finally:
            web.terminate()
            web.wait()
    assert early["worker"].nunique() > 1
    assert early["arm"][::2].tolist() == early["arm"][1::2].tolist() == again["arm"].tolist()
    assert (late["arm"] == "green").mean() > 0.95
