"""However workers are started, one learner learns all, with no setting, and then leaves."""

import json
import os
import socket
import subprocess
import sys
import sysconfig
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.serving.store.helpers import counts, give_up, held, learners, program, query, wait_until

pytestmark = pytest.mark.thorough

ROOT = Path(__file__).parents[3]


def all_is_learned(store):
    return not any(agent["unlearned"] for agent in tl.status(store).summary()["agents"].values())


def test_workers_that_end_at_once_are_learned_from_by_one_learner(tmp_path):
    store, names = str(tmp_path / "shop.db"), "uvwxyz"
    for name in names:
        tl.live(["a"], "uniform-ts", store=store, name=name).close()
    code = f"""import os, sys, thompsonlab as tl
for name in {names!r}:
    agent = tl.StoredAgent({store!r}, name)
    for _ in range(5):
        agent.reward(agent.choose(), 1)
os._exit(0) if sys.argv[1] == "abruptly" else agent.close()"""
    for how in ("abruptly", "in order"):
        subprocess.run([sys.executable, "-c", code, how], check=True, cwd=tmp_path)
        assert len(query(store, "SELECT token FROM thompsonlab_learners")) <= 1
    wait_until(lambda: all_is_learned(store) and not learners(tmp_path))
    for name in names:
        with tl.StoredAgent(store, name) as agent:
            assert counts(agent) == [[10, 0]]


def test_the_learner_as_a_command(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, "-m", "thompsonlab", "learn"]
    agent = tl.live(["a"], "uniform-ts", store=(store := server.database()))
    with agent, subprocess.Popen(command, env=os.environ | {"THOMPSONLAB_STORE": store}) as learner:
        try:
            token = wait_until(lambda: query(store, "SELECT token FROM thompsonlab_learners"))
            agent.record("a", 1)
            assert counts(agent) == [[1, 0]]
            assert query(store, "SELECT token FROM thompsonlab_learners") == token
            assert learner.poll() is None
        finally:
            learner.terminate()


def gunicorn(descriptor, preloads):
    options = ["--preload"] * preloads
    command = [sys.executable, "-m", "gunicorn", "--workers", "3", "--timeout", "240", *options]
    return [*command, "--pythonpath", ROOT / "examples", "--bind", f"fd://{descriptor}", "shop:app"]


def uwsgi(descriptor, preloads):
    """Debian's build embeds Debian's Python, and by default it runs no threads between requests."""
    own = f"uwsgi_python{sysconfig.get_config_var('py_version_nodot')}"
    if not Path(program("uwsgi_python3")).with_name(own).exists():
        give_up("uWSGI is built for another version of Python")
    paths = ROOT / "examples", ROOT, sysconfig.get_path("purelib")
    command = [own, "--master", "--processes", "3", "--die-on-term", "--need-app"]
    command += ["--lazy-apps"] * (not preloads)
    command += [f"--pythonpath={path}" for path in paths]
    return [*command, "--disable-logging", "--http-socket", f"fd://{descriptor}", "-w", "shop:app"]


@pytest.mark.parametrize(
    ("web_server", "preloads", "database"),
    [
        (gunicorn, True, "sqlite"),
        (gunicorn, False, "postgresql"),
        (uwsgi, True, "postgresql"),
        (uwsgi, False, "sqlite"),
    ],
)
def test_the_example_behind_a_web_server(web_server, preloads, database, tmp_path, request):
    store = str(tmp_path / "shop.db")
    if database == "postgresql":
        store = request.getfixturevalue("server").database()
    if not preloads:  # or each worker would load JAX to make it
        tl.live(["red", "green", "blue"], store=store, name="button").close()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with socket.create_server(("127.0.0.1", 0)) as listener, (tmp_path / "log").open("w") as log:

        def ask(path, data=None):
            address = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            try:
                return [json.load(opener.open(address, data, timeout=240))]
            except urllib.error.HTTPError as error:
                if error.code != 503:  # which asks for another try
                    raise

        def visit(user):
            (decision,) = ask(f"/choose?user={user}")
            paid = int(decision["arm"] == "green")
            wait_until(lambda: ask(f"/reward?id={decision['id']}&reward={paid}", b""))
            return decision

        given = {"env": os.environ | {"SHOP_STORE": store, "HOME": str(tmp_path)}, "cwd": tmp_path}
        command = web_server(listener.fileno(), preloads)
        web = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=log, **given)
        try:
            with ThreadPoolExecutor(6) as pool:
                seen = list(pool.map(visit, range(120)))
                wait_until(lambda: all_is_learned(store))

                def workers_have_learned():
                    seen.extend(pool.map(visit, range(len(seen), len(seen) + 30)))
                    several = len({decision["worker"] for decision in seen}) > 1
                    return several and {decision["arm"] for decision in seen[-30:]} == {"green"}

                wait_until(workers_have_learned)
        finally:
            web.terminate()
            web.wait()
    assert "Segmentation" not in (tmp_path / "log").read_text()
    wait_until(lambda: not learners(tmp_path))
    with tl.StoredAgent(store) as agent:
        green = sum(decision["arm"] == "green" for decision in seen)
        assert np.sum(held(agent), 0) == pytest.approx([len(seen), len(seen), green])
        assert pd.DataFrame(seen)["id"].nunique() == len(seen)
    assert len(query(store, "SELECT * FROM thompsonlab_users")) == len(seen)


def test_making_a_named_agent_leaves_no_jax_in_uwsgi(tmp_path):
    code = """import sys, types, thompsonlab as tl
sys.modules["uwsgi"] = types.ModuleType("uwsgi")
assert tl.live(["a"], "uniform-ts", store="shop.db").choose().arm == "a"
assert not {"jax", "duckdb"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
