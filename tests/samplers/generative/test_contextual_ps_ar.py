import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

import thompsonlab as tl
from tests.sequences import FALSE_ALARM, KEY, fit_p_value, many, shaken
from thompsonlab.samplers.generative.contextual_ps_ar import POLICY_SD, fit_policy

RNG = np.random.default_rng(0)
PAST = tl.PastArms.from_sequences(
    RNG.integers(2, size=(5, 20)), RNG.normal(size=5), contexts=RNG.normal(size=(5, 20, 2))
)
SPEC = tl.Spec(2, 2, horizon=6, capacity=6, attributes=jnp.array([[0.0], [1.0]]), single=True)
USERS, PLAYED, CLICKS = RNG.normal(size=(6, 2)), np.array([0, 1, 0, 0, 1, 0]), np.arange(6) % 2


@pytest.fixture(scope="module")
def observed():
    sampler = tl.ContextualPSAR(shaken(tl.ContextualNN(PAST, width=8), 0.4))
    rows = tl.Feedback(*map(jnp.asarray, (PLAYED, USERS, 1.0 * CLICKS, np.ones(6))), single=True)
    return sampler, eqx.filter_jit(sampler.observe)(sampler.init(KEY, SPEC), rows)


def ridge_of(model, contexts, clicks):
    inverse = np.linalg.inv(contexts.T @ contexts + np.eye(3))
    return model.blank()._replace(inverse=inverse, weights=inverse @ contexts.T @ (2 * clicks - 1))


def test_each_arm_keeps_the_ridge_fit_of_its_own_users(observed):
    sampler, table = observed
    exact = ridge_of(sampler.model, np.asarray(table.contexts)[PLAYED == 0], CLICKS[PLAYED == 0])
    np.testing.assert_allclose(table.ridges.inverse[0], exact.inverse, atol=1e-5)
    np.testing.assert_allclose(table.ridges.weights[0], exact.weights, atol=1e-5)


def test_imputation_keeps_known_outcomes_and_generates_each_other_given_those_before(observed):
    sampler, table = observed
    columns = np.asarray(many(lambda key, sampler: sampler.impute(key, table)[1], sampler), int)
    assert (columns[:, PLAYED, np.arange(6)] == CLICKS).all()
    contexts, exact = np.asarray(table.contexts), np.ones(4)
    for pattern in range(4):  # arm 0 lacks users 1 and 4
        known, clicks = PLAYED == 0, CLICKS.copy()
        for user, click in ((1, pattern % 2), (4, pattern // 2)):
            ridge = ridge_of(sampler.model, contexts[known], clicks[known])
            logit = sampler.model.logit(table.encodings[0], ridge, contexts[user])
            exact[pattern] *= special.expit((2 * click - 1) * logit)
            known[user], clicks[user] = True, click
    patterns = columns[:, 0, 1] + 2 * columns[:, 0, 4]
    assert fit_p_value(patterns, exact) > FALSE_ALARM


def test_the_policy_is_scikit_learns_logistic_regression():
    contexts = RNG.normal(size=(200, 3))
    clicks = 1.0 * (RNG.logistic(size=200) < contexts @ [1, -2, 0])
    fit = LogisticRegression(C=POLICY_SD**2, fit_intercept=False, tol=1e-8).fit(contexts, clicks)
    np.testing.assert_allclose(jax.jit(fit_policy)(contexts, clicks), fit.coef_[0], atol=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"features": 3}, "contexts with 2 features"), ({"single": False}, "use a GLM")],
)
def test_a_problem_that_the_model_does_not_fit_is_refused(observed, change, message):
    with pytest.raises(tl.InputError, match=message):
        observed[0].init(KEY, dataclasses.replace(SPEC, **change))


@pytest.mark.slow
def test_it_beats_pg_ts_with_an_uninformed_prior_by_three_standard_errors():
    agents = {"ps-ar-contextual": {}, "pg-ts": {"steps": 10}}
    played = tl.compare("contextual", agents=agents).agents
    gain = played["pg-ts"].regret - played["ps-ar-contextual"].regret
    assert gain.mean() > 3 * gain.std(ddof=1) / len(gain) ** 0.5
