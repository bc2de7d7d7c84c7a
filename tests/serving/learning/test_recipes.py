"""period-ts, revenue-ts and discounted-ts, which stand behind the observation model when live."""

import pickle

import numpy as np
import pytest

import thompsonlab as tl
from tests.serving.learning.test_observed import arms_of, within

pytestmark = pytest.mark.filterwarnings("ignore:The log holds")
RATES, SIZES = np.array([0.24, 0.18, 0.12]), np.array([30.0, 50.0, 40.0])
RECIPES = {
    "period-ts": ({"agent": "period-ts", "outcome": "binary"}, np.ones(3)),
    "revenue-ts": ({"agent": "revenue-ts"}, SIZES),
    "discounted-ts": ({"agent": {"agent": "discounted-ts", "half_life": 8000.0}}, np.ones(3)),
}


@pytest.mark.parametrize("name", RECIPES)
def test_positions_a_cycle_delays_and_returning_users_at_once(name):
    (options, sizes), rng = RECIPES[name], np.random.default_rng(0)
    agent, pending = tl.live(range(3), seed=0, explore=0.3, draws=2, **options), []
    for day in range(20):
        due, pending = ([p for p in pending if (p[0] <= day) is now] for now in (True, False))
        agent.reward([p[1] for p in due], [p[2] for p in due], time=day)
        for user in range(100 * day, 100 * day + 100):
            for each in agent.choose_top(2, time=day, user=user):
                if rng.random() < RATES[each.arm] / each.position * (1 + (-1) ** day / 3):
                    size = sizes[each.arm] * (rng.gamma(4) / 4 if name == "revenue-ts" else 1)
                    pending.append((day + rng.exponential(2), each, size))
        for user in rng.integers(100 * day + 100, size=40):  # who never buys on a return
            agent.choose_top(2, time=day, user=user)
    assert within(agent, RATES * sizes)
    assert agent.beliefs().attrs["visibility"][2] == pytest.approx(0.5, rel=0.25)
    copy = pickle.loads(pickle.dumps(agent))
    assert copy.beliefs().equals(agent.beliefs())


@pytest.mark.parametrize("squares", [True, False])
def test_revenue_agrees_with_the_compiled_model_and_takes_refunds(squares):
    rng = np.random.default_rng(0)
    agent, alone = (tl.live([0, 1], "revenue-ts", exposure=on, seed=0) for on in (None, False))
    for day, arm in np.ndindex(6, 2):
        values = rng.gamma(2, 20 + 5 * arm, rng.binomial(5000, 0.03))
        returned = values[:20]
        for each, kept in (agent, values), (alone, values[20:]):
            given = {"sum_of_squares": kept @ kept} if squares else {}
            each.record(arm, kept.sum(), 5000, orders=len(kept), time=day, **given)
        given = {"sum_of_squares": returned @ returned} if squares else {}
        agent.record(arm, -returned.sum(), 0, orders=20, time=day, **given)
    found, exact = (each.beliefs(draws=20_000) for each in (agent, alone))
    np.testing.assert_allclose(found["mean"], exact["mean"], rtol=0.02)
    # With no squares, each refund takes back what its day's total told of the orders' spread.
    wider = (found["high"] - found["low"]) / (exact["high"] - exact["low"])
    assert wider.between(0.9, 1.1 if squares else 1.3).all()


def test_one_wild_order_is_named_does_no_harm_and_can_be_corrected():
    agent, rng = tl.live([0, 1], "revenue-ts", seed=0), np.random.default_rng(0)
    agent.record([0, 1] * 2000, (rng.random(4000) < 0.2) * rng.gamma(4, [10, 6] * 2000))
    with pytest.warns(UserWarning, match=r"A reward of 1e\+06 is far"):
        agent.reward(typo := agent.choose(eligible=1), 1e6)
    assert within(agent, [8, 4.8])
    agent.correct(typo, 0)
    agent.add(2)
    assert not agent.beliefs().attrs["warnings"]
    assert agent.beliefs()["mean"][:2].tolist() == pytest.approx([8, 4.8], rel=0.2)


@pytest.mark.parametrize("timed", [False, True])
def test_discounted_counts_are_the_sums_that_define_them(timed):
    agent = tl.live(
        [0, 1], {"agent": "discounted-ts", "half_life": 300.0}, seed=0, explore=0.5, draws=1
    )
    rng, arms, paid = np.random.default_rng(0), [], []
    for step in range(60):
        made = agent.choose_many(100, time=step if timed else None)
        arms, rates = np.r_[arms, arms_of(made)], [0.6, 0.1] if step < 50 else [0.1, 0.6]
        agent.reward(made, clicks := rng.random(100) < np.take(rates, arms_of(made)))
        paid = np.r_[paid, clicks]
    state = agent._state.current().observer.model
    model = state.refitted()[1].fit.model
    assert len(state.ledger.merged)
    weights = 0.5 ** (np.arange(6000)[::-1] / 300)
    exact = [[weights @ (part * (arms == arm)) for part in (paid, 1)] for arm in (0, 1)]
    np.testing.assert_allclose(model.by_arm(model.totals, model.exposure.trials), exact, rtol=1e-4)
    assert agent.probabilities()[1] > 0.7


def test_totals_recorded_together_are_discounted_together():
    agent = tl.live([0, 1], "discounted-ts", seed=0)
    for day, clicks in enumerate(([900, 100], [100, 200])):
        agent.record([0, 1], clicks, 2000, time=day)
    assert agent.beliefs()["mean"].tolist() == pytest.approx([0.05, 0.1], rel=0.05)
