import dataclasses
import datetime
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from tests.serving.decisions import choices, counts
from thompsonlab.agents.greedy import Greedy
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.live import live
from thompsonlab.errors import InputError
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.serving.agent import LiveAgent

ALARM = 1e-6  # each statistical check's false-alarm rate
ARMS = ["a", "b", "c"]


def test_beliefs_match_the_beta_posterior_and_reading_changes_nothing():
    read, unread = live(ARMS, seed=0), live(ARMS, seed=0)
    for agent in (read, unread):
        agent.record(ARMS[:2], [30, 12], [100, 50])
    beliefs, truth = read.beliefs(), stats.beta([31, 13, 1], [71, 39, 1])
    limit = stats.norm.isf(ALARM) / np.sqrt(2000)
    assert (np.abs(beliefs["mean"] - truth.mean()) < limit * truth.std()).all()
    assert np.abs(truth.cdf(beliefs["low"]) - 0.05).max() < limit * np.sqrt(0.05 * 0.95)
    best = np.bincount(truth.rvs((200_000, 3), random_state=0).argmax(1)) / 200_000
    assert np.abs(beliefs["probability_best"] - best).max() < limit / 2
    assert np.abs(read.probabilities() - best).max() < limit / 2
    assert choices(read.choose_many(20)) == choices(unread.choose_many(20))


def test_the_arm_is_drawn_from_the_very_estimate_that_gives_its_propensity():
    agent = live(ARMS, draws=4, explore=0.3)
    agent.record(ARMS, [6, 4, 3], 12)
    made = pd.DataFrame(agent.choose_many(3000))
    # Each arm's indicator over its propensity has a mean of 1 only if the propensities are true.
    weights = pd.get_dummies(made["arm"]).div(made["propensity"], axis=0)
    assert stats.ttest_1samp(weights, 1).pvalue.min() > ALARM
    # A wrong variant: the propensity from an estimate other than the one drawn from.
    redrawn = np.random.default_rng(1).binomial(4, (weights > 0).mean()[made["arm"]]) / 4
    wrong = pd.get_dummies(made["arm"]).div(0.1 + 0.7 * redrawn, axis=0)
    assert stats.ttest_1samp(wrong, 1).pvalue.min() < ALARM


def test_known_probabilities_are_exact_and_a_top_list_is_conditional():
    agent = LiveAgent(Greedy(ConjugateBeta(), epsilon=0.3), ARMS)
    agent.record(ARMS, [90, 50, 10], 100)
    assert agent.probabilities().to_dict() == pytest.approx({"a": 0.8, "b": 0.1, "c": 0.1})
    for _ in range(20):
        first, second, third = top = agent.choose_top(3)
        assert {each.arm for each in top} == set(ARMS)
        assert first.propensity == pytest.approx(0.8 if first.arm == "a" else 0.1)
        assert second.propensity == pytest.approx(0.85 if second.arm < third.arm else 0.15)
        assert third.propensity == pytest.approx(1)
    assert {each.arm for each in agent.choose_many(50, eligible=["c", "b"])} == {"b", "c"}


@pytest.mark.parametrize("parent", [Thompson, Greedy, SquareCB])
def test_a_subclass_that_changes_only_act_plays_its_own_choice(parent):
    class NeverTheFirst(parent):
        def act(self, key, state, arms):
            return super().act(key, state, arms._replace(available=arms.available.at[0].set(False)))

    agent = LiveAgent(NeverTheFirst(ConjugateBeta()), ARMS)
    agent.record(ARMS, [90, 50, 10], 100)
    assert agent.probabilities()["a"] == 0
    assert "a" not in {each.arm for each in agent.choose_many(20)}


def test_feedback_that_would_spoil_the_state_is_refused():
    agent = live(ARMS, model=GLM(Categorical((0, 1, 5)), per_arm=True))
    before = agent.beliefs()
    with pytest.raises(InputError, match="No category pays 3"):
        agent.record("a", 3)
    unchecked = dataclasses.replace(agent._state.schema, values=None)  # as with a user's own model
    agent._state = agent._state._replace(schema=unchecked)
    with pytest.raises(InputError, match="not finite"):
        agent.record("a", 3)
    pd.testing.assert_frame_equal(agent.beliefs(), before)


def test_late_arms_start_from_the_prior_and_retired_slots_are_used_again():
    agent = live(ARMS, "uniform-ts")
    agent.record(ARMS, [90, 50, 10], 100)
    late = agent.choose(eligible="b")
    agent.retire("b")
    for day in range(12):
        agent.add(f"new {day}")
        assert counts(agent)[f"new {day}"] == (0, 0)
        agent.record(f"new {day}", 1, 7)
        agent.retire([f"new {day - 1}"] if day else [])
    agent.reward(late, 1)
    assert counts(agent) == {"a": (90, 100), "c": (10, 100), "new 11": (1, 7)}
    assert agent._state.learner.spec.arms <= 8  # of the 15 that there have been
    assert agent.log()["arm"].tolist() == ["b"]


