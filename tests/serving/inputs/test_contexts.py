import json

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl

ARMS = ["a", "b", "c"]
USERS = {"age": float, "device": ["phone", "desktop"]}


@pytest.mark.filterwarnings("ignore:A context had a missing number")
def test_a_missing_number_is_a_value_of_its_own():
    age = np.where(np.arange(900) % 4, np.random.default_rng(0).uniform(20, 70, 900), np.nan)
    agent = tl.live(ARMS, context=USERS)
    agent.record(ARMS * 300, np.isnan(age), context={"age": age, "device": ["phone"] * 900})
    assert agent.beliefs({"age": None, "device": "phone"})["low"].min() > 0.8
    assert agent.beliefs({"age": 45, "device": "phone"})["high"].max() < 0.1


@pytest.mark.thorough
def test_very_many_categories_are_hashed_and_saved_with_the_agent(tmp_path):
    towns = [f"town {number}" for number in range(5000)]
    agent = tl.live(["a"], context=pd.DataFrame({"town": towns}))
    agent.record(["a", "a"], [900, 100], 1000, context={"town": ["Oslo", "Lima"]})
    agent.save(tmp_path / "agent")
    agent = tl.LiveAgent.load(tmp_path / "agent")
    means = [agent.beliefs({"town": town})["mean"]["a"] for town in ("oslo", "Lima")]
    assert means == pytest.approx([0.9, 0.1], abs=0.02)


def test_features_given_for_a_decision_are_matched_by_label_and_logged():
    agent = tl.live(pd.DataFrame({"price": [1.0, 2.0, 3.5]}, index=ARMS))
    agent.record(ARMS, [100, 200, 400], 1000)
    today = pd.DataFrame({"price": [1.0, 2.0, 3.5]}, index=["c", "b", "a"])
    usual, moved = (agent.beliefs(features=given)["mean"] for given in (None, today))
    assert moved["a"] > 1.5 * usual["a"]
    assert moved["c"] < usual["c"] / 1.5
    agent.reward(agent.choose(features=today), 1)
    assert json.loads(agent.log()["features"][0]) == {"a": [3.5], "b": [2.0], "c": [1.0]}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tl.live(ARMS, context={"device": ["phone", " "]}), "'device'.*blank"),
        (
            lambda: tl.live(ARMS, context=USERS).choose_many({"age": [1, 2], "device": ["phone"]}),
            "length",
        ),
        (lambda: tl.live(ARMS, "uniform-ts", model=tl.GLM()), "ignore your model"),
        (lambda: tl.live(ARMS, "linear-ts", family="probit"), "ignore the family"),
        (lambda: tl.live(ARMS, explor=0.1), "explor"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(tl.InputError, match=message):
        mistake()
