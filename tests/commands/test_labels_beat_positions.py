import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import thompsonlab as tl
from thompsonlab.evaluation.quality.own_draws import read_draws
from thompsonlab.studies.problems import separation


def test_a_policy_is_matched_to_a_sorted_log_by_its_index():
    rng = np.random.default_rng(0)
    user, arm = rng.integers(2, size=(2, 400))
    log = pd.DataFrame({"arm": arm, "reward": (arm == user).astype(int), "propensity": 0.5})
    policy, shuffled = pd.DataFrame(np.eye(2)[user]), log.sort_values("arm")
    found = tl.replay(shuffled, agents={"mine": policy}).agents["mine"]
    assert found.estimates["self-normalised"].value == 1
    with pytest.raises(tl.InputError, match="index is not the log's"):
        tl.replay(shuffled, agents={"mine": policy.set_axis(policy.index + 7)})
    with pytest.raises(tl.InputError, match="take no model"):
        tl.replay(log, agents={"mine": policy}, model=tl.GLM())


def test_draws_with_the_chains_second_are_refused_unless_the_axes_are_named():
    problem, draws = separation(), np.random.default_rng(0).normal(size=(1000, 8, 2))
    with pytest.raises(tl.InputError, match="more chains than draws"):
        read_draws(draws, problem)
    named = xr.DataArray(draws, dims=["draw", "chain", "parameter"])
    assert np.array_equal(read_draws(named, problem).values, draws.swapaxes(0, 1))


def test_double_precision_reaches_the_threads_that_play():
    class Probe:
        def __init__(self, spec, rng):
            assert jax.numpy.zeros(1).dtype == np.float64

        def act(self, arms):
            return 0

        def update(self, feedback):
            pass

    with jax.enable_x64():
        result = tl.compare("logistic", agents={"a": Probe, "b": "linear-ts"}, runs=2, horizon=20)
    assert not result.failures
    assert result.agents["b"].regret.dtype == np.float64
