import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tests.posteriors import feedback
from tests.sequences import FALSE_ALARM, many, two_peaked_history
from thompsonlab.errors import InputError
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture, log_multisets
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.rates.empirical_bayes import fit_beta_mixture
from thompsonlab.models.sequence.past_arms import PastArms

ALPHA, BETA, WEIGHTS = np.array([3, 20]), np.array([24, 7]), np.array([0.7, 0.3])
PRIOR = BetaMixture.of(ALPHA, BETA, WEIGHTS)
GRID = (np.arange(20_000) + 0.5) / 20_000


def joint_density(successes, trials):
    prior = stats.beta.pdf(GRID[:, None], ALPHA, BETA) @ WEIGHTS
    return prior * GRID**successes * (1 - GRID) ** (trials - successes)


@pytest.mark.parametrize(("successes", "trials"), [(0, 0), (3, 7), (0.5, 1.25), (90, 200)])
def test_the_posterior_agrees_with_quadrature(successes, trials):
    counts, joint = Counts(*jnp.array([successes, trials], float)), joint_density(successes, trials)
    posterior, mass = PRIOR.updated(counts), joint / joint.sum()
    assert PRIOR.log_evidence(counts) == pytest.approx(np.log(joint.mean()), abs=1e-3)
    assert posterior.mean() == pytest.approx(mass @ GRID, rel=1e-4)
    assert posterior.variance() == pytest.approx(np.cov(GRID, aweights=mass, ddof=0), rel=1e-3)
    assert posterior.cdf(0.45) == pytest.approx(mass[GRID < 0.45].sum(), abs=1e-3)
    draws = many(lambda key, belief: belief.sample(key), posterior)
    assert stats.kstest(draws, lambda x: np.interp(x, GRID, mass.cumsum())).pvalue > FALSE_ALARM


def test_log_multisets_agrees_with_scipy_over_many_orders_of_magnitude():
    shape, count = np.meshgrid(np.logspace(-6, 7, 27), np.r_[0, np.logspace(-1, 9, 21)])
    exact = -np.log(shape + count) - special.betaln(shape, count + 1)
    np.testing.assert_allclose(log_multisets(*jnp.array([shape, count])), exact, 1e-5, 1e-4)


def test_weights_survive_ten_million_trials_in_single_precision():
    alpha, (yes, no) = np.array([3, 8]), (170_000, 9_830_000)
    posterior = BetaMixture.of(alpha, 300).updated(Counts(*jnp.array([yes, yes + no], float)))
    exact = special.betaln(alpha + yes, 300 + no) - special.betaln(alpha, 300)
    np.testing.assert_allclose(posterior.log_weights, special.log_softmax(exact), atol=0.005)


def test_the_explicit_model_has_the_same_posterior_in_logits():
    model, rows = BetaBernoulli(PRIOR), feedback(np.zeros((1, 0)), [3], [7])
    logits = jnp.linspace(-10, 10, 2001)[:, None, None]
    density = jax.vmap(lambda at: model.log_prior(at) + model.log_likelihood(at, rows).sum())(
        logits
    )
    mean = jax.nn.softmax(density) @ jax.nn.sigmoid(logits.ravel())
    assert mean == pytest.approx(np.average(GRID, weights=joint_density(3, 7)), rel=1e-4)


@pytest.mark.parametrize("arguments", [(0, 1), (1, np.nan), ([1, 2], [1, 2, 3]), (1, 1, -1)])
def test_an_improper_prior_is_refused(arguments):
    with pytest.raises(InputError):
        BetaMixture.of(*arguments)


def test_empirical_bayes_recovers_a_mixture_from_histories_of_unequal_length():
    rng = np.random.default_rng(0)
    chosen, trials = rng.choice(2, 8000, p=WEIGHTS), rng.integers(0, 400, 8000)
    clicks = rng.binomial(trials, rng.beta(ALPHA[chosen], BETA[chosen]))
    fitted = fit_beta_mixture(PastArms.from_counts(clicks, trials), components=2)
    # The standard errors are about 0.005 for a weight and at most 4% for a shape.
    np.testing.assert_allclose(np.exp(fitted.log_weights), WEIGHTS, atol=0.025)
    np.testing.assert_allclose([fitted.alpha, fitted.beta], [ALPHA, BETA], rtol=0.2)


@pytest.mark.parametrize("clicks", [[0], [0, 0, 0], [5, 5, 5], [10, 10]])
def test_empirical_bayes_stays_proper_on_a_degenerate_history(clicks):
    fitted = fit_beta_mixture(PastArms.from_counts(clicks, [10] * len(clicks)), components=3)
    assert fitted.variance() ** 0.5 > 0.05


def test_empirical_bayes_on_25_arms_stays_wide():
    rates, covered = jnp.asarray(two_peaked_history(2000, seed=99)[1]), []
    for seed in range(20):
        places = fit_beta_mixture(two_peaked_history(25, seed=seed)[0], 4).cdf(rates)
        covered.append(np.mean(np.abs(places - 0.5) < 0.45))
    assert np.mean(covered) > 0.85
