import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from tests.posteriors import (
    feedback,
    independent_draws,
    logistic_mode,
    moments_p_value,
    observed,
    spec_for,
)
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.approximate.laplace import UNCONVERGED, Laplace
from thompsonlab.samplers.conjugate.linear import ConjugateLinear
from thompsonlab.samplers.newton import newton
from thompsonlab.samplers.streaming.laplace import StreamingLaplace

KEY, FALSE_ALARM = root_key(0, "test"), 1e-5
MEAN, COVARIANCE = np.array([0.5, -1.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
PRIOR = GaussianPrior(MEAN, covariance=COVARIANCE)


def counts(scale=1, seed=0):
    rng = np.random.default_rng(seed)
    x, trials = np.c_[np.ones(30), rng.normal(size=30)], scale * rng.integers(1, 9, 30)
    return feedback(x, rng.binomial(trials, expit(x @ [-2, 1])), trials)


@pytest.mark.parametrize("kind", [Laplace, StreamingLaplace])
@pytest.mark.parametrize("scale", [1, 1_000_000])
def test_laplace_is_the_gaussian_at_the_mode(kind, scale):
    rows = counts(scale)
    draws = independent_draws(kind(GLM(prior=PRIOR)), KEY, spec_for(rows), rows, 4000)[:, 0]
    assert moments_p_value(draws, *logistic_mode(rows, MEAN, COVARIANCE)) > FALSE_ALARM


@pytest.mark.parametrize("start", [30.0, -1000.0])
def test_newton_converges_from_far_away(start):
    rows, sampler = counts(), Laplace(GLM(prior=GaussianPrior(sd=100)))
    state = sampler.init(KEY, spec_for(rows))._replace(mode=jnp.full((1, 2), start))
    state = eqx.filter_jit(sampler.observe)(state, rows)
    mode, _ = logistic_mode(rows, np.zeros(2), 1e4 * np.eye(2))
    np.testing.assert_allclose(state.mode[0], mode, atol=1e-3)
    assert sampler.diagnostics(state) == {UNCONVERGED: 0}


def test_newton_reports_a_density_with_no_mode():
    fit = newton(lambda at: (at.sum(), jnp.ones((1, 1)), jnp.ones((1, 1, 1))), jnp.zeros((1, 1)))
    assert not fit.converged


def test_diagonal_laplace_follows_chapelle_and_li():
    sampler, batches = StreamingLaplace(GLM(), diagonal=True), [counts(seed=s) for s in range(3)]
    state, mean, precision = sampler.init(KEY, spec_for(batches[0])), np.zeros(2), np.ones(2)
    for rows in batches:
        state = eqx.filter_jit(sampler.observe)(state, rows)
        mean, _ = logistic_mode(rows, mean, np.diag(1 / precision))
        p = expit(rows.features @ mean)
        precision = precision + (rows.trials * p * (1 - p)) @ rows.features**2
    np.testing.assert_allclose(state.mean[0], mean, atol=1e-3)
    np.testing.assert_allclose(state.precision[0], np.diag(precision), rtol=1e-3)


def test_linear_regression_matches_its_closed_form():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(5, 2)), rng.normal(size=(5, 3))
    rows = feedback(x, y.sum(1), np.full(5, 3))
    design = np.repeat(x, 3, axis=0)
    gain = COVARIANCE @ design.T @ np.linalg.inv(design @ COVARIANCE @ design.T + 4 * np.eye(15))
    truth = MEAN + gain @ (y.ravel() - design @ MEAN), COVARIANCE - gain @ design @ COVARIANCE
    sampler = ConjugateLinear(GLM(Gaussian(2.0), PRIOR))
    draws = independent_draws(sampler, KEY, spec_for(rows, outcome="real"), rows, 4000)[:, 0]
    assert moments_p_value(draws, *truth) > FALSE_ALARM


@pytest.mark.parametrize("sampler", [ConjugateLinear(GLM(Gaussian())), StreamingLaplace(GLM())])
def test_the_precision_stays_positive_definite_over_20_000_collinear_updates(sampler):
    rng = np.random.default_rng(0)
    x = 100 * rng.normal(size=20_000)
    rows = feedback(np.c_[np.ones_like(x), x, x], rng.random(len(x)) < expit(x / 100))
    one_by_one = jax.tree.map(lambda part: part[:, None], rows)
    first = observed(sampler, KEY, spec_for(rows), jax.tree.map(lambda part: part[0], one_by_one))
    state, _ = jax.lax.scan(lambda s, row: (sampler.observe(s, row), None), first, one_by_one)
    weights = sampler.parameters(KEY, state)[0]
    assert jnp.isfinite(weights).all()
    assert 0 < weights[1] + weights[2] < 0.012
