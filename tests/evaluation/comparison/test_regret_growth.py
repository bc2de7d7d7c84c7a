"""The fitted exponent, and a numerical check of each step of docs/results/regret.md's proof."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from thompsonlab.evaluation.comparison.regret_growth import (
    RegretBound,
    growth_exponent,
    regret_bound,
)
from thompsonlab.studies.names import STUDIES

TRIALS = np.arange(5, 1001, 5)


@pytest.mark.parametrize("power", [0.0, 0.5, 1.0])
def test_a_power_is_recovered_whatever_came_early(power):
    regret = np.outer([1, 2, 6], np.where(TRIALS < 250, 0.1, TRIALS**power))
    assert growth_exponent(TRIALS, regret) == pytest.approx((power, 0), abs=1e-9)


def test_the_standard_error_is_the_spread_over_repeats():
    steps = np.random.default_rng(0).exponential(TRIALS**-0.5, (400, 50, len(TRIALS)))
    values, errors = np.array([growth_exponent(TRIALS, runs) for runs in steps.cumsum(2)]).T
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)  # four standard errors


def test_no_exponent_without_regret_or_points():
    assert np.isnan(growth_exponent(TRIALS, np.zeros((3, len(TRIALS)))).value)
    assert np.isnan(growth_exponent(np.array([1, 2]), np.ones((3, 2))).value)


def one_round(belief, means, played):
    """The expected regret and information of a round, and the distance from Thompson sampling."""
    thompson = np.bincount(means.argmax(1), belief, len(played))
    regret = belief @ (means.max(1) - means @ played)
    entropy = stats.bernoulli.entropy
    information = played @ (entropy(belief @ means) - belief @ entropy(means))
    return regret, max(information, 0), abs(thompson - played).sum() / 2


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.integers(0, 10**6), st.integers(2, 5), st.sampled_from([0, 0.1, 1]))
def test_one_round_costs_at_most_its_information_and_its_error(seed, arms, wrongness):
    rng = np.random.default_rng(seed)
    belief, means = rng.dirichlet(np.full(4, 0.5)), rng.beta(0.5, 0.5, (4, arms))
    thompson = np.bincount(means.argmax(1), belief, arms)
    played = (1 - wrongness) * thompson + wrongness * rng.dirichlet(np.full(arms, 0.3))
    regret, information, error = one_round(belief, means, played)
    assert regret <= np.sqrt(arms * information / 2) + error + 1e-9


def test_the_error_term_cannot_be_made_smaller():
    found = one_round(np.ones(1), np.array([[1.0, 0.0]]), np.array([0.9, 0.1]))
    assert found == pytest.approx((0.1, 0, 0.1))


@pytest.mark.parametrize(("trials", "sd"), [(1, 1.0), (300, 0.3), (300, 3.0)])
def test_the_information_bound_holds_and_is_within_two_nats(trials, sd):
    weights = sd * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    laws = stats.binom.pmf(np.arange(trials + 1), trials, special.expit(weights)[:, None])
    exact = special.rel_entr(laws, laws.mean(0)).sum(1).mean()
    assert 0 < RegretBound(2, 1, 1.0, sd**2 / 4).information(np.array(trials)) - exact < 2


def test_the_bound_takes_its_constants_from_the_tasks():
    largest = (1 + stats.chi2(9).rvs((20_000, 20), random_state=0).max(1) / 9).mean()
    logistic = regret_bound(STUDIES["logistic"]().plan())
    # The size of the features is estimated to within about 0.5%.
    assert dataclasses.astuple(logistic) == pytest.approx((20, 10, 1, largest / 4), rel=0.025)
    news = regret_bound(STUDIES["news"]().plan())
    assert dataclasses.astuple(news) == pytest.approx((3, 21, 1, 2 / 4), rel=0.06)
    softmax = regret_bound(STUDIES["categorical"](values="skip=-1,buy=3").plan())
    assert dataclasses.astuple(softmax) == pytest.approx((20, 20, 4, largest * 1.1 / 3), rel=0.025)
    assert RegretBound(2, 1, 3.0, np.e - 1).at(np.array(1)) == pytest.approx(3)


def test_no_bound_where_its_conditions_fail():
    delayed = dataclasses.replace(STUDIES["logistic"](), batch=10)
    for study in delayed, STUDIES["poisson"](), STUDIES["gaussian-mixture"]():
        assert regret_bound(study.plan()) is None
