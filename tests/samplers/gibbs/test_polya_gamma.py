import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln, log_ndtr

from thompsonlab.samplers.gibbs.exact_polya_gamma import exact_polya_gamma
from thompsonlab.samplers.gibbs.polya_gamma import polya_gamma, quantile

TILTS = np.r_[0, 1e-8, np.linspace(0.05, 20, 200), np.geomspace(20, 1e5, 60)]
PROBABILITIES = stats.norm.cdf(np.linspace(-5.2, 5.2, 209)).astype(np.float32)
FALSE_ALARM = 1e-6


def series_cdf(x, h, z):
    """The exact alternating series (Polson, Scott and Windle 2013), integrated term by term."""
    n = np.arange(200)[:, None]
    level, z, root = n + h / 2, abs(z), np.sqrt(x)
    weight = h * np.log1p(np.exp(-z)) + gammaln(n + h) - gammaln(n + 1) - gammaln(h)
    below = np.exp(weight - n * z + log_ndtr(z * root - level / root))
    above = np.exp(weight + (n + h) * z + log_ndtr(-z * root - level / root))
    return ((-1.0) ** n * (below + above)).sum(0)


def moments(h, z):
    with mpmath.workdps(60):
        z = mpmath.mpf(z) + mpmath.mpf("1e-15")
        variance = (mpmath.sinh(z) - z) / (4 * z**3 * mpmath.cosh(z / 2) ** 2)
        return float(h * mpmath.tanh(z / 2) / (2 * z)), float(mpmath.sqrt(h * variance))


def largest_cdf_error(h, single, cdf=series_cdf):
    tilts = jnp.asarray(TILTS)[:, None]
    fitted = np.asarray(quantile(jnp.asarray(PROBABILITIES), h, tilts, single=single), float)
    return max(abs(cdf(x, h, z) - PROBABILITIES).max() for x, z in zip(fitted, TILTS, strict=True))


@pytest.mark.parametrize(("h", "single"), [(1, True), *((h, False) for h in (1, 2, 4, 7, 20))])
def test_cdf_error_is_below_1e_4_in_single_precision(h, single):
    assert largest_cdf_error(h, single) < 1e-4


def test_the_cdf_check_sees_a_draw_one_thousandth_too_large():
    assert largest_cdf_error(1, True, lambda x, h, z: series_cdf(1.001 * x, h, z)) > 1e-4


@pytest.mark.parametrize("h", [1e4, 5e6, 1e9])
def test_many_trials_match_the_edgeworth_expansion(h):
    def edgeworth(x, h, z):
        mean, sd = moments(h, z)
        rates = 2 * np.pi**2 * (np.arange(20_000 + 5 * int(z)) + 0.5) ** 2 + z**2 / 2
        skew, score = 2 * h * (rates**-3.0).sum() / sd**3, (x - mean) / sd
        return stats.norm.cdf(score) - stats.norm.pdf(score) * skew * (score**2 - 1) / 6

    with jax.enable_x64():
        assert largest_cdf_error(h, False, edgeworth) < 1e-4


SOURCES = pytest.mark.parametrize("source", [polya_gamma, exact_polya_gamma])


@SOURCES
def test_moments_are_right_where_polyagamma_alone_is_wrong(source):
    cases = [(h, z) for h in (1, 2, 9, 50, 51, 5e6) for z in (0, 1e-8, 1, 40, 80, 178, -720, 1e4)]
    count, (h, z) = 4000, np.array(cases).T
    with jax.enable_x64():
        draws = np.asarray(source(jax.random.key(0), *(jnp.tile(a, (count, 1)) for a in (h, z))))
    mean, sd = np.array([moments(*case) for case in cases]).T
    standard = (draws - mean) / sd
    limit = stats.norm.isf(FALSE_ALARM / (4 * len(cases))) / np.sqrt(count)
    assert abs(standard.mean(0)).max() < limit
    assert abs((standard**2).mean(0) - 1).max() < limit * 4  # a square's sd is below 3, and skewed


@SOURCES
@pytest.mark.parametrize(("h", "z"), [(1, 0.0), (1, 300.0), (3, 0.1), (12, 50.0)])
def test_draws_follow_the_exact_distribution(source, h, z):
    draws = np.asarray(source(jax.random.key(1), jnp.full(20_000, 1.0 * h), jnp.full(20_000, z)))
    assert stats.kstest(draws.astype(float), series_cdf, (h, z)).pvalue > FALSE_ALARM


@SOURCES
def test_padding_gives_zero_and_nan_stays_nan(source):
    draws = source(jax.random.key(0), jnp.array([0.0, 1.0]), jnp.array([2.0, jnp.nan]))
    assert draws[0] == 0
    assert jnp.isnan(draws[1])
