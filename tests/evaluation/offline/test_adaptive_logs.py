"""Replay of logs whose policy adapted, or whose propensities are wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import thompsonlab as tl
from thompsonlab.data.event_log import Events
from thompsonlab.data.features import Features
from thompsonlab.evaluation.offline.policies import probabilities_of
from thompsonlab.evaluation.offline.valuing import value_policy


def thompson_logs(rates, count, length, rng):
    """Each decision's probabilities are the shares of 64 draws, as a live agent's are."""
    runs, rows, counts = np.arange(count), [], np.ones((2, count, 1, len(rates)))
    for _ in range(length // 10):
        winners = rng.beta(*counts, (count, 64, len(rates))).argmax(2)
        for _ in range(10):
            arm = winners[runs, rng.integers(64, size=count)]
            paid = rng.random(count) < np.take(rates, arm)
            counts[1 - paid, runs, 0, arm] += 1
            rows.append([arm, paid, (winners == arm[:, None]).mean(1)])
    order, names = np.arange(length), tuple("abc")
    same = (
        np.zeros((length, 0)),
        Features({}),
        np.ones((3, 1)),
        np.ones((1, 3), bool),
        0 * order,
        order,
    )
    return [
        Events(names, arm.astype(int), *others, *same, {}, {})
        for arm, *others in np.transpose(rows, (2, 1, 0))
    ]


@pytest.mark.thorough
@pytest.mark.parametrize("rates", [(0.45, 0.5, 0.55), (0.03, 0.04, 0.06)])
def test_intervals_on_thompson_logs_cover_or_are_withheld(rates):
    logs = thompson_logs(rates, 500, 2000, np.random.default_rng(0))
    for arm, rate in zip("abc", rates, strict=True):
        valued = [value_policy(log, probabilities_of(f"always:{arm}", log)) for log in logs]
        _, low, high = np.transpose([each.estimate for each in valued])
        given, held = int(np.isfinite(low).sum()), int(((low <= rate) & (rate <= high)).sum())
        print(f"a rate of {rate}: {given} intervals of 500, of which {held / given:.1%} cover")
        assert given > 200
        assert stats.binom.cdf(held, given, 0.93) > 1e-3


def test_an_arm_that_was_hardly_shown_gets_no_narrow_interval():
    log = pd.DataFrame(
        {"arm": ["a", "b"] * 125 + ["a"] * 11_750, "propensity": [0.5] * 250 + [1] * 11_750}
    )
    log["reward"] = np.arange(12_000) % 80 == 0
    log.loc[1, "reward"] = True
    _, low, high = tl.replay(log, agents=["always:b"]).agents["always:b"].estimate
    assert np.isnan(low) or (low < 0.002 and high > 0.04)


def test_a_beginner_is_not_ranked_against_a_fixed_policy_and_the_log_has_its_row():
    rng = np.random.default_rng(0)
    good = rng.random(1500) < 0.95
    log = pd.DataFrame({"arm": np.where(good, "a", "b"), "propensity": np.where(good, 0.95, 0.05)})
    log["reward"] = rng.random(1500) < np.where(good, 0.8, 0.2)
    result = tl.replay(log, agents=["uniform-ts", "always:a"], runs=3)
    assert "ahead" not in " ".join(result.finding())
    assert "first 75 decisions" in " ".join(result.finding())
    assert result.table()["agent"].tolist() == ["always:a", "uniform-ts", "(logged policy)"]
    over = result.summary()["agents"]["always:a"]["over_logged"]
    assert 0 < over["low"] < 0.05 * 0.6 < over["high"]


def test_a_split_that_is_not_the_logged_one_gets_no_verdict():
    log = pd.DataFrame({"arm": list("aaabb") * 400, "reward": [0, 1] * 1000, "propensity": 0.5})
    assert "“a” 20% more often" in tl.replay(log, agents=["random"]).withheld[0]


def test_an_estimator_finds_what_is_there_and_gains_nothing_by_memorising():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"arm": rng.integers(2, size=2000), "context_x": rng.normal(size=2000), "propensity": 0.5}
    )
    fits = log.assign(reward=(log["context_x"] > 0) == log["arm"])
    tree = {"tree": DecisionTreeClassifier(max_depth=2)}
    assert tl.replay(fits, agents=tree).agents["tree"].estimate.value > 0.95
    noise, nearest = (
        log.assign(reward=rng.integers(2, size=2000)),
        {"nearest": KNeighborsRegressor(1)},
    )
    assert (
        tl.replay(noise, agents=nearest).agents["nearest"].estimate.value < 0.57
    )  # in-sample, 0.75
