import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR

ARMS, DRAWS = ["a", "b", "c"], 20_000
ITEMS = pd.DataFrame({"price": [100.0, 250.0, 400.0], "new": [0, 1, 0]}, index=ARMS)
USER = {"income": float, "device": ["phone", "desk"]}
STORIES = pd.DataFrame({"section": ["boring", "amazing", "amazing"], "length": 20}, index=ARMS)
QUICK = {
    "beta": {"agent": {"agent": "uniform-ts"}, "explore": 0.1},
    "clicks": {"context": USER},
    "real": {"context": USER, "outcome": "real"},
    "periods": {"agent": "period-ts"},
    "index": {"agent": "horizon-aware", "horizon": 1000},
}
OTHERS = {
    "counts": {"context": USER, "outcome": "count"},
    "shared": {"arms": ITEMS, "outcome": "real"},
    "scaled": {"agent": {"agent": "linear-ts", "scale": 0.5}, "context": USER, "outcome": "real"},
    "noise": {"agent": "linear-ts-unknown-noise", "context": USER, "outcome": "real"},
    "probit": {"family": "probit", "arms": ITEMS},
    "stream": {"agent": "laplace-ts-stream", "context": USER},
    "laplace": {"agent": "laplace-ts", "arms": ITEMS},
    "filter": {"agent": "assumed-density-ts", "context": USER},
    "categories": {"values": [0, 1, 5], "context": USER},
    "auto": {"agent": "auto", "context": USER},
    "auto-real": {"agent": "auto", "context": USER, "outcome": "real"},
    "auto-shared": {"agent": "auto", "arms": ITEMS, "outcome": "real"},
    "revenue": {"agent": "revenue-ts", "outcome": "real"},
    "gp": {"agent": "gp-ts", "context": USER},
    "bound": {"agent": "laplace-ucb", "context": USER, "horizon": 1000},
    "bound-shared": {"agent": "laplace-ucb", "arms": ITEMS, "horizon": 1000},
    "hmc": {"agent": "laplace-hmc-ts", "context": USER},
    "hmc-categories": {"agent": "laplace-hmc-ts", "values": [0, 1, 5], "arms": ITEMS},
    "pooled": {
        "agent": "laplace-ts",
        "model": tl.Hierarchical(),
        "context": {"device": USER["device"]},
    },
    "ps-ar": {"agent": "ps-ar-mixture", "arms": STORIES, "prior": SAVED_PRIOR},
    "prior": {"arms": STORIES, "prior": SAVED_PRIOR},
}


def trained(arms=ARMS, **options):
    agent, rng = tl.live(arms, **options, seed=0), np.random.default_rng(0)
    users = pd.DataFrame({"income": rng.lognormal(10, 1, 90), "device": ["phone", "desk"] * 45})
    rewards = {"real": 1e6 + 50 * rng.lognormal(size=90), "count": rng.poisson(20, 90)}
    rewards = rewards.get(options.get("outcome"), rng.choice(options.get("values", [0, 1]), 90))
    agent.record(
        ARMS * 30, rewards, context=users[[*options["context"]]] if "context" in options else None
    )
    return agent


@pytest.mark.filterwarnings("ignore:A context")
@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(n, marks=pytest.mark.thorough) for n in OTHERS)]
)
def test_its_probabilities_and_beliefs_are_the_agents(name, tmp_path):
    agent = trained(**(options := (QUICK | OTHERS)[name]))
    agent.retire("a")
    agent.export(tmp_path / "policy")
    policy = tl.Policy.load(tmp_path / "policy", seed=0)
    users = [{"income": 3e4, "device": "Desk "}, {"income": None, "device": "watch"}]
    for user in users if "context" in options else [None]:
        user = user and {name: user[name] for name in options["context"]}
        wanted = agent.probabilities(user, draws=DRAWS).to_dict()
        # A chain exports 1,024 draws. If they are worth 500, a share's sd is 0.022 at most.
        within = 0.1 if name.startswith("hmc") else 0.03
        assert policy.probabilities(user, draws=DRAWS) == pytest.approx(wanted, abs=within)
        if name.startswith("bound"):  # which has no beliefs to compare
            continue
        schema = policy._chooser.schema
        drawn = policy._chooser.drawn(schema.everyone, schema.user(user)[0][0], DRAWS)
        ends = agent.beliefs(user, level=0.5, draws=DRAWS)[["low", "high"]].to_numpy().T
        assert (
            np.abs(np.quantile(drawn, [0.25, 0.75], 0) - ends) < 5 * within * (ends[1] - ends[0])
        ).all()


@pytest.mark.parametrize("name", ["beta", "clicks"])
def test_propensities_are_true(name):
    policy = tl.Policy(trained(**QUICK[name] | {"explore": 0.3}).export()._frozen, seed=0)
    user = {"income": 2e4, "device": "phone"} if name == "clicks" else None
    decisions = pd.DataFrame([policy.choose(user, eligible=["c", "a"]) for _ in range(4000)])
    weights = (1 / decisions["propensity"]).groupby(decisions["arm"]).sum() / 4000
    assert weights.to_dict() == pytest.approx({"a": 1, "c": 1}, abs=0.15)
    assert decisions["id"].is_unique


def test_it_needs_numpy_alone_and_forks(tmp_path):
    trained(context={"income": float, "device": str}).export(tmp_path / "policy")
    code = """import os, sys, thompsonlab as tl
policy = tl.Policy.load("policy", explore=1, seed=0)
def choices():
    made = [policy.choose({"income": 1, "device": "new"}) for _ in range(40)]
    os.write(1, f"{made[0].id} {''.join(each.arm for each in made)} ".encode())
choices()
for _ in range(2):
    if not os.fork():
        choices()
        os._exit(0)
    os.wait()
assert not {"jax", "pandas", "scipy"} & set(sys.modules)"""
    shown = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert shown.returncode == 0, shown.stderr
    assert len(set(shown.stdout.split())) == 6


def test_a_subclass_is_not_exported_as_its_parent():
    class Contrary(tl.ConjugateBeta):
        def draw(self, key, state, arms):
            return 1 - super().draw(key, state, arms)

    class Stubborn(tl.Thompson):
        def act(self, key, state, arms):
            return arms.available.argmax(), state

    class Doubled(tl.GLM):
        def mean_reward(self, parameters, arms):
            return 2 * super().mean_reward(parameters, arms)

    agent = tl.live(["a", "b"], tl.Thompson(Contrary()))
    agent.record(["a", "b"], [10, 900], trials=1000)
    assert agent.export().probabilities() == pytest.approx({"a": 1, "b": 0})
    for unknown in (Stubborn(tl.ConjugateBeta()), tl.Thompson(tl.Laplace(Doubled()))):
        with pytest.raises(tl.InputError, match="needs JAX"):
            tl.live(["a", "b"], unknown, context=int(unknown.uses_features)).export()


def test_what_it_cannot_do_is_refused(tmp_path):
    with pytest.raises(tl.InputError, match="needs JAX"):
        tl.live(ARMS, "ucb").export()
    tl.live(ARMS).save(tmp_path / "agent")
    with pytest.raises(tl.InputError, match="not a saved policy"):
        tl.Policy.load(tmp_path / "agent")
