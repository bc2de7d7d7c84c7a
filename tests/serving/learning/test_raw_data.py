"""The default agents on data as it comes: any unit, mostly zeros, totals and rare clicks."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR
from tests.serving.decisions import counts

ALARM = 1e-4
ARMS = ["a", "b", "c"]


def play(agent, pay, rounds, rng):
    """The arms chosen, by their places."""
    chosen = []
    for _ in range(rounds):
        decision = agent.choose()
        chosen.append(ARMS.index(decision.arm))
        agent.reward(decision, pay(rng, chosen[-1]))
    return np.array(chosen)


@pytest.mark.parametrize("name", [None, "laplace-ts-stream"])
@pytest.mark.parametrize(("unit", "level"), [(100, 0), (1e-6, 0), (1e9, -5e10)])
def test_the_best_arm_is_found_in_any_unit(name, unit, level):
    def pay(rng, arm):
        return level + unit * rng.normal(1 + arm / 2, 0.2)

    for seed in range(3):
        agent = tl.live(ARMS, name, outcome="real", seed=seed)
        chosen = play(agent, pay, 150, np.random.default_rng(seed))
        assert (chosen[-50:] == 2).mean() > 0.8


def test_a_run_of_zeros_is_not_certainty():
    agent, paid = tl.live(ARMS, outcome="real", seed=0), 60.0 * (np.arange(200) % 33 == 9)
    agent.record(["a"] * 200 + ["b"] * 200 + ["c"] * 60, np.r_[paid, paid, np.zeros(60)])
    assert agent.beliefs()["high"]["c"] > 1.8  # 3% paying 60 gives 60 zeros one time in six
    assert agent.probabilities()["c"] > 0.02


def test_nothing_but_zeros_leaves_every_arm_in_play_and_says_so():
    agent = tl.live(ARMS, outcome="real", seed=0)
    agent.record(["a"] * 300 + ["b"] * 30, np.zeros(330))
    assert agent.probabilities().min() > 0.1
    assert "nothing bounds" in str(agent.beliefs())


@pytest.mark.filterwarnings("ignore:These totals hide")
@pytest.mark.parametrize("with_squares", [True, False])
def test_totals_cover_their_mean_and_name_no_false_winner(with_squares):
    rng, covered, winners, widths = np.random.default_rng(0), 0, 0, []
    agent = tl.live(ARMS, outcome="real", seed=0)
    blank = agent._state
    for _ in range(runs := 60):
        paid = (rng.random((3, 2000)) < 0.02) * rng.exponential(50, (3, 2000))
        agent._state, squares = blank, (paid**2).sum(1)
        agent.record(ARMS, paid.sum(1), 2000, sum_of_squares=squares if with_squares else None)
        beliefs = agent.beliefs()
        covered += ((beliefs["low"] < 1) & (beliefs["high"] > 1)).sum()
        winners += beliefs["probability_best"].max() > 0.99
        widths += list(beliefs["high"] - beliefs["low"])
    assert covered >= stats.binom.ppf(ALARM, 3 * runs, 0.88)
    assert winners <= stats.binom.isf(ALARM, runs, 0.02)
    if with_squares:
        exact = 2 * 1.645 * np.sqrt((0.02 * 2 * 50**2 - 1) / 2000)
        assert np.median(widths) == pytest.approx(exact, rel=0.25)
    else:
        assert "sum_of_squares" in beliefs.attrs["warnings"][0]


def test_an_impossible_or_useless_sum_of_squares_is_refused():
    with pytest.raises(tl.InputError, match="sum_of_squares"):
        tl.live(ARMS, outcome="real", seed=0).record("a", 100, 10, sum_of_squares=500)
    with pytest.raises(tl.InputError, match="leave out sum_of_squares"):
        tl.live(ARMS, seed=0).record("a", 3, 10, sum_of_squares=3)


def test_large_overdispersed_counts_get_the_width_that_they_show():
    counts = np.random.default_rng(0).negative_binomial(2, 2 / 5002, 600)
    agent = tl.live(ARMS, outcome="count", seed=0)
    agent.record(ARMS * 200, counts)
    beliefs, by_arm = agent.beliefs(), counts.reshape(200, 3)
    errors = stats.sem(by_arm)
    assert (np.abs(beliefs["mean"] - by_arm.mean(0)) < 0.25 * errors).all()
    np.testing.assert_allclose(beliefs["high"] - beliefs["low"], 3.29 * errors, rtol=0.2)


@pytest.mark.parametrize(
    ("rows", "stated"), [(6000, False), pytest.param(60_000, True, marks=pytest.mark.thorough)]
)
def test_rare_clicks_fed_singly_give_what_one_batch_gives(rows, stated):
    model = tl.GLM(per_arm=True) if stated else None
    singly, whole = (tl.live(["a"], context=1, model=model, seed=0) for _ in "12")
    for row in range(1, rows + 1):
        singly.record("a", row % (rows // 6) == 0, context=[0])
    whole.record("a", 6, rows, context=[0])
    one, other = (agent.beliefs([0]).loc["a", ["low", "mean", "high"]] for agent in (singly, whole))
    np.testing.assert_allclose(one, other, rtol=0.08)
    if stated:  # the exact Laplace fit under N(0, 1)
        np.testing.assert_allclose(one, [0.00015, 0.00023, 0.00036], rtol=0.1)
    else:
        assert one["low"] < 6 / rows < one["high"]


@pytest.mark.filterwarnings("ignore:These totals hide")
@pytest.mark.parametrize(("outcome", "mean"), [("count", 50), ("binary", 0.03)])
def test_a_categorical_context_survives_billions_of_trials(outcome, mean, tmp_path):
    rng = np.random.default_rng(0)
    agent = tl.live(ARMS, context={"device": ["phone", "desktop"]}, outcome=outcome, seed=0)
    users = pd.DataFrame({"device": ["phone", "desktop"] * 3})
    for _ in range(50):
        paid = rng.poisson(mean * 1e7 * np.array([1, 2] * 3))
        agent.record(np.repeat(ARMS, 2), paid, 10**7, context=users)
    agent.save(tmp_path / "agent")
    agent = tl.LiveAgent.load(tmp_path / "agent")
    assert agent.choose({"device": "phone"}).arm in ARMS
    np.testing.assert_allclose(agent.beliefs({"device": "desktop"})["mean"], 2 * mean, rtol=1e-3)


@pytest.mark.parametrize("name", [None, "uniform-ts"])
def test_a_single_trial_still_counts_after_a_billion(name):
    agent = tl.live(["a"], name, seed=0)
    agent.record("a", 0, 10**9)
    agent.record("a", 1)
    assert counts(agent) == {"a": (1, 10**9 + 1)}


@pytest.mark.parametrize("name", ["ucb", "ps-ar-mixture", "horizon-aware"])
def test_so_it_does_for_a_baseline_and_under_a_prior(name):
    arms = pd.DataFrame({"length": [19], "section": ["boring"]}, ["a"])
    given = {"arms": ["a"]} if name == "ucb" else {"arms": arms, "prior": SAVED_PRIOR}
    agent = tl.live(agent=name, horizon=10**9, **given)
    agent.record("a", 10**6, 10**8)
    agent.reward(agent.choose(), 1)
    assert any(
        (leaf == 10**8 + 1).any() and leaf.dtype == float
        for leaf in jax.tree.leaves(agent._state.learner.state)
    )
