import equinox as eqx
import numpy as np
import pytest
import scipy

import thompsonlab as tl
from thompsonlab.runtime.keys import root_key

KEY, DRAWS = root_key(0, "test"), 4000
ONE_ARM = tl.Arms(np.ones((1, 1)), np.ones(1, bool))


def past_arms(outcomes):
    """With a constant context."""
    tallies = np.tile(np.float32([outcomes.shape[1], 0]), (len(outcomes), 1))
    users = np.ones((*outcomes.shape, 1), "f")
    return tl.PastArms(np.zeros((len(outcomes), 0), "f"), tallies, users, outcomes.astype("f"))


@eqx.filter_jit
def drawn(sampler, rewards, trials, outcome, single):
    spec = tl.Spec(1, 1, 1, 1, outcome=outcome)
    rows = tl.Feedback(0 * trials, trials[:, None] ** 0, rewards, trials, single)
    return sampler.draws(KEY, sampler.observe(sampler.init(KEY, spec), rows), ONE_ARM, DRAWS)[:, 0]


def assert_near(draws, grid, log_density, tolerance=0.15):
    weights = scipy.special.softmax(log_density)
    mean = weights @ grid
    sd = (weights @ (grid - mean) ** 2) ** 0.5
    assert np.mean(draws) == pytest.approx(mean, abs=tolerance * sd)
    assert np.std(draws) == pytest.approx(sd, rel=tolerance)


def test_clicks_in_sorted_rows_or_as_a_total_give_the_posterior_of_quadrature():
    rng, grid = np.random.default_rng(0), np.linspace(-7, 7, 2001)
    rates = scipy.special.expit(rng.normal(size=(2000, 1)))
    sampler = tl.RegressionPSAR(tl.RegressionNN(past_arms(rng.random((2000, 100)) < rates)))
    exact = scipy.stats.binom.logpmf(12, 60, scipy.special.expit(grid)) - grid**2 / 2
    for rewards, trials in [(1.0 * (np.arange(60) < 12), np.ones(60)), ([12.0], [60.0])]:
        draws = drawn(sampler, np.array(rewards), np.array(trials), "binary", len(trials) > 1)
        assert_near(draws, scipy.special.expit(grid), exact)


def test_counts_give_the_posterior_of_quadrature():
    rng, grid = np.random.default_rng(1), np.linspace(-6, 6, 2001)
    past = past_arms(rng.poisson(np.exp(rng.normal(size=(2000, 1))), (2000, 100)))
    sampler = tl.RegressionPSAR(tl.RegressionNN(past, outcome="count"), users=8)
    draws = drawn(sampler, np.array([30.0]), np.array([10.0]), "count", False)
    assert_near(
        draws, np.exp(grid), scipy.stats.poisson.logpmf(30, 10 * np.exp(grid)) - grid**2 / 2
    )


def test_an_arm_far_quieter_than_the_past_ones_learns_its_own_noise():
    rng = np.random.default_rng(2)
    outcomes = rng.normal(rng.normal(1e3, 5, (500, 1)), abs(rng.normal(0, 9, (500, 1))), (500, 100))
    sampler = tl.RegressionPSAR(tl.RegressionNN(past_arms(outcomes), outcome="real"))
    rewards, grid = rng.normal(1003, 0.2, 400), np.linspace(1002, 1004, 2001)
    exact = scipy.stats.t.logpdf(grid, 399, rewards.mean(), scipy.stats.sem(rewards))
    draws = drawn(sampler, rewards, np.ones(400), "real", True)
    assert_near(np.asarray(draws, float), grid, exact, tolerance=0.3)


@pytest.mark.thorough
def test_the_network_learns_a_prior_with_two_peaks_that_no_gaussian_has(tmp_path):
    rng = np.random.default_rng(3)
    past = past_arms(rng.random((1500, 64)) < rng.choice([0.15, 0.85], (1500, 1)))
    untrained = tl.RegressionNN(past)
    trained = tl.train(untrained, past, epochs=40, batch=50, learning_rate=0.01).model
    tl.save_model(trained, tmp_path / "model")

    def between_the_peaks(model):
        draws = drawn(tl.RegressionPSAR(model), np.zeros(1), np.zeros(1), "binary", True)
        return np.mean(abs(draws - 0.5) < 0.2)

    assert between_the_peaks(untrained) > 0.25 > 0.12 > between_the_peaks(trained)
    assert between_the_peaks(tl.load_model(tmp_path / "model")) == between_the_peaks(trained)


def test_a_live_agent_warns_of_users_far_from_those_that_its_model_was_trained_on():
    users = np.random.default_rng(0).normal(size=(40, 50, 1))
    users = np.concatenate([users, np.ones_like(users)], 2)
    model = tl.RegressionNN(tl.PastArms.from_sequences(users[..., 0] > 0.5, contexts=users))
    agent = tl.live(["a", "b"], tl.Thompson(tl.RegressionPSAR(model, users=4)), context=["age"])
    agent.record("a", 1, context={"age": 9})
    assert not any(agent.diagnostics().values())
    with pytest.warns(UserWarning, match="over 10 sds from the contexts .*: 2"):
        agent.record(["a", "b", "a"], [1, 0, 0], context={"age": [40, -12, 0]})
