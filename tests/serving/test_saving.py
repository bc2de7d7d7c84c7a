import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from tests.serving.decisions import choices
from thompsonlab.agents.greedy import Random
from thompsonlab.commands.live import live
from thompsonlab.errors import InputError
from thompsonlab.registry.components import COMPONENTS, RENAMED_FIELDS
from thompsonlab.serving.agent import LiveAgent
from thompsonlab.serving.files import archive
from thompsonlab.serving.files.saving import named_state

STORED = Path(__file__).parents[1] / "format_1"
USERS = np.random.default_rng(0).normal(size=(200, 1))


def serve(agent, first, last):
    """Decisions whose rewards come two late, while arms come and go and the clock runs."""
    made = []
    for number in range(first, last):
        made.append(agent.choose(USERS[number], time=number))
        if number >= 2:
            agent.reward(next(iter(agent._decisions.waiting)), number % 3 == 0)
        if number == 16:
            agent.retire("a")
            agent.add("a")
    return made


@pytest.mark.parametrize(("name", "half_life"), [("laplace-ts-stream", None), ("pg-ts-stream", 40)])
def test_a_reloaded_agent_decides_as_one_never_stopped(name, half_life, tmp_path):
    agent = live(["a", 2], name, context=1, half_life=half_life, seed=3)
    serve(agent, 0, 12)
    agent.save(tmp_path / "agent")
    reloaded = LiveAgent.load(tmp_path / "agent")
    assert choices(serve(reloaded, 12, 30)) == choices(serve(agent, 12, 30))
    assert reloaded.log().iloc[:, 1:].equals(agent.log().iloc[:, 1:])  # all but the ids
    other = live(["a", 2], name, context=1, half_life=half_life, seed=4)
    serve(other, 0, 30)
    assert not other.log().iloc[:, 1:].equals(agent.log().iloc[:, 1:])


@pytest.fixture
def saved(tmp_path):
    agent = live(["a", "b"], "uniform-ts", half_life=5)
    agent.record(["a", "b"], [9, 1], 10, time=0)
    agent.save(tmp_path / "mine.agent")
    return tmp_path / "mine.agent"


def rewrite(path, change):
    _, body, arrays = archive.opened("live agent", path.read_bytes(), path)
    change(body, arrays)
    path.write_bytes(archive.archived("live agent", body, arrays))


