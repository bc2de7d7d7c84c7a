"""How an audit runs its chains."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import thompsonlab as tl
from thompsonlab.evaluation.quality import chains
from thompsonlab.evaluation.quality.problem import MOST_DENSE, Draws, Problem
from thompsonlab.models.programs.density import Density
from thompsonlab.studies.problems import separation

SDS = np.geomspace(0.1, 10, MOST_DENSE + 1)


def large_gaussian():
    zero = np.zeros((1, len(SDS)))
    return Problem(
        name="",
        model=Density(lambda at: -jnp.sum((at / SDS) ** 2) / 2, zero + SDS, zero, work=1),
        spec=tl.Spec(arms=0, features=0, horizon=1, capacity=1),
        rows=tl.Feedback(np.zeros(1, np.int32), np.zeros((1, 0)), np.zeros(1), np.zeros(1)),
        names=[f"x[{place}]" for place in range(len(SDS))],
        view=jax.tree_util.Partial(lambda at: at[0] / SDS),
    )


def uncompiled():
    problem, made = large_gaussian(), object.__new__(chains.Chains)
    vars(made).update(problem=problem, sampler=tl.NUTS(problem.model), effort=chains.Effort())
    return made


def test_large_chains_move_in_turn_and_each_has_the_right_distribution():
    problem, effort = large_gaussian(), chains.Effort(2, 300, warm_up=0, wanted_ess=0)
    draws = chains.run_chains(tl.NUTS(problem.model, 1), problem, jax.random.key(0), effort)
    assert draws.values.shape == (2, 300, len(SDS))
    np.testing.assert_allclose(draws.values, draws.parameters / SDS, rtol=1e-5)
    # Each mean is of 150,000 numbers, so its standard error is under 0.01.
    np.testing.assert_allclose((draws.values**2).mean((1, 2)), 1, atol=0.05)
    assert abs(np.prod(draws.values, axis=0).mean()) < 0.05


@pytest.mark.parametrize(("gradients", "runs"), [(10, 3), (1000, 1)])
def test_a_run_that_diverged_is_repeated_only_within_the_budget(monkeypatch, gradients, runs):
    made = []
    diverging = Draws(np.zeros((4, 1000, 1)), diverged=0.1, gradients=4000 * gradients)
    monkeypatch.setattr(chains, "sample", lambda each: made.append(each) or diverging)
    chains.sample_with_care(uncompiled())
    assert len(made) == runs


@pytest.mark.parametrize(("apart", "given_up"), [(20, False), (400, True)])
def test_slow_large_chains_are_given_up_only_if_most_quantities_do_not_mix(apart, given_up):
    drawn = np.random.default_rng(0).normal(size=(4, chains.PILOT, len(SDS)))
    drawn[..., :apart] += 5 * np.arange(4)[:, None, None]
    assert chains._hopeless(drawn, {"gradients": 1000 * chains.PILOT}, uncompiled()) == given_up


@pytest.mark.parametrize(("needed", "length"), [(0, 100), (450, 200), (2000, 100)])
def test_a_run_with_no_budget_left_is_doubled_once_if_that_would_earn_a_pass(
    monkeypatch, needed, length
):
    monkeypatch.setattr(chains, "MOST_WORK", 1)
    problem, effort = separation(), chains.Effort(4, 100, 0, wanted_ess=2000, needed_ess=needed)
    draws = chains.run_chains(tl.Laplace(problem.model), problem, jax.random.key(3), effort)
    assert draws.values.shape[1] == length
