import contextlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from tests.posteriors import (
    FALSE_ALARM,
    feedback,
    independent_draws,
    logistic_quadrature,
    moments_p_value,
    spec_for,
)
from thompsonlab.errors import InputError
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.gibbs.logistic import PGGibbs
from thompsonlab.testing import assert_keeps_prior

KEY = root_key(0, "test")
MEAN, COVARIANCE = np.array([0.5, -1.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
MODEL = GLM(prior=GaussianPrior(MEAN, covariance=COVARIANCE))


def problem(name):
    rng = np.random.default_rng(0)
    count = 200 if name in ("clicks", "separated") else 6  # 200 rows fill more than one chunk
    x = np.c_[np.ones(count), rng.normal(size=count)]
    if name == "clicks":
        return feedback(x, rng.random(count) < expit(x @ [-1, 1]))
    if name == "separated":
        return feedback(x, x[:, 1] > 0)
    trials = rng.integers(1, 60, count) * (100_000 if name == "millions" else 1)
    return feedback(x, rng.binomial(trials, expit(x @ [-1, 1])), trials)


@pytest.mark.parametrize(
    ("name", "source", "chains"),
    [
        *((name, "compiled", 3000) for name in ("clicks", "separated", "counts", "millions")),
        ("counts", "polyagamma", 200),
    ],
)
def test_matches_quadrature(name, source, chains):
    rows = problem(name)
    sampler = PGGibbs(MODEL, 80 if source == "compiled" else 12, source)
    draws = independent_draws(sampler, KEY, spec_for(rows), rows, chains)[:, 0]
    mean, covariance = logistic_quadrature(rows, MEAN, COVARIANCE)
    assert moments_p_value(draws, mean, covariance) > FALSE_ALARM
    assert moments_p_value(draws, mean, covariance / 3) < FALSE_ALARM


def test_each_arm_learns_from_its_own_rows_only():
    rows = problem("clicks")
    arm = np.arange(200) % 2
    both = feedback(rows.features, rows.rewards, arm=arm)
    sampler = PGGibbs(GLM(prior=MODEL.prior, per_arm=True), 30)
    draws = independent_draws(sampler, KEY, spec_for(both, arms=3), both, 2000)
    for index in range(2):
        own = feedback(rows.features[arm == index], rows.rewards[arm == index])
        truth = logistic_quadrature(own, MEAN, COVARIANCE)
        assert moments_p_value(draws[:, index], *truth) > FALSE_ALARM / 3
    assert moments_p_value(draws[:, 2], MEAN, COVARIANCE) > FALSE_ALARM / 3


class HalvedTilt(PGGibbs):
    """The classic slip: the z/2 of the density's formula, passed as the tilt."""

    def latent(self, key, rows, logits):
        return super().latent(key, rows, logits / 2)


@pytest.mark.parametrize(("kind", "right"), [(PGGibbs, True), (HalvedTilt, False)])
def test_geweke_passes_the_sampler_and_fails_a_wrong_one(kind, right):
    sampler, rows = kind(MODEL, 1), feedback([[1, 0.5], [1, -1], [1, 2]], [0, 0, 0], [1, 3, 2])
    spec = spec_for(rows)

    def regenerate(key, weights):
        data_key, step_key = jax.random.split(key)
        fresh = eqx.tree_at(lambda r: r.rewards, rows, MODEL.sample_reward(data_key, weights, rows))
        chain = sampler.observe(sampler.init(key, spec), fresh)._replace(position=weights)
        return sampler.transition(step_key, chain)[0].position

    def statistics(weights):
        return jnp.r_[weights[0], jnp.outer(weights, weights).ravel()]

    with (
        contextlib.nullcontext() if right else pytest.raises(AssertionError, match="does not keep")
    ):
        assert_keeps_prior(
            lambda key: MODEL.sample_prior(key, spec),
            regenerate,
            statistics,
            false_alarm=FALSE_ALARM,
        )


def test_refuses_another_likelihood():
    with pytest.raises(InputError, match="logistic likelihood; use Laplace"):
        PGGibbs(GLM(Gaussian()))
