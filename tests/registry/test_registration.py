import json
import subprocess
import sys

import equinox as eqx
import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.click_logs import made_up_log
from thompsonlab.models.base import parts_of
from thompsonlab.registry.components import COMPONENTS

pytestmark = pytest.mark.usefixtures("own_names")
LOG = pd.DataFrame({"arm": ["a", "b"] * 150, "reward": [0, 1] * 150, "propensity": 0.5})


class Toy(tl.Laplace):
    """Laplace's draws, spread wider."""

    spread: float = 1.0

    def parameters(self, key, state):
        return state.mode + self.spread * (super().parameters(key, state) - state.mode)


class Counting:
    """Tries each arm five times, counting as it chooses, and then plays the better."""

    def __init__(self, spec, rng):
        self.turn, self.paid = 0, np.zeros(spec.arms)

    def act(self, arms):
        self.turn += 1
        return self.turn % 2 if self.turn <= 10 else self.paid.argmax()

    def update(self, feedback):
        assert self.turn == getattr(self, "updates", 0) + 1  # no rejected event left a trace
        self.updates = self.turn
        self.paid[feedback.arm] += feedback.rewards


@pytest.mark.everything
def test_one_registration_puts_a_sampler_in_every_command(tmp_path):
    tl.register_sampler("toy", Toy)
    assert {"toy", "toy-ts"} <= set(tl.catalogue()["name"])
    agents = {"toy-ts": {"spread": 2.0, "scale": 1.0}}
    compared = tl.compare("logistic", agents=agents, runs=2, horizon=20)
    assert compared.agents["toy-ts"].agent.sampler.spread == 2
    assert tl.audit("well-behaved", samplers=["toy"]).verdicts["toy"].errors
    tested = tl.backtest(made_up_log(), agents=agents, encoder="none", runs=2, horizon=20)
    assert tested.recommended == "toy-ts"
    assert tl.replay(LOG, agents=agents, runs=2).agents["toy-ts"].estimate.value > 0.7
    split = tl.allocate(made_up_log(1), tested.prior, agent="recommended")
    assert split.items["share"].sum() == pytest.approx(1)

    agent = tl.live(["a", "b"], "toy-ts")
    agent.save(tmp_path / "agent")
    assert tl.LiveAgent.load(tmp_path / "agent").choose().propensity == agent.choose().propensity
    del COMPONENTS["Toy"]
    with pytest.raises(tl.InputError, match=r"holds a Toy.*register it"):
        tl.LiveAgent.load(tmp_path / "agent")


def test_a_plain_class_replays_and_is_refused_live_with_the_reason():
    tl.register_agent("counting", lambda problem: Counting)
    result = tl.replay(LOG, agents=["counting"], runs=2)
    assert result.agents["counting"].estimate.value == pytest.approx(0.96, abs=0.02)
    with pytest.raises(tl.InputError, match="no propensities"):
        tl.live(["a", "b"], "counting")


def test_a_family_reaches_the_commands_that_take_one():
    tl.register_family("soft", tl.Poisson(tl.Softplus()), "count")
    compared = tl.compare("poisson", agents=["greedy"], family="soft", runs=2, horizon=20)
    live = tl.live(["a"], family="soft")._state.learner.agent
    for agent in (compared.agents["greedy"].agent, live):
        assert eqx.tree_equal(parts_of(agent, tl.Family), [tl.Poisson(tl.Softplus())])
    with pytest.raises(tl.InputError, match="not all counts"):
        tl.replay(LOG.assign(reward=0.5), family="soft")


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda: tl.register_sampler("laplace", Toy), "built-in sampler"),
        (lambda: tl.register_sampler("pg", Toy), "built-in agent called 'pg-ts'"),
        (lambda: tl.register_sampler("a,b", Toy), "letters, digits"),
        (lambda: tl.register_sampler("toy", Toy(tl.GLM())), "class of a Sampler"),
        (lambda: tl.register_agent("mine", lambda problem, size: None), "no default"),
        (lambda: tl.register_agent("mine", lambda problem: None, {"size": [1]}), "no settings"),
        (lambda: tl.register_family("mine", tl.Poisson(), "counts"), "did you mean count"),
    ],
)
def test_mistakes_are_named(register, message):
    with pytest.raises(tl.InputError, match=message):
        register()


@pytest.mark.everything
def test_the_command_line_takes_a_plugin(tmp_path):
    plugin = tmp_path / "mine.py"
    plugin.write_text(
        "import thompsonlab as tl\n"
        "tl.register_agent('mine', lambda problem: tl.Greedy(tl.Laplace(problem.model)))"
    )
    words = f"--plugin {plugin} compare logistic --agents mine --runs 2 --horizon 20".split()
    subprocess.run([sys.executable, "-m", "thompsonlab", *words, "--out", tmp_path], check=True)
    assert list(json.loads((tmp_path / "summary.json").read_text())["agents"]) == ["mine"]