def test_any_damage_is_refused_by_name(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for at in rng.integers(len(whole), size=100)
    ]
    for damaged in (b"", b"a,b\n1,2\n", whole[: len(whole) // 2], whole[:-1], *flipped):
        saved.write_bytes(damaged)
        with pytest.raises(InputError, match=r"mine\.agent is damaged"):
            LiveAgent.load(saved)
    with pytest.raises(InputError, match="no file"):
        LiveAgent.load(saved.parent)


def test_a_newer_file_is_refused_by_name(saved, monkeypatch):
    with monkeypatch.context() as patch:
        agent = LiveAgent.load(saved)
        patch.setitem(archive.FORMATS, "live agent", 4)
        agent.save(saved)
    with pytest.raises(InputError, match=r"mine\.agent has format 4.*upgrade"):
        LiveAgent.load(saved)


@pytest.mark.parametrize("kind", ["FutureAgent", "pathlib.Path", "TextEncoder"])
def test_a_file_can_name_only_the_package_components(saved, kind):
    rewrite(saved, lambda body, _: body["agent"].update(kind=kind))
    with pytest.raises(InputError, match=r"mine\.agent.*unknown here"):
        LiveAgent.load(saved)


def test_an_older_file_takes_new_defaults_and_a_new_layout(saved):
    def older(body, arrays):
        del body["agent"]["fields"]["scale"]
        arrays["state.tallies"] = arrays.pop("state.counts.trials")

    before = LiveAgent.load(saved).beliefs()
    rewrite(saved, older)
    np.testing.assert_allclose(LiveAgent.load(saved).beliefs(), before, atol=0.05)
    rewrite(saved, lambda _, arrays: arrays.pop("ledger"))
    with pytest.raises(InputError, match="does not fit"):
        LiveAgent.load(saved)


class Leftmost(Random):
    def probabilities(self, key, state, arms, draws):
        return jnp.eye(len(arms.available))[arms.available.argmax()], state


def test_an_agent_of_the_user_must_be_given_again(tmp_path):
    LiveAgent(Leftmost(), ["a", "b"]).save(tmp_path / "agent")
    with pytest.raises(InputError, match="pass it as agent"):
        LiveAgent.load(tmp_path / "agent")
    assert LiveAgent.load(tmp_path / "agent", agent=Leftmost()).choose().arm == "a"


def test_what_saved_files_name_still_exists():
    """If this fails, files in use no longer load: raise the format, and translate the old one."""
    pinned = json.loads((STORED / "live-agent.json").read_text())
    for name, fields in pinned["components"].items():
        kind, renamed = COMPONENTS[name], RENAMED_FIELDS.get(name, {})
        present = {renamed.get(field, field) for field in fields}
        assert present <= set(getattr(kind, "_fields", None) or kind.__dataclass_fields__)
    for name, layout in pinned["states"].items():
        assert state_layout(name) == layout, name


def test_a_file_of_the_first_format_still_opens():
    agent = LiveAgent.load(STORED / "live-agent.safetensors")  # 80 and 10 clicks in 100 on phones
    assert agent.beliefs({"device": "phone"})["mean"].to_dict() == pytest.approx(
        {"a": 0.8, 7: 0.1}, abs=0.02
    )
    agent.reward(1, 0)
    assert agent.log()[["reward", "position"]].to_numpy().tolist() == [[1, 1], [0, 2]]


@pytest.mark.parametrize("name", ["real", "forgetting"])
def test_a_released_agent_keeps_its_model_and_its_decisions(name):
    """Release 652003c wrote these files, and went on from them as their JSON records."""
    folder = Path(__file__).with_name("released")
    agent, then = (
        LiveAgent.load(folder / f"{name}.agent"),
        json.loads((folder / "next.json").read_text())[name],
    )
    np.testing.assert_allclose(agent.beliefs([0.5])["mean"], then["means"], rtol=1e-3)
    assert [each.arm for each in serve(agent, 12, 30)] == then["arms"]


@pytest.mark.filterwarnings("ignore:A context")
@pytest.mark.parametrize("name", ["default", "scaled"])
def test_a_file_of_the_second_format_still_opens(name):
    """Each was told 200 orders near 150 for "a" and near 100 for "b", and a category unknown."""
    agent = LiveAgent.load(STORED.with_name("format_2") / f"live-{name}.safetensors")
    beliefs = agent.beliefs({"age": 40, "device": "phone"})
    assert beliefs["mean"].to_dict() == pytest.approx({"a": 150, "b": 100}, abs=5)
    assert "declared categories" in beliefs.attrs["warnings"][0]
    agent.reward(0, 120)
    assert agent.log()["reward"].tolist() == [120]


def state_layout(name):
    """The arrays of an agent that keeps no feedback, and so cannot be made again from it."""
    outcome = "real" if "noise" in name else "binary"
    options = {"outcome": outcome, "horizon": 1000, "autoscale": False}
    learner = live(np.zeros((3, 1)), name, **options)._state.learner
    return {path: list(leaf.shape) for path, leaf in named_state(learner.state).items()}


# Saves for ever, each time at a later clock, and says which time it has begun and finished.
SAVER = """
import itertools, os, sys
from thompsonlab.serving.agent import LiveAgent

while start := sys.stdin.readline():
    if child := os.fork():  # before JAX has started, which spares each child the imports
        os.waitpid(child, 0)
        print("dead", flush=True)
        continue
    agent = LiveAgent.load(sys.argv[1])
    agent.save(sys.argv[1])
    print(os.getpid(), flush=True)
    for moment in itertools.count(int(start)):
        agent.advance(moment)
        agent.save(sys.argv[1])
        print(moment, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and SIGKILL")
@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_a_kill_during_a_save_never_loses_the_previous_state(kills, tmp_path):
    """Only a kill that leaves a scratch folder behind, and so fell inside a write, is counted."""
    rng, path = np.random.default_rng(0), tmp_path / "agent"
    agent = LiveAgent(Random(), rng.normal(size=(500, 1000)))  # 4 MB, so that writing takes a while
    agent.advance(0)
    agent.save(path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", SAVER, path], **pipes) as saver:
        inside = now = 0
        while inside < kills:
            print(now + 1, file=saver.stdin)
            child = int(saver.stdout.readline())
            time.sleep(rng.uniform(0, 0.05))
            while not list(tmp_path.glob(".writing-*")):
                time.sleep(1e-4)
            time.sleep(rng.uniform(0, 0.003))
            os.kill(child, signal.SIGKILL)
            finished = max([now, *map(int, iter(saver.stdout.readline, "dead\n"))])
            loaded = LiveAgent.load(path)._state
            now = int(loaded.clock.now)
            assert now in (finished, finished + 1)
            assert (loaded.arm_slots.descriptions == agent._state.arm_slots.descriptions).all()
            for scratch in tmp_path.glob(".writing-*"):
                shutil.rmtree(scratch)
                inside += 1
