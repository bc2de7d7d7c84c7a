"""What every agent of the catalogue, and so every sampler, must do."""

import dataclasses
import functools
import inspect

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest

from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.compare import compare
from thompsonlab.errors import InputError
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.generative.shared_effect import SharedEffect
from thompsonlab.samplers.gibbs.categorical import CategoricalPGGibbs
from thompsonlab.studies.names import STUDIES
from thompsonlab.testing import assert_agent_contract

SMALL = {"arms": 3, "features": 3, "past_arms": 50, "epochs": 1}
HOMES = ["logistic", "beta-mixture", "categorical", "linear", "contextual", "segments"]
HOMES += ["checkout-revenue"]
# Samplers that no agent of the catalogue uses on the first study that it fits.
OTHERS = {
    "ps-ar-story": (Thompson(SharedEffect(sd=0.5, points=21, generated=5000.0)), "beta-mixture"),
    "shared-effect": (Thompson(SharedEffect(sd=0.3)), "beta-mixture"),
    "categorical": (Thompson(CategoricalPGGibbs(GLM(Categorical((0, 1))), 5)), "categorical"),
}
PLAIN = "tree-ts", "mixed-ts"
COMPILED = [name for name in (*AGENTS, *OTHERS, "not anchored") if name not in PLAIN]
EVERY_AGENT = pytest.mark.parametrize("name", COMPILED)
# The usual agents of these studies are run elsewhere, and would only be compiled again.
QUICK_AGENTS = dict.fromkeys(("classes", "digits", "mushroom", "wheel", "robustness"), "linear-ts")
QUICK_AGENTS |= dict.fromkeys(("samplers", "segments", "unlike-segments"), "laplace-ts")
TRAINED_ON_FEATURES = "ps-ar-contextual", "not anchored", "empirical-bayes-ts", "ps-ar"
QUICK_AGENTS["explicit-vs-generative"] = "random"
ROWS, KEY = 30, root_key(0, "test")


@functools.cache
def study(name):
    build = STUDIES[name]
    options = {key: SMALL[key] for key in inspect.signature(build).parameters if key in SMALL}
    return dataclasses.replace(build(**options), horizon=2 * ROWS)


@functools.cache
def homed(name):
    """The agent, and the problem of the first study that it fits."""
    if name in OTHERS:
        return OTHERS[name][0], study(OTHERS[name][1]).plan().task(0)[1]
    if name == "not anchored":
        home = study("contextual")
        agent = AGENTS["ps-ar-contextual"].build(home.problem(), anchored=False)
        return agent, home.plan().task(0)[1]
    for home in map(study, HOMES):
        try:
            small = {"past_arms": 50, "epochs": 1} if name == "ps-ar" else {}
            agent, spec = AGENTS[name].build(home.problem(), **small), home.plan().task(0)[1]
            eqx.filter_eval_shape(agent.init, KEY, spec)
        except InputError:
            continue
        return agent, spec
    raise AssertionError(f"{name} fits none of {HOMES}")


def with_counts(agent, spec):
    """The problem with many trials to a row, unless the agent refuses those."""
    counted = dataclasses.replace(spec, single=False)
    try:
        eqx.filter_eval_shape(agent.init, KEY, counted)
    except InputError:
        return spec
    return counted


@EVERY_AGENT
@pytest.mark.thorough
def test_hard_inputs_give_finite_draws_and_the_same_available_arm_from_the_same_seed(name):
    agent, spec = homed(name)
    assert_agent_contract(agent, with_counts(agent, spec), choices=0)


@pytest.mark.slow
@EVERY_AGENT
def test_one_arm_and_no_features(name):
    agent, spec = homed(name)
    attributes = None if spec.attributes is None else spec.attributes[:1]
    features = spec.features if name in TRAINED_ON_FEATURES else 0
    spec = dataclasses.replace(spec, arms=1, features=features, attributes=attributes)
    if name in ("hierarchical-ts", "pooled-ts"):
        with pytest.raises(InputError, match="needs a feature, if only a column of ones"):
            agent.init(KEY, spec)
    else:
        assert_agent_contract(agent, spec, choices=0)


def test_every_sampler_is_under_contract():
    used = {type(homed(name)[0].posterior) for name in COMPILED}
    assert set(SAMPLERS.values()) <= used


def test_other_settings_seeds_and_horizons_compile_nothing_more(caplog):
    def compiled(**settings):
        caplog.clear()
        jax.config.update("jax_log_compiles", True)  # the context manager would miss other threads
        try:
            compare("logistic", **{"runs": 2, "horizon": 301, "arms": 7} | settings)
        finally:
            jax.config.update("jax_log_compiles", False)
        return sum(
            "Finished XLA compilation" in line and "_advance" in line for line in caplog.messages
        )

    assert compiled(agents=["linear-ts"]) == 1
    assert compiled(agents={"linear-ts": {"scale": 0.5, "noise_sd": 2}}, seed=1) == 0
    assert compiled(agents=["linear-ts"], horizon=420) == 0


@pytest.mark.everything
@pytest.mark.parametrize("name", STUDIES)
def test_every_study_runs_by_name(name, request):
    files = {"covertype": "covertype.csv.gz", "table": "german_credit.csv"}
    files["outcomes"] = "jester5k.csv.gz"
    files |= dict.fromkeys(("classes", "mushroom"), "tables/reported/mushroom.csv.gz")
    options = {"past_arms": 50, "epochs": 1}
    known = inspect.signature(STUDIES[name]).parameters
    options = {key: value for key, value in options.items() if key in known}
    if name == "table":
        options["reward"] = "bad"
    if file := files.get(name.partition("-")[0]):
        options["data"] = request.getfixturevalue("data_folder") / file
    if name == "headlines":
        log = pd.read_csv(request.getfixturevalue("data_folder") / "upworthy.csv.gz", nrows=600)
        options = {"data": log, "encoder": request.getfixturevalue("encoder")}
    if name in QUICK_AGENTS:
        options["agents"] = [QUICK_AGENTS[name]]
    if name == "robustness":
        options["scenarios"] = ["rare-clicks"]
    result = compare(name, runs=2, horizon=10_000 if name == "checkout" else 20, **options)
    assert not result.failures
    assert all(np.isfinite(agent.regret).all() for agent in result.agents.values())
    assert next(iter(result.agents)) in result.report().html()
