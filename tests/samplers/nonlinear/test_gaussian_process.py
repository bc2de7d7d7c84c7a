"""The Gaussian process, its basis and its one-row update."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from scipy.spatial.distance import cdist

import thompsonlab as tl
from thompsonlab.models.rates.logit_normal import SDS, SHARES
from thompsonlab.models.regression.inducing_basis import InducingBasis
from thompsonlab.models.regression.moment_matching import matched
from thompsonlab.models.regression.quantiles import Quantiles
from thompsonlab.registry.catalogue.choosing import FOR_OTHERS

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("mean", "variance", "clicks", "trials"),
    [(0, 1, 1, 1), (-3, 25, 0, 1), (-8, 0.5, 1, 1), (2, 50, 30, 1000), (-1, 1e-4, 1, 1)],
)
def test_one_row_moves_a_belief_as_quadrature_says(mean, variance, clicks, trials):
    grid = mean + np.sqrt(variance) * np.linspace(-9, 9, 40_001)
    mass = stats.norm.pdf(grid, mean, np.sqrt(variance)) * stats.binom.pmf(
        clicks, trials, special.expit(grid)
    )
    after = np.average(grid, weights=mass)
    spread = np.average((grid - after) ** 2, weights=mass)
    given = (jnp.full(1, each, float) for each in (mean, variance, clicks, trials))
    (slope,), (bend,) = eqx.filter_jit(matched)(tl.Bernoulli(), *given)
    assert mean + variance * slope == pytest.approx(after, abs=0.01 * spread**0.5)
    assert variance - variance**2 * bend == pytest.approx(spread, rel=0.02)


def test_the_basis_gives_the_kernel_at_rows_chosen_at_once_or_added_later():
    points, relevance = RNG.random((6, 2)), np.array([0.5, 3.0])

    @jax.jit
    def design(points):
        basis = InducingBasis.empty(
            Quantiles.none(2), jnp.asarray(relevance), *jnp.array([3.0, 4]), 8
        )
        basis = basis.chosen(points[:4], jnp.ones(4), 5)
        for point in points[4:]:
            basis, _ = basis.adding(point, basis.white(point), jnp.ones(()))
        return basis.scaled(basis.white(points))

    kernel = 4 * np.exp(-cdist(points * relevance, points * relevance, "cityblock"))
    np.testing.assert_allclose(design(points) @ design(points).T, 3**2 + kernel, rtol=1e-4)


def wavy(count, unit=1.0):
    """Rewards that bend with "x", and have nothing to do with the other columns."""
    rng = np.random.default_rng(1)
    users = pd.DataFrame(rng.uniform(-1, 1, (count, 3)), columns=["x", "noise", "gappy"])
    paid = unit * (5 + np.sin(4 * users["x"]) + rng.normal(0, 0.2, count))
    return users.assign(gappy=users["gappy"].where(rng.random(count) < 0.8)) * unit, paid


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:A context had a missing number")
def test_it_finds_the_feature_that_matters_alike_in_any_unit():
    found, grid = [], np.linspace(-0.9, 0.9, 13)
    for unit in (1.0, 1e-6, 1e9):
        users, paid = wavy(600, unit)
        agent = tl.live(
            ["a"], {"agent": "gp-ts", "size": 64}, context=users, outcome="real", seed=0
        )
        agent.record(["a"] * 600, paid, context=users)
        found.append([agent.beliefs([x * unit, 0, None]).iloc[0, :3] / unit for x in grid])
    (mean, low, high), truth = np.transpose(found[0]), 5 + np.sin(4 * grid)
    assert np.abs(mean - truth).max() < 0.2
    assert ((low < truth) & (truth < high)).sum() >= 8
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=0.05)
    relevance = agent._state.learner.state.basis.relevance
    assert relevance[0] > 4 * relevance[1]


def crossing(count):
    """Classes that no straight line separates."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(count, 2)), columns=["x", "y"])
    return table.assign(**{"class": 1 * (table["x"] * table["y"] > 0)})


@pytest.mark.thorough
def test_nonlinear_agents_learn_what_a_linear_one_cannot():
    agents = {
        name: name for name in ("neural-linear-ts", "neural-langevin-ts", "tree-ts", "linear-ts")
    }
    agents["gp"] = {"agent": "gp-ts", "size": 32, "scale": 0.5}
    agents["gp by laplace"] = agents["gp"] | {"sampler": "laplace"}
    result = tl.compare("classes", data=crossing(600), agents=agents, runs=2)
    lost = {name: agent.regret.mean() for name, agent in result.agents.items()}
    assert lost.pop("linear-ts") > 200
    assert len(lost) == 5
    assert max(lost.values()) < 170, lost


