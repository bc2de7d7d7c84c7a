"""A user's number that does not act linearly, in a history that sent such users to one arm."""

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr

import thompsonlab as tl

ROWS = 40_000
# How each is drawn, and its effect on the predictor.
SHAPES = {
    "lognormal": (lambda z: np.exp(4 + 1.5 * z), lambda x: np.log(x) / 2 - 2),
    "half are zero": (lambda z: np.expm1(2 * z.clip(0)), lambda x: np.log1p(x) / 2),
    "a peak": (lambda z: 40 + 10 * z, lambda x: -(((x - 45) / 14) ** 2).clip(0, 4)),
    "a bounded bowl": (lambda z: 18 + 62 * ndtr(z), lambda x: ((x - 45) / 25) ** 2 - 1),
    "a step where the split changes": (lambda z: np.exp(z - 0.4), lambda x: 1.0 * (x > 1)),
    "a count": (lambda z: np.floor(np.exp(z)), lambda x: np.sqrt(x.clip(0, 9)) / 2),
}


def history(shape, outcome, rng):
    drawn, effect = SHAPES[shape]
    z = rng.normal(size=ROWS)
    users = np.column_stack([rng.normal(size=ROWS), drawn(z)])
    arms = (rng.random(ROWS) < np.where(z > 0.4, 0.9, 0.1)).astype(int)
    predictor = effect(users[:, 1]) - 2
    rewards = rng.normal(predictor) if outcome == "real" else rng.random(ROWS) < expit(predictor)
    return arms, rewards, users


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("outcome", "parts"), [("binary", 1), ("binary", 20), ("real", 20)])
def test_equal_arms_stay_equal_and_means_follow_the_curve(shape, outcome, parts):
    """The bounds are 4 sds, which 18 right answers pass 99.9% of the time."""
    agent = tl.live([0, 1], context=["noise", "x"], outcome=outcome, seed=0)
    arms, rewards, users = history(shape, outcome, np.random.default_rng(parts))
    for part in np.split(np.arange(ROWS), parts):
        agent.record(arms[part], rewards[part], context=users[part])
    value = SHAPES[shape][0](np.array(0.1))
    drawn = agent.to_arviz([0, value]).posterior["mean_reward"].values.reshape(-1, 2)
    drawn = drawn if outcome == "real" else logit(drawn)
    gaps = drawn @ [1, -1]
    assert abs(gaps.mean()) < 4 * gaps.std()
    assert drawn.mean() == pytest.approx(SHAPES[shape][1](value) - 2, abs=0.15)


def test_revenue_that_is_noisier_for_big_spenders_has_whites_intervals():
    rng, agent = np.random.default_rng(0), tl.live([0, 1], context=1, outcome="real", seed=0)
    z, arms = rng.normal(size=ROWS), rng.integers(2, size=ROWS)
    spend = np.exp(z)
    revenue = (rng.random(ROWS) < 0.2) * spend * rng.gamma(4, 1 + arms, ROWS)
    for part in np.split(np.arange(ROWS), 10):
        agent.record(arms[part], revenue[part], context=spend[part, None])
    design = np.column_stack([np.ones(ROWS), spend, arms, arms * spend])
    weights = np.linalg.pinv(design)
    residuals = revenue - design @ (weights @ revenue)
    effect = np.array([0, 0, 1, 10]) @ weights
    robust, usual = np.linalg.norm(effect * residuals), np.linalg.norm(effect) * residuals.std()
    drawn = agent.to_arviz([10]).posterior["mean_reward"].values @ [-1, 1]
    assert robust > 3 * usual
    assert drawn.std() == pytest.approx(robust, rel=0.3)


def test_choices_follow_the_widened_draws():
    rng = np.random.default_rng(0)
    agent = tl.live({0: [1.0], 1: [2.0]}, context=1, outcome="real", seed=0, unrewarded="unknown")
    spend, arms = np.exp(rng.normal(size=4000)), rng.integers(2, size=4000)
    agent.record(arms, spend * rng.normal(0.15 * arms), context=spend[:, None])
    share = agent.probabilities([8], draws=20_000)[0]
    assert 0.05 < share < 0.45
    chosen = [each.arm == 0 for each in agent.choose_many(np.full((6400, 1), 8))]
    assert np.mean(chosen) == pytest.approx(share, abs=0.035)


def test_a_policy_has_the_curve_and_no_users_value(tmp_path):
    agent = tl.live([0, 1], context=["noise", "x"], seed=0)
    arms, rewards, users = history("lognormal", "binary", np.random.default_rng(0))
    agent.record(arms[:400], rewards[:400], context=users[:400])
    posterior = agent._state.current().posterior
    curves = posterior.belief.curves[posterior.belief.curves[:, 0] == 1]
    knots = posterior.units[0, 1] + posterior.units[1, 1] * curves[:, 2:16].ravel()
    assert np.abs(knots[:, None] / users[:400, 1] - 1).min() > 1e-7
    agent.record(arms[400:], rewards[400:], context=users[400:])
    agent.export(tmp_path / "policy")
    frozen = tl.Policy.load(tmp_path / "policy")._frozen
    for spend in 5.0, 500.0:
        drawn = frozen.mean_rewards(frozen.items, np.array([0, spend]), 1000)
        assert logit(drawn.mean()) == pytest.approx(np.log(spend) / 2 - 4, abs=0.25)


def test_totals_by_segment_are_weighed_by_their_trials():
    spend, arms = np.tile([1, 3, 10, 30, 100, 300, 1000], 2), np.arange(14) // 7
    trials = np.where((spend > 20) == arms, 45_000, 5000)
    agent = tl.live([0, 1], context=["spend"], seed=0)
    clicks = (trials * expit(np.log(spend) / 2 - 4)).round()
    agent.record(arms, clicks, trials, context=spend[:, None])
    assert agent.probabilities([30])[0] == pytest.approx(0.5, abs=0.4)


def test_an_effect_that_no_curve_fits_is_named():
    agent, rng = tl.live([0, 1], context=["hour", "age"], seed=0), np.random.default_rng(0)
    users = np.column_stack([rng.uniform(0, 24, 20_000), rng.normal(40, 10, 20_000)])
    paid = rng.random(20_000) < expit(users[:, 0] // 3 % 2 - 2 + users[:, 1] / 100)
    with pytest.warns(UserWarning, match="'hour' is too uneven"):
        agent.record(rng.integers(2, size=20_000), paid, context=users)
    assert len(agent.beliefs([5, 40]).attrs["warnings"]) == 1
