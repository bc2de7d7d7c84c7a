import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from tests.sequences import FALSE_ALARM, KEY, fit_p_value
from thompsonlab.models.variates import binomial, log_gamma

DRAWS = 200_000
draw_binomial, draw_log_gamma = jax.jit(binomial), jax.jit(log_gamma)


@pytest.mark.parametrize(
    ("trials", "probability"),
    [
        (1, 0.3),
        (3, 0.9),
        (19, 0.5),
        (21, 0.49),
        (500, 0.0199),
        (500, 0.0201),
        (500, 0.7),
        (1e6, 0.01),
    ],
)
def test_binomial_follows_its_distribution_and_no_nearby_one(trials, probability):
    draws = draw_binomial(KEY, float(trials), jnp.full(DRAWS, probability))
    counts = np.arange(trials + 1)
    assert fit_p_value(draws, stats.binom.pmf(counts, trials, probability)) > FALSE_ALARM
    assert fit_p_value(draws, stats.binom.pmf(counts, trials, 0.96 * probability)) < FALSE_ALARM


@pytest.mark.parametrize(("trials", "probability"), [(1e8, 0.5), (1e9, 0.01)])
def test_binomial_keeps_its_mean_and_spread_over_very_many_trials(trials, probability):
    draws = np.asarray(draw_binomial(KEY, trials, jnp.full(DRAWS, probability)), float)
    mean, variance = stats.binom.stats(trials, probability)
    assert abs(draws.mean() - mean) < 0.02 * variance**0.5
    assert draws.var() == pytest.approx(variance, rel=0.02)


def test_binomial_at_its_edges():
    drawn = binomial(KEY, jnp.array([0, 7, 7, 1e6]), jnp.array([0.5, 0, 1, 1]))
    assert drawn.tolist() == [0, 0, 7, 1e6]


@pytest.mark.parametrize("shape", [0.001, 0.3, 1.0, 25.0, 1e6])
def test_log_gamma_follows_its_distribution(shape):
    draws = np.asarray(draw_log_gamma(KEY, jnp.full(DRAWS, shape)), float)
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > FALSE_ALARM


def test_a_nan_ends_the_rejection_loops():
    assert jnp.isnan(log_gamma(KEY, jnp.array(jnp.nan)))
    assert jnp.isnan(binomial(KEY, jnp.array(100.0), jnp.array(jnp.nan)))
