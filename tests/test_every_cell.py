"""Every cell of the manual's table of agents against commands works, or is refused as it says."""

import functools
import runpy
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR
from tests.serving.decisions import choices
from thompsonlab.registry.names import AGENTS
from thompsonlab.serving.learning.learner import precision

TABLE = runpy.run_path(Path(__file__).parents[1] / "docs" / "make_agents.py")
ARMS = pd.DataFrame({"size": [0.0, 1.0]}, index=["bad", "good"])
ITEMS = pd.DataFrame({"section": ["boring", "amazing"], "length": 20}, index=ARMS.index)
pytestmark = pytest.mark.everything


def cells(command, refused):
    """The agents of a column that work, or else those that are refused, by their cell."""
    found = {}
    for name in AGENTS:
        cell = TABLE["cells"](name)[command]
        if isinstance(cell, TABLE["Refused"]) == refused:
            found.setdefault(cell, []).append(name)
    return found


def in_fives(command):
    """The cells that work, with a few agents to a case, so that `--sample` can take a share."""
    found = cells(command, False).items()
    return [(cell, names[at : at + 5]) for cell, names in found for at in range(0, len(names), 5)]


def untuned(names):
    scale = {name: {"scale": 0.5} if AGENTS[name].tuned else {} for name in names}
    scale |= {"ps-ar": {"past_arms": 50, "epochs": 1}}
    return {name: {"agent": name, "tune": False, **scale[name]} for name in names}


@functools.cache
def past(contexts):
    rng = np.random.default_rng(0)
    size = rng.random(60)
    clicks = rng.random((60, 20)) < 0.1 + 0.8 * size[:, None]
    users = list(rng.normal(size=(60, 20, 1))) if contexts else None
    return tl.PastArms.from_sequences(list(clicks), size, contexts=users)


def real_traffic(cell):
    """For each way to meet a cell: the arms' table, and the command's options."""
    with_prior, with_past = (ITEMS, {"prior": SAVED_PRIOR}), (ARMS, {"past": past(False)})
    return {
        "yes": [(None, {})],
        "`values`": [(None, {"values": [0, 1]})],
        "real rewards": [(None, {"outcome": "real"})],
        "`model`": [(None, {"model": tl.GLM(tl.Gaussian(), per_arm=True)})],
        "prior": [with_prior],
        "past": [with_past],
        "prior or past": [with_prior, with_past],
        "past, with contexts": [(ARMS, {"past": past(True), "context": ["context_age"]})],
    }[cell]


@pytest.fixture
def undrawn_exports(monkeypatch):
    """Exports hold no real draws, which would be one more program to compile for each agent."""

    def means(sampler, key, state, arms, count):
        return np.zeros((1, len(arms.available))), np.zeros(len(arms.available))

    def weights(sampler, key, state, features, count):
        centre = sampler.model.weights(sampler.centre(state), features)
        return centre[None], centre

    monkeypatch.setattr("thompsonlab.samplers.base._drawn_means", means)
    monkeypatch.setattr("thompsonlab.samplers.base._drawn_weights", weights)


def exports_with_features(learner):
    """With no arms given, an export must serve any features."""
    if not learner.agent.uses_features:
        return True
    with precision(learner.double):
        state = jax.device_get(learner.state)
        return learner.agent.export(jax.random.key(0), state, learner.spec, None) is not None


def events():
    rng = np.random.default_rng(1)
    good = rng.random(120) < 0.5
    log = pd.DataFrame({"arm": ARMS.index[good.astype(int)], "propensity": 0.5})
    return log.assign(reward=good.astype(int), age=rng.normal(size=120))


