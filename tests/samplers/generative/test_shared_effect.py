import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from thompsonlab.environments.base import all_available
from thompsonlab.models.base import Feedback, Spec
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.rates.shared_effect import STORY_POINTS, moments
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.generative.shared_effect import SharedEffect

ALPHA, BETA, SD, DRAWS = 15.0, 1000.0, 0.6, 20_000
CLICKS, SHOWN = np.array([60, 45, 0]), np.array([2000, 2000, 0])


def by_quadrature():
    """The rates' posterior mean and covariance, under a continuous normal effect."""
    effect = np.linspace(-6, 6, 2001)[:, None] * SD
    mean = special.expit(np.log(ALPHA / BETA) + effect)
    alpha, beta = (ALPHA * BETA / (ALPHA + BETA) / part for part in (1 - mean, mean))
    evidence = stats.betabinom.logpmf(CLICKS, SHOWN, alpha, beta).sum(1)
    weights = special.softmax(evidence + stats.norm.logpdf(effect[:, 0], scale=SD))
    means, variances = stats.beta.stats(alpha + CLICKS, beta + SHOWN - CLICKS)
    return weights @ means, np.cov(means.T, aweights=weights, ddof=0) + np.diag(weights @ variances)


@eqx.filter_jit
def believed(sampler):
    key, state = root_key(0, "test"), sampler.init(root_key(0, "test"), Spec(3, 0, 10_000, 3))
    arm, features = jnp.array([0, 1, 0, 2]), jnp.zeros((4, 0))
    rows = Feedback(
        arm, features, jnp.array([20, 45, 40, jnp.nan]), jnp.array([500.0, 2000, 1500, 0])
    )
    state = sampler.observe(state, rows)
    return *moments(state.updated, sampler.points), sampler.draws(
        key, state, all_available(features[:3]), DRAWS
    )


@pytest.mark.parametrize(("sd", "right"), [(SD, True), (SD / 2, False)])
def test_the_joint_posterior_matches_quadrature(sd, right):
    sampler = SharedEffect(BetaBernoulli(BetaMixture.of(ALPHA, BETA)), sd, STORY_POINTS)
    (mean, covariance), (own_mean, own_variance, draws) = by_quadrature(), believed(sampler)
    assert np.allclose(own_mean, mean, rtol=1e-3) == right
    assert np.allclose(own_variance, np.diag(covariance), rtol=0.01) == right
    centred = np.asarray(draws, float) - mean
    products = (centred[:, :, None] * centred[:, None, :]).reshape(DRAWS, -1)
    scores = (products.mean(0) - covariance.ravel()) / stats.sem(products)
    assert (abs(scores).max() < 5) == right  # a false alarm once in 100,000 seeds


@pytest.mark.parametrize(("fewest", "generated"), [(10_000.0, 10_000), (500.0, SHOWN.sum())])
def test_a_draw_has_the_noise_of_m_outcomes_or_of_as_many_as_were_seen(fewest, generated):
    sampler = SharedEffect(BetaBernoulli(BetaMixture.of(ALPHA, BETA)), SD, STORY_POINTS, fewest)
    (mean, covariance), draws = by_quadrature(), np.asarray(believed(sampler)[2], float)
    variance = np.diag(covariance) + (mean * (1 - mean) - np.diag(covariance)) / generated
    squares = (draws - mean) ** 2
    assert (abs(squares.mean(0) - variance) < 5 * stats.sem(squares)).all()
