import jax
import numpy as np
import pytest
from scipy import stats

from tests.posteriors import FALSE_ALARM, feedback, independent_draws, observed, spec_for
from thompsonlab.errors import InputError
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.conjugate.unknown_noise import ConjugateNoise

KEY = root_key(0, "test")
MEAN, COVARIANCE = np.array([0.5, -1.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
SHAPE, SCALE = 2.0, 3.0


def sampler(per_arm=False):
    prior = GaussianPrior(MEAN, covariance=COVARIANCE)
    return ConjugateNoise(GLM(UnknownNoise(SHAPE, SCALE), prior, per_arm))


def table(count, signal=2.0, seed=0):
    rng = np.random.default_rng(seed)
    x, trials = np.c_[np.ones(count), rng.normal(size=count)], rng.integers(1, 4, count)
    return x, rng.normal(trials * (x @ [signal, 1]), 1.5 * np.sqrt(trials)), trials


def closed_form(x, totals, trials):
    """The textbook's posterior mean, precision, shape and scale, in double precision."""
    prior = np.linalg.inv(COVARIANCE)
    precision = prior + (x.T * trials) @ x
    mean = np.linalg.solve(precision, prior @ MEAN + x.T @ totals)
    squares = totals @ (totals / trials) + MEAN @ prior @ MEAN - mean @ precision @ mean
    return mean, precision, SHAPE + len(x) / 2, SCALE + squares / 2


def assert_state_is(state, block, expected, rtol=1e-4):
    found = state.weights.mean, state.weights.precision, state.shape, state.scale
    for part, truth in zip(found, expected, strict=True):
        np.testing.assert_allclose(part[block], truth, rtol=rtol)


def test_each_arm_has_the_closed_form_of_its_own_rows_and_padding_is_ignored():
    (x, totals, trials), arm = table(41), np.arange(41) % 2
    x[-1], totals[-1], trials[-1] = np.nan, np.nan, 0
    rows = feedback(x, totals, trials, arm)
    state = observed(sampler(per_arm=True), KEY, spec_for(rows, 3, outcome="real"), rows)
    for block in range(3):
        own = (arm == block) & (trials > 0)
        assert_state_is(state, block, closed_form(x[own], totals[own], trials[own]))


@pytest.mark.parametrize("signal", [2.0, 1000.0])
def test_a_long_stream_of_single_rows_keeps_to_the_closed_form(signal):
    columns = table(15_000, signal)
    rows, exact = feedback(*columns), sampler()
    start = exact.init(KEY, spec_for(rows, outcome="real"))
    singly = jax.tree.map(lambda part: part[:, None], rows)
    state, _ = jax.lax.scan(lambda state, row: (exact.observe(state, row), None), start, singly)
    assert_state_is(state, 0, closed_form(*columns), rtol=3e-3)


def test_draws_have_inverse_gamma_noise_and_student_weights():
    columns = table(4)
    rows, (mean, precision, shape, scale) = feedback(*columns), closed_form(*columns)
    draws = np.asarray(
        independent_draws(sampler(), KEY, spec_for(rows, outcome="real"), rows, 40_000)[:, 0]
    )
    white = (draws[:, :2] - mean) @ np.linalg.cholesky(precision) / np.sqrt(scale / shape)
    variances = np.exp(2 * draws[:, 2])
    assert stats.kstest(variances, stats.invgamma(shape, scale=scale).cdf).pvalue > FALSE_ALARM / 3
    for column in white.T:
        assert stats.kstest(column, stats.t(2 * shape).cdf).pvalue > FALSE_ALARM / 3
        assert stats.kstest(column, stats.norm.cdf).pvalue < FALSE_ALARM  # as if σ were known


def test_refuses_another_family():
    with pytest.raises(InputError, match="UnknownNoise family; use Laplace"):
        ConjugateNoise(GLM())
