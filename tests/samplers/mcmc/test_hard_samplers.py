"""The samplers for hard posteriors, against quadrature and closed forms."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import thompsonlab as tl
from tests.posteriors import feedback, independent_draws, logistic_quadrature, observed, spec_for
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.gaussian import positive_definite
from thompsonlab.samplers.mcmc.dense_metric import DenseMetric
from thompsonlab.testing import assert_geweke

KEY = root_key(0, "hard samplers")
X = np.c_[np.linspace(-2, 2, 8), np.ones(8)]
ONE_CLICK = feedback(X, [0, 0, 0, 0, 0, 0, 1, 0], [30] * 8)
WIDE = tl.GLM(prior=tl.GaussianPrior(sd=4))


def errors(draws):
    mean, covariance = logistic_quadrature(ONE_CLICK, np.zeros(2), 16 * np.eye(2))
    sd, draws = np.sqrt(np.diag(covariance)), np.asarray(draws)
    return np.abs((draws.mean(0) - mean) / sd).max(), np.abs(draws.std(0) / sd - 1).max()


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("sampler", "limits"),
    [
        (tl.MCLMC(WIDE, 10), (0.2, 0.15)),
        (tl.ADVI(WIDE, 300), (0.25, 0.35)),
        (tl.Pathfinder(WIDE, 20), (1.0, 0.4)),
    ],
    ids=["mclmc", "advi", "pathfinder"],
)
def test_an_approximation_is_within_its_known_error_on_a_skewed_posterior(sampler, limits):
    found = errors(independent_draws(sampler, KEY, spec_for(ONE_CLICK), ONE_CLICK, 600)[:, 0])
    assert (np.array(found) < limits).all()


@pytest.mark.thorough
def test_dense_nuts_keeps_the_joint_distribution():
    assert_geweke(tl.DenseNUTS(WIDE, tuning=30, depth=5), chains=1000, false_alarm=1e-4)


def test_smc_reaches_the_same_posterior_row_by_row_as_at_once():
    sampler, spec = tl.SMC(WIDE, 4000), spec_for(ONE_CLICK)
    step, observe = eqx.filter_jit(sampler.step), eqx.filter_jit(sampler.observe)
    singly = eqx.filter_jit(sampler.init)(KEY, spec)
    for row in range(8):
        singly = observe(singly, jax.tree.map(lambda part, row=row: part[row : row + 1], ONE_CLICK))
        singly, _ = step(jax.random.fold_in(KEY, row), singly)
    for state in (singly, step(KEY, observed(sampler, KEY, spec, ONE_CLICK))[0]):
        weights = np.exp(np.asarray(state.particles.log_weights, float))
        picked = np.random.default_rng(0).choice(4000, 20_000, p=weights / weights.sum())
        assert max(errors(state.particles.positions[picked, 0])) < 0.1


def test_the_dense_metric_is_exact_for_a_gaussian_after_a_few_draws():
    covariance = np.array([[4.0, 1.9], [1.9, 1.0]])
    points = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 5)
    points -= points.mean(0)
    slopes = -points @ np.linalg.inv(covariance)
    metric = DenseMetric.start(jnp.eye(2)[None])
    metric = metric._replace(
        positions=(points.T @ points)[None], gradients=(slopes.T @ slopes)[None]
    )
    (axes,) = jax.jit(DenseMetric.change)(metric)
    np.testing.assert_allclose(axes @ axes.T, covariance, rtol=1e-3)


def test_a_saddle_is_made_concave_alike_in_any_units():
    saddle, units = np.array([[1.0, 2.0], [2.0, 1.0]]), np.outer([1e-3, 1e3], [1e-3, 1e3])
    mended = jax.jit(positive_definite)
    np.testing.assert_allclose(
        mended((saddle * units)[None])[0] / units, [[2, 1], [1, 2]], rtol=1e-4
    )
    np.testing.assert_array_equal(mended(np.eye(2)[None]), np.eye(2)[None])
