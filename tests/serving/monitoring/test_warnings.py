"""A live agent tells of trouble once, shows it with its beliefs, and is otherwise silent."""

import warnings

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl

ARMS = ["a", "b", "c"]
LINEAR = tl.GLM(tl.Gaussian(1.0), per_arm=True)


def feed(agent, rewards, batch=20):
    for first in range(0, len(rewards), batch):
        agent.record(
            [ARMS[row % 3] for row in range(first, first + batch)], rewards[first:][:batch]
        )


@pytest.mark.parametrize(
    ("model", "outcome", "pay", "message"),
    [
        (LINEAR, "real", lambda rng: rng.normal(150, 1, 600), "contradict the model's prior"),
        (LINEAR, "real", lambda rng: rng.normal(0, 20, 600), "too narrow"),
        (LINEAR, "real", lambda rng: rng.normal(0, 1e-3, 600), "too wide"),
        (
            tl.GLM(tl.Poisson(), per_arm=True),
            "count",
            lambda rng: rng.geometric(0.05, 600),
            "narrow",
        ),
        (
            tl.BetaBernoulli(tl.BetaMixture.of(10, 990)),
            "binary",
            lambda rng: rng.random(600) < 0.5,
            "rules out",
        ),
        (None, "real", lambda rng: rng.normal(np.arange(3000) > 2000, 0.5), "half_life"),
    ],
)
def test_a_contradicted_model_is_told_once_and_shown_for_good(
    model, outcome, pay, message, tmp_path
):
    agent = tl.live(ARMS, model=model, outcome=outcome)
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        feed(agent, pay(np.random.default_rng(0)))
    assert sum(message in str(each.message) for each in told) == 1
    assert {each.filename for each in told} == {__file__}
    agent.save(tmp_path / "agent")
    beliefs = tl.LiveAgent.load(tmp_path / "agent").beliefs()
    assert any(message in each for each in beliefs.attrs["warnings"])
    assert message in repr(beliefs)
    assert "Warning:" in beliefs._repr_html_()


@pytest.mark.parametrize(
    ("model", "outcome", "pay"),
    [
        (LINEAR, "real", lambda rng: rng.normal(rng.normal(), 1, 2000)),
        (None, "real", lambda rng: 1e4 * rng.standard_t(3, 2000)),
        (None, "real", lambda rng: (rng.random(2000) < 0.03) * rng.exponential(60, 2000)),
        (None, "count", lambda rng: rng.geometric(0.01, 2000)),
        (None, "binary", lambda rng: rng.random(2000) < 0.002),
    ],
)
def test_data_that_the_model_allows_raise_no_alarm(model, outcome, pay):
    for seed in range(5):
        agent = tl.live(ARMS, model=model, outcome=outcome)
        feed(agent, pay(np.random.default_rng(seed)))
        assert agent.beliefs().attrs["warnings"] == []


def test_a_stated_model_is_used_as_stated():
    agent = tl.live(ARMS, model=LINEAR, outcome="real")
    with pytest.warns(UserWarning, match="prior"):
        agent.record("a", 100)
    assert agent.beliefs()["mean"]["a"] == pytest.approx(50, abs=0.1)


@pytest.mark.parametrize("name", [None, "laplace-ts-stream"])
def test_an_odd_user_gets_a_decision_and_is_counted(name):
    sample = pd.DataFrame({"age": [25.0, 60.0], "device": ["phone", "desktop"]})
    agent = tl.live(ARMS, name, context=sample)
    with pytest.warns(UserWarning, match="not one of its declared categories"):
        agent.reward(agent.choose({"age": 30, "device": "watch"}), 1)
    with pytest.warns(UserWarning, match="missing number"):
        agent.reward(agent.choose({"age": None, "device": " Phone"}), 0)
    agent.choose({"age": "?", "device": None})
    counts = {key: count for key, count in agent.diagnostics().items() if count}
    assert counts == {
        "contexts whose 'device' was missing or unknown": 2,
        "contexts with a missing number": 2,
    }
    assert agent.log()["context_age"].isna().tolist() == [False, True]


@pytest.mark.filterwarnings("error")
def test_reporting_only_clicks_is_not_taken_for_drift(tmp_path):
    rng, agent = np.random.default_rng(0), tl.live(ARMS, "uniform-ts", explore=1, seed=0)
    for _ in range(2):
        clicked = [each for each in agent.choose_many(2000) if rng.random() < 0.3]
        agent.reward(clicked, [1] * len(clicked))
        agent.expire()
        agent.save(tmp_path / "agent")
        agent = tl.LiveAgent.load(tmp_path / "agent")
    assert not agent.beliefs().attrs["warnings"]
