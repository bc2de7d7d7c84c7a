"""References against truths found by other means, and verdicts on inputs that break samplers."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

from tests.posteriors import logistic_quadrature
from thompsonlab.commands.audit import audit
from thompsonlab.evaluation.quality import quadrature
from thompsonlab.evaluation.quality.reference import find_reference
from thompsonlab.runtime.keys import root_key
from thompsonlab.studies import problems

X = np.linspace(-2, 2, 8)
HARD = {  # a feature, successes and trials
    "no data": (X, 0, 0),
    "one row": (X, [0] * 7 + [2], [0] * 7 + [2]),
    "all rewards 0": (X, 0, 50),
    "separation": (X, 3 * (X > 0), 3),
    "a constant column, collinear with the intercept": (1.0, 40, 100),
    "a column of zeros": (0.0, 1, 30),
    "an unscaled feature": (300 * X, [0, 0, 1, 0, 2, 1, 3, 3], 3),
    "an unscaled feature that separates": (30 * X, 20 * (X > 0), 20),
    "millions of trials": (X, np.round(5e4 * np.exp(X / 4)), 5e6),
    "millions of trials without a click": (X, 0, 5e6),
}


def errors(figures, mean, covariance):
    sd = np.sqrt(np.diag(covariance))
    return np.abs((figures["mean"] - mean) / sd).max(), np.abs(figures["sd"] / sd - 1).max()


def check_hard_input(case, samplers):
    x, successes, trials = HARD[case]
    table = pd.DataFrame({"x": x, "clicks": successes, "trials": trials}, range(8))
    options = {"reward": "clicks", "trials": "trials", "standardize": False, "prior_sd": 3}
    result = audit(table, samplers=samplers, **options)
    with jax.enable_x64():
        truth = brute_force(result.problem.rows, result.reference.draws.pooled)
    summary = result.summary()
    assert max(errors(summary["reference"], *truth)) < 0.04
    assert result.verdicts["laplace-hmc"].passed
    for name, figures in summary["samplers"].items():
        if figures["verdict"] == "pass":  # the tolerance of 0.1, and four standard errors
            assert max(errors(figures, *truth)) < 0.1 + 4 / figures["ess_bulk_min"] ** 0.5, name
    return result


def brute_force(rows, around):
    """The mean and covariance from an even grid, ten standard deviations each way, by NumPy."""
    x, s, n = (np.asarray(part) for part in (rows.features, rows.rewards, rows.trials))
    axis = np.linspace(-10, 10, 401)
    white = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    grid = around.mean(0) + white @ np.linalg.cholesky(np.cov(around.T)).T
    logits = grid @ x.T
    log_density = logits @ s - np.logaddexp(0, logits) @ n - (grid**2).sum(1) / 18
    weights = np.exp(log_density - log_density.max())
    return np.average(grid, 0, weights), np.cov(grid.T, aweights=weights, ddof=0)


@pytest.mark.parametrize("case", list(HARD)[-4:])
def test_on_the_hardest_inputs_laplace_hmc_is_right_and_laplace_passes_only_if_right(case):
    check_hard_input(case, ["laplace-hmc", "laplace"])


@pytest.mark.slow
@pytest.mark.parametrize("case", HARD)
def test_on_hard_inputs_none_of_all_the_samplers_passes_while_wrong(case):
    print(check_hard_input(case, None))


@pytest.mark.thorough
def test_the_nuts_reference_agrees_with_quadrature(monkeypatch):
    monkeypatch.setattr(quadrature, "POINTS", {})
    with jax.enable_x64():
        problem = problems.separation(prior_sd=2)
        reference = find_reference(problem, root_key(0, "test"))
    assert (reference.method, reference.fault) == ("8 long NUTS chains", None)
    pooled, truth = reference.draws.pooled, logistic_quadrature(problem.rows, [0, 0], 4 * np.eye(2))
    found = {"mean": pooled.mean(0), "sd": pooled.std(0)}
    assert max(errors(found, *truth)) < 4.5 / reference.ess**0.5


@pytest.mark.slow
def test_nuts_chains_stuck_on_separate_peaks_are_no_reference(monkeypatch):
    monkeypatch.setattr("thompsonlab.evaluation.quality.reference.CLOSED_FORMS", ())
    with jax.enable_x64():
        problem = problems.two_peaked()
        prior = type(problem.model.prior).of([20, 180], [180, 20])
        problem = dataclasses.replace(problem, model=type(problem.model)(prior))
    result = audit(problem, samplers=["conjugate-beta"])
    assert result.reference.fault is not None
    assert result.recommended is None
    assert "No sampler can be vouched for" in result.report().html()