@pytest.mark.filterwarnings("ignore:Recent rewards stray")
def test_growing_and_retiring_keep_the_exact_fit_of_shared_weights():
    rng, sizes = np.random.default_rng(0), {"a": [-1.0], "b": [0.5], "c": [2.0]}
    agent = live(sizes, "laplace-ts", autoscale=False)
    arms = rng.choice(ARMS, 1100)
    clicks = rng.random(1100) < np.where(arms == "c", 0.6, 0.2)
    agent.record(arms[:1000], clicks[:1000])
    agent.record(arms[1000:], clicks[1000:])
    agent.retire("c")
    agent.add({"d": [1.0]})
    design = [[*sizes[arm], 1] for arm in arms]
    truth = LogisticRegression(fit_intercept=False, tol=1e-8).fit(design, clicks).coef_
    assert agent._state.learner.spec.capacity > 1024
    np.testing.assert_allclose(agent._state.learner.state.mode, truth, atol=2e-3)


def test_forgetting_follows_the_clock_and_ends_at_the_prior():
    start, day = datetime.datetime(2024, 1, 1), datetime.timedelta(days=1)
    agent = live(ARMS, "uniform-ts", half_life=day)
    agent.record(["a", "b"], [400, 80], [1000, 800], time=start)
    late = agent.choose_many(40, eligible="c", time=start)
    agent.record("b", 0, 100, time=start + day)
    np.testing.assert_allclose(
        [counts(agent)[arm] for arm in "ab"], [(200, 500), (40, 500)], atol=2
    )
    agent.advance(start + 2 * day)
    agent.reward(late, np.ones(40))
    np.testing.assert_allclose(counts(agent)["c"], (10, 10), atol=1)
    agent.advance(start + 60 * day)
    assert set(counts(agent).values()) == {(0, 0)}


def test_a_context_with_categories_is_learned_and_logged():
    agent = live(ARMS[:2], context={"device": ["phone", "desktop"], "hour": float})
    users = pd.DataFrame({"hour": 0.5, "device": ["phone", "desktop"] * 2, "unused": "x"})
    agent.record(["a", "a", "b", "b"], [90, 10, 10, 90], 100, context=users)
    made = agent.choose_many(users)
    assert [each.arm for each in made] == ["a", "b", "a", "b"]
    assert agent.choose(users.iloc[1]).arm == agent.choose({"device": "desktop", "hour": 0.5}).arm
    agent.expire()
    assert agent.log()["context_device=phone"].tolist() == [1, 0, 1, 0, 0, 0]
    with pytest.warns(UserWarning, match="ignores the context"):
        live(ARMS, "uniform-ts", context=2)


def test_features_given_for_one_decision_are_those_learned_from():
    agent = live(np.zeros((2, 1)), {"agent": "linear-ts", "noise_sd": 0.5}, outcome="real")
    made = agent.choose(eligible=[1], features=[[3.0]])
    agent.reward(made, 2.5)
    row = np.array([3.0, 1.0])
    truth = np.linalg.solve(np.eye(2) + np.outer(row, row) / 0.25, row * 2.5 / 0.25)
    np.testing.assert_allclose(agent._state.learner.state.mean[0], truth, rtol=1e-3)


def test_threads_lose_and_repeat_nothing():
    agent = live(ARMS)

    def serve(_):
        decision = agent.choose()
        agent.reward(decision, decision.id % 2)
        agent.probabilities()
        return decision.id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(serve, range(200)))) == 200
    assert np.sum(list(counts(agent).values()), 0).tolist() == [100, 200]


def test_records_are_bounded_and_say_so():
    agent = live(ARMS, keep_waiting=3, keep_log=2)
    with pytest.warns(UserWarning, match="no reward"):
        made = agent.choose_many(4)
    with pytest.raises(InputError, match="expired"):
        agent.reward(made[0], 1)
    with pytest.raises(InputError, match="counts once"):
        agent.reward([made[1]] * 2, [1, 1])
    with pytest.warns(UserWarning, match="drops older"):
        agent.expire()
    assert agent.log()["decision"].tolist() == [each.id for each in made[2:]]
    assert sum(trials for _, trials in counts(agent).values()) == 3
    assert len(agent.log(clear=True)) == 2
    assert agent.log().empty
