import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from tests.posteriors import feedback, logistic_mode
from thompsonlab.agents.base import best_arm
from thompsonlab.agents.glm_ucb import GLMUCB
from thompsonlab.agents.greedy import Greedy, Random
from thompsonlab.agents.thompson import Thompson
from thompsonlab.models.base import Arms, Spec
from thompsonlab.models.regression.families import Gaussian
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.conjugate.linear import ConjugateLinear

KEYS, FALSE_ALARM = jax.random.split(root_key(0, "test"), 20_000), 1e-5
SAMPLER = ConjugateLinear(GLM(Gaussian(), GaussianPrior([0.0, 1.0, 9.0])))


def test_ties_are_broken_evenly_among_available_arms():
    scores, available = jnp.array([1, 0, 1, 1, 1.0]), jnp.array([1, 1, 0, 1, 1], bool)
    counts = np.bincount(jax.vmap(lambda key: best_arm(key, scores, available))(KEYS))
    assert counts[1] == counts[2] == 0
    assert stats.chisquare(counts[[0, 3, 4]]).pvalue > FALSE_ALARM


def test_a_nan_score_is_never_taken_for_a_choice():
    scores = jnp.array([jnp.nan, -jnp.inf])
    assert best_arm(KEYS[0], scores, jnp.array([True, True])) == -1
    assert best_arm(KEYS[0], scores, jnp.array([False, True])) == 1


@pytest.mark.parametrize(
    ("agent", "probability"),
    [
        (Thompson(SAMPLER), stats.norm.cdf(-1 / np.sqrt(2))),
        (Thompson(SAMPLER, 0.5), stats.norm.cdf(-2 / np.sqrt(2))),
        (Thompson(SAMPLER, 0.0), 0),
        (Greedy(SAMPLER, 0.2), 0.1),
        (Random(), 0.5),
    ],
)
def test_the_worse_arm_is_played_with_the_closed_form_probability(agent, probability):
    state, arms = agent.init(KEYS[0], Spec(3, 3, 9, 9)), Arms(jnp.eye(3), jnp.arange(3) < 2)
    chosen = jax.jit(jax.vmap(lambda key: agent.act(key, state, arms)[0]))(KEYS)
    assert stats.binomtest(int((chosen == 0).sum()), len(KEYS), probability).pvalue > FALSE_ALARM


def test_glm_ucb_follows_its_formula():
    rng, agent = np.random.default_rng(0), GLMUCB(GLM(), 0.4)
    x, offers = rng.normal(size=(20, 3)), rng.normal(size=(50, 6, 3))
    rows = feedback(x, rng.random(20) < 0.5)
    state = jax.jit(lambda: agent.update(agent.init(KEYS[0], Spec(6, 3, 20, 20)), rows))()
    chosen = jax.vmap(lambda f: agent.act(KEYS[0], state, Arms(f, jnp.ones(6, bool)))[0])(offers)
    mean = expit(offers @ logistic_mode(rows, np.zeros(3), np.eye(3))[0])
    width = np.sqrt((offers @ np.linalg.inv(np.eye(3) + x.T @ x) * offers).sum(-1))
    np.testing.assert_array_equal(chosen, (mean + 0.4 * np.sqrt(3 * np.log(22)) * width).argmax(1))
    assert (chosen != mean.argmax(1)).any()
