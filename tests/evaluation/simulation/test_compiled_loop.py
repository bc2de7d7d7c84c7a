import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from thompsonlab.agents.base import Agent
from thompsonlab.agents.greedy import Random
from thompsonlab.agents.thompson import Thompson
from thompsonlab.environments.logistic import NewArms
from thompsonlab.environments.table import FixedRows
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.simulation.blocks import Job, join
from thompsonlab.evaluation.simulation.coverage import coverage_and_width
from thompsonlab.evaluation.simulation.plan import LEVELS, PlayedBlock
from thompsonlab.evaluation.simulation.runner import play
from thompsonlab.evaluation.statistics import paired_difference, standard_error, worst_mean
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.gibbs.logistic import PGGibbs

FALSE_ALARM = 1e-5
LIMIT = stats.norm.isf(FALSE_ALARM / 40)


class Copycat(Agent):
    """Deterministic, and sensitive to all of its feedback: it follows the rewarded features."""

    def init(self, key, spec):
        return jnp.ones(spec.features)

    def act(self, key, state, arms):
        return jnp.argmax(arms.features @ state), state

    def update(self, state, feedback):
        return state + (2 * feedback.rewards - feedback.trials) @ feedback.features


class PlainCopycat:
    def __init__(self, spec, rng):
        self.weights = np.ones(spec.features)

    def act(self, arms):
        assert isinstance(arms.features, np.ndarray)
        return np.argmax(arms.features @ self.weights)

    def update(self, feedback):
        self.weights += (2 * feedback.rewards - feedback.trials) @ feedback.features


@pytest.mark.parametrize(("batch", "trials"), [(1, 1), (7, 3)])
def test_the_python_loop_meets_the_same_tasks_and_measures(batch, trials):
    plan = Study(name="", environment=NewArms(4, 3, trials=trials), horizon=903, batch=batch).plan()
    compiled, plain = (play(agent, plan, 3, "").curves for agent in (Copycat(), PlainCopycat))
    assert compiled.keys() == plain.keys()
    for name, values in compiled.items():
        np.testing.assert_allclose(plain[name], values, rtol=1e-4, atol=1e-4)


def test_regret_and_reward_of_random_play_match_the_closed_form():
    environment = FixedRows(np.eye(2), np.array([0.2, 0.7]), trials=5)
    curves = play(
        Random(), Study(name="", environment=environment, horizon=1005).plan(), 200, ""
    ).curves
    finals = curves["regret"][:, -1], curves["reward"][:, -1], curves["best_arm_reward"]
    for final, rate in zip(finals, (0.25, 0.45, 0.7), strict=True):
        assert abs(final.mean() - 1005 * rate) < LIMIT * standard_error(final)


@pytest.fixture(scope="module")
def exact():
    study = Study(name="", environment=NewArms(5, 3), horizon=40, checkpoints=[0, 5, 40])
    return Thompson(PGGibbs(GLM(), 10)), study


def test_an_exact_posterior_covers_at_the_nominal_rate(exact):
    agent, study = exact
    coverage = play(agent, study.plan(), 512, "").curves["coverage"]
    assert coverage.shape == (512, 3, len(LEVELS))
    assert (abs(coverage.mean(0) - LEVELS) < LIMIT * standard_error(coverage)).all()


def test_a_run_does_not_depend_on_its_block_but_does_on_its_seed(exact):
    agent, study = exact

    def regrets(plan, first):
        return Job(agent, plan, 512).play(first).curves["regret"]

    whole = regrets(study.plan(), 0)
    np.testing.assert_array_equal(regrets(study.plan(), 50)[:78], whole[50:])
    assert not np.allclose(regrets(dataclasses.replace(study, seed=1).plan(), 0), whole)


def test_tuning_meets_other_tasks_than_scoring(exact):
    _, study = exact
    assert not np.allclose(study.plan("tuning").task(0)[0], study.plan().task(0)[0])


def test_a_run_too_large_for_memory_is_refused_before_it_starts():
    plan = Study(name="", environment=NewArms(2, 1000), horizon=10**6).plan()
    with pytest.raises(InputError, match=r"GiB.* lower the horizon"):
        Job(Thompson(PGGibbs(GLM())), plan, 1)


def test_coverage_is_nominal_with_few_draws_and_low_for_narrow_ones():
    rng = np.random.default_rng(0)
    draws, truth, counted = (
        rng.normal(size=(39, 40_000)),
        rng.normal(size=40_000),
        np.ones(40_000, bool),
    )
    np.testing.assert_allclose(
        coverage_and_width(draws, truth, counted)[0], LEVELS, atol=LIMIT / 400
    )
    assert (coverage_and_width(0.8 * draws, truth, counted)[0] < np.array(LEVELS) - 0.04).all()


def test_time_counts_overlapping_blocks_once_and_leaves_out_measuring():
    spans = [(0, 4, 2), (0, 4, 2), (10, 12, 1)]
    blocks = [PlayedBlock({"regret": np.zeros((2, 1))}, {"slips": 1}, *span) for span in spans]
    played = join(blocks, 5)
    assert played.seconds_per_run == pytest.approx(6 / 2 / 6)
    assert len(played.curves["regret"]) == 5
    assert played.diagnostics == {"slips": 3}


def test_statistics_agree_with_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    interval = stats.ttest_rel(first, second).confidence_interval()
    assert paired_difference(first, second)[1:] == pytest.approx(interval)
    assert standard_error(first) == pytest.approx(stats.sem(first))
    assert worst_mean(np.arange(20.0)) == 18.5


@pytest.mark.parametrize("horizon", [100, 1000])
def test_blocks_pad_long_runs_little_and_short_ones_to_few_sizes(horizon):
    plan = Study(name="", environment=NewArms(2, 2), horizon=horizon).plan()
    jobs = [Job(Random(), plan, runs) for runs in (1, 7, 9, 50, 100, 500, 700, 1000)]
    if horizon == 100:
        assert [job.size for job in jobs] == [4, 4, 8, 32, 64, 128, 128, 128]
    else:
        assert all(job.size * len(job.firsts) <= 1.05 * job.runs + 1 for job in jobs)


def test_the_runs_that_pad_a_block_add_no_diagnostics():
    class Slipping(Copycat):
        def diagnostics(self, state):
            return {"slips": jnp.ones(state.shape[:-1])}

    plan = Study(name="", environment=NewArms(2, 2), horizon=5).plan()
    assert play(Slipping(), plan, 5, "").diagnostics == {"slips": 5}


def test_there_is_room_for_every_round_in_few_sizes():
    horizons = np.arange(1, 40_000, 63)
    room = np.array([NewArms().spec(None, int(horizon)).capacity for horizon in horizons])
    assert (room >= horizons).all()
    assert (room <= np.maximum(1.125 * horizons, 2048)).all()
    assert len(set(room)) < 50
