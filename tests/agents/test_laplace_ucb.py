import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

import thompsonlab as tl
from thompsonlab.agents.laplace_ucb import LaplaceUCB
from thompsonlab.runtime.keys import root_key

KEY, SPEC = root_key(0, "test"), tl.Spec(3, 2, horizon=100, capacity=8, outcome="real")


@eqx.filter_jit
def choice(agent, rows, arms):
    return agent.act(KEY, agent.update(agent.init(KEY, SPEC), rows), arms)[0]


def test_it_plays_the_closed_form_bound_of_a_linear_model_and_is_greedy_past_the_horizon():
    rng, agent, bold = np.random.default_rng(0), LaplaceUCB(tl.GLM(tl.Gaussian(1.0)), 2.0), 0
    for each in [1, 3, 40] * 20:
        past, offered, totals = rng.normal(size=(3, 2)), rng.normal(size=(3, 2)), rng.normal(size=3)
        covariance = np.linalg.inv(np.eye(2) + each * past.T @ past)
        mean = offered @ covariance @ past.T @ totals
        level = max(np.log(100 / (3 * each + 1)), 0) ** 0.5
        best = np.argmax(mean + 2 * level * np.diag(offered @ covariance @ offered.T) ** 0.5)
        rows = tl.Feedback(*map(jnp.asarray, (np.arange(3), past, totals, np.full(3, 1.0 * each))))
        assert choice(agent, rows, tl.Arms(jnp.asarray(offered), jnp.ones(3, bool))) == best
        bold += best != mean.argmax()
    assert bold > 5


def test_a_model_with_further_parameters_is_refused():
    with pytest.raises(tl.InputError, match="laplace-ts"):
        LaplaceUCB(tl.GLM(tl.UnknownNoise())).init(KEY, SPEC)


def test_a_live_agent_gives_the_beliefs_that_it_bounds():
    agent = tl.live(["a", "b"], "laplace-ucb", horizon=10_000, seed=0)
    agent.record(["a", "b"], [100, 300], trials=1000)
    beliefs, rates = agent.beliefs(), np.array([0.1, 0.3])
    np.testing.assert_allclose(beliefs["mean"], rates, atol=0.003)
    widths = 2 * 1.645 * np.sqrt(rates * (1 - rates) / 1000)
    np.testing.assert_allclose(beliefs["high"] - beliefs["low"], widths, rtol=0.12)
