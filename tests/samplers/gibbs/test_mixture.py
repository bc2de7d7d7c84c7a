import contextlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from tests.posteriors import FALSE_ALARM, feedback, observed, spec_for
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms
from thompsonlab.models.regression.gaussian_mixture import GaussianMixture
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.gibbs.mixture import MixtureGibbs
from thompsonlab.testing import assert_keeps_prior

KEY = root_key(0, "test")
MEAN, SD = np.array([0.5, -1.0]), np.array([1.5, 1.0])
MODEL = GaussianMixture(UnknownNoise(3.0, 2.0), GaussianPrior(MEAN, SD), True, 0.8, 3)
X = np.random.default_rng(0).normal(size=(7, 2))
ROWS = feedback(X, np.arange(7) / 3, arm=[0, 0, 0, 0, 0, 1, 1])
SPEC = spec_for(ROWS, arms=2, outcome="real")


def test_the_model_matches_scipy():
    def written_out(parameters):
        regressions, fractions = (
            parameters[:, :9].reshape(2, 3, 3),
            special.expit(parameters[:, 9:]),
        )
        weights, sd = regressions[..., :2], np.exp(regressions[..., 2])
        shares = np.c_[fractions, np.ones(2)] * np.c_[np.ones(2), (1 - fractions).cumprod(1)]
        arm, rewards = np.asarray(ROWS.arm), np.asarray(ROWS.rewards)
        means = np.einsum("nkd,nd->nk", weights[arm], X)
        density = (shares[arm] * stats.norm(means, sd[arm]).pdf(rewards[:, None])).sum(1)
        prior = stats.norm(MEAN, SD * sd[..., None]).logpdf(weights).sum()
        prior += np.log(stats.invgamma(3, scale=2).pdf(sd**2) * sd**2).sum()
        prior += np.log(stats.beta(1, 0.8).pdf(fractions) * fractions * (1 - fractions)).sum()
        return np.r_[prior, np.log(density), (shares[arm] * means).sum(1)[[0, 5]]]

    @jax.jit
    def ours(at):
        means = MODEL.mean_reward(at, Arms(X[[0, 5]], np.ones(2, bool)))
        return jnp.r_[MODEL.log_prior(at), MODEL.log_likelihood(at, ROWS), means]

    first, second = np.random.default_rng(1).normal(0, 0.6, (2, 2, 11))
    expected = written_out(first) - written_out(second)
    np.testing.assert_allclose(ours(first) - ours(second), expected, rtol=1e-3, atol=1e-4)


class IgnoresShares(MixtureGibbs):
    """The slip of assigning rows by their likelihood alone."""

    def log_odds(self, position, rows):
        shares = self.model.log_shares(self.model.split(position)[1])
        return super().log_odds(position, rows) - shares.T[:, rows.arm]


@pytest.mark.parametrize(("kind", "right"), [(MixtureGibbs, True), (IgnoresShares, False)])
@pytest.mark.thorough
def test_geweke_passes_the_sampler_and_fails_a_wrong_one(kind, right):
    sampler = kind(MODEL)

    def regenerate(key, parameters):
        data_key, step_key = jax.random.split(key)
        rewards = MODEL.sample_reward(data_key, parameters, ROWS)
        chain = sampler.observe(
            sampler.init(key, SPEC), eqx.tree_at(lambda r: r.rewards, ROWS, rewards)
        )
        return sampler.transition(step_key, chain._replace(position=parameters))[0].position

    def statistics(parameters):  # bounded, since the prior's tails are heavy
        squashed = jnp.tanh(jnp.append(parameters, MODEL.average(parameters)) / 2)
        return jnp.r_[squashed, squashed**2]

    with (
        contextlib.nullcontext() if right else pytest.raises(AssertionError, match="does not keep")
    ):
        assert_keeps_prior(
            lambda key: MODEL.sample_prior(key, SPEC),
            regenerate,
            statistics,
            false_alarm=FALSE_ALARM,
        )


def test_finds_two_crossing_lines_and_their_mean():
    rng = np.random.default_rng(0)
    x, steep = rng.uniform(-2, 2, (400, 1)), np.arange(400) % 10 < 7
    rows = feedback(x, rng.normal(np.where(steep, 3, -1) * x[:, 0], 0.3))
    sampler = MixtureGibbs(GaussianMixture(per_arm=False), 2000)
    chain = observed(sampler, KEY, spec_for(rows, outcome="real"), rows)
    step = eqx.filter_jit(sampler.step)
    chain = step(jax.random.fold_in(KEY, 1), step(KEY, chain)[0])[0]
    regressions, sticks = sampler.model.split(chain.position)
    shares, slopes = np.exp(sampler.model.log_shares(sticks)[0]), np.asarray(regressions[0, :, 0])
    # A share's posterior sd is 0.023, so these allow five of them.
    assert shares[abs(slopes - 3) < 0.2].sum() == pytest.approx(0.7, abs=0.12)
    assert shares[abs(slopes + 1) < 0.2].sum() == pytest.approx(0.3, abs=0.12)
    estimate = sampler.estimate(chain, Arms(jnp.ones((1, 1)), jnp.ones(1, bool)))
    assert estimate[0] == pytest.approx(0.7 * 3 - 0.3, abs=0.15)


def test_refusals():
    with pytest.raises(InputError, match="needs a GaussianMixture; use Laplace"):
        MixtureGibbs(GLM())
    with pytest.raises(InputError, match="each trial's own reward"):
        MODEL.prior_centre(spec_for(ROWS, outcome="real", repeats=True))
    with pytest.raises(InputError, match="concentration is 0"):
        GaussianMixture(concentration=0.0)
