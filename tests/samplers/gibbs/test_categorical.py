import contextlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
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
from thompsonlab.models.base import Arms
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.gibbs.categorical import CategoricalPGGibbs
from thompsonlab.testing import assert_calibrated

KEY = root_key(0, "test")
MEAN, COVARIANCE = np.array([0.5, -1.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
PRIOR = GaussianPrior(MEAN, covariance=COVARIANCE)
FAMILY = Categorical((0, 0.1, 1), 0.7, (0.6, 0.3, 0.1))


def features(count):
    return np.c_[np.ones(count), np.random.default_rng(0).normal(size=count)]


def nuts_draws(x, category, chains=4, draws=3000):
    """From NumPyro's own softmax model, which shares no code with ours."""

    def softmax():
        covariance = np.kron([[1, 0.7], [0.7, 1]], COVARIANCE)
        weights = numpyro.sample("weights", dist.MultivariateNormal(np.tile(MEAN, 2), covariance))
        logits = jnp.c_[jnp.zeros(len(x)), x @ weights.reshape(2, 2).T] + np.log([0.6, 0.3, 0.1])
        numpyro.sample("category", dist.Categorical(logits=logits), obs=category)

    kernel = numpyro.infer.NUTS(softmax, dense_mass=True)
    run = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=chains * draws, progress_bar=False)
    run.run(jax.random.key(0))
    return np.asarray(run.get_samples()["weights"], float)


@pytest.mark.thorough
def test_agrees_with_nuts():
    x, rng = features(150), np.random.default_rng(1)
    category = (
        np.c_[np.zeros(150), x @ [[-1, -2.5], [1, 1.5]]] + rng.gumbel(size=(150, 3))
    ).argmax(1)
    rows = feedback(x, np.array(FAMILY.values)[category])
    sampler = CategoricalPGGibbs(GLM(FAMILY, PRIOR), 100)
    ours = independent_draws(sampler, KEY, spec_for(rows, outcome="category"), rows, 2000)[:, 0]
    reference = nuts_draws(x, category)

    def moments(draws):
        centred = np.asarray(draws, float) - reference.mean(0)
        return np.c_[centred, (centred[:, :, None] * centred[:, None]).reshape(len(draws), -1)]

    batches = moments(reference).reshape(100, -1, 20).mean(1)  # long enough to be independent

    def p_value(draws):
        return 20 * stats.ttest_ind(moments(draws), batches, equal_var=False).pvalue.min()

    assert p_value(ours) > FALSE_ALARM
    assert p_value(ours + 0.2 * reference.std(0)) < FALSE_ALARM


class NoOffset(CategoricalPGGibbs):
    """The slip of treating each category as a logistic regression against the first alone."""

    def log_odds(self, logits, category):
        return logits[category]


@pytest.mark.parametrize(("kind", "right"), [(CategoricalPGGibbs, True), (NoOffset, False)])
@pytest.mark.thorough
def test_simulation_based_calibration_passes_the_sampler_and_fails_a_wrong_one(kind, right):
    sampler, shape = kind(GLM(FAMILY, PRIOR, per_arm=True), 2), {"arms": 2, "rows": 16}
    with contextlib.nullcontext() if right else pytest.raises(AssertionError, match="not uniform"):
        assert_calibrated(sampler, simulations=1500, false_alarm=FALSE_ALARM, **shape)


def test_with_two_categories_it_is_logistic_regression():
    x = features(200)
    rows = feedback(x, np.random.default_rng(1).random(200) < expit(x @ [-1, 1]))
    softmax, logistic = GLM(Categorical((0, 1)), PRIOR), GLM(prior=PRIOR)

    @eqx.filter_jit
    def described(model):
        at = model.sample_prior(KEY, spec_for(rows))
        means = model.mean_reward(at, Arms(x, np.ones(200, bool)))
        return (
            at,
            model.log_prior(at),
            model.log_likelihood(at, rows),
            model.curvature(at, rows),
            means,
        )

    for ours, theirs in zip(
        *map(jax.tree.leaves, map(described, [softmax, logistic])), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    draws = independent_draws(CategoricalPGGibbs(softmax, 40), KEY, spec_for(rows), rows, 2000)
    assert moments_p_value(draws[:, 0], *logistic_quadrature(rows, MEAN, COVARIANCE)) > FALSE_ALARM


def test_refuses_another_likelihood():
    with pytest.raises(InputError, match="softmax likelihood; use Laplace"):
        CategoricalPGGibbs(GLM())
