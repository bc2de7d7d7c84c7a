import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from thompsonlab.agents.greedy import Random
from thompsonlab.commands.compare import compare
from thompsonlab.errors import InputError
from thompsonlab.evaluation.simulation import pools
from thompsonlab.evaluation.simulation.blocks import Job

SETTINGS = {"runs": 8, "horizon": 150}
AGENTS = ["linear-ts", "random"]


def dying(marker=None):
    """A plain agent that kills its worker: every time, or only while the marker is absent."""
    parent = os.getpid()

    class Dying:
        def __init__(self, spec, rng):
            self.rng, self.arms = rng, spec.arms
            if os.getpid() != parent and not (marker and marker.exists()):
                if marker:
                    marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        def act(self, arms):
            return self.rng.integers(self.arms)

        def update(self, feedback):
            pass

    return Dying


@pytest.fixture(scope="module")
def here():
    agents = {**dict.fromkeys(AGENTS, {}), "dying": dying()}  # noqa: RUF024
    return compare("logistic", agents=agents, **SETTINGS).curves.regret


def assert_same(result, here):
    xr.testing.assert_equal(result.curves.regret, here.sel(agent=list(result.agents)))


@pytest.mark.thorough
def test_two_workers_give_the_same_regrets_though_one_is_killed(here, tmp_path):
    agents = {"dying": dying(tmp_path / "died"), "linear-ts": {}}
    result = compare("logistic", agents=agents, workers=2, **SETTINGS)
    assert (tmp_path / "died").exists()
    assert not result.failures
    assert_same(result, here)


@pytest.mark.slow
def test_an_agent_that_kills_every_worker_is_reported_and_the_others_finish(here):
    result = compare("logistic", agents={"dying": dying(), "random": {}}, workers=2, **SETTINGS)
    assert list(result.failures) == ["dying"]
    assert_same(result, here)


@pytest.mark.thorough
def test_a_dask_cluster_gives_the_same_regrets_though_a_worker_is_killed(here, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    agents = {"dying": dying(tmp_path / "died"), "linear-ts": {}}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        result = compare("logistic", agents=agents, scheduler=cluster.scheduler_address, **SETTINGS)
        with distributed.Client(cluster) as client:
            assert_same(compare("logistic", agents=["random"], scheduler=client, **SETTINGS), here)
            assert client.status == "running"
    assert (tmp_path / "died").exists()
    assert not result.failures
    assert_same(result, here)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 1)
    with socket.socket() as ours:  # bound, so that the port is nobody else's, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            compare("logistic", scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


@pytest.fixture
def played(monkeypatch):
    """The first run of each block that is played from now on."""
    firsts, play = [], Job.play
    monkeypatch.setattr(
        Job, "play", lambda job, first, *rest: firsts.append(first) or play(job, first, *rest)
    )
    return firsts


KILLED = """
import os, signal, sys
from thompsonlab.cli.main import main
from thompsonlab.evaluation.simulation import runner

def write_and_die(path, block, write=runner.write_block):
    write(path, block)
    os.kill(os.getpid(), signal.SIGKILL)

runner.write_block = write_and_die
main()
"""


@pytest.mark.thorough
def test_a_killed_command_goes_on_from_its_finished_blocks(here, played, tmp_path):
    flags = f"compare logistic --agents {','.join(AGENTS)} --runs 8 --horizon 150 --out".split()
    killed = subprocess.run([sys.executable, "-c", KILLED, *flags, tmp_path], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert_same(compare("logistic", agents=AGENTS, out=tmp_path, **SETTINGS), here)
    assert len(played) == 3


def test_changed_settings_data_or_code_never_reuse_a_block(played, tmp_path):
    table = pd.DataFrame({"x": np.arange(30.0), "y": np.arange(30) % 2})

    def blocks_played(**changes):
        played.clear()
        arguments = {"data": table, "reward": "y", "agents": ["random"], "out": tmp_path}
        compare("table", **arguments | SETTINGS | changes)
        return len(played)

    class Mine(Random):
        pass

    assert [blocks_played(), blocks_played()] == [2, 0]
    next((tmp_path / "blocks").iterdir()).write_bytes(b"damaged")
    assert blocks_played() == 1
    assert blocks_played(data=table.assign(y=table.y[::-1].values)) == 2
    assert blocks_played(seed=1) == 2
    assert len(list((tmp_path / "blocks").iterdir())) == 2
    assert [blocks_played(agents={"mine": Mine()}) for _ in range(2)] == [2, 2]
