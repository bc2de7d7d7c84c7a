"""The audit as a measuring instrument: exact draws pass, and planted faults do not."""

import dataclasses
import re

import jax
import numpy as np
import pytest
from scipy import signal, stats

from thompsonlab.data.labelled import Labelled
from thompsonlab.evaluation.quality.choices import shares_won, total_variation
from thompsonlab.evaluation.quality.gaps import FALSE_ALARM
from thompsonlab.evaluation.quality.mixing import mixing
from thompsonlab.evaluation.quality.problem import Draws
from thompsonlab.evaluation.quality.reference import LONG, Reference, _checked
from thompsonlab.evaluation.quality.result import Audit
from thompsonlab.evaluation.quality.stein import discrepancy
from thompsonlab.evaluation.quality.verdict import Judge
from thompsonlab.studies.problems import regression

NAMES = "a", "b", "c", "intercept"
CORRELATION = np.array([[1, 0.99, 0, 0], [0.99, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
ROOT = np.linalg.cholesky(CORRELATION)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def exact(rng, shape=(4, 1000), memory=0.0):
    noise = rng.normal(size=(shape[0], shape[1] + 100, 4))
    chains = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=1)
    return chains[:, 100:] @ ROOT.T


def judge(truth, fault=None):
    features = np.random.default_rng(0).normal(size=(30, 4))
    problem = regression("test", "", Labelled(features, NAMES, np.zeros(30), np.ones(30)))
    return Judge(problem, Reference(Draws(truth), truth[..., 0].size, "the closed form", fault))


def with_column(values, at, column):
    values = values.copy()
    values[..., at] = column
    return values


FAULTS = {
    "A chain is constant": lambda x: np.concatenate([x[:3], 0 * x[:1]]),
    "never changes c": lambda x: with_column(x, 2, 0.0),
    r"spread of c is (1[6-9]|2\d)% too narrow": lambda x: x * [1, 1, 0.8, 1],
    r"mean of intercept is 0\.[23]\d sd too high": lambda x: x + np.array([0, 0, 0, 0.3]),
    "before it, b is .* too wide": lambda x: with_column(
        x, 1, 0.96 * x[..., 0] + 0.28 * x[:, ::-1, 2]
    ),
    "before it, b is .* too high": lambda x: x + np.array([-0.025, 0.025, 0, 0]),
    "correlation of c and intercept": lambda x: with_column(
        x, 3, 0.3 * x[..., 2] + 0.95 * x[..., 3]
    ),
    "distribution function of c": lambda x: with_column(x, 2, np.sign(x[..., 2]) + x[..., 2] / 99),
    "chains disagree on c": lambda x: with_column(x, 2, x[..., 2] + np.c_[[0.5, -0.5, 0, 0]]),
    "worth only": lambda x: np.repeat(x[:, :40], 25, axis=1),
    "not numbers": lambda x: np.where(x > 3, np.nan, x),
    "infinite": lambda x: x * 1e200,
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_planted_fault_fails_for_its_own_reason(reason):
    rng = np.random.default_rng(0)
    verdict = judge(exact(rng, (8, 2000)))(Draws(FAULTS[reason](exact(rng))))
    assert not verdict.passed
    assert any(re.search(reason, given) for given in verdict.reasons), verdict.reasons


@pytest.mark.parametrize(("shape", "memory"), [((4, 250), 0.0), ((4, 1000), 0.6)])
@pytest.mark.thorough
def test_exact_draws_fail_no_more_often_than_stated(shape, memory):
    rng, tries = np.random.default_rng(1), 60
    failures = sum(
        not judge(exact(rng))(Draws(exact(rng, shape, memory))).passed for _ in range(tries)
    )
    assert stats.binom.sf(failures - 1, tries, FALSE_ALARM) > 1e-4


def test_heavy_tails_are_judged_by_ranks_so_exact_draws_pass_and_a_wrong_scale_fails():
    rng, tries = np.random.default_rng(6), 40

    def half_cauchy(shape=(4, 1000)):
        return np.abs(rng.standard_cauchy((*shape, 4)))

    problem, failures = judge(exact(rng)).problem, 0
    problem = dataclasses.replace(problem, slates=None)
    for _ in range(tries):
        heavy = Judge(problem, Reference(Draws(half_cauchy()), 4000, "the closed form"))
        failures += not heavy(Draws(half_cauchy())).passed
    assert stats.binom.sf(failures - 1, tries, FALSE_ALARM) > 1e-4
    assert "The mean of c" in heavy(Draws(half_cauchy() * [1, 1, 1.5, 1])).reasons[0]


def test_a_reference_that_mixes_badly_on_one_quantity_names_it_and_judges_the_rest():
    rng = np.random.default_rng(7)
    truth = exact(rng, (8, 1000))
    truth[..., 2] += np.arange(8)[:, None]
    strict = _checked(Draws(truth), "chains", NAMES, LONG)
    assert strict.fault.endswith("independent draws on c")
    reference = _checked(Draws(truth), "chains", NAMES, LONG._replace(patient=True))
    partly = Judge(judge(truth).problem, reference)
    assert not partly(Draws(exact(rng) * [1, 1, 1, 0.7])).passed
    result = Audit(partly.problem, reference, {"own": partly(Draws(exact(rng)))}, {})
    assert result.recommended == "own"
    assert result.finding()[1].endswith("no sampler is vouched for on c.")


def test_the_noise_floors_are_what_exact_draws_show():
    rng = np.random.default_rng(2)
    found = [judge(exact(rng))(Draws(exact(rng))).errors for _ in range(15)]
    for kind in ("mean", "sd", "distribution", "choice"):
        ratio = np.mean([abs(gaps[kind].error) / gaps[kind].noise_floor for gaps in found])
        assert 0.4 < ratio < 1.6, kind


def test_nothing_passes_without_a_trustworthy_reference_or_with_divergences():
    rng = np.random.default_rng(3)
    truth, draws = exact(rng), exact(rng)
    assert "no trustworthy reference" in judge(truth, "it is slow")(Draws(draws)).reasons[-1]
    assert "2.0% of its transitions diverged." in judge(truth)(Draws(draws, diverged=0.02)).reasons


def test_a_constant_chain_is_worth_one_draw_and_tiny_units_change_nothing():
    values = exact(np.random.default_rng(4), memory=0.9)
    assert mixing(np.ones((4, 100, 2))).ess_bulk.tolist() == [1, 1]
    np.testing.assert_allclose(mixing(1e-20 * values).ess_bulk, mixing(values).ess_bulk, rtol=1e-3)
    np.testing.assert_allclose(mixing(values).ess_bulk.mean(), 4000 * 0.1 / 1.9, rtol=0.4)


def test_choices_share_ties_skip_unavailable_arms_and_differ_by_total_variation():
    means = np.array([[1.0, 1, 9], [0, 2, 9]])
    shares = np.asarray(shares_won(means, np.array([True, True, False])))
    assert shares.tolist() == [0.25, 0.75, 0]
    assert total_variation(shares[None], np.array([[0.5, 0.4, 0.1]]), 0).error == pytest.approx(
        0.35
    )


def test_the_stein_discrepancy_stays_near_its_floor_only_for_exact_draws():
    points = np.random.default_rng(5).normal(size=(400, 5))
    right, shifted, narrow = (discrepancy(x, -x) for x in (points, points + 0.3, 0.7 * points))
    assert right.error < 2 * right.noise_floor < min(shifted.error, narrow.error)
