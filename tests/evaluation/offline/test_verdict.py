"""A verdict is earned, and every sentence about it is true of its numbers."""

import json

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl

BOTH = ["always:a", "always:b"]


def exact(a, b, count=2000):
    """Alternating arms, each of which pays its rate as evenly as it can."""
    rates, visit = np.tile([a, b], count // 2), np.arange(count) // 2
    paid = np.floor((visit + 1) * rates + 1e-9) - np.floor(visit * rates + 1e-9)
    return pd.DataFrame({"arm": ["a", "b"] * (count // 2), "reward": paid, "propensity": 0.5})


def ramp(shares, rates, count=4000):
    """A period for each share of arm a. Both arms pay the period's rate."""
    periods = []
    for share, rate in zip(shares, rates, strict=True):
        first = np.diff(np.floor(np.arange(count + 1) * share + 1e-9)) > 0
        visit = np.where(first, first.cumsum(), (~first).cumsum())
        period = {"arm": np.where(first, "a", "b"), "reward": visit % round(1 / rate) == 0}
        periods.append(pd.DataFrame(period | {"propensity": np.where(first, share, 1 - share)}))
    return pd.concat(periods, ignore_index=True)


def said(result):
    return " ".join(result.finding())


def assert_withheld(result, reason):
    assert result.finding()[:2] == ["No verdict.", result.withheld[0]]
    assert reason in " ".join(result.summary()["withheld"])
    assert result.winner is None
    assert not any(each["clear"] for each in result.summary()["comparisons"])
    assert "ahead" not in said(result)


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.5, 0.1), (0.1, 0.5)])
def test_a_ramp_while_the_rate_halves_leaves_equal_arms_level(shares):
    result = tl.replay(ramp(shares, (0.1, 0.05)), agents=BOTH)
    assert [a.estimate.value for a in result.agents.values()] == pytest.approx([0.075] * 2, 0.03)
    assert (result.winner, result.withheld) == (None, [])
    assert "cannot rank" in said(result)


def test_a_ramp_that_the_propensities_hide_is_found_by_period_or_by_segment():
    log = ramp((0.9, 0.1), (0.1, 0.05))
    result = tl.replay(log.drop(columns="propensity"), agents=BOTH, propensity="uniform")
    assert_withheld(result, "80% more often than they say in part of its time")
    assert np.isnan([agent.estimate.low for agent in result.agents.values()]).all()
    mixed = log.assign(device=np.where(log.index < 4000, "phone", "desk"), propensity=0.5)
    result = tl.replay(mixed.sample(frac=1, random_state=0), agents=BOTH)
    assert_withheld(result, "for some values of “device”")


def test_a_winner_a_loser_and_a_tie():
    log = exact(0.3, 0.1)
    result = tl.replay(log, agents=[*BOTH, "random"])
    assert result.summary()["winner"] == "always:a"
    assert "clearly ahead of random and always:b. Against the logged policy, it gains 0.1" in said(
        result
    )
    assert "it loses 0.1" in said(tl.replay(log, agents=["always:b"]))
    assert "beats the logged policy is unclear" in said(tl.replay(log, agents=["random"]))
    tie = tl.replay(log.assign(mine="a"), agents=[*BOTH, "column:mine"])
    assert tie.winner is None
    assert "It beats always:b, but not clearly column:mine." in said(tie)
    assert "highest" not in said(tie)


def test_an_empty_arm_gets_no_value_and_loses_to_nothing(tmp_path):
    log = exact(0.3, 0.1).assign(eligible='["a", "b", "c"]')
    result = tl.replay(log, agents=["always:a", "always:c"], out=tmp_path)
    assert_withheld(result, "too little overlap to compare always:a with always:c")
    assert (
        json.loads((tmp_path / "summary.json").read_text())["agents"]["always:c"]["value"] is None
    )
    assert '"finding">No verdict.' in (tmp_path / "report.html").read_text("utf-8")
    assert_withheld(tl.replay(log, agents=["always:c"]), "too little overlap with always:c")


def test_an_arm_that_came_late_is_compared_while_both_ran():
    before = exact(0.4, 0.4).assign(arm="a", propensity=1)
    result = tl.replay(pd.concat([before, exact(0.1, 0.2, 4000)]), agents=BOTH)
    assert result.winner == "always:b"
    assert "too little overlap to say what always:b would have earned" in said(result)
    assert result.summary()["comparisons"][0]["value"] == pytest.approx(0.1, abs=0.01)


def test_a_lead_that_fades_is_no_verdict():
    log = pd.concat([exact(0.3, 0.1, 4000), exact(0.19, 0.2)])
    assert_withheld(tl.replay(log, agents=BOTH), "changed with time: 0.2")


def test_one_huge_reward_is_named():
    log = exact(0.1, 0.1)
    log.loc[77, "reward"] = 100_000
    assert_withheld(tl.replay(log, agents=BOTH), "100,000 in row 78")


@pytest.mark.parametrize("rate", [0, 0.004])
def test_rewards_too_rare_to_size_get_an_interval_only_if_their_size_is_stated(rate):
    log = exact(rate, 0).eval("reward = 500 * reward")
    result = tl.replay(log, agents=BOTH)
    assert_withheld(result, "does not show how large rewards can be")
    assert np.isnan(result.logged.low)
    _, low, high = tl.replay(log, agents=BOTH, values=[0, 500]).agents["always:b"].estimate
    assert low == 0 < 500 * 3 / 1000 < high < 5  # by the rule of three


@pytest.mark.parametrize(("least", "most"), [(0, 1), (1, 5), (0, 0.9), (-8, -4)])
def test_nothing_lies_outside_the_range_of_the_rewards(least, most):
    log = exact(0.99, 0.01, 200).iloc[::-1].reset_index(drop=True)
    log = log.assign(reward=least + (most - least) * log["reward"], propensity=0.45)
    found = tl.replay(log, agents=BOTH).summary()
    for agent in found["agents"].values():
        assert all(
            least <= x <= most for each in agent["estimates"].values() for x in each.values()
        )
    assert found["comparisons"][0]["high"] <= most - least
