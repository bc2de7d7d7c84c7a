"""Users' programs as models, against the same model written by hand."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats

import thompsonlab as tl
from tests.serving.decisions import choices
from thompsonlab.evaluation.quality.arviz_groups import as_arviz
from thompsonlab.evaluation.quality.problem import Draws
from thompsonlab.studies.model_problem import on_table

SPEC = tl.Spec(arms=3, features=2, horizon=10, capacity=10)
X = np.c_[np.linspace(-1, 1, 5), np.ones(5)]
ROWS = tl.Feedback(  # the last is padding
    *map(jnp.asarray, ([0, 1, 2, 1, 0], X, [1.0, 0, 3, 2, 0], [1.0, 4, 5, 2, 0]))
)
POINT = np.array([[0.3, -0.4, 0.5, -1.0, 0.2]])  # slope, log tau, and three offsets


def pooled(arm, features, reward, arms):
    slope = numpyro.sample("slope", dist.Normal(0, 2))
    tau = numpyro.sample("tau", dist.HalfNormal(1))
    with numpyro.plate("arms", arms):
        offset = numpyro.sample("offset", dist.Normal(0, 1))
    logit = slope * features[:, 0] + tau * offset[arm]
    numpyro.sample("click", dist.Bernoulli(logits=logit), obs=reward)


def pooled_in_pymc():
    pm = pytest.importorskip("pymc")
    with pm.Model(coords={"arms": ["red", "green", "blue"]}) as model:
        arm, features = pm.Data("arm", [0, 1]), pm.Data("features", np.zeros((2, 2)))
        slope, tau = pm.Normal("slope", 0, 2), pm.HalfNormal("tau", 1)
        logit = slope * features[:, 0] + tau * pm.Normal("offset", dims="arms")[arm]
        mean = pm.Deterministic("mean", pm.math.sigmoid(logit))
        pm.Bernoulli("click", mean, observed=pm.Data("reward", [0, 1]))
    return model


@pytest.fixture(scope="module", params=["NumPyro", "PyMC"])
def model(request):
    return tl.Program(pooled if request.param == "NumPyro" else pooled_in_pymc()).sized(SPEC)


def rates(arm, x):
    slope, log_tau, *offsets = POINT[0]
    return special.expit(slope * x + np.exp(log_tau) * np.array(offsets)[arm])


def test_densities_and_means_are_those_written_by_hand(model):
    slope, log_tau, *offsets = POINT[0]
    prior = stats.norm.logpdf(slope, 0, 2) + stats.norm.logpdf(offsets).sum()
    prior += stats.halfnorm.logpdf(np.exp(log_tau)) + log_tau
    assert eqx.filter_jit(model.log_prior)(POINT) == pytest.approx(prior, rel=1e-5)
    rate = rates(np.asarray(ROWS.arm), X[:, 0])
    by_row = ROWS.rewards * np.log(rate) + (ROWS.trials - ROWS.rewards) * np.log1p(-rate)
    np.testing.assert_allclose(eqx.filter_jit(model.log_likelihood)(POINT, ROWS), by_row, rtol=1e-5)
    means = eqx.filter_jit(model.mean_reward)(POINT, tl.Arms(X[:3], np.ones(3, bool)))
    np.testing.assert_allclose(means, rates(np.arange(3), X[:3, 0]), rtol=1e-5)
    assert model.dimensions["offset"] == ("arms",)


@pytest.mark.thorough
@pytest.mark.parametrize(("arms", "labels"), [(range(3), "red green blue"), ("cab", "a b c")])
def test_draws_have_the_models_labels_unless_the_table_names_the_arms(arms, labels):
    table = pd.DataFrame({"arm": list(arms), "x": [0.5, 1.5, 2.5], "reward": [0, 1, 1]})
    with jax.enable_x64():
        problem = on_table(table, pooled_in_pymc())
    draws = as_arviz(problem, Draws(np.zeros((2, 3, 5))))
    assert draws.posterior["offset"].arms.values.tolist() == labels.split()


def test_its_prior_and_its_rewards_can_be_drawn(model):
    single = tl.Feedback(ROWS.arm, ROWS.features, 0 * ROWS.rewards, jnp.ones(5), single=True)

    def one(key):
        return model.sample_prior(key, SPEC)[0], model.sample_reward(key, POINT, single)

    drawn, paid = jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), 1000))
    assert stats.kstest(np.exp(drawn[:, 1]), "halfnorm").statistic < 0.08
    assert np.abs(paid.mean(0) - rates(np.asarray(ROWS.arm), X[:, 0])).max() < 0.07
    jax.eval_shape(lambda key: one(key), jax.random.key(0))  # the first trace leaked no tracer


def test_padding_that_the_program_rules_out_leaves_the_gradient_finite():
    def sizes(features, reward):
        weight = numpyro.sample("weight", dist.Normal())
        numpyro.sample("y", dist.LogNormal(weight * jnp.log(features[:, 0])), obs=reward)

    sized = tl.Program(sizes).sized(SPEC)
    slope = jax.jit(jax.grad(lambda at, rows: sized.log_likelihood(at, rows).sum()))
    for real, expected in [(1.0, 1.0), (0.0, 0.0)]:
        trials = jnp.array([0, real])
        rows = tl.Feedback(
            jnp.zeros(2, int), np.e * jnp.outer(trials, trials[::-1]), np.e * trials, trials, True
        )
        assert slope(jnp.zeros((1, 1)), rows)[0, 0] == pytest.approx(expected, rel=1e-5)


def discrete(reward):
    effect = numpyro.sample("kind", dist.Bernoulli(0.5)) * numpyro.sample("w", dist.Normal())
    numpyro.sample("y", dist.Normal(effect), obs=reward)


def unobserved(arm):
    numpyro.sample("y", dist.Normal(numpyro.sample("mu", dist.Normal()) + 0.0 * arm))


def no_reward():
    numpyro.sample("mu", dist.Normal())


def standardising(features, reward):
    x = features[:, 0] - features[:, 0].mean()
    numpyro.sample("y", dist.Normal(numpyro.sample("w", dist.Normal()) * x), obs=reward)


def trending(arm, reward):
    trend = numpyro.sample("w", dist.Normal()) * jnp.arange(len(arm))
    numpyro.sample("y", dist.Normal(trend), obs=reward)


def two_arms(arm, reward):
    numpyro.sample(
        "y", dist.Normal(numpyro.sample("mu", dist.Normal().expand([2]))[arm]), obs=reward
    )


def in_python(arm, reward):
    numpyro.sample(
        "y", dist.Normal(numpyro.sample("mu", dist.Normal()) + int(arm.max())), obs=reward
    )


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (discrete, "'kind' is discrete"),
        (unobserved, "'y' has a value for each row.*obs=reward"),
        (no_reward, "no reward site"),
        (standardising, "rows depend on one another"),
        (trending, "or on their order"),
        (two_arms, "indexes past an array's end with 3 arms"),
        (in_python, "write it in JAX"),
        (lambda clicks: None, "takes 'clicks'"),
        (tl.Program(pooled, mean="rate"), "no site called 'rate'"),
        (tl.Program(pooled, mean="tau"), "one mean reward for each row or each arm"),
    ],
)
def test_a_program_that_cannot_work_is_refused_in_words(program, message):
    with pytest.raises(tl.InputError, match=message):
        tl.live(list("abc"), model=program, context=1)


def test_a_prior_that_a_factor_changes_is_never_drawn_as_if_it_did_not():
    def pulled(reward):
        mu = numpyro.sample("mu", dist.Normal())
        numpyro.sample("pilot", dist.Normal(mu, 0.1), obs=2.0)
        numpyro.sample("y", dist.Normal(mu), obs=reward)

    with pytest.raises(tl.InputError, match="a factor or a fixed observation"):
        tl.PriorPredictive(program := tl.Program(pulled), arms=2)
    with pytest.raises(tl.InputError, match="a factor or a fixed observation"):
        tl.live(["a", "b"], "smc-ts", model=program)


def test_whole_numbers_as_pymc_placeholders_do_not_round_the_rows():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        mean = pm.Deterministic("mean", pm.Normal("w") * pm.Data("features", [[0, 1]])[:, 0])
        pm.Normal("y", mean, observed=pm.Data("reward", [0]))
    rewards, sized = np.array([0.1, 0.9, 0.5, 0.2, 0.7]), tl.Program(model).sized(SPEC)
    rows = tl.Feedback(ROWS.arm, X, rewards, np.ones(5), True)
    found = eqx.filter_jit(sized.log_likelihood)(np.array([[2.0]]), rows)
    np.testing.assert_allclose(found, stats.norm.logpdf(rewards, 2 * X[:, 0]), rtol=1e-5)


@pytest.mark.thorough
def test_ratings_are_learned_and_one_beyond_the_classes_is_refused():
    def ratings(arm, reward, arms):
        quality = numpyro.sample("quality", dist.Normal(0, 2).expand([arms]))
        numpyro.sample("y", dist.OrderedLogistic(quality[arm], jnp.arange(-1.5, 2)), obs=reward)

    agent = tl.live(["a", "b"], "laplace-ts", model=ratings, outcome="count", seed=0)
    agent.record(["a", "b"] * 40, [0, 3, 1, 4] * 20)
    assert agent.beliefs()["mean"].tolist() == pytest.approx([0.6, 3.4], abs=0.25)
    with pytest.raises(tl.InputError, match="allows these rewards"):
        agent.record("a", 7)


def test_rewards_that_it_cannot_take_are_refused():
    with pytest.raises(tl.InputError, match="cannot take rewards that are real"):
        tl.live(list("abc"), model=pooled, context=1, outcome="real")


@pytest.mark.thorough
def test_two_agents_on_one_program_beat_random_in_its_own_world():
    study = tl.Study(name="own", environment=tl.PriorPredictive(pooled, 3, context=1), model=pooled)
    agents = {"nuts": tl.Thompson(tl.NUTS(pooled, tuning=50, depth=5))}
    agents |= {name: name for name in ("laplace-ts", "random")}
    result = tl.compare(study, agents=agents, runs=32, horizon=200)
    lost = {name: agent.regret.mean() for name, agent in result.agents.items()}
    assert max(lost["nuts"], lost["laplace-ts"]) < 0.6 * lost["random"]
    assert result.figures("nuts")["coverage"]["0.9"] > 0.75


def coins(arm, reward, arms):
    rate = numpyro.sample("rate", dist.Beta(2, 2).expand([arms]))
    numpyro.sample("y", dist.Bernoulli(rate[arm]), obs=reward)


@pytest.mark.thorough
def test_it_goes_live_grows_and_is_loaded_with_its_code(tmp_path):
    agent = tl.live(["a", "b"], "smc-ts", model=coins, seed=0)
    agent.record(["a", "b"], [8, 28], trials=36)
    agent.save(tmp_path / "agent")
    with pytest.raises(tl.InputError, match="pass it as model"):
        tl.LiveAgent.load(tmp_path / "agent")
    loaded = tl.LiveAgent.load(tmp_path / "agent", model=coins)
    assert choices(loaded.choose_many(5)) == choices(agent.choose_many(5))
    loaded.add(["c"])
    posterior = loaded.to_arviz().posterior
    means = posterior["mean_reward"].mean(("chain", "draw")).to_series().to_dict()
    assert means == pytest.approx({"a": 0.25, "b": 0.75, "c": 0.5}, abs=0.06)
    assert float(posterior["rate"][..., 0].std()) == pytest.approx(
        stats.beta(10, 30).std(), rel=0.3
    )


def test_a_live_agent_keeps_the_coordinates_of_a_pymc_model():
    pm = pytest.importorskip("pymc")
    with pm.Model(coords={"arms": [0, 1], "part": ["level", "lift"]}) as model:
        logit = pm.Normal("w", dims="part").sum() + pm.Normal("own", dims="arms")
        mean = pm.Deterministic("mean", pm.math.sigmoid(logit)[pm.Data("arm", [0, 1])])
        pm.Bernoulli("click", mean, observed=pm.Data("reward", [0, 1]))
    posterior = tl.live(["a", "b"], "laplace-ts", model=model).to_arviz(draws=2).posterior
    assert list(posterior["w"]["part"]) == ["level", "lift"]
    assert list(posterior["own"]["arms"]) == ["a", "b"]


@pytest.mark.thorough
def test_it_is_audited_and_replayed_on_a_log():
    log = pd.DataFrame({"arm": ["a", "b"] * 150, "propensity": 0.5})
    log["reward"] = np.random.default_rng(0).random(300) < np.tile([0.2, 0.8], 150)
    result = tl.audit(log, model=coins, samplers=["laplace-hmc"])
    exact = (2 + log.groupby("arm")["reward"].sum()) / 154
    assert result.summary()["parameters"] == ["rate[0]", "rate[1]"]
    assert result.summary()["reference"]["mean"] == pytest.approx(exact.tolist(), abs=0.002)
    assert result.verdicts["laplace-hmc"].passed
    replayed = tl.replay(log, agents=["laplace-ts"], model=coins, runs=2)
    assert replayed.summary()["agents"]["laplace-ts"]["value"] > 0.65
