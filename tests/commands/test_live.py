import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.click_logs import SAVED_PRIOR
from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.backtest import DEFAULT_AGENTS
from thompsonlab.commands.live import live
from thompsonlab.errors import InputError
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.samplers.generative.shared_effect import SharedEffect
from thompsonlab.serving.agent import LiveAgent


@pytest.mark.parametrize("name", DEFAULT_AGENTS)
def test_whatever_a_backtest_recommends_goes_live_with_its_tuned_settings(name):
    items = pd.DataFrame({"section": ["amazing", "boring"], "length": 20})
    tuned = {"horizon-aware": 0.5, "uniform-ts-tuned": 0.1, "ps-ar-mixture-tuned": 0.35}
    settings = {name: {"scale": scale} for name, scale in tuned.items()}
    prior = dataclasses.replace(ItemPrior.load(SAVED_PRIOR), settings=settings)
    agent = live(items, name, prior=prior, horizon=1000)._state.learner.agent
    assert getattr(agent, "scale", 1) == tuned.get(name, 1)
    assert isinstance(getattr(agent, "sampler", None), SharedEffect) == (
        "ps-ar" in name or name == "horizon-aware"
    )


def test_a_learned_prior_settles_between_close_items_once_the_counts_do():
    items = pd.DataFrame({"section": "amazing", "length": [20, 20]})
    agent = live(items, prior=SAVED_PRIOR)
    agent.record([0, 1], [42_000, 40_000], trials=[2_000_000, 2_000_000])  # 7 standard errors apart
    assert agent.probabilities()[0] == 1


def test_an_even_split_needs_no_horizon_and_never_ends(tmp_path):
    agent = live(["a", "b"], "even-split")
    agent.record(["a", "b"], [90_000, 0], trials=[100_000, 100_000])
    agent.save(tmp_path / "agent")
    agent = LiveAgent.load(tmp_path / "agent")
    assert [agent.choose().propensity for _ in range(6)] == [0.5] * 6
    agent.add(["c", "d"])
    assert agent.probabilities().tolist() == [0.25] * 4


def test_an_ab_test_draws_lots_and_then_serves_its_winner():
    agent = live(["a", "b"], "ab-test", horizon=1000)
    assert [agent.choose().propensity for _ in range(6)] == [0.5] * 6
    agent.record(["a", "b"], [10, 11], trials=[100, 100])
    assert {(each.arm, each.propensity) for each in agent.choose_many(6)} == {("b", 1)}


@pytest.mark.parametrize(("outcome", "mean"), [("count", 4), ("real", -3)])
def test_other_rewards_get_a_model_that_takes_them(outcome, mean):
    rewards = np.random.default_rng(0).poisson(4, 900) + mean - 4
    agent = live(["a", "b"], outcome=outcome)
    agent.record(["a"] * 900, rewards)
    assert abs(agent.beliefs()["mean"]["a"] - mean) < stats.norm.isf(1e-6) * 2 / 30
    assert not any(agent.diagnostics().values())


def test_a_stated_beta_prior_is_used_exactly():
    beliefs = live(["a", "b"], model=BetaBernoulli(BetaMixture.of(1, 99))).beliefs(draws=20_000)
    limit = stats.norm.isf(1e-6) * np.sqrt(0.05 * 0.95 / 20_000)
    assert stats.beta(1, 99).cdf(beliefs[["low", "high"]]) == pytest.approx(
        np.array([[0.05, 0.95]] * 2), abs=limit
    )


@pytest.mark.parametrize("name", ["linear-ts", "laplace-ts-stream", "pg-ts", "greedy"])
def test_a_regression_takes_the_stated_model(name):
    agent = live(["a"], name, model=GLM(prior=GaussianPrior(-3), per_arm=True))
    assert agent._state.learner.agent.sampler.model.prior.location == -3


@pytest.mark.parametrize(
    ("arms", "options", "message"),
    [
        ([], {}, "number of arms is 0"),
        (["a", "a"], {}, "already an arm"),
        ([1.5], {}, "whole number or a string"),
        ({"a": "Some headline"}, {}, "for texts, give a prior"),
        ({"a": [1], "b": [1, 2]}, {}, "differ in length"),
        (["a"], {"agent": "pg-tz"}, "did you mean pg-ts"),
        (["a"], {"agent": "ps-ar-mixture"}, "prior"),
        (["a"], {"agent": "uniform-ts", "outcome": "real"}, "cannot take rewards"),
        (["a"], {"agent": "ps-ar-mixture-tuned", "prior": SAVED_PRIOR}, "run backtest"),
        (["a"], {"prior": GaussianPrior()}, "not a learned prior"),
        (["a"], {"agent": "uniform-ts", "model": BetaBernoulli()}, "ignore your model"),
        *(
            (["a"], {"agent": agent}, "give horizon")
            for agent in (
                "horizon-aware",
                "laplace-ucb",
                "ab-test",
                Thompson(PSAR(BetaBernoulli())),
            )
        ),
        (["a"], {"half_life": 0}, "half_life is 0"),
        (["a"], {"context": 10**6}, "context is 1,000,000"),
    ],
)
def test_mistakes_are_named(arms, options, message):
    with pytest.raises(InputError, match=message):
        live(arms, **options)
