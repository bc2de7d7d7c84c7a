"""The index against backward induction, and the bonus that stored agents and priors keep."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import thompsonlab as tl
from tests.click_logs import SAVED_PRIOR
from tests.released.pinned import SAMPLES
from thompsonlab.agents.horizon_aware import index
from thompsonlab.data.migration import migrate_settings


def exact_index(alpha, beta, trials):
    """The highest price a trial at which it pays to start an arm that may be dropped any time."""

    def profit(price):
        value = np.zeros(trials + 1)
        for shown in reversed(range(trials)):
            mean, kept = (alpha + np.arange(shown + 1)) / (alpha + beta + shown), value.clip(0)
            value = mean - price + mean * kept[1:] + (1 - mean) * kept[:-1]
        return value[0]

    return optimize.brentq(profit, 0, 1, xtol=1e-5)


@pytest.mark.parametrize(
    ("alpha", "beta", "left"),
    [(4, 396, 400), (4, 396, 3000), (6, 14, 20), (6, 14, 2000), (20, 20, 1000), (40, 10, 500)],
)
def test_the_index_is_near_the_finite_horizon_gittins_index(alpha, beta, left):
    mean, variance = stats.beta.stats(alpha, beta)
    bonus = index(np.asarray(mean), variance, left) - mean
    assert bonus == pytest.approx(exact_index(alpha, beta, left) - mean, rel=0.2)


def clicks_lost(arms, horizon, alpha, beta, runs=1000, rounds=100, **settings):
    """Of each run, with rates from the agent's own prior. All settings meet the same clicks."""
    rng, batch, run = np.random.default_rng(0), horizon // rounds, np.arange(runs)
    rates = rng.beta(alpha, beta, (runs, arms))
    coming = rng.binomial(batch, rates, (rounds, runs, arms))
    clicks, plays = np.zeros((runs, arms)), np.zeros((runs, arms), int)
    for played in range(rounds):
        worth = alpha + beta + batch * plays
        mean, left = (alpha + clicks) / worth, horizon - batch * played
        arm = index(mean, mean * (1 - mean) / (worth + 1), left, **settings).argmax(1)
        clicks[run, arm] += coming[plays[run, arm], run, arm]
        plays[run, arm] += 1
    return batch * (plays * (rates.max(1, keepdims=True) - rates)).sum(1)


@pytest.mark.parametrize("problem", [(10, 200_000, 4, 396), (5, 5000, 6, 14)])
def test_untuned_it_beats_the_log_bonus_and_comes_near_a_tuned_one(problem):
    default = clicks_lost(*problem)
    gaps = clicks_lost(*problem, bonus="log") - default
    assert gaps.mean() > 3.5 * stats.sem(gaps)
    gaps = default - 1.12 * clicks_lost(*problem, scale=0.35, bonus="log")  # its best scale on both
    assert gaps.mean() < 3.5 * stats.sem(gaps)


def test_a_released_agent_keeps_its_bonus(tmp_path):
    tl.LiveAgent.load(SAMPLES / "agents" / "horizon-aware.safetensors").save(tmp_path / "agent")
    agent = tl.LiveAgent.load(tmp_path / "agent")._state.learner.agent
    assert (agent.bonus, agent.scale) == ("log", 1.0)


def test_a_released_result_keeps_its_bonus_and_a_study_file_takes_the_default():
    study = {"study": "news", "agents": {"mine": {"agent": "horizon-aware"}}}
    assert "bonus" not in migrate_settings(study)["agents"]["mine"]
    result = study | {"format": 2, "versions": {}}
    assert migrate_settings(result)["agents"]["mine"]["bonus"] == "log"


@pytest.mark.parametrize(("tuned", "chosen"), [(True, 1), (False, 0)])
def test_allocate_and_live_use_the_bonus_that_a_prior_was_tuned_with(tuned, chosen):
    # With so much traffic left, the log bonus goes back to an item that is 4 sds behind.
    prior, left = tl.ItemPrior.load(SAVED_PRIOR), 10**9
    prior = prior if tuned else dataclasses.replace(prior, settings={})
    counts = {"clicks": [50_000, 420], "impressions": [1_000_000, 10_000]}
    items = pd.DataFrame({"section": "amazing", "length": [20, 20]})
    assert (
        tl.allocate(items.assign(**counts), prior, horizon=left, batch=1).items["share"][chosen]
        == 1
    )
    agent = tl.live(items, "horizon-aware", prior=prior, horizon=left)
    agent.record([0, 1], *counts.values())
    assert agent.choose().arm == chosen


def test_an_unknown_bonus_is_refused():
    with pytest.raises(tl.InputError, match="did you mean gittins"):
        tl.HorizonAware(tl.SharedEffect(), bonus="gitins")
