import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from thompsonlab import (
    Arms,
    Autoscaled,
    ConjugateLinear,
    Feedback,
    Gaussian,
    GaussianPrior,
    GaussianProcess,
    Spec,
    Standardised,
)
from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.compare import compare
from thompsonlab.evaluation.comparison.own_histories import exact_model
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.samplers.generative.shared_effect import SharedEffect
from thompsonlab.studies.sequence import REGRET_ONLY, beta_mixture


class Certain(Laplace):
    def parameters(self, key, state):
        return state.mode


@pytest.mark.thorough
def test_an_exact_sampler_and_ps_ar_are_cleared_and_an_overconfident_one_is_not():
    agents = {"exact": {"agent": "pg-ts", "steps": 10}, "ps-ar-contextual": {}, "random": "random"}
    agents["certain"] = Thompson(Certain(GLM(per_arm=True)))
    small = {"runs": 32, "horizon": 40, "arms": 2, "features": 2, "past_arms": 500, "epochs": 1}
    result = compare("explicit-vs-generative", agents=agents, **small)
    quality = result.summary()["sample_quality"]
    assert set(quality) == set(agents) - {"random"}
    exact, generative, certain = map(quality.get, ("exact", "ps-ar-contextual", "certain"))
    assert np.array_equal(exact["trials"], [2, 10, 40])
    assert exact["total_variation"] < 2 * exact["noise_floor"]
    assert generative["total_variation"] < generative["noise_floor"] + 0.02
    assert certain["total_variation"] > 5 * certain["noise_floor"]
    assert abs(exact["excess_joint_log_loss"]) < 5 * exact["excess_joint_log_loss_se"] < 0.05
    assert certain["excess_joint_log_loss"] > 0.15 > 0.03 > generative["excess_joint_log_loss"]
    assert exact["ess_bulk"] > 600
    assert exact["rhat"] < 1.02
    assert generative["coherence"] < 0.02
    assert np.isnan([generative["ess_bulk"], generative["rhat"], exact["coherence"]]).all()
    row = result.table().set_index("agent").loc["ps-ar-contextual"]
    assert row["joint log loss"] == generative["joint_log_loss"]
    assert row["seconds training"] == generative["training_seconds"] > 0
    assert result.finding()[0].startswith(("Use exact:", "Use ps-ar-contextual:"))
    assert result.finding()[2].startswith("These fell short: certain (")
    assert "random was not audited" in result.report().html()


class OneGuess(SequenceModel):
    """It has no posterior of its own. Its prediction swings from one outcome to the next."""

    def logits(self, prefix):
        return jnp.stack([0, -1.0 * (prefix.counts.trials % 2)])


@pytest.mark.thorough
def test_ps_ar_and_explicit_samplers_are_audited_in_one_comparison():
    agents = {
        "oracle-ts": "oracle-ts",  # whose model, like a network, has no parameters to draw
        "one outcome": Thompson(PSAR(BetaBernoulli(), 1)),
        "one guess": Thompson(PSAR(OneGuess(), 5)),
    }
    study = dataclasses.replace(beta_mixture(), **REGRET_ONLY)
    result = compare(study, agents=agents, runs=2, horizon=200, audit=True)
    quality = result.summary()["sample_quality"]
    excess = {name: own["total_variation"] / own["noise_floor"] for name, own in quality.items()}
    assert excess["oracle-ts"] < 2 < 5 < min(excess["one outcome"], excess["one guess"])
    assert [name for name in agents if quality[name]["reference"] == "true prior"] == ["one guess"]
    assert quality["oracle-ts"]["coherence"] < 0.02 < 0.07 < quality["one guess"]["coherence"]
    assert "For one guess, the model has no exact posterior" in result.report().html()


@pytest.mark.thorough
def test_a_standardised_agent_is_audited_in_its_own_units():
    prior = GaussianPrior(mean=5.0)  # which standard units replace
    agents = {"exact": Standardised(Thompson(ConjugateLinear(GLM(Gaussian(), prior))))}
    agents["certain"] = Standardised(Thompson(Certain(GLM())))
    result = compare("samplers", agents=agents, runs=2, horizon=8, arms=5, features=2)
    quality = result.summary()["sample_quality"]
    assert quality["exact"]["total_variation"] < 2 * quality["exact"]["noise_floor"]
    assert quality["certain"]["total_variation"] > 5 * quality["certain"]["noise_floor"]


@pytest.mark.parametrize(
    ("sampler", "outcome"),
    [(GaussianProcess(size=16, rows=32), "binary"), (Autoscaled(), "real")],
    ids=["Gaussian process", "autoscaled"],
)
def test_a_joint_draw_is_one_function_with_the_marginals_of_draws(sampler, outcome):
    rng, key = np.random.default_rng(0), root_key(0, "test")
    spec = Spec(1, 2, 32, 32, outcome=outcome, single=True, context=2)
    users = np.column_stack([rng.normal(size=32), np.ones(32)])
    rows = Feedback(np.zeros(32, int), users, 1.0 * (rng.random(32) < 0.5), np.ones(32), True)
    slates = Arms(np.array([[[-1.5, 1]], [[-1.49, 1]], [[1.5, 1]]]), np.ones((3, 1), bool))

    @jax.jit
    def drawn():
        state = sampler.observe(sampler.init(key, spec), rows)
        joint = jax.vmap(sampler.joint_draw, (0, None, None))
        first = jax.tree.map(lambda part: part[0], slates)
        keys = jax.random.split(key, 4000)
        return joint(keys, state, slates)[..., 0], sampler.draws(key, state, first, 4000)

    joint, marginal = map(np.asarray, drawn())
    _, near, far = np.corrcoef(joint.T)[0]
    assert near > 0.95 > 0.5 > far
    assert joint[:, 0].std() == pytest.approx(marginal.std(), rel=0.1)


def test_a_sampler_says_which_model_it_is_audited_against():
    class WithSd(ConjugateBeta):
        sd: float = 1.0  # as of a proposal, which changes no posterior

    for sampler in (WithSd(), SharedEffect(sd=0.0)):
        assert exact_model(sampler) is sampler.model
    assert exact_model(SharedEffect(sd=0.5)) is None