@pytest.mark.thorough
@pytest.mark.parametrize(("rows", "refitted"), [(430, True), (400, False)])
def test_an_audit_sets_the_agents_gaussian_beside_the_exact_posterior(rows, refitted):
    """A function that was added since the last refit has not seen the rows before it."""
    flipped = np.random.default_rng(0).random(rows) < 0.2
    table = crossing(rows).assign(noisy=lambda t: t["class"] != flipped)
    result = tl.audit(table, reward="noisy", features=["x", "y"], basis="gp")
    assert {"gp-ts", "assumed-density", "laplace", "pg-gibbs"} < set(result.verdicts)
    assert result.verdicts["pg-gibbs"].passed
    error = abs(result.verdicts["gp-ts"].errors["mean"].error)
    print(f"After {rows} rows, the worst mean is {error:.2f} sd off")
    assert (error < 0.4) == refitted


@pytest.mark.parametrize(("mean", "sd"), [(0.5, 0), (-4, 1), (-10, 0.5), (-8, 6), (3, 30)])
def test_the_mean_of_a_logit_normal_is_that_of_quadrature(mean, sd):
    grid = np.linspace(-9, 9, 40_001)
    truth = np.average(special.expit(mean + sd * grid), weights=stats.norm.pdf(grid))
    assert special.ndtr(mean / np.hypot(SDS, sd)) @ SHARES == pytest.approx(truth, rel=1e-4)


def after(arms, paid, x, **options):
    agent = tl.live(
        ["safe", "risky"],
        {"agent": "gp-ts", "size": 64, **options},
        context=1,
        outcome="real",
        seed=0,
    )
    agent.record(np.where(arms, "risky", "safe"), paid, context=x[:, None])
    return agent


@pytest.mark.thorough
@pytest.mark.parametrize("noise", [0, 1e-3, 0.1, 3])
def test_a_flat_arm_that_takes_most_rows_does_not_flatten_the_others(noise):
    """The risky arm was tried in a few of the rows, and pays where x is positive."""
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 2000), np.arange(2000) % 50 == 0
    paid = np.where(risky, np.where(x > 0, 5.0, -15.0), rng.normal(0, noise, 2000))
    agent = after(risky, paid, x)
    for at, truth in ((-0.6, -15), (0.6, 5)):
        beliefs = agent.beliefs([at])
        assert beliefs["mean"].tolist() == pytest.approx([0, truth], abs=2)
        assert beliefs.loc["risky", "low"] < truth < beliefs.loc["risky", "high"]


@pytest.mark.thorough
def test_the_rows_of_one_arm_make_it_no_surer_of_another():
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 4000), np.arange(4000) < 8
    paid = risky * rng.normal(-5, 15, 4000)
    few, many = (after(risky[:n], paid[:n], x[:n]).beliefs([0]).loc["risky"] for n in (40, 4000))
    assert many["high"] - many["low"] == pytest.approx(few["high"] - few["low"], rel=0.15)


@pytest.mark.thorough
def test_an_arm_that_has_yet_to_pay_keeps_a_chance():
    """Had it paid 50 for 4% of users, twice the other's rate, 30 zeros would be no surprise."""
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 2000), np.arange(2000) % 67 == 0
    agent = after(risky, 50 * ~risky * (rng.random(2000) < 0.02), x)
    assert agent.beliefs([0]).loc["risky", "high"] > 2
    assert 0.05 < agent.probabilities([0])["risky"] < 0.5


@pytest.mark.thorough
def test_optimism_moves_choices_and_leaves_beliefs_alone():
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 600), np.arange(600) % 100 == 0
    paid = rng.normal(size=600)
    paid[risky] = -0.1 + np.resize([0.5, -0.5], 6)  # were they equal, heavy tails would hide it
    plain, hopeful = (after(risky, paid, x, scale=0.3, optimism=each) for each in (0.0, 2.0))
    pd.testing.assert_frame_equal(plain.beliefs([0]), hopeful.beliefs([0]))
    assert hopeful.probabilities([0])["risky"] > plain.probabilities([0])["risky"] + 0.25


