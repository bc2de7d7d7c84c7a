"""A store that a release wrote opens, learns the events that it still held, and goes on."""

import pytest

import thompsonlab as tl
from tests.released.pinned import (
    PINNED,
    as_dated,
    assert_as_released,
    cases,
    copied_store,
    learn_more,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # of small samples and their fits

# The calls that made them, which a program makes again at each start.
MADE_WITH = {
    "context": {"context": {"income": float, "device": ["phone", "desktop"]}},
    "linear-ts": {
        "agent": {"agent": "linear-ts", "scale": 0.5},
        "context": {"income": float},
        "outcome": "real",
    },
    "timed": {},
    "moved": {},
}


@pytest.mark.parametrize("name", PINNED["stores"])
def test_a_store_tells_its_status(name, tmp_path):
    case = PINNED["stores"][name]
    status = tl.status(copied_store(name, tmp_path)).summary()["agents"][case["name"]]
    assert {key: status[key] for key in case["status"]} == case["status"]


@pytest.mark.parametrize("name", cases(PINNED["stores"], ["linear-ts"], ["context", "timed"]))
def test_a_stored_agent_goes_on_under_its_own_model(name, tmp_path):
    case, store = PINNED["stores"][name], copied_store(name, tmp_path)
    context, now = case["context"], as_dated(case["now"], case)
    with tl.live(["a", "b", 7], store=store, name=case["name"], **MADE_WITH[name]) as agent:
        agent.sync()
        assert agent.arms == case["arms"]
        assert agent.log()["reward"].tolist() == case["logged"]
        assert_as_released(agent, context, case["before"])
        learn_more(agent, case)
        assert_as_released(agent, context, case["after"])
        assert_as_released(agent.rebuilt(), context, case["after"])
        for user, arm in case["users"].items():
            again = agent.choose(context, user=user, **now)
            assert (again.arm, again.propensity) == (arm, 1)
            assert again.id not in agent.log()["decision"].tolist()


def test_a_store_opens_by_its_name_alone_and_refuses_other_settings(tmp_path):
    case, store = PINNED["stores"]["linear-ts"], copied_store("linear-ts", tmp_path)
    with tl.StoredAgent(store, "prices") as agent:
        assert agent.log()["reward"].tolist() == case["logged"]
    with pytest.raises(tl.InputError, match="agent"):
        tl.live(
            case["arms"], store=store, name="prices", **MADE_WITH["linear-ts"] | {"agent": None}
        )
