import jax
import numpy as np
import pytest

import thompsonlab as tl
from thompsonlab.evaluation.simulation import compiled_loop
from thompsonlab.studies.checkout import DAY, checkout


class Listener:
    heard = None

    def __init__(self, spec, rng):
        Listener.heard = []

    def act(self, arms):
        return 0

    def update(self, feedback):
        Listener.heard.append(feedback.rewards.sum())


def test_agents_hear_the_share_of_rewards_that_has_had_time_to_come():
    study = checkout(arms=1)
    plan, still = study.plan(), 0.75  # a conversion's chance of not coming on any one day

    def heard(sampler):
        agent = tl.Thompson(sampler)
        runs = compiled_loop.start(agent, plan, np.arange(8))
        runs = compiled_loop.advance(agent, plan, runs, 0, 28)
        return runs.state, float(runs.reward.sum())

    state, earned = heard(tl.ConjugateBeta())
    assert (state.counts.trials == 19 * DAY).all()
    assert state.counts.rewards.sum() / earned == pytest.approx(19 / 28 * (1 - still**10), rel=0.02)
    state, _ = heard(tl.PeriodEffects())
    assert state.table.trials.sum() == 8 * 28 * DAY
    assert state.table.totals.sum() / earned == pytest.approx(
        np.mean(1 - still ** np.arange(1, 29)), rel=0.02
    )
    plain = tl.compare(study, agents={"plain": Listener}, runs=1).curves["reward"].max()
    assert len(Listener.heard) == 19
    assert sum(Listener.heard) / float(plain) == pytest.approx(19 / 28 * (1 - still**10), rel=0.06)


def test_rewards_follow_the_means_through_a_cycle_and_a_drift():
    study = tl.Study(
        name="", environment=checkout().environment, horizon=10**6, cycle=0.5, drift=0.4
    )
    plan = study.plan()
    rounds = jax.jit(jax.vmap(lambda n: plan.round(0, plan.task(0)[0], n)))(np.arange(4000))
    means, rewards = (
        np.reshape(part, (40, 100, 4)).mean(1) for part in (rounds.means, rounds.rewards)
    )
    assert np.abs(rewards / 250 - means).max() < 4.5 * np.sqrt(0.04 / 25_000)
    level = np.asarray(rounds.means / rounds.truth)
    assert level.min() / level.max() == pytest.approx(0.5, abs=1e-3)
    assert np.asarray(rounds.truth.min(0) / rounds.truth.max(0)) == pytest.approx(0.6, abs=1e-3)


@pytest.mark.parametrize("wrong", [{"window": 5}, {"delay": -1}, {"cycle": 2}, {"delay": 1e9}])
def test_settings_that_cannot_work_are_refused(wrong):
    with pytest.raises(tl.InputError):
        tl.compare("logistic", agents=["random"], **wrong)


@pytest.mark.thorough
def test_the_delay_model_loses_clearly_less_than_waiting_or_counting_not_yet_as_no():
    best, *others = tl.compare("checkout", runs=256).agents.items()
    assert (best[0], len(others)) == ("period-ts", 2)
    for _, other in others:
        gaps = other.regret - best[1].regret
        assert gaps.mean() > 2 * gaps.std() / np.sqrt(len(gaps))