@pytest.mark.thorough
def test_it_says_when_rewards_drift_or_have_no_scale_and_is_quiet_otherwise():
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 3000), rng.random(3000) < 0.5
    paid = np.sin(4 * x) * risky + rng.normal(size=3000)
    assert not after(risky, paid, x).beliefs([0]).attrs["warnings"]
    with pytest.warns(UserWarning, match="Recent rewards stray"):
        after(risky, paid + 2 * (np.arange(3000) > 2700), x).beliefs([0])
    assert "No two rewards" in after(risky, 0 * x, x).beliefs([0]).attrs["warnings"][0]


def logged(count):
    """Random arms, of which the risky one pays 22 for positive x and 18 otherwise. The safe, 20."""
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, count), rng.random(count) < 0.5
    return risky, 20 + 2 * risky * np.sign(x) + rng.normal(size=count), x


def risky_shares(agent):
    return [agent.probabilities([x])["risky"] for x in (-0.5, 0.5)]


@pytest.mark.thorough
def test_it_recovers_when_the_arms_swap_after_its_last_refit():
    risky, paid, x = logged(9500)
    agent = after(risky[:9000], paid[:9000], x[:9000], **FOR_OTHERS)
    assert risky_shares(agent) == pytest.approx([0, 1], abs=0.05)
    with pytest.warns(UserWarning, match="forgot the earlier rows: 1"):
        agent.record(
            np.where(risky, "risky", "safe")[9000:], 40 - paid[9000:], context=x[9000:, None]
        )
    assert risky_shares(agent) == pytest.approx([1, 0], abs=0.05)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:Recent rewards stray")
def test_decisions_that_expire_together_do_not_make_it_forget():
    risky, _, x = logged(3000)
    agent = after(risky, 50.0 * (np.arange(3000) < 600), x)
    assert agent.beliefs([0])["mean"].tolist() == pytest.approx([10, 10], abs=6)
    assert not any(agent.diagnostics().values())


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("row", "wild"), [(0, 1e6), (300, 1e6), (300, -1e6), (8300, -1e6)])
def test_one_wild_reward_leaves_the_choices_and_the_beliefs_right(row, wild):
    risky, paid, x = logged(row + 700)
    paid[row], x[row], risky[row] = wild, 0.9, True
    agent = after(risky, paid, x, **FOR_OTHERS)
    assert risky_shares(agent) == pytest.approx([0, 1], abs=0.1)
    assert agent.beliefs([-0.5])["mean"].tolist() == pytest.approx([20, 18], abs=1)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_second_large_reward_makes_both_count_in_full():
    risky, paid, x = logged(600)
    paid[[100, 500]], risky[[100, 500]] = 1e4, True
    agent, grid = after(risky, paid, x), np.linspace(-0.9, 0.9, 10)
    believed = np.mean([agent.beliefs([at])["mean"]["risky"] for at in grid])
    assert believed == pytest.approx(paid[risky].mean(), rel=0.4)  # clipped, they would add under 1


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_wild_feature_leaves_the_scale_near_the_others():
    risky, paid, x = logged(600)
    x[100] = 19850412
    agent = after(risky, paid, x, **FOR_OTHERS)
    assert risky_shares(agent) == pytest.approx([0, 1], abs=0.1)
    assert np.max(agent._state.learner.state.basis.quantiles.knots) < 3


@pytest.mark.thorough
def test_an_arm_whose_rewards_hardly_vary_is_tried_more_than_a_noisy_one():
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 600), np.arange(600) % 30 == 0
    rewards = [np.where(risky, rng.normal(0, sd, 600), 1) for sd in (0.01, 0.3)]
    flat, noisy = (after(risky, paid, x).beliefs([0]).loc["risky"] for paid in rewards)
    assert flat["high"] > 1 > noisy["high"]


@pytest.mark.thorough
def test_a_constant_arm_that_takes_most_rows_is_not_doubted():
    rng = np.random.default_rng(0)
    x, risky = rng.uniform(-1, 1, 600), np.arange(600) % 3 == 0
    safe = after(risky, risky * rng.normal(0, 1, 600), x).beliefs([0]).loc["safe"]
    assert safe["high"] - safe["low"] < 0.3  # counted as 8 trials, its 400 would give about 1.5
