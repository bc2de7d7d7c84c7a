"""The floor for regret, the optimistic index, and playing logged impressions."""

import functools

import jax
import numpy as np
import pytest
from scipy import optimize, stats

import thompsonlab as tl
from benchmarks.charge_floor import charge_floor
from thompsonlab.agents.gittins import optimistic_index
from thompsonlab.environments.slates import LoggedSlates
from thompsonlab.evaluation.clicks.floor import relaxed_rewards


@functools.cache
def best_reward(left, a=1, b=1, c=1, d=1):
    """Of the Bayes-optimal policy for two arms with Beta beliefs, by backward induction."""
    if not left:
        return 0.0
    p, q, after = a / (a + b), c / (c + d), functools.partial(best_reward, left - 1)
    first = p * (1 + after(a + 1, b, c, d)) + (1 - p) * after(a, b + 1, c, d)
    return max(first, q * (1 + after(a, b, c + 1, d)) + (1 - q) * after(a, b, c, d + 1))


def test_the_floor_lies_between_nothing_and_the_optimal_policys_regret():
    prior, rng = tl.BetaMixture(np.zeros((2, 1)), *np.ones((2, 2, 1))), np.random.default_rng(0)
    gaps = -np.diff([relaxed_rewards(prior, 20, 1, rng) for _ in range(2000)])
    error, optimal = 3.5 * gaps.std() / len(gaps) ** 0.5, 20 * 2 / 3 - best_reward(20)
    assert 0.3 * optimal < gaps.mean() - error < optimal


def test_the_floor_from_charges_lies_just_under_the_optimal_policys_regret():
    prior, optimal = (np.zeros((2, 1)), *np.ones((2, 2, 1))), 20 * 2 / 3 - best_reward(20)
    assert 0.8 * optimal < charge_floor(prior, 20, 1, 0, 1) < optimal


def test_the_floor_from_charges_is_nothing_for_one_arm():
    # Such an arm is played to the end whatever it pays, so its charges add up to its mean.
    prior = np.log([[0.9, 0.1]]), np.array([[8.0, 2.0]]), np.array([[92.0, 8.0]])
    assert charge_floor(prior, 100, 5, 0, 0.2) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("later", [0, 1, 30, 10_000])
def test_the_index_solves_its_equation(later):
    rate, discount = stats.lognorm(0.5, scale=0.01), later / (1 + later)

    def gap(index):
        return rate.mean() + discount * rate.expect(lambda x: index - x, ub=index) - index

    found = optimistic_index(*map(np.float32, (rate.mean(), rate.var(), later)))
    assert found == pytest.approx(optimize.brentq(gap, 0.005, 0.2), rel=2e-3)


def test_no_logged_impression_is_used_twice():
    def clicks(replaced):
        tables = (
            np.zeros((2, 0)),
            np.array([0.3, 0.1]),
            np.array([[0, 1]]),
            np.array([100.0, 200.0]),
        )
        slates = LoggedSlates(*tables, replaced, 10, trials=10)
        return np.asarray(
            jax.vmap(slates.init)(jax.random.split(jax.random.key(0), 2000))[1].sum(1)
        )

    without, put_back = clicks(0.0), clicks(1.0)
    assert (without[:, 0] == 30).all()
    assert without[:, 1].var() == pytest.approx(stats.hypergeom(200, 20, 100).var(), rel=0.15)
    assert put_back.var(0) == pytest.approx([21, 9], rel=0.15)
