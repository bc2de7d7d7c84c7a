"""What every agent of the catalogue, and so every sampler, must do."""

import dataclasses
import functools
import inspect

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from thompsonlab.agents.thompson import Thompson
from thompsonlab.commands.compare import compare
from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback
from thompsonlab.models.categorical import Categorical
from thompsonlab.models.glm import GLM
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.categorical_gibbs import CategoricalPGGibbs
from thompsonlab.samplers.shared_effect import SharedEffect
from thompsonlab.studies.names import STUDIES

SMALL = {"arms": 3, "features": 3, "past_arms": 50, "epochs": 1}
HOMES = ["logistic", "beta-mixture", "categorical", "linear", "contextual"]
# Samplers that no agent of the catalogue uses on the first study that it fits.
OTHERS = {
    "ps-ar-story": (Thompson(SharedEffect(sd=0.5, points=21, generated=5000.0)), "beta-mixture"),
    "shared-effect": (Thompson(SharedEffect(sd=0.3)), "beta-mixture"),
    "categorical": (Thompson(CategoricalPGGibbs(GLM(Categorical((0, 1))), 5)), "categorical"),
}
EVERY_AGENT = pytest.mark.parametrize("name", list(AGENTS | OTHERS))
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
    for home in map(study, HOMES):
        try:
            agent, spec = AGENTS[name].build(home.problem()), home.plan().task(0)[1]
            eqx.filter_eval_shape(agent.init, KEY, spec)
        except InputError:
            continue
        return agent, spec
    raise AssertionError(f"{name} fits none of {HOMES}")


def cases(spec):
    """Feedback that has broken other libraries. Rows without trials are padding."""
    arm, ones = np.arange(ROWS) % spec.arms, np.ones(ROWS)
    x = np.random.default_rng(0).normal(size=(ROWS, spec.features))
    mixed, first = np.arange(ROWS) % 2, np.arange(ROWS) == 0
    table = {
        "no data": (np.nan * x, np.nan * ones, 0 * ones),
        "one row": (x, first, first),
        "all rewards 0": (x, 0 * ones, ones),
        "separation": (x, x[:, :1].sum(1) > 0, ones),
        "constant columns": (1 + 0 * x, mixed, ones),
        "large collinear columns": (1000 * x[:, :1] + 0 * x, mixed, ones),
    }
    if not spec.single:
        table["millions of trials"] = (x, 5e4 * (1 + arm), 5e6 * ones)
    return {
        case: Feedback(jnp.asarray(arm), *(jnp.asarray(part, float) for part in parts), spec.single)
        for case, parts in table.items()
    }


@eqx.filter_jit(compiler_options={"xla_backend_optimization_level": 0})  # compiles far sooner
def decide(agent, key, spec, rows, arms):
    """A choice after the rows, and a draw of each arm's mean if the agent has a posterior."""
    init_key, act_key = jax.random.split(key)
    arm, state = agent.act(act_key, agent.update(agent.init(init_key, spec), rows), arms)
    return arm, agent.posterior and agent.posterior.draw(act_key, state, arms)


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
    spec = with_counts(agent, spec)
    features = jax.random.normal(KEY, (spec.arms, spec.features))
    for place, (case, rows) in enumerate(cases(spec).items()):
        arms = Arms(features, jnp.arange(spec.arms) != place % spec.arms)
        first, again = (decide(agent, KEY, spec, rows, arms) for _ in range(2))
        assert first[0] >= 0, case
        assert arms.available[first[0]], case
        assert first[1] is None or jnp.isfinite(first[1]).all(), case
        assert eqx.tree_equal(first, again), case


@EVERY_AGENT
def test_the_state_keeps_its_shapes_and_types_so_nothing_recompiles(name):
    agent, spec = homed(name)
    arms = Arms(jnp.ones((spec.arms, spec.features)), jnp.ones(spec.arms, bool))

    def states():
        first = agent.init(KEY, spec)
        return first, agent.update(agent.act(KEY, first, arms)[1], cases(spec)["one row"])

    before, after = (
        jax.tree.map(lambda s: (s.shape, s.dtype), state) for state in jax.eval_shape(states)
    )
    assert before == after


@pytest.mark.slow
@EVERY_AGENT
def test_one_arm_and_no_features(name):
    agent, spec = homed(name)
    attributes = None if spec.attributes is None else spec.attributes[:1]
    features = spec.features if name == "ps-ar-contextual" else 0  # it was trained on so many
    spec = dataclasses.replace(spec, arms=1, features=features, attributes=attributes)
    arms = Arms(jnp.ones((1, features)), jnp.ones(1, bool))
    arm, draw = decide(agent, KEY, spec, cases(spec)["all rewards 0"], arms)
    assert arm == 0
    assert draw is None or jnp.isfinite(draw).all()


def test_every_sampler_is_under_contract():
    used = {type(homed(name)[0].posterior) for name in list(AGENTS | OTHERS)}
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
    options = {"past_arms": 50, "epochs": 1, "reward": "bad"}
    known = [*inspect.signature(STUDIES[name]).parameters, *["reward"] * (name == "table")]
    options = {key: value for key, value in options.items() if key in known}
    if file := files.get(name.partition("-")[0]):
        options["data"] = request.getfixturevalue("data_folder") / file
    if name == "headlines":
        log = pd.read_csv(request.getfixturevalue("data_folder") / "upworthy.csv.gz", nrows=600)
        options = {"data": log, "encoder": request.getfixturevalue("encoder")}
    if name == "samplers":  # the audit of each agent takes a reference of its own
        options["agents"] = ["laplace-ts"]
    result = compare(name, runs=2, horizon=20, **options)
    assert not result.failures
    assert all(np.isfinite(agent.regret).all() for agent in result.agents.values())
    assert result.finding()[0].partition(" lost")[0] in result.report().html()
