"""A sampler and a family that the package has never seen go through every command, and learn."""

import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from thompsonlab.registry.components import COMPONENTS
from thompsonlab.serving.store.own_classes import packed_classes

ARMS, USERS = ["a", "b"], {"device": ["phone", "desk"]}


class Geometric(tl.Family):
    """Overdispersed counts, through a link that is not built in."""

    def check(self, spec):
        spec.require_outcome("Geometric regression", "count")

    def mean(self, predictor):
        return 2.0**predictor

    def log_likelihood(self, predictor, rows):
        log_mean = predictor * np.log(2)
        return rows.rewards * log_mean - (rows.rewards + rows.trials) * jax.nn.softplus(log_mean)

    def sample(self, key, predictor, trials):
        rate_key, count_key = jax.random.split(key)
        rate = self.mean(predictor) * jax.random.gamma(rate_key, jnp.maximum(trials, 1e-6))
        return jax.random.poisson(count_key, rate).astype(float)


class NewtonMetropolis(tl.MarkovSampler):
    """Metropolis-Hastings that proposes from a Gaussian around a step of Newton's method."""

    steps: int = eqx.field(static=True, default=5)

    def transition(self, key, chain):
        rows, model = chain.history.rows(), self.model

        def proposal(at):
            (g, h), (g0, h0) = model.curvature(at, rows), model.prior_curvature(at)
            step = jnp.linalg.solve(h + h0, (g + g0)[..., None])[..., 0]
            return at + step / jnp.maximum(1, jnp.abs(step).max()), jnp.linalg.cholesky(h + h0)

        def log_weight(at, to):
            centre, factor = proposal(at)
            white = jnp.einsum("bij,bi->bj", factor, to - centre)
            log_q = jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)).sum() - (white**2).sum() / 2
            return model.log_prior(at) + model.log_likelihood(at, rows).sum() + log_q

        move_key, accept_key = jax.random.split(key)
        here = chain.position
        centre, factor = proposal(here)
        noise = jax.random.normal(move_key, here.shape)
        there = centre + jnp.linalg.solve(factor.mT, noise[..., None])[..., 0]
        gain = log_weight(there, here) - log_weight(here, there)
        accept = -jax.random.exponential(accept_key) < gain
        return chain._replace(position=jnp.where(accept, there, here)), {}


@pytest.fixture(autouse=True)
def registered(own_names):
    tl.register_sampler("newton", NewtonMetropolis)
    tl.register_family("geometric", Geometric(), "count")


def visits(count=400):
    """Random choices. Arm a pays 4 on a phone and 1 on a desk, and b the other way round."""
    rng = np.random.default_rng(0)
    arm, device = rng.choice(ARMS, count), rng.choice(USERS["device"], count)
    mean = np.where((arm == "a") == (device == "phone"), 4.0, 1.0)
    reward = rng.geometric(1 / (1 + mean)) - 1
    return pd.DataFrame({"arm": arm, "device": device, "reward": reward, "propensity": 0.5})


def assert_has_learned(agent):
    for device, best in {"phone": "a", "desk": "b"}.items():
        assert agent.probabilities({"device": device})[best] > 0.95


@pytest.mark.thorough
@pytest.mark.filterwarnings("error::UserWarning")
def test_live_and_exported():
    agent, log = tl.live(ARMS, "newton-ts", family="geometric", context=USERS), visits()
    agent.record(log["arm"], log["reward"], context=log[["device"]])
    assert_has_learned(agent)
    assert_has_learned(agent.export())


@pytest.mark.thorough
def test_in_a_store(tmp_path):
    log, store = visits(), tmp_path / "store.db"
    with tl.live(ARMS, "newton-ts", family="geometric", context=USERS, store=store) as agent:
        agent.record(log["arm"], log["reward"], context=log[["device"]])
        assert_has_learned(agent)
        # 100 rewards with an sd of 4.5 give their mean an sd of 0.45.
        assert agent.beliefs({"device": "phone"})["mean"]["a"] == pytest.approx(4, abs=2)
    del COMPONENTS["Geometric"]
    # A process without the classes still chooses, and says why it does not learn.
    with pytest.warns(UserWarning, match="register Geometric"), tl.StoredAgent(store) as agent:  # noqa: PT031
        agent.reward(agent.choose({"device": "desk"}), 1)
        agent._worker.poll()


def test_a_family_is_exported_as_a_table_of_its_mean():
    weights = np.array([[-30.0], [-1.234], [0], [7.7], [50]])
    belief = Geometric().exported(weights, np.zeros((5, 1, 1)), drawn=False)
    drawn, _ = belief.draws(np.random.default_rng(0), np.ones((5, 1)), np.ones(1), 1)
    assert drawn[0] == pytest.approx(2 ** weights[:, 0], rel=0.01, abs=0)


def test_a_store_refuses_a_class_that_is_not_registered(tmp_path):
    class Unnamed(tl.ConjugateBeta):
        pass

    with pytest.raises(tl.InputError, match="Unnamed that is not registered"):
        tl.live(ARMS, tl.Thompson(Unnamed()), store=tmp_path / "store.db")


@pytest.mark.thorough
def test_in_compare():
    model = tl.GLM(Geometric(), per_arm=True)
    world = tl.PriorPredictive(model, arms=4, context=1, outcome="count")
    study = tl.Study(
        name="geometric", environment=world, model=model, agents=["newton-ts", "random"]
    )
    regret = tl.compare(study, runs=16, horizon=200).summary()["agents"]
    assert regret["newton-ts"]["regret"] < regret["random"]["regret"] / 2


@pytest.mark.thorough
def test_in_audit():
    table = visits().query("arm == 'a'")[["device", "reward"]]
    found = tl.audit(table, reward="reward", family="geometric", samplers=["newton"])
    assert found.summary()["samplers"]["newton"]["verdict"] == "pass"


@pytest.mark.thorough
def test_in_replay():
    found = tl.replay(
        visits(1000), features=["device"], family="geometric", agents=["newton-ts"], runs=1
    )
    # Random play earns 2.5 and the best 4. On 500 matches, the estimate has an sd of 0.2 at most.
    assert found.summary()["agents"]["newton-ts"]["value"] > 2.95


def test_classes_reach_a_learner_without_their_module_being_imported():
    code = f"""import sys
from thompsonlab.serving.store.own_classes import register_packed
register_packed(input())
from thompsonlab.registry.components import COMPONENTS
assert COMPONENTS["Geometric"]().mean(3) == 8
assert {__name__!r} not in sys.modules"""
    subprocess.run(
        [sys.executable, "-c", code], input=packed_classes(["Geometric"]), text=True, check=True
    )
    assert packed_classes(["Unknown"]) is None
