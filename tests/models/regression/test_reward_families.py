"""Every family's likelihood, prior, derivatives and draws, against SciPy."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Bernoulli, Poisson
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.links import Log, Logit, Probit, Softplus
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.registry.models import FAMILIES
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.approximate.laplace import Laplace

MEAN, COVARIANCE = np.array([0.3, -0.2]), np.array([[0.5, 0.2], [0.2, 0.4]])
PRIOR = GaussianPrior(MEAN, covariance=COVARIANCE)
VALUES, RATES = (0, 0.1, 1), np.array([0.6, 0.3, 0.1])
FALSE_ALARM = 1e-4


def softmax_law(x, w, _):
    shares = special.softmax(np.log(RATES) + np.r_[0, w.reshape(2, 2) @ x])
    return stats.rv_discrete(values=(np.float32(VALUES), shares))


# The family, its outcome, a row's trials, and the law of its reward given features and parameters.
CASES = {
    "probit": (
        Bernoulli(Probit()),
        "binary",
        3,
        lambda x, w, n: stats.binom(n, special.ndtr(x @ w)),
    ),
    "poisson": (Poisson(), "count", 3, lambda x, w, n: stats.poisson(n * np.exp(x @ w))),
    "softplus": (
        Poisson(Softplus()),
        "count",
        3,
        lambda x, w, n: stats.poisson(n * np.logaddexp(0, x @ w)),
    ),
    "noise": (
        UnknownNoise(3.0, 2.0),
        "real",
        3,
        lambda x, w, n: stats.norm(n * x @ w[:2], np.sqrt(n) * np.exp(w[2])),
    ),
    "softmax": (Categorical(VALUES, 0.7, RATES), "category", 1, softmax_law),
}
each_case = pytest.mark.parametrize("case", CASES)


def spec_of(outcome, single=True, **others):
    return Spec(2, 2, 16, 16, outcome=outcome, single=single, **others)


def made_up(case, per_arm=True):
    """A model, two sets of its parameters, and rows whose last is padding."""
    family, outcome, trials, law = CASES[case]
    model, rng = GLM(family, PRIOR, per_arm), np.random.default_rng(0)
    first, second = rng.normal(0, 0.7, (2, *model.prior_centre(spec_of(outcome)).shape))
    arm, features = np.arange(8) % 2, rng.normal(size=(8, 2))
    laws = [law(x, first[a * per_arm], trials) for a, x in zip(arm, features, strict=True)]
    rewards = np.array([one.ppf(rng.uniform()) for one in laws])
    real = np.arange(8) < 7
    rows = Feedback(*map(jnp.asarray, (arm, features, rewards * real, 1.0 * trials * real)))
    return model, first, second, rows, laws


@each_case
@pytest.mark.parametrize("per_arm", [False, True])
def test_likelihood_and_mean_match_scipy(case, per_arm):
    model, first, second, rows, laws = made_up(case, per_arm)
    _, _, trials, law = CASES[case]
    arm, features, rewards = (np.asarray(part) for part in (rows.arm, rows.features, rows.rewards))

    def log_density(parameters):
        laws = [law(x, parameters[a * per_arm], trials) for a, x in zip(arm, features, strict=True)]
        at = zip(laws, rewards, strict=True)
        return np.array([(one.logpdf if case == "noise" else one.logpmf)(y) for one, y in at])

    likelihood = jax.jit(lambda at: model.log_likelihood(at, rows))
    change = np.asarray(likelihood(first) - likelihood(second))
    expected = log_density(first) - log_density(second)
    np.testing.assert_allclose(change[:7], expected[:7], rtol=1e-4, atol=1e-4)
    assert likelihood(first)[7] == 0
    means = eqx.filter_jit(model.mean_reward)(first, Arms(features[:2], np.ones(2, bool)))
    np.testing.assert_allclose(trials * means, [one.mean() for one in laws[:2]], rtol=1e-4)


@each_case
def test_curvature_matches_automatic_derivatives_at_the_mode(case):
    model, _, _, rows, _ = made_up(case)

    @jax.jit
    def at_mode():
        sampler = Laplace(model)
        state = sampler.observe(sampler.init(None, spec_of(CASES[case][1])), rows)
        own = model.curvature(state.mode, rows), model.prior_curvature(state.mode)
        generic = Model.curvature(model, state.mode, rows), Model.prior_curvature(model, state.mode)
        return state.failures, jax.tree.map(jnp.add, *own), jax.tree.map(jnp.add, *generic)

    failures, own, generic = at_mode()
    assert failures == 0
    np.testing.assert_allclose(generic[0], 0, atol=2e-3)
    np.testing.assert_allclose(own[1], generic[1], rtol=1e-3, atol=5e-3)


@each_case
def test_draws_follow_the_law(case):
    model, first, _, rows, laws = made_up(case)
    many = jax.tree.map(lambda part: jnp.repeat(part[:1], 20_000, 0), rows)
    draws = np.asarray(eqx.filter_jit(model.sample_reward)(root_key(0, case), first, many))
    for cut in laws[0].ppf([0.1, 0.5, 0.8]):
        share = min(laws[0].cdf(cut), 1)
        assert stats.binomtest((draws <= cut).sum(), len(draws), share).pvalue > FALSE_ALARM / 3


def test_joint_priors_match_scipy():
    key, points = root_key(0, "priors"), np.random.default_rng(0).normal(size=(2, 4))
    tied = GLM(CASES["softmax"][0], PRIOR).joint_prior
    law = stats.multivariate_normal(np.tile(MEAN, 2), np.kron([[1, 0.7], [0.7, 1]], COVARIANCE))
    change = tied.log_density(points[:1]) - tied.log_density(points[1:])
    assert change == pytest.approx(law.logpdf(points[0]) - law.logpdf(points[1]), rel=1e-4)
    offsets = np.asarray(tied.sample(key, (5000, 4))) - law.mean
    distances = (offsets @ np.linalg.inv(law.cov) * offsets).sum(1)
    assert stats.kstest(distances, stats.chi2(4).cdf).pvalue > FALSE_ALARM

    def log_density(point):
        variance = np.exp(2 * point[2])
        weights = stats.multivariate_normal(MEAN, variance * COVARIANCE).logpdf(point[:2])
        return weights + stats.invgamma(3, scale=2).logpdf(variance) + np.log(variance)

    scaled = GLM(CASES["noise"][0], PRIOR).joint_prior
    change = scaled.log_density(points[:1, :3]) - scaled.log_density(points[1:, :3])
    assert change == pytest.approx(log_density(points[0]) - log_density(points[1]), rel=1e-4)
    marginal = stats.t(6, MEAN[0], np.sqrt(2 / 3 * COVARIANCE[0, 0]))
    assert stats.kstest(scaled.sample(key, (5000, 3))[:, 0], marginal.cdf).pvalue > FALSE_ALARM


def test_poisson_keeps_its_digits_at_large_counts():
    rows = Feedback(jnp.zeros(1, int), jnp.ones((1, 1)), jnp.array([5e6]), jnp.array([5e6]))
    one_sd = jnp.array([5e6**-0.5])
    drop = Poisson().log_likelihood(0 * one_sd, rows) - Poisson().log_likelihood(one_sd, rows)
    assert drop[0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("family", [Bernoulli(Probit()), Poisson(Softplus())])
def test_far_tails_stay_finite(family):
    rows = Feedback(jnp.zeros(4, int), jnp.ones((4, 1)), jnp.array([0.0, 1, 0, 1]), jnp.ones(4))
    predictor = jnp.array([-300.0, -300, 300, 300])
    both = jax.jit(lambda at: (family.log_likelihood(at, rows), *family.slopes(at, rows)))
    assert np.isfinite(both(predictor)).all()


def test_a_reward_that_no_category_pays_is_not_rounded_to_one():
    rows = Feedback(jnp.zeros(2, int), jnp.ones((2, 1)), jnp.array([0.1, 0.5]), jnp.ones(2))
    likelihood = GLM(Categorical(VALUES)).log_likelihood(jnp.zeros((1, 2)), rows)
    assert np.isnan(likelihood).tolist() == [False, True]


@pytest.mark.parametrize("name", FAMILIES)
def test_named_families_take_their_outcome_and_name_every_parameter(name):
    model = GLM(FAMILIES[name].build(range(3)))
    size = model.prior_centre(spec_of(FAMILIES[name].outcome)).shape[1]
    assert len(set(model.family.parameter_names(["x", "intercept"]))) == size


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Bernoulli(Log()), "use Logit"),
        (lambda: Poisson(Logit()), "use Log"),
        (lambda: Poisson("log"), "use Log"),
        (lambda: UnknownNoise(scale=0.0), "scale is 0"),
        (lambda: Categorical([1]), "number of categories"),
        (lambda: Categorical([0, 0, 1]), "must differ"),
        (lambda: Categorical(["skip", "buy"]), "not a list of numbers"),
        (lambda: Categorical([0, np.nan]), "value is nan"),
        (lambda: Categorical(VALUES, correlation=1), "correlation"),
        (lambda: Categorical(VALUES, base_rates=[1, 0, 1]), "above 0"),
        (lambda: Poisson().check(spec_of("real")), "real numbers; use a GLM"),
        (lambda: Categorical(VALUES).check(spec_of("count")), "counts; use a GLM"),
        (lambda: Categorical(VALUES).check(spec_of("category", False)), "one trial to a row"),
        (lambda: Categorical(VALUES).check(spec_of("category", repeats=True)), "adds up several"),
    ],
)
def test_mistakes_are_refused(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
