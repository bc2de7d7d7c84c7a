import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logit

from tests.posteriors import feedback
from thompsonlab.errors import InputError
from thompsonlab.models.base import Model, Spec
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM


def log_likelihoods(logits, successes, trials):
    count = len(logits)
    rows = feedback(logits[:, None], np.full(count, successes), trials and np.full(count, trials))
    return np.asarray(GLM().log_likelihood(jnp.ones((1, 1)), rows), float)


@pytest.mark.parametrize(("successes", "trials"), [(0, None), (1, None), (0, 9), (4, 9), (9, 9)])
def test_log_likelihood_is_the_binomial_at_any_logit(successes, trials):
    logits = np.array([0, -1000, -40, -21, -1, 2, 19, 25, 90, 1000.0])
    exact = successes * log_expit(logits) + ((trials or 1) - successes) * log_expit(-logits)
    ours = log_likelihoods(logits, successes, trials)
    np.testing.assert_allclose(ours - ours[0], exact - exact[0], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("successes", [50_000, 2_000_000, 4_990_000])
def test_five_million_trials_keep_their_digits_in_single_precision(successes):
    rate = successes / 5e6
    logits = (logit(rate) + np.linspace(-3, 3, 13) / np.sqrt(5e6 * rate * (1 - rate))).astype("f4")
    exact = stats.binom.logpmf(successes, 5_000_000, expit(logits.astype(float)))
    ours = log_likelihoods(logits, successes, 5e6)
    np.testing.assert_allclose(ours - ours[0], exact - exact[0], atol=0.02)


@pytest.mark.parametrize(("successes", "trials", "slope"), [(1, None, 0.5), (3, [100], -47)])
def test_the_gradient_is_right_at_a_logit_of_zero(successes, trials, slope):
    rows = feedback([[1.0]], [successes], trials)
    gradient = jax.grad(lambda at: GLM().log_likelihood(at, rows).sum())(jnp.zeros((1, 1)))
    assert gradient.item() == pytest.approx(slope, rel=1e-5)


def test_closed_form_curvature_equals_automatic_differentiation():
    rng = np.random.default_rng(0)
    rows = feedback(rng.normal(size=(9, 2)), np.arange(9), np.full(9, 8), np.arange(9) % 3)
    model = GLM(prior=GaussianPrior([1, 2], covariance=[[2, 1], [1, 3]]), per_arm=True)
    at = jnp.asarray(rng.normal(size=(3, 2)))
    closed = *model.curvature(at, rows), *model.prior_curvature(at)
    automatic = jax.jit(
        lambda: (*Model.curvature(model, at, rows), *Model.prior_curvature(model, at))
    )()
    for ours, theirs in zip(closed, automatic, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    "arguments",
    [
        *({"sd": sd} for sd in (0, -1, np.inf, np.nan, [1, 0])),
        {"mean": np.nan},
        *({"covariance": c} for c in ([[1, 1], [1, 1]], [[1, 0.5], [0, 1]], [1, 1])),
    ],
)
def test_an_improper_prior_is_refused(arguments):
    with pytest.raises(InputError, match=f"prior's {next(iter(arguments))}"):
        GaussianPrior(**arguments)


@pytest.mark.parametrize(
    ("model", "spec", "message"),
    [
        (GLM(prior=GaussianPrior(sd=[1, 2])), Spec(2, 3, 9, 9), "2 weights but there are 3"),
        (GLM(), Spec(2, 3, 9, 9, outcome="real"), "real numbers; use .*UnknownNoise"),
        (GLM(per_arm=True), Spec(2, 3, 9, 9, fixed_arms=False), "new arms in every round"),
    ],
)
def test_a_problem_that_does_not_fit_is_refused(model, spec, message):
    with pytest.raises(InputError, match=message):
        model.prior_centre(spec)
