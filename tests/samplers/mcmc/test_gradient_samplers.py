"""The samplers that follow gradients, against quadrature and closed forms."""

import equinox as eqx
import jax
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.posteriors import (
    feedback,
    independent_draws,
    logistic_quadrature,
    moments_p_value,
    observed,
    spec_for,
)
from thompsonlab.errors import InputError
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.approximate.svgd import SVGD, bandwidth
from thompsonlab.samplers.mcmc.hamiltonian import HMC, NUTS
from thompsonlab.samplers.mcmc.langevin import Langevin
from thompsonlab.samplers.mcmc.laplace_hmc import LaplaceHMC

FALSE_ALARM = 1e-4
KEY = root_key(0, "gradient samplers")
X = np.c_[np.linspace(-2, 2, 8), np.ones(8)]
SKEWED = {
    "one click": feedback(X, [0, 0, 0, 0, 0, 0, 1, 0], [30] * 8),
    "no clicks": feedback(X, [0] * 8, [100] * 8),
    "separated": feedback(X, [0, 0, 0, 0, 3, 3, 3, 3], [3] * 8),
    "unscaled": feedback(X * [300, 1], [0, 0, 1, 0, 2, 1, 3, 3], [3] * 8),
}
WIDE = GLM(prior=GaussianPrior(sd=4))
LINEAR = GLM(Gaussian(1.0))


def p_value(sampler, rows, count=600):
    draws = independent_draws(sampler, KEY, spec_for(rows), rows, count)[:, 0]
    return moments_p_value(draws, *logistic_quadrature(rows, np.zeros(2), 16 * np.eye(2)))


@pytest.mark.parametrize("case", SKEWED)
@pytest.mark.parametrize(
    "sampler",
    [LaplaceHMC(WIDE, 40), HMC(WIDE, 20), NUTS(WIDE, 20, depth=5)],
    ids=["laplace-hmc", "hmc", "nuts"],
)
@pytest.mark.thorough
def test_exact_samplers_match_quadrature_on_skewed_posteriors(sampler, case):
    assert p_value(sampler, SKEWED[case]) > FALSE_ALARM


@pytest.mark.parametrize("case", ["one click", "no clicks", "separated"])
def test_the_same_check_rejects_the_laplace_approximation(case):
    assert p_value(Laplace(WIDE), SKEWED[case]) < FALSE_ALARM


def linear_posterior():
    rows = feedback(X, X @ [1, -1])
    covariance = np.linalg.inv(X.T @ X + np.eye(2))
    return rows, covariance @ X.T @ (X @ [1, -1]), covariance


def test_langevin_has_the_bias_that_it_states():
    rows, mean, covariance = linear_posterior()
    draws = independent_draws(Langevin(LINEAR, 8, 2), KEY, spec_for(rows), rows, 4000)[:, 0]
    assert moments_p_value(draws, mean, covariance * (1 + 1 / 3)) > FALSE_ALARM
    assert moments_p_value(draws, mean, covariance) < FALSE_ALARM


def test_svgd_carries_its_particles_from_the_laplace_fit_to_the_skewed_posterior():
    rows, sampler = SKEWED["no clicks"], SVGD(WIDE, steps=400, particles=64)
    mean, covariance = logistic_quadrature(rows, np.zeros(2), 16 * np.eye(2))
    state, _ = eqx.filter_jit(sampler.step)(KEY, observed(sampler, KEY, spec_for(rows), rows))
    particles, sd = (
        np.asarray(state.frame.parameters(state.white))[:, 0],
        np.diag(covariance) ** 0.5,
    )
    assert np.abs((state.frame.origin[0] - mean) / sd).max() > 0.5
    assert np.abs((particles.mean(0) - mean) / sd).max() < 0.15
    np.testing.assert_allclose(particles.std(0), sd, rtol=0.2)


def test_tuning_stops_on_fixed_data_and_starts_again_in_proportion_to_new_data():
    rows, sampler = SKEWED["one click"], LaplaceHMC(WIDE)
    spec = spec_for(jax.tree.map(lambda part: np.tile(part.T, 3).T, rows))
    step, observe = eqx.filter_jit(sampler.step), eqx.filter_jit(sampler.observe)
    warm, _ = step(KEY, observed(sampler, KEY, spec, rows))
    later, _ = step(jax.random.fold_in(KEY, 1), warm)
    assert warm.kernel.age == later.kernel.age == sampler.tuning
    assert later.kernel.log_step == warm.kernel.log_step

    little = observe(later, feedback(X, [0] * 8, [1] + [0] * 7))
    assert 0.99 * sampler.tuning < little.kernel.age < sampler.tuning
    flooded = observe(later, feedback(X, [5e5] * 8, [1e6] * 8))
    assert flooded.kernel.age < sampler.tuning / 2
    recovered, _ = step(KEY, flooded)
    assert recovered.kernel.age >= sampler.tuning
    assert np.abs(recovered.position).max() < 0.01  # 8 million trials at a rate of one half


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (LaplaceHMC, {"steps": 0}),
        (LaplaceHMC, {"acceptance": 1.0}),
        (NUTS, {"depth": 0}),
        (HMC, {"tuning": 0}),
        (Langevin, {"substeps": 1}),
        (SVGD, {"particles": 1}),
    ],
)
def test_a_setting_out_of_range_is_refused_by_name(kind, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        kind(WIDE, **settings)


@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_svgd_finds_the_median_distance_beside_a_stray_particle(scale):
    particles = scale * np.random.default_rng(0).normal(size=(31, 1, 3))
    particles[0] *= 100
    right = np.median(pdist(particles[:, 0])) ** 2 / np.log(31)
    assert float(jax.jit(bandwidth)(particles)) == pytest.approx(right, rel=2e-4)
