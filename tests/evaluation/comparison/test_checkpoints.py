import numpy as np
import pytest

from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.compare import compare
from thompsonlab.models.rates.beta_bernoulli import BetaBernoulli
from thompsonlab.models.regression.glm import GLM
from thompsonlab.samplers.approximate.laplace import Laplace
from thompsonlab.samplers.conjugate.beta import ConjugateBeta
from thompsonlab.samplers.generative.ps_ar import PSAR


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


@pytest.mark.thorough
def test_ps_ar_is_held_to_its_own_priors_closed_form():
    agents = {"exact": Thompson(ConjugateBeta()), "one outcome": Thompson(PSAR(BetaBernoulli(), 1))}
    result = compare("beta-mixture", agents=agents, runs=2, horizon=200, audit=True)
    quality = result.summary()["sample_quality"]
    assert quality["exact"]["total_variation"] < 2 * quality["exact"]["noise_floor"]
    assert quality["one outcome"]["total_variation"] > 5 * quality["one outcome"]["noise_floor"]
