"""A model with its data bound: its peaks in any units, and its indices."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from scipy import stats

import thompsonlab as tl
from thompsonlab.evaluation.quality.own_models import from_numpyro, from_pymc
from thompsonlab.evaluation.quality.quadrature import quadrature
from thompsonlab.samplers.frame import Frame

Y, PEAKS, CODES = np.array([118.0, 140, 105]), np.array([100.0, 150]), np.array([1, 2, 3])


def either(places, sd):
    return dist.MixtureSameFamily(dist.Categorical(np.array([0.5, 0.5])), dist.Normal(places, sd))


def labs(unit=1.0):
    mu, tau = sample("mu", either(PEAKS * unit, 3 * unit)), sample("tau", dist.HalfNormal(5 * unit))
    with plate("lab", 3):
        sample("y", dist.Normal(sample("theta", dist.Normal(mu, tau)), 40 * unit), obs=Y * unit)


def first_at_peaks(read, model):
    with jax.enable_x64():
        problem = read(model)
        return np.sort(problem.quantities(np.asarray(problem.model.peaks))[:, 0])


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_both_peaks_are_found_in_any_units(unit):
    def beside_a_flat_prior():
        mu = sample("mu", either(PEAKS * unit, 3 * unit))
        sample("y", dist.Normal(mu, 40 * unit), obs=Y * unit)
        other = sample("other", dist.ImproperUniform(dist.constraints.real, (), ()))
        sample("z", dist.Normal(other), obs=0.0)

    exact = (PEAKS / 3**2 + Y.sum() / 40**2) / (1 / 3**2 + 3 / 40**2)
    np.testing.assert_allclose(
        first_at_peaks(from_numpyro, beside_a_flat_prior) / unit, exact, 1e-4
    )


@pytest.mark.thorough
def test_a_pymc_models_peaks_are_found_and_its_indices_checked():
    import pymc as pm

    with pm.Model() as model:
        mu, other = pm.NormalMixture("mu", [0.5, 0.5], PEAKS, 3), pm.Flat("other", shape=3)
        pm.Normal("y", mu, 40, observed=Y)
        pm.Normal("z", other[pm.Data("code", CODES - 1)], observed=np.zeros(3))
    np.testing.assert_allclose(first_at_peaks(from_pymc, model), PEAKS, atol=1)
    pm.set_data({"code": CODES}, model)
    with pytest.raises(tl.InputError, match="past an array's end"):
        tl.audit(model)


@pytest.mark.thorough
def test_a_hierarchy_in_raw_units_has_both_peaks():
    np.testing.assert_allclose(first_at_peaks(from_numpyro, labs), PEAKS, atol=1)


@pytest.mark.slow
def test_and_its_reference_and_smc_weigh_them():
    def evidence(mu, tau):
        covariance = 3**2 + (tau**2 + 40**2) * np.eye(3)
        return stats.multivariate_normal.pdf(Y, [mu] * 3, covariance) * stats.norm.pdf(tau, 0, 5)

    low, high = (sum(evidence(mu, tau) for tau in np.arange(0.1, 30, 0.2)) for mu in PEAKS)
    result = tl.audit(labs, samplers=["smc"])
    share = (result.reference.draws.pooled[:, 0] > 125).mean()
    print(share, high / (low + high))
    assert share == pytest.approx(high / (low + high), abs=0.03)
    assert result.verdicts["smc"].passed
    assert "several peaks" in " ".join(result.warnings())


def test_a_grid_that_misses_a_known_peak_is_no_reference():
    with jax.enable_x64():
        problem = from_numpyro(lambda: sample("mu", either(PEAKS, 0.01)))
        frame = functools.partial(Frame.round, problem.model.peak[None], 0.01)
        assert quadrature(problem, frame, np.random.default_rng(0), 10) is None


@pytest.mark.parametrize("index", [CODES, 3, -CODES - 1])
def test_an_index_past_the_end_is_refused(index):
    def model():
        effect = sample("effect", dist.Normal().expand([3]))
        sample("y", dist.Poisson(jnp.exp(effect[index])), obs=np.array([1, 5, 3]))

    with pytest.raises(tl.InputError, match=r"past an array's end.*size 3"):
        tl.audit(model)


def test_the_indices_that_jax_itself_drops_for_an_lkj_prior_are_not_refused():
    def correlated(arm, reward):
        factor = sample("factor", dist.LKJCholesky(2))
        effect = sample("effect", dist.MultivariateNormal(scale_tril=factor))
        sample("y", dist.Normal(effect[arm]), obs=reward)

    tl.Program(correlated).sized(tl.Spec(2, 1, 10, 10, outcome="real", single=True))
    with pytest.raises(tl.InputError, match="index 2 is out of bounds"):
        tl.audit(functools.partial(correlated, np.array([1, 2]), np.zeros(2)))
