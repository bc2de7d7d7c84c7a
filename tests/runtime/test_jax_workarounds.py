import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.random import poisson
from numpyro.infer import MCMC, NUTS
from scipy import stats

import thompsonlab as tl
from thompsonlab.runtime.keys import GENERATORS, root_key, threefry_key


@pytest.mark.parametrize("first", [False, True])
def test_one_numpy_array_serves_both_precisions_in_either_order(first):
    group, x, held = np.array([1, 0, 1]), np.array([0.1, 0.2, 0.3]), []
    for double in (first, not first):
        with jax.enable_x64(double):
            held.append(traced := jax.jit(lambda a: (a[group] * x).sum()).trace(np.ones(2)))
            total = traced.lower().compile()(np.ones(2))
            assert total.dtype == (np.float64 if double else np.float32)
            assert float(total) == pytest.approx(0.6, abs=1e-12 if double else 1e-6)


@pytest.mark.thorough
def test_a_users_own_fit_works_before_and_after_an_audit_and_a_live_agent():
    group, y = np.array([0, 0, 0, 0]), np.array([0.5, 1.5, 0.0, 3.0])

    def model():
        a = numpyro.sample("a", dist.Normal().expand([1]))
        numpyro.sample("y", dist.Normal(a[group]), obs=y)

    def program(arm, reward):
        a = numpyro.sample("a", dist.Normal().expand([1]))
        numpyro.sample("reward", dist.Bernoulli(logits=a[group][arm]), obs=reward)

    def fit():
        mcmc = MCMC(NUTS(model), num_warmup=20, num_samples=20, progress_bar=False)
        mcmc.run(jax.random.key(0))
        return mcmc

    before = fit()
    found = tl.audit(model, samplers=["laplace"])
    assert found.figures("laplace")["mean"] == pytest.approx([y.sum() / 5], abs=0.05)
    agent = tl.live(["a", "b"], "laplace-ts", model=program)
    agent.reward(agent.choose().id, 1)
    np.testing.assert_array_equal(fit().get_samples()["a"], before.get_samples()["a"])


@pytest.mark.parametrize("generator", GENERATORS)
def test_poisson_takes_our_keys_and_leaves_threefry_keys_alone(generator):
    @jax.jit
    def both(key):
        return poisson(key, 3.0, (4000,)), poisson(threefry_key(key), 3.0, (4000,))

    ours, usual = both(root_key(0, "test", generator))
    np.testing.assert_array_equal(ours, usual)
    assert abs(ours.mean() - 3) < stats.norm.isf(1e-6) * np.sqrt(3 / 4000)


def test_an_extra_compiler_option_applies_to_its_own_program_alone():
    at = np.linspace(0, 1, 5000, dtype=np.float32)
    lowered = jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, y: y * x + 1, x)).lower(at)
    option = {"xla_backend_extra_options": f"xla_cpu_small_while_loop_byte_threshold={2**30}"}
    whole, usual = lowered.compile(option), lowered.compile()
    assert ["xla_cpu_small_call" in each.as_text() for each in (whole, usual)] == [True, False]
    np.testing.assert_allclose(whole(at), np.polyval([1, 0, 1, 1, 1], at), rtol=1e-5)


class Visits(tl.Environment):
    def init(self, key):
        return jnp.array([1.0, 4.0])

    def spec(self, task, horizon):
        return self.spec_of(horizon, arms=2, features=0, outcome="count")

    def round(self, key, task):
        played = self.clicks(key, tl.Arms(jnp.zeros((2, 0)), task > 0), task)
        return played._replace(rewards=jax.random.poisson(key, task).astype(float))


def test_an_environment_that_draws_poisson_counts_is_compared():
    study = tl.Study(name="visits", environment=Visits(), agents=["random"])
    reward = tl.compare(study, runs=4, horizon=100).figures("random")["reward"]
    assert abs(reward - 250) < stats.norm.isf(1e-6) * np.sqrt(100 * (2.5 + 1.5**2) / 4)
