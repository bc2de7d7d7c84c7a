import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.posteriors import feedback
from thompsonlab.models.base import Spec
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.history import History, log_posterior

ROW = st.tuples(st.integers(0, 1), st.integers(-1, 1), st.integers(0, 3))


@eqx.filter_jit
def sums(spec, rows):
    history = History.empty(spec).append(rows).append(rows)
    return history.size, history.total(
        lambda _, r: (r.trials + 10 * r.rewards * r.arm) @ r.features
    )


@pytest.mark.parametrize("repeats", [False, True])
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(ROW, min_size=8, max_size=8))
def test_sums_do_not_depend_on_merging_or_padding(repeats, rows):
    arm, x, trials = np.array(rows).T
    dirty = np.where(trials > 0, x, np.nan)[:, None]
    size, total = sums(
        Spec(2, 1, 16, 16, repeats=repeats), feedback(dirty, trials // 2, trials, arm)
    )
    assert total == 2 * (trials + 10 * (trials // 2) * arm) @ x
    real = [row[:2] for row in rows if row[2]]
    assert size == (len(set(real)) if repeats else 2 * len(real))


def test_rows_past_the_capacity_never_vanish_quietly():
    _, total = sums(Spec(2, 1, 8, 8), feedback(np.ones((8, 1)), np.zeros(8)))
    assert jnp.isnan(total).all()


def test_log_posterior_and_gradient_with_histories_of_unequal_length():
    rng, model, weights = np.random.default_rng(0), GLM(), jnp.array([[0.3, -0.7]])
    x, y = rng.normal(size=(300, 2)), rng.random(300) < 0.5

    def chunked(length):
        rows = feedback(x, y, jnp.arange(300) < length)
        history = History.empty(Spec(1, 2, 300, 400)).append(rows)
        return jax.value_and_grad(lambda at: log_posterior(model, history, at))(weights)

    lengths = np.array([0, 5, 300])
    values, gradients = jax.jit(jax.vmap(chunked))(lengths)
    for length, value, gradient in zip(lengths, values, gradients, strict=True):
        rows = feedback(x[:length], y[:length], np.ones(length))
        expected = model.log_prior(weights) + model.log_likelihood(weights, rows).sum()
        residuals = y[:length] - jax.nn.sigmoid(x[:length] @ weights[0])
        np.testing.assert_allclose(value, expected, rtol=1e-4)
        np.testing.assert_allclose(gradient[0], residuals @ x[:length] - weights[0], rtol=1e-4)
