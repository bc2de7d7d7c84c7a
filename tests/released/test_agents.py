"""A live agent that a release saved opens, keeps its model, and goes on learning."""

import pytest

import thompsonlab as tl
from tests.released.pinned import (
    PINNED,
    SAMPLES,
    as_dated,
    assert_as_released,
    cases,
    learn_more,
    played,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of small samples and their fits

USUAL = "clicks", "clicks-timed", "context-real", "linear-ts", "laplace-ts", "ucb", "gp-ts-real"
THOROUGH = (
    "top-category-ts",
    *("clicks-untimed-then-timed", "counts", "categories", "arm-features", "half-life", "prior"),
    *("pg-ts-stream", "gp-ts-clicks", "neural-linear-ts", "revenue-ts", "discounted-ts", "hmc-ts"),
    *("linear-ts-past-its-rows", "linear-ts-unscaled", "beta-prior", "horizon-aware"),
)


def opened(name):
    return tl.LiveAgent.load(SAMPLES / "agents" / f"{name}.safetensors", seed=0)


@pytest.mark.parametrize("name", cases(PINNED["agents"], USUAL, THOROUGH))
def test_a_saved_agent_goes_on_under_its_own_model(name, tmp_path):
    """The arm 7 has had no trial, so it shows the prior. The batch calls for new units."""
    agent, case = opened(name), PINNED["agents"][name]
    context = case["context"]
    assert agent.arms == case["arms"]
    assert agent.log()["reward"].tolist() == case["logged"]
    assert_as_released(agent, context, case["before"])

    agent.save(tmp_path / "agent")  # in today's format, which must lose nothing of the old one
    agent = tl.LiveAgent.load(tmp_path / "agent")
    learn_more(agent, case)
    assert agent.log()["reward"].tolist() == case["logged"] + case["waiting"][1]
    assert_as_released(agent, context, case["after"])


@pytest.mark.thorough
@pytest.mark.parametrize("name", sorted(PINNED["agents"].keys() - {*USUAL, *THOROUGH}))
def test_every_other_saved_agent_opens(name):
    agent, case = opened(name), PINNED["agents"][name]
    assert (agent.arms, agent.log()["reward"].tolist()) == (case["arms"], case["logged"])


@pytest.mark.parametrize("name", cases(PINNED["plays"], usual=["ucb"]))
def test_a_saved_agent_that_draws_nothing_makes_the_choices_that_it_did(name):
    assert played(opened(name), PINNED["agents"][name]) == PINNED["plays"][name]


@pytest.mark.parametrize("name", ["clicks", "clicks-timed", "context-real"])
def test_a_saved_agent_remembers_its_users_and_its_decisions(name):
    agent, case = opened(name), PINNED["agents"][name]
    now = as_dated(case["now"], case)
    for user, arm in case["users"].items():
        again = agent.choose(case["context"], user=user, **now)
        assert (again.arm, again.propensity) == (arm, 1)
    assert 0 < agent.choose(case["context"], **now).propensity < 1
    with pytest.raises(tl.InputError):
        agent.reward(agent.log()["decision"][0], 0)
    assert agent.expire() == len(case["waiting"][0]) + len(case["users"]) + 1


def test_a_saved_agent_keeps_its_even_share_and_its_retired_arm():
    agent = opened("clicks")
    agent.record("a", 900, trials=1000)
    assert agent.probabilities()["b"] == pytest.approx(0.05 / 3, abs=0.002)
    with pytest.raises(tl.InputError, match="old"):
        agent.choose(eligible=["old"])


@pytest.mark.thorough
def test_a_saved_agent_takes_new_arms_from_its_prior():
    agent = tl.LiveAgent.load(
        SAMPLES / "agents" / "prior.safetensors", prior=SAMPLES / "prior", seed=0
    )
    agent.add({"twin": "amazing w3"})  # the text of the arm 7
    values, errors = PINNED["agents"]["prior"]["before"]["mean"]
    assert agent.beliefs()["mean"]["twin"] == pytest.approx(values[-1], abs=6 * errors[-1])
