"""Discrete latent variables, against sums over every value; and the peaks that they leave."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import factor, plate, sample
from scipy import special, stats

import thompsonlab as tl
from thompsonlab.models.programs.numpyro_joint import Joint

Y, SPEC = np.array([-1.0, 0.5, 2.0]), tl.Spec(2, 1, 10, 10, outcome="real", single=True)
MARKED = {"infer": {"enumerate": "parallel"}}


def mixture():
    mu, wide = sample("mu", dist.Normal()), sample("wide", dist.Bernoulli(0.3), **MARKED)
    with plate("rows", 3):
        kind = sample("kind", dist.Categorical(jnp.array([0.2, 0.5, 0.3])), **MARKED)
        sample("y", dist.Normal(mu * kind, 1 + wide), obs=Y)


def test_a_shared_indicator_and_one_for_each_row_are_summed_out_and_drawn_again():
    kinds = np.array([*itertools.product(range(3), repeat=3)])
    weights = np.array([0.2, 0.5, 0.3])[kinds].prod(1) * np.c_[[0.7, 0.3]]
    weights *= stats.norm.pdf(Y, 0.8 * kinds, np.array([1, 2])[:, None, None]).prod(-1)
    joint, free = Joint(mixture), {"mu": jnp.array(0.8)}
    joint.require_summable(mixture, joint.terms)
    found = jax.jit(lambda: joint.log_density(mixture, free, joint.terms))()
    assert found == pytest.approx(np.log(weights.sum()) + stats.norm.logpdf(0.8), rel=1e-5)

    def drawn(key):
        sites = joint.drawn(key, mixture, free)
        return jnp.append(sites["kind"]["value"], sites["wide"]["value"])

    means = jax.jit(jax.vmap(drawn))(jax.random.split(jax.random.key(0), 20_000)).mean(0)
    exact = np.append(weights.sum(0) @ kinds, weights[1].sum()) / weights.sum()
    np.testing.assert_allclose(means, exact, atol=0.025)


def test_indicators_that_a_term_reads_together_are_refused():
    def selection():
        used = sample("used", dist.Bernoulli(0.5).expand([3]))
        sample("y", dist.Normal(used.sum() * sample("w", dist.Normal())), obs=Y)

    with pytest.raises(tl.InputError, match="'used' is discrete, and cannot be summed out"):
        tl.audit(selection)


def two_kinds(arm, reward, arms):
    with plate("arms", arms):
        good = sample("good", dist.Bernoulli(0.5), **MARKED)
        level = sample("level", dist.Normal(4.0 * good - 2, 0.3))
    lost = sample("lost", dist.Bernoulli(0.1).expand(arm.shape), **MARKED)
    sample("y", dist.Normal(level[arm] * (1 - lost), 5), obs=reward)


def test_a_bandit_sums_out_indicators_of_arms_and_of_rows():
    model, at = tl.Program(two_kinds).sized(SPEC), np.array([[1.0, -1.5]])
    prior = special.logsumexp(stats.norm.logpdf(at.T, [-2, 2], 0.3), 1, 0.5).sum()
    assert eqx.filter_jit(model.log_prior)(at) == pytest.approx(prior, rel=1e-5)
    rows = tl.Feedback(np.array([0, 1, 1]), np.ones((3, 1)), Y, np.ones(3), True)
    by_row = 0.9 * stats.norm.pdf(Y, at[0, rows.arm], 5) + 0.1 * stats.norm.pdf(Y, 0, 5)
    np.testing.assert_allclose(eqx.filter_jit(model.log_likelihood)(at, rows), np.log(by_row), 1e-5)
    means = eqx.filter_jit(model.mean_reward)(at, tl.Arms(np.ones((2, 1)), np.ones(2, bool)))
    np.testing.assert_allclose(means, 0.9 * at[0], 1e-5)


@pytest.mark.thorough
def test_a_live_agent_that_sits_on_one_of_several_peaks_says_so():
    agent = tl.live(["a", "b"], "laplace-ts", model=two_kinds, outcome="real", seed=0)
    with pytest.warns(UserWarning, match="several peaks"):
        agent.record(["a", "b"], [0.5, -0.5])


@pytest.mark.slow
def test_so_does_one_on_a_hierarchy_in_raw_units():
    def labs(arm, reward, arms):
        mu = sample(
            "mu", dist.Normal(100.0 + 50 * sample("high", dist.Bernoulli(0.5), **MARKED), 3)
        )
        effect = sample("effect", dist.Normal(mu, sample("tau", dist.HalfNormal(5))).expand([arms]))
        sample("y", dist.Normal(effect[arm], 40), obs=reward)

    agent = tl.live(["a", "b"], "laplace-ts", model=labs, outcome="real", seed=0)
    with pytest.warns(UserWarning, match="several peaks"):
        agent.record(["a", "b"], [118, 130])


@pytest.mark.thorough
def test_an_audit_weighs_separate_peaks_and_fails_a_sampler_that_keeps_to_one():
    def peaks():
        x = sample("x", dist.Normal(0, 10))
        factor("both", jnp.logaddexp(-50 * (x - 1) ** 2, np.log(3) - 50 * (x + 1) ** 2))
        sample("others", dist.Normal().expand([2]))

    result = tl.audit(peaks, samplers=["laplace"], var_names="x")
    assert result.summary()["parameters"] == ["x"]
    assert result.summary()["reference"]["mean"] == pytest.approx([-0.5], abs=0.09)
    assert result.recommended is None
    assert "several peaks" in " ".join(result.warnings())
