"""Cycles, late conversions and revenue, in a live agent."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import thompsonlab as tl

ARMS = ["a", "b", "c", "d"]
WEEK = [0.8, 0.9, 1.0, 1.3, 1.2, 0.95, 0.85]


def ends_sure(agent, rng, timed):
    """Four equal arms under a weekly cycle, with counts three days late."""
    days = []
    for day in range(17):
        shown = rng.multinomial(200_000, agent.probabilities().to_numpy())
        days.append((rng.binomial(shown, 0.03 * WEEK[day % 7]), shown))
        if day >= 3:
            agent.record(ARMS, *days[day - 3], time=day - 3 if timed else None)
    return agent.beliefs()["probability_best"].max() > 0.95


@pytest.mark.filterwarnings("ignore:Recent rewards")
def test_given_times_the_default_is_not_fooled_by_a_weekly_cycle():
    rng = np.random.default_rng(0)
    sure = [
        sum(ends_sure(tl.live(ARMS, seed=s), rng, timed) for s in range(20))
        for timed in (True, False)
    ]
    assert sure[0] <= 3
    assert sure[1] >= 6


def test_the_fit_is_that_of_a_logistic_regression_with_a_level_for_each_period():
    rng = np.random.default_rng(1)
    shown = rng.integers(200, 20_000, (6, 2))
    clicks = rng.binomial(shown, special.expit(rng.normal(-3, 0.5, (6, 1)) + np.array([0, 0.2])))

    def cost(effects):
        logits = effects[1:, None] + [0, effects[0]]
        return (shown * np.logaddexp(0, logits) - clicks * logits).sum()

    found = optimize.minimize(cost, np.r_[0, [-3.0] * 6]).x
    rates = special.expit(found[1:, None] + [0, found[0]])
    agent = tl.live(["a", "b"], seed=0)
    order = rng.permutation(12)
    columns = np.tile(["a", "b"], 6), clicks.ravel(), shown.ravel(), np.arange(6).repeat(2)
    *totals, times = (column[order] for column in columns)
    agent.record(*totals, time=pd.to_datetime(times, unit="D"))
    drawn = special.logit(agent.to_arviz(draws=5000).posterior["mean_reward"].values.reshape(-1, 2))
    assert special.expit(drawn.mean(0)) == pytest.approx(
        shown.sum(1) @ rates / shown.sum(), rel=0.01
    )
    information = (1 / (1 / (shown * rates * (1 - rates))).sum(1)).sum()
    assert np.diff(drawn).std() == pytest.approx(information**-0.5, rel=0.05)


@pytest.mark.parametrize(("level", "unit"), [(0, 1e-6), (1e9, 1)])
def test_real_rewards_in_any_unit_and_more_times_than_periods(level, unit):
    rng, agent = np.random.default_rng(2), tl.live(["a", "b"], outcome="real", seed=0)
    agent.record(["a", "b"] * 10, level + unit * rng.normal(size=20))
    time = np.arange(6000)
    second = rng.random(6000) < np.where(time < 3000, 0.1, 0.9)
    rewards = level + unit * (3 * (time >= 3000) + 0.5 * second + rng.normal(size=6000))
    agent.record(np.where(second, "b", "a"), rewards, time=time)
    assert agent.beliefs()["mean"].diff()["b"] / unit == pytest.approx(0.5, abs=0.15)


def test_totals_that_are_stamped_a_moment_apart_share_their_period():
    apart, together = tl.live(ARMS, seed=0), tl.live(ARMS, seed=0)
    for day, place in np.ndindex(3, 4):
        row = ARMS[place], (day + 1) * (300 + 10 * place), 10_000
        apart.record(*row, time=day + place / 1e4)
        together.record(*row, time=day)
    np.testing.assert_allclose(apart.beliefs(), together.beliefs(), atol=1e-3)


def test_young_visits_count_as_not_yet():
    rng, agent = np.random.default_rng(3), tl.live(["a", "b"], seed=0)
    delays = [
        [rng.geometric(1 / 4, rng.binomial(50_000, r)) - 1 for r in (0.03, 0.04)] for _ in range(8)
    ]
    for day in range(8):
        agent.advance(day)
        for visit in range(day + 1):
            came = [(each == day - visit).sum() for each in delays[visit]]
            agent.record(["a", "b"], came, 50_000 * (visit == day), time=visit)
    assert agent.beliefs()["mean"].tolist() == pytest.approx([0.03, 0.04], rel=0.08)
    assert not agent.beliefs().attrs["warnings"]


def test_a_conversion_may_follow_its_expiry_once(tmp_path):
    agent = tl.live(["a"], seed=0)
    decisions = agent.choose_many(200, time=0)
    agent.expire()
    agent.save(tmp_path / "agent")
    agent = tl.LiveAgent.load(tmp_path / "agent")
    agent.reward(decisions[:100], [1] * 100, time=0.01)
    agent.reward(agent.choose(time=100), 0)
    assert agent.beliefs()["mean"]["a"] == pytest.approx(0.5, abs=0.03)
    assert agent.log()["converted_at"].count() == agent.log()["reward"].sum() == 100
    with pytest.raises(tl.InputError, match="counts once"):
        agent.reward(decisions[0], 1)
    with pytest.raises(tl.InputError, match="the default can"):
        tl.live(["a"], "uniform-ts", seed=0).record("a", 1, trials=0)


def test_an_arm_that_changes_by_itself_is_told():
    agent = tl.live(["a", "b"], seed=0)
    agent.record(["a", "b"], [300, 500], 10_000, time=0)
    with pytest.warns(UserWarning, match="rank has changed"):
        agent.record(["a", "b"], [500, 300], 10_000, time=1)


def test_revenue_from_rows_and_from_totals_agree_and_cover_the_truth():
    rng, covered = np.random.default_rng(4), []
    for seed in range(25):
        paid = (rng.random((2, 5000)) < 0.03) * rng.lognormal(3, 1, (2, 5000))
        totals = tl.live(["a", "b"], "revenue-ts", outcome="real", seed=seed)
        sums = {"orders": (paid > 0).sum(1), "sum_of_squares": (paid**2).sum(1)}
        totals.record(["a", "b"], paid.sum(1), 5000, **sums)
        beliefs, truth = totals.beliefs(), 0.03 * np.exp(3.5)
        covered += list((beliefs["low"] < truth) & (truth < beliefs["high"]))
    assert np.mean(covered) > 0.75
    rows = tl.live(["a", "b"], "revenue-ts", outcome="real", seed=seed)
    rows.record(np.repeat(["a", "b"], 5000), paid.ravel())
    np.testing.assert_allclose(rows.beliefs().iloc[:, :3], beliefs.iloc[:, :3], rtol=0.03)
    with pytest.raises(tl.InputError, match="give orders"):
        rows.record("a", 100, 50)


def test_with_a_half_life_the_default_follows_a_change_and_ends_at_no_belief():
    agent = tl.live(["a", "b"], half_life=2, seed=0)
    for day in range(20):
        agent.record(["a", "b"], [300, 500] if day < 10 else [500, 300], 10_000, time=day)
        agent.record("b", 1, trials=0, time=day)
    assert agent.beliefs()["mean"].tolist() == pytest.approx([0.05, 0.03], rel=0.1)
    agent.advance(500)
    assert (agent.beliefs()[["low", "high"]].diff(axis=1)["high"] > 0.8).all()
