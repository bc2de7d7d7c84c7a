import dataclasses
import json
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import thompsonlab
from tests.sequences import FALSE_ALARM, KEY
from thompsonlab.environments.beta_arms import BetaArms
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison import sequence_measures as measures
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.sequence import training
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.networks import BetaBernoulliNN
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.studies.sequence import beta_mixture

TRUTH, UNIFORM = BetaBernoulli(BetaMixture.of(2, 5)), BetaBernoulli()


class Impatient(SequenceModel):
    """Expects a click only at first, so the order of outcomes matters."""

    def logits(self, prefix):
        return jnp.array([0.0, 1.0]) * (prefix.counts.trials == 0)


def test_excess_loss_agrees_with_the_exact_divergence():
    arms = measures.sample_sequences(BetaArms(TRUTH), KEY, 2000, 20)
    exact = special.rel_entr(stats.betabinom.pmf(np.arange(21), 20, 2, 5), 1 / 21).sum()
    excess = measures.excess_loss(UNIFORM, TRUTH, arms)
    assert stats.ttest_1samp(excess, exact).pvalue > FALSE_ALARM
    gap = measures.held_out_loss(UNIFORM, arms) - measures.held_out_loss(TRUTH, arms)
    assert stats.ttest_1samp(gap, exact).pvalue > FALSE_ALARM
    assert stats.ttest_1samp(excess, 0.8 * exact).pvalue < FALSE_ALARM


def test_order_sensitivity_is_zero_only_for_an_exchangeable_model():
    arms = measures.Sequences(jnp.zeros((600, 0)), jnp.tile(jnp.array([0.0, 1]), (600, 1)))
    assert measures.order_sensitivity(TRUTH, arms, KEY) < 1e-4
    # The two orders' log probabilities differ by 1, so their standard deviation is a half.
    assert measures.order_sensitivity(Impatient(), arms, KEY) == pytest.approx(0.5, abs=0.015)


def test_the_bound_is_the_propositions():
    assert measures.regret_bound(10, 500, 0.2) == pytest.approx(math.sqrt(math.log(10) / 100) + 1)


def test_the_true_prior_covers_at_every_length_of_history_and_a_wrong_one_does_not():
    def p_values(model):
        sampler, environment = ConjugateBeta(model), BetaArms(TRUTH)
        covered, _ = measures.coverage_after(
            sampler, environment, KEY, [0, 5], tasks=200, horizon=9
        )
        return stats.ttest_1samp(covered - np.array(LEVELS), 0).pvalue

    assert p_values(TRUTH).min() > FALSE_ALARM / 8
    assert p_values(UNIFORM).min() < FALSE_ALARM / 8


def test_a_study_trains_again_only_for_other_data_or_settings(monkeypatch):
    schedules, minimise = [], training.minimise
    monkeypatch.setattr(training, "minimise", lambda *a: schedules.append(a[-1]) or minimise(*a))
    study = beta_mixture(past_arms=1000, epochs=20)  # enough to improve on any seed
    first, again = (study.trainer().trained("beta", BetaBernoulliNN) for _ in range(2))
    np.testing.assert_array_equal(first.network.weights[-1], again.network.weights[-1])
    assert first.network.weights[-1].any()
    assert len(schedules) == 1
    dataclasses.replace(study, seed=1).trainer().trained("beta", BetaBernoulliNN)
    study.trainer().trained("beta", BetaBernoulliNN, epochs=2)
    assert len(schedules) == 3


@pytest.mark.slow
def test_the_report_sets_the_bound_beside_the_regret_and_says_where_it_is_vacuous(tmp_path):
    thompsonlab.compare("beta-mixture", agents="oracle-ts,uniform-ts", runs=16, out=tmp_path)
    models = json.loads((tmp_path / "summary.json").read_text())["sequence_models"]
    oracle = models["oracle-ts"]
    assert oracle["excess_loss"] == 0
    assert 0 < oracle["table_regret"] < oracle["bound"] == pytest.approx(75.87, abs=0.01)
    assert "The bound is vacuous for uniform-ts:" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("agent", ["ps-ar-mixture", "oracle-ts", "uniform-ts"])
def test_a_study_that_an_agent_cannot_play_is_refused(agent):
    with pytest.raises(InputError, match=agent):
        thompsonlab.compare("logistic", agents=[agent], runs=1)


@pytest.mark.slow
def test_the_papers_figure_5():
    result = thompsonlab.compare("beta-mixture")
    found = {name: result.figures(name) for name in result.agents}
    published = {"oracle-ts": 15.5, "uniform-ts": 20.0, "neural-linear": 32.1, "ucb": 40.8}
    for name, regret in published.items():  # each from a separate simulation, ± 0.3
        assert abs(found[name]["regret"] - regret) < 4 * math.hypot(0.3, found[name]["regret_se"])
    over = {name: own["regret"] / found["oracle-ts"]["regret"] for name, own in found.items()}
    assert over["ps-ar-flexible"] < 1.10 < over["ps-ar-beta"]
    assert over["ps-ar-mixture"] < 1.04
    for name in "ps-ar-flexible", "ps-ar-mixture":
        for level in 0.5, 0.9:
            assert found[name]["coverage"][str(level)] == pytest.approx(level, abs=0.04)
