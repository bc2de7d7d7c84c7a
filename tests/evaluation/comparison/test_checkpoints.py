import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest

from thompsonlab import ConjugateLinear, Gaussian, GaussianPrior, Standardised
from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.compare import compare
from thompsonlab.evaluation.comparison.checkpoints import _exact_model
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.samplers.generative.shared_effect import SharedEffect
from thompsonlab.studies.sequence import REGRET_ONLY, beta_mixture


class Certain(Laplace):
    def parameters(self, key, state):
        return state.mode


@pytest.mark.thorough
def test_an_exact_sampler_sits_at_the_noise_floor_and_an_overconfident_one_far_above():
    agents = {"exact": "linear-ts", "certain": Thompson(Certain(GLM())), "random": "random"}
    result = compare("samplers", agents=agents, runs=2, horizon=8, arms=5, features=2)
    quality = result.summary()["sample_quality"]
    assert set(quality) == {"exact", "certain"}
    assert np.array_equal(quality["exact"]["trials"], [1, 2, 8])
    assert quality["exact"]["total_variation"] < 2 * quality["exact"]["noise_floor"]
    assert quality["certain"]["total_variation"] > 5 * quality["certain"]["noise_floor"]
    assert "random was not audited" in result.report().html()


class OneGuess(SequenceModel):
    """It has no posterior of its own."""

    def logits(self, prefix):
        return jnp.zeros(2)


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


def test_a_sampler_says_which_model_it_is_audited_against():
    class WithSd(ConjugateBeta):
        sd: float = 1.0  # as of a proposal, which changes no posterior

    for sampler in (WithSd(), SharedEffect(sd=0.0)):
        assert _exact_model(sampler) is sampler.model
    assert _exact_model(SharedEffect(sd=0.5)) is None
