import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tests.posteriors import feedback, observed
from tests.sequences import FALSE_ALARM, KEY, fit_p_value, many
from thompsonlab.environments.base import all_available
from thompsonlab.environments.beta_arms import TwoPeaks
from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.generative.neural_linear import NeuralLinear
from thompsonlab.samplers.generative.ps_ar import PSAR, IndependentDraws

HORIZON = 60
SPEC = Spec(2, 0, HORIZON, 2, attributes=jnp.array([[0.2, 0.6], [0.2, 0.6]]))
ARMS = all_available(jnp.zeros((2, 0)))
ALPHA = np.array([1 + 6.25 * 0.2, 19.75 + 6.25 * 0.6])
ROWS = feedback(np.zeros((3, 0)), [3, 1, np.nan], [5, 4, 0], arm=[1, 1, 0])  # the last is padding
SEEN = (0, 0), (4, 9)


class Literal(TwoPeaks):
    """The true predictive, generating one outcome at a time."""

    generate = SequenceModel.generate


class Echo(SequenceModel):
    """Repeats its last outcome, so it must be shown outcomes in order."""

    def blank(self, encoding, length):
        return jnp.zeros(())

    def remember(self, prefix, reward):
        return reward

    def logits(self, prefix):
        return 50 * jnp.array([1 - prefix.memory, prefix.memory])


def posterior(clicks, trials):
    alpha, beta = ALPHA + clicks, 27 - ALPHA + trials - clicks
    return (
        special.softmax(special.betaln(alpha, beta) - special.betaln(ALPHA, 27 - ALPHA)),
        alpha,
        beta,
    )


def further_clicks(count, clicks, trials):
    weights, alpha, beta = posterior(clicks, trials)
    return stats.betabinom.pmf(np.arange(count + 1)[:, None], count, alpha, beta) @ weights


def draws_of(sampler):
    state = observed(sampler, KEY, SPEC, ROWS)
    return np.asarray(many(lambda key, sampler: sampler.draw(key, state, ARMS), sampler), float).T


@pytest.mark.parametrize("model", [TwoPeaks(), Literal()])
def test_with_the_true_predictive_draws_follow_the_posterior_of_the_finite_horizon_mean(model):
    for draws, (clicks, trials) in zip(draws_of(PSAR(model)), SEEN, strict=True):
        exact = further_clicks(HORIZON - trials, clicks, trials)
        assert fit_p_value(HORIZON * draws - clicks, exact) > FALSE_ALARM


def test_truncated_draws_average_the_generated_outcomes_alone():
    exact = further_clicks(25, *SEEN[1])
    assert fit_p_value(25 * draws_of(PSAR(TwoPeaks(), 25))[1], exact) > FALSE_ALARM
    independent = 25 * draws_of(IndependentDraws(TwoPeaks(), 25))[1]
    assert fit_p_value(independent, exact) < FALSE_ALARM
    settled = stats.binom.pmf(np.arange(26), 25, further_clicks(1, *SEEN[1])[1])
    assert fit_p_value(independent, settled) > FALSE_ALARM


def test_conjugate_draws_follow_the_posterior_of_the_rate():
    weights, alpha, beta = posterior(*SEEN[1])
    places = stats.beta.cdf(draws_of(ConjugateBeta(TwoPeaks()))[1, :, None], alpha, beta) @ weights
    assert stats.kstest(places, "uniform").pvalue > FALSE_ALARM


def test_neural_linear_draws_follow_the_gaussian_posterior():
    precision = 1 + 9 / 0.25
    exact = stats.norm((ALPHA.mean() / 27 + 4 / 0.25) / precision, precision**-0.5)
    assert stats.kstest(draws_of(NeuralLinear(TwoPeaks()))[1], exact.cdf).pvalue > FALSE_ALARM


def test_an_arm_past_the_horizon_is_its_observed_mean():
    sampler = PSAR(TwoPeaks())
    state = observed(sampler, KEY, SPEC, feedback(np.zeros((1, 0)), [30], [100]))
    assert sampler.draw(KEY, state, ARMS)[0] == pytest.approx(0.3)


def test_a_model_with_a_memory_reads_each_arms_outcomes_in_order():
    sampler, spec = PSAR(Echo()), Spec(2, 0, 10, 10, single=True)
    rows = feedback(np.zeros((5, 0)), [1, 0, 0, 1, 1], [1, 1, 1, 1, 0], arm=[0, 1, 0, 1, 0])
    draws = sampler.draws(KEY, observed(sampler, KEY, spec, rows), ARMS, 3)
    np.testing.assert_allclose(draws, [[0.1, 0.9]] * 3, rtol=1e-6)
    with pytest.raises(InputError, match="one at a time"):
        sampler.init(KEY, SPEC)


def test_what_does_not_fit_is_refused():
    for sampler in PSAR, ConjugateBeta:
        with pytest.raises(InputError, match="needs"):
            sampler(GLM())
    with pytest.raises(InputError, match="generated"):
        PSAR(TwoPeaks(), 0)
    with pytest.raises(InputError, match="cannot take rewards"):
        PSAR(TwoPeaks()).init(KEY, Spec(2, 0, 5, 5, outcome="real"))
    with pytest.raises(InputError, match="new arms in every round"):
        ConjugateBeta().init(KEY, Spec(2, 0, 5, 5, fixed_arms=False))
