"""The assertions pass a right sampler, and catch bugs planted in it. `-rP` shows which did."""

import contextlib

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import thompsonlab as tl
from thompsonlab.testing import assert_calibrated, assert_geweke, assert_matches_reference

MODEL = tl.GLM(tl.Gaussian(1.5), tl.GaussianPrior(sd=2))
ASSERTIONS = assert_matches_reference, assert_calibrated, assert_geweke
BUGS = [
    *("none", "missing Jacobian", "dropped prior", "no Hastings term", "always accepts"),
    *("one key for proposal and test", "the same key every step", "likelihood twice"),
    *("half of the rows", "sd taken for variance", "never moves", "ratio upside down"),
]


class Metropolis(tl.MarkovSampler):
    """Autoregressive proposals in u = asinh(weights). The bug is traced, so all compile once."""

    steps: int = eqx.field(static=True, default=15)
    bug: np.ndarray = eqx.field(default_factory=lambda: np.array(0))

    def has(self, name):
        return self.bug == BUGS.index(name)

    def log_density(self, u, rows):
        weights = jnp.sinh(u)
        prior = self.model.log_prior(weights) * jnp.where(self.has("sd taken for variance"), 2, 1)
        used = ~self.has("half of the rows") | (jnp.arange(len(rows.trials)) % 2 == 0)
        likelihood = (used * self.model.log_likelihood(weights, rows)).sum()
        likelihood *= 1 + self.has("likelihood twice")
        jacobian = jnp.log(jnp.cosh(u)).sum() * ~self.has("missing Jacobian")
        return prior * ~self.has("dropped prior") + likelihood + jacobian

    def transition(self, key, chain):
        bits = jnp.where(self.has("the same key every step"), 0, jax.random.bits(key, (), "uint32"))
        move_key, test_key = jax.random.split(jax.random.key(bits))
        u, rows = jnp.arcsinh(chain.position), chain.history.rows()
        noise = jax.random.normal(move_key, u.shape)
        proposed = 0.9 * u + 0.45 * noise
        hastings = (noise**2 - ((u - 0.9 * proposed) / 0.45) ** 2).sum() / 2
        gain = self.log_density(proposed, rows) - self.log_density(u, rows)
        gain += hastings * jnp.where(
            self.has("ratio upside down"), -1, ~self.has("no Hastings term")
        )
        reused = jax.scipy.stats.norm.cdf(noise.ravel()[0])
        uniform = jnp.where(
            self.has("one key for proposal and test"), reused, jax.random.uniform(test_key)
        )
        accepted = (jnp.log(uniform) < gain) & ~self.has("never moves") | self.has("always accepts")
        return chain._replace(position=jnp.where(accepted, jnp.sinh(proposed), chain.position)), {}


def caught(bug, **options):
    found = []
    for assertion in ASSERTIONS:
        try:
            assertion(Metropolis(MODEL, bug=np.array(BUGS.index(bug))), rows=4, **options)
        except AssertionError as error:
            found.append((assertion.__name__, str(error)))
    return dict(found)


@pytest.mark.thorough
def test_the_right_sampler_passes():
    assert caught("none", false_alarm=1e-4) == {}


@pytest.mark.parametrize(
    "bug",
    [
        pytest.param(bug, marks=pytest.mark.thorough if bug == BUGS[1] else pytest.mark.slow)
        for bug in BUGS[1:]
    ],
)
def test_a_planted_bug_is_caught(bug):
    messages = caught(bug)
    print(bug, "caught by", *messages)
    assert messages
    assert all("likely cause" in message for message in messages.values())


@pytest.mark.slow
@pytest.mark.parametrize("assertion", ASSERTIONS)
def test_exact_samplers_fail_no_more_often_than_stated(assertion):
    passed, tries = 0, 100
    for seed in range(tries):
        with contextlib.suppress(AssertionError):
            assertion(tl.ConjugateLinear(MODEL), false_alarm=0.1, seed=seed)
            passed += 1
    print(f"{assertion.__name__} failed {tries - passed} of {tries} at a stated rate of 10%")
    assert tries - passed <= stats.binom.isf(1e-4, tries, 0.1)
