"""Audits of posteriors that were not made for these samplers."""

import functools

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats

import thompsonlab as tl
from benchmarks.posteriordb_hard_models import load_hard
from benchmarks.posteriordb_models import MODELS, errors, flat, load

YEARS = np.arange(3952.0, 4014)
WARMTH = 9 + 0.02 * (YEARS - 3980) + np.random.default_rng(0).normal(size=len(YEARS))


def unscaled_years():
    """Flat priors, and a correlation of -0.99999 between the two weights."""
    line = flat("alpha") + flat("beta") * YEARS
    sigma = flat("sigma", dist.constraints.positive)
    with numpyro.plate("year", len(YEARS)):
        numpyro.sample("y", dist.Normal(line, sigma), obs=WARMTH)


def exact_years(count):
    rng, design = np.random.default_rng(1), np.column_stack([np.ones(len(YEARS)), YEARS])
    fit, squares, *_ = np.linalg.lstsq(design, WARMTH)
    sigma = np.sqrt(squares / rng.chisquare(len(YEARS) - 3, count))
    noise = np.linalg.solve(np.linalg.qr(design, "r"), rng.normal(size=(2, count)))
    alpha, beta = fit[:, None] + sigma * noise
    return {"alpha": alpha, "beta": beta, "sigma": sigma}


@functools.cache
def years():
    return tl.audit(unscaled_years, samplers=["laplace-hmc"], reference=exact_years(20_000))


def test_laplace_hmc_survives_an_unscaled_feature_by_the_users_own_reference():
    assert years().reference.method == "your own draws"
    assert years().verdicts["laplace-hmc"].passed


def test_arviz_gets_the_models_own_variables():
    import arviz as az

    draws = years().to_arviz()
    assert set(draws.posterior.data_vars) == {"alpha", "beta", "sigma"}
    assert draws.sample_stats["diverging"].dtype == bool
    alpha, beta, sigma = (float(draws.posterior[n][1, 7]) for n in ("alpha", "beta", "sigma"))
    exact = stats.norm.logpdf(WARMTH, alpha + beta * YEARS, sigma)
    np.testing.assert_allclose(draws.log_likelihood["y"][1, 7], exact)
    assert len(az.loo(draws, pointwise=True).pareto_k) == len(YEARS)
    assert (np.asarray(draws.sample_stats["energy"]).std(1) > 0.5).all()
    given = years().to_arviz("reference").posterior["beta"].to_numpy().ravel()
    np.testing.assert_array_equal(given, exact_years(20_000)["beta"])


@pytest.mark.thorough
def test_its_own_reference_is_right_there_and_a_hopeless_chain_is_cut_short():
    result, exact = tl.audit(unscaled_years, samplers=["nuts"]), exact_years(100_000)
    means, sds = (np.array([f(part) for part in exact.values()]) for f in (np.mean, np.std))
    found = result.summary()["reference"]
    assert np.abs((found["mean"] - means) / sds).max() < 0.06
    np.testing.assert_allclose(found["sd"], sds, rtol=0.06)
    assert "given up" in " ".join(result.verdicts["nuts"].reasons)


def test_a_reference_that_is_worth_little_vouches_for_nothing():
    slow = {name: np.sort(part) for name, part in exact_years(2000).items()}
    result = tl.audit(years().problem, draws=exact_years(2000), reference=slow)
    assert "worth only" in result.reference.fault
    assert result.recommended is None


@pytest.mark.thorough
def test_the_funnel_has_an_exact_reference_and_once_recentred_is_gaussian():
    result = tl.audit("funnel", samplers=["laplace"])
    assert result.summary()["reference"]["sd"][0] == pytest.approx(3, rel=0.03)
    logs = np.log(np.abs(result.reference.draws.pooled[:, 1:]))
    assert logs.var() == pytest.approx(9 / 4 + np.pi**2 / 8, rel=0.05)
    assert result.verdicts["laplace"].passed


@pytest.mark.thorough
def test_smc_keeps_both_peaks():
    assert tl.audit("two-peaked", samplers=["smc"]).verdicts["smc"].passed


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_posteriordb(name, data_folder):
    model, stan = load(data_folder, name)
    result = tl.audit(model)
    assert result.recommended is not None
    assert (errors(result, "reference", stan) < 0.1).all()
    for sampler, verdict in result.verdicts.items():
        if verdict.passed:  # the tolerance, and three standard errors
            limit = 0.1 + 3 / verdict.mixing.least_ess**0.5
            assert (errors(result, sampler, stan) < limit).all(), sampler


@pytest.mark.slow
def test_a_horseshoe_with_several_peaks_is_judged_on_the_weights_that_mix(data_folder):
    result = tl.audit(load_hard(data_folder, "ovarian")[0], samplers=["nuts"])
    unmixed = result.summary()["reference"]["unmixed"]
    assert result.recommended == "nuts"
    assert "lambda[1490]" in unmixed
    assert len(unmixed) < 100
    assert "elements of lambda" in " ".join(result.finding())
