from unittest import mock

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import scipy

import thompsonlab as tl
from thompsonlab.models.sequence import prior_draws
from thompsonlab.registry.prior_training import PriorTraining


def unlike_coins(arm, reward):
    rate = numpyro.sample("mean", dist.Beta(jnp.array([2.0, 12.0]), 10.0))
    numpyro.sample("reward", dist.Bernoulli(rate[arm]), obs=reward)


def shared_scale(arm, reward, arms):
    scale = numpyro.sample("scale", dist.HalfNormal(1.0))
    effect = numpyro.sample("effect", dist.Normal(0, 1).expand([arms]))
    numpyro.sample("reward", dist.Bernoulli(logits=scale * effect[arm]), obs=reward)


def curve(shape):
    def program(arm, features, reward, arms):
        peak = numpyro.sample("peak", dist.Normal(0, 1).expand([arms]))
        noise = numpyro.sample("noise", dist.HalfNormal(1.0))
        numpyro.sample("reward", dist.Normal(shape(features[:, 0], peak[arm]), noise), obs=reward)

    return program


def noisy(likelihood):
    def program(arm, reward, arms):
        level = numpyro.sample("level", dist.Normal(1, 1).expand([arms]))
        numpyro.sample("reward", likelihood(level[arm]), obs=reward)

    return program


def structure(model):
    world = tl.PriorPredictive(model, 3, 1)
    contexts = np.column_stack([np.random.default_rng(0).normal(size=500), np.ones(500)])
    return PriorTraining.of(world.model, world.shape, contexts, 0).structure


def test_the_prior_shows_which_arms_share_weights_and_whether_a_line_will_do():
    assert structure(tl.GLM()) == (True, True, True, 0)
    assert structure(tl.GLM(tl.Poisson(), per_arm=True)) == (False, True, True, 0)
    assert structure(curve(lambda x, peak: jnp.abs(x - peak))).hinges > 0


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (tl.Hierarchical(), "share some parameters and not others"),
        (shared_scale, "share some parameters and not others"),
        (curve(lambda x, peak: jnp.sin(40 * x * peak)), "cannot represent them"),
        (noisy(lambda level: dist.StudentT(4, level)), "normal noise"),
        (noisy(lambda level: dist.LogNormal(level, 0.3)), "normal noise"),
        (noisy(lambda level: dist.NegativeBinomial2(jnp.exp(level), 5)), "in proportion"),
        (tl.GLM(tl.Categorical((0, 0.5, 1))), "not categories"),
    ],
)
def test_what_it_cannot_represent_is_refused_before_training(model, reason):
    with pytest.raises(tl.InputError, match=reason):
        structure(model)


@pytest.mark.thorough
def test_a_programs_arms_get_their_own_conjugate_posteriors_with_no_code_stored(tmp_path):
    agent = tl.live(["a", "b"], tl.Thompson(tl.train_on_prior(unlike_coins, arms=2)), seed=0)
    agent.record(["a", "b"], [3, 3], trials=10)
    agent.save(tmp_path / "agent")
    means = tl.LiveAgent.load(tmp_path / "agent").beliefs()["mean"]
    assert means.tolist() == pytest.approx(scipy.stats.beta([5, 15], 17).mean(), abs=0.02)


@pytest.mark.thorough
def test_it_stands_in_an_audit_for_the_variables_that_mean_rewards_determine():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": ["a", "b"] * 100, "x": rng.normal(size=200)})
    table["reward"] = rng.normal(0.7 * table.x, 0.5)
    given = {"model": curve(jnp.multiply), "reward": "reward", "samplers": ["ps-ar"]}
    with pytest.raises(tl.InputError, match=r"ps-ar: .*do not determine noise"):
        tl.audit(table, **given)
    own = tl.audit(table, **given, var_names=["peak"]).summary()["samplers"]["ps-ar"]
    fits = [scipy.stats.linregress(rows.x, rows.reward) for _, rows in table.groupby("arm")]
    assert own["mean"] == pytest.approx([fit.slope for fit in fits], abs=0.03)
    assert own["sd"] == pytest.approx([fit.stderr for fit in fits], rel=0.15)
    assert own["training_seconds"] > 0


def test_a_feature_that_the_typical_users_never_vary_is_refused():
    with pytest.raises(tl.InputError, match="Column 2 of context never varies"):
        tl.train_on_prior(tl.GLM(per_arm=True), 2, [[0.5, 1], [0.7, 1]])


@pytest.mark.thorough
def test_a_comparison_examines_the_prior_once():
    agents = {"ps-ar": {"past_arms": 50, "epochs": 1}}
    world = tl.PriorPredictive(unlike_coins, 2)
    study = tl.Study(name="coins", environment=world, model=world.model)
    with mock.patch.object(prior_draws, "structure_of", wraps=prior_draws.structure_of) as examine:
        tl.compare(study, agents=agents, runs=2, horizon=5)
    assert examine.call_count == 1
