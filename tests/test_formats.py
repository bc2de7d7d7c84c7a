"""The promise that what a release stored still opens. Never write a `format_*/` again.

If a test here fails, raise the format's number and translate the old one. The tests of the prior
and the live agent in that folder stand with their own modules' tests.
"""

import contextlib
import json
import sqlite3
from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import pandas as pd
import pytest
import xarray as xr

import thompsonlab as tl
from thompsonlab.models.sequence.saving import KINDS
from thompsonlab.studies.study_file import read_study_file

STORED = Path(__file__).parent / "format_1"
PREDICTED = {  # by each model as it was saved
    "beta-mixture": -3.710809,
    "beta-bernoulli": -3.750921,
    "flexible": -3.656591,
    "transformer": -3.306220,
    "graded": -7.839547,
    "contextual": 0.411586,
    "regression": 1.143954,
}


@eqx.filter_jit
def predict(model):
    attributes = jnp.array([0.2, 0.7])
    if isinstance(model, tl.ContextualNN):
        return model.logit(model.encode(attributes), model.blank(), model.standardised(jnp.ones(1)))
    if isinstance(model, tl.RegressionNN):
        encoding, design = model.encode(attributes), model.prior.design(jnp.ones(1))
        memory = model.remembered(encoding, model.blank(), design, jnp.ones(()))
        return sum(model.predictor(encoding, memory, design))
    return model.log_probability(attributes, jnp.array([1.0, 0.0, 0.0, 1.0, 1.0]))


def keys(mapping, above=()):
    for key, value in mapping.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from keys(value, (*above, key))


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_model_predicts_as_it_did(kind):
    folder = STORED.with_name("format_3") if kind == "regression" else STORED
    model = tl.load_model(folder / f"{kind}.safetensors")
    assert float(predict(model)) == pytest.approx(PREDICTED[kind], rel=1e-4)


@pytest.mark.parametrize("folder", ["format_1", "format_2", "format_3"])
def test_stored_settings_repeat_their_run_into_a_folder_that_lacks_nothing(folder, tmp_path):
    old = STORED.with_name(folder) / "comparison"
    tl.compare(old / "settings.json", out=tmp_path)
    before, now = (json.loads((each / "summary.json").read_text()) for each in (old, tmp_path))
    assert set(keys(before)) <= set(keys(now))
    assert now["agents"]["cautious"]["settings"] == before["agents"]["cautious"]["settings"]
    before, now = (xr.load_dataset(each / "curves.nc") for each in (old, tmp_path))
    assert all(now[name].sizes == before[name].sizes for name in before.variables)
    xr.testing.assert_allclose(now.best_arm_reward, before.best_arm_reward)  # the same tasks
    xr.testing.assert_allclose(now.regret.sel(agent="random"), before.regret.sel(agent="random"))
    before, now = (read_study_file(each / "settings.json") for each in (old, tmp_path))
    assert now == before | {"delay": 0, "cycle": 0, "drift": 0}


def test_a_stored_policy_and_a_stored_store_still_choose(tmp_path):
    folder = STORED.with_name("format_2")
    policy = tl.Policy.load(folder / "policy.safetensors")
    assert policy.choose({"age": 30, "device": "phone"}).arm == "a"
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript((folder / "store.sql").read_text())
    with tl.StoredAgent(tmp_path / "shop.db") as agent:
        assert agent.choose(user="u").arm == "b"
        assert agent.log()["reward"].tolist() == [1]
        assert agent.rebuilt().beliefs()["mean"].tolist() == pytest.approx([0.9, 0.1], abs=0.02)


@pytest.mark.parametrize("folder", ["format_2", "format_3"])
def test_a_stored_prior_with_wording_predicts_as_it_did(folder):
    today = pd.DataFrame({"headline": ["amazing w1 w2", "boring w1 w2"]})
    rates = tl.allocate(today, STORED.with_name(folder) / "prior").items["expected_rate"]
    assert rates.tolist() == pytest.approx([0.028184, 0.007444], rel=1e-3)


def test_a_stored_network_with_pseudo_counts_predicts_as_it_did():
    model = tl.load_model(STORED.with_name("format_2") / "flexible.safetensors")
    assert float(predict(model)) == pytest.approx(-4.427990, rel=1e-4)