def click_log():
    rng = np.random.default_rng(2)
    log = pd.DataFrame({"item": range(400), "story": np.arange(400) // 2, "impressions": 2000})
    return log.assign(clicks=rng.binomial(2000, rng.beta(2, 8, 400)))


def run_compare(cell, names):
    study = "news" if cell in ("yes", "a stated model") else cell.strip("`")
    small = {"past_arms": 50, "epochs": 1} if study in ("beta-mixture", "contextual") else {}
    return tl.compare(study, agents=untuned(names), runs=2, horizon=20, arms=3, **small)


def run_backtest(cell, names):
    options = {"`--own-groups`": {"own_groups": True}, "`--batch 1`": {"batch": 1}}.get(cell, {})
    shape = {"runs": 2, "horizon": 20, "slate": 2, "encoder": "none"}
    return tl.backtest(click_log(), agents=untuned(names), **shape, **options)


@pytest.mark.parametrize(("cell", "names"), in_fives("compare"))
def test_compare(cell, names):
    result = run_compare(cell, names)
    assert set(result.agents) == set(names), result.failures
    assert all(np.isfinite(agent.regret).all() for agent in result.agents.values())


@pytest.mark.parametrize(("cell", "names"), in_fives("backtest"))
def test_backtest(cell, names):
    result = run_backtest(cell, names)
    assert set(result.test.agents) == set(names), result.test.failures
    assert all(np.isfinite(agent.regret).all() for agent in result.test.agents.values())


@pytest.mark.parametrize(
    ("cell", "name"), [(c, name) for c, names in cells("live", False).items() for name in names]
)
@pytest.mark.usefixtures("undrawn_exports")
def test_live_learns_and_goes_on_alike_from_its_file(cell, name, tmp_path):
    for arms, options in real_traffic(cell):
        arms = list(ARMS.index) if arms is None else arms
        agent = tl.live(arms, untuned([name])[name], horizon=100, **options)
        user = [0.5] if "context" in options else None
        for _ in range(3):
            decision = agent.choose(user)
            agent.reward(decision, int(decision.arm == "good"))
        agent.save(tmp_path / "agent")
        loaded = tl.LiveAgent.load(tmp_path / "agent")
        decisions = [agent.choose(user) for _ in range(3)]
        assert choices([loaded.choose(user) for _ in range(3)]) == choices(decisions)
        assert all(0 < decision.propensity <= 1 for decision in decisions)
        if (stored := TABLE["stored"](name)) == "no":
            with pytest.raises(tl.InputError, match="cannot be exported or stored"):
                agent.export()
        else:
            assert agent.export().arms == agent.arms
            learner = agent._state.learner  # None where the NumPy model chooses, with any features
            assert (learner is None or exports_with_features(learner)) == (stored == "yes")


@pytest.mark.parametrize(("cell", "names"), in_fives("replay"))
def test_replay(cell, names):
    for arms, options in real_traffic(cell):
        items = None if arms is None else arms.reset_index(names="arm")
        options = options | ({"values": {0: 0, 1: 1}} if "values" in options else {})
        log = events().rename(columns={"age": "context_age"} if "context" in options else {})
        options.pop("context", None)  # replay finds the column by its name
        result = tl.replay(log, agents=untuned(names), items=items, runs=2, **options)
        assert set(result.agents) == set(names), result.failures
        assert all(0 <= agent.estimate.value <= 1.01 for agent in result.agents.values())


@pytest.mark.parametrize(
    ("command", "cell", "name"),
    [
        (command, cell, name)
        for command in TABLE["COMMANDS"]
        for cell, names in cells(command, True).items()
        for name in names
    ],
)
def test_refusals_give_the_reason_in_the_table(command, cell, name):
    run = {
        "compare": lambda: run_compare("`beta-mixture`", [name]),
        "backtest": lambda: run_backtest("yes", [name]),
        "live": lambda: tl.live(ITEMS, name, prior=SAVED_PRIOR),
        "replay": lambda: tl.replay(events(), agents=[name], past=past(False)),
    }[command]
    with pytest.raises(tl.InputError, match=f"{name}: .*{cell.words}"):
        run()
