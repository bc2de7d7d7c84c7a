"""One contract for both back ends: the same results, and the same refusals in the same words."""

import datetime
import sqlite3

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thompsonlab as tl
from thompsonlab.runtime.tensor_file import unpacked
from thompsonlab.serving.files.saving import saved
from thompsonlab.serving.store.rows import to_text

ARMS = pd.DataFrame({"good": [1.0, 0.0, 0.0], "size": ["s", "m", "m"]}, ["a", "b", 7])
CONTEXT = {"age": float, "device": ["phone", "desk"]}
USER = {"age": 30, "device": "phone"}
NOON, HOUR = datetime.datetime(2024, 1, 1, 12), datetime.timedelta(hours=1)
LIMIT = stats.norm.isf(1e-6)  # standard errors
BACK_ENDS = "local", "stored"


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    """Agents with features and a half-life, which no test changes."""
    store, options = tmp_path_factory.mktemp("front") / "shop.db", {"half_life": 10}
    with tl.live(ARMS, context=CONTEXT, **options, store=store) as stored:
        both = tl.live(ARMS, context=CONTEXT, **options), stored
        made = [(agent, agent.choose_many([USER] * 2, time=0)) for agent in both]
        stored.sync()
        yield made, store


@pytest.fixture(params=BACK_ENDS)
def make(request, tmp_path):
    opened = []

    def made(*arguments, **options):
        store = tmp_path / f"{len(opened)}.db" if request.param == "stored" else None
        opened.append(tl.live(*arguments, **options, store=store))
        return opened[-1]

    yield made
    for agent in opened if request.param == "stored" else ():
        agent.close()


def choose(agent, context=USER, **options):
    return agent.choose(context, **{"time": 99} | options)


def record(agent, *arguments, **options):
    return agent.record(*arguments, **{"context": USER, "time": 99} | options)


REFUSALS = {
    "0 or 1": lambda a, made: a.reward(made[0], 0.5),
    "must be finite": lambda a, made: a.reward(made[0], np.nan),
    "reward of 2 in 1": lambda a, made: a.reward(made, [1, 2]),
    "1 rewards for 2 rows": lambda a, made: a.reward(made, 1),
    "no decision 9": lambda a, made: a.reward([made[0], 9], [1, 1]),
    "no decision True": lambda a, _: a.reward(True, 1),
    "no decision 'x'": lambda a, _: a.reward("x", 1),
    f"no decision {2**70}": lambda a, _: a.reward(2**70, 1),
    "half-lives after": lambda a, made: a.reward(made[0], 1, time=1e9),
    "reward of 3 in 1": lambda a, _: a.expire(reward=3),
    "datetime, but the agent's clock": lambda a, _: a.expire(before=NOON),
    "reward of 5 in 4": lambda a, _: record(a, "a", 5, 4),
    "whole number of trials": lambda a, _: record(a, "a", 1, -4),
    "no arm 'z'": lambda a, _: record(a, ["a", "z"], [1, 1]),
    "give a dict for each": lambda a, _: record(a, ["a", "b"], [1, 0], context=[USER, None]),
    "too large": lambda a, _: record(a, "a", 1, time=10**400),
    "Some contexts": lambda a, _: a.choose_many([None, USER], time=0),
    "A position is a whole": lambda a, _: record(a, "a", 1, position=0),
    "leave out sum_of_squares": lambda a, _: record(a, "a", 3, 10, sum_of_squares=3),
    "does not count orders": lambda a, _: record(a, "a", 3, 10, orders=3),
    "different row labels": lambda a, _: record(a, pd.Series(["a", "b"]), pd.Series({5: 1, 6: 0})),
    "pass time": lambda a, _: choose(a, time=None),
    "needs a number": lambda a, _: choose(a, time=NOON),
    "needs a context of age": lambda a, _: choose(a, None),
    "must come as a dict": lambda a, _: choose(a, [1, 2]),
    "no 'age'": lambda a, _: choose(a, {"device": "desk"}),
    "must be eligible": lambda a, _: choose(a, eligible=[]),
    "listed twice": lambda a, _: choose(a, eligible=["a", "a"]),
    "not of lists": lambda a, _: choose(a, eligible=[["a"], ["b"]]),
    "user must be": lambda a, _: choose(a, user=1.5),
    "arm 'a', but has one for 'gone'": lambda a, _: choose(a, features=ARMS.rename({"a": "gone"})),
    "several rows": lambda a, _: choose(a, features=pd.concat([ARMS, ARMS])),
    "has the shape": lambda a, _: choose(a, features=[[1.0]]),
    "k is 4": lambda a, _: a.choose_top(4, USER, time=99),
    "k is 1.5": lambda a, _: a.choose_top(1.5, USER, time=99),
    "k is '2'": lambda a, _: a.choose_top("2", USER, time=99),
    "3 values for 2 rows": lambda a, _: a.choose_many([USER] * 2, time=np.arange(3)),
    "no arm 'y'": lambda a, _: a.choose_many([USER] * 2, eligible=[["a"], ["y"]], time=99),
    "already an arm '7'": lambda a, _: a.add(ARMS.set_axis(["d", "e", "7"])),
    "first arms had good, size": lambda a, _: a.add(["d"]),
    "no arm 'x'": lambda a, _: a.retire(["a", "x"]),
    "give a number or a datetime": lambda a, _: a.advance("noon"),
    "draws is 0": lambda a, _: a.probabilities(USER, draws=0),
    "level is 2": lambda a, _: a.beliefs(USER, level=2),
    "no row for the arm 7": lambda a, _: a.beliefs(USER, features=ARMS[:2]),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_a_mistake_is_refused_in_the_same_words_before_anything_is_stored(agents, words):
    (both, store), said = agents, []

    def held():
        with sqlite3.connect(store) as database:
            tables = [f"SELECT * FROM thompsonlab_{name}" for name in ("decisions", "events")]
            rows = [database.execute(table).fetchall() for table in tables]
        database.close()
        return rows, unpacked(saved(both[0][0]._parts))[1]["sha256"]

    before = held()
    for agent, made in both:
        with pytest.raises(tl.InputError, match=words) as error:
            REFUSALS[words](agent, made)
        said.append(str(error.value))
    assert said[0] == said[1]
    assert held() == before


def test_a_policy_refuses_in_those_words_too(agents):
    (agent, _), _ = agents[0]
    policy = agent.export()
    for given in (
        {"context": None},
        {"context": USER, "eligible": ["z"]},
        {"context": USER, "eligible": []},
        {"context": USER, "features": ARMS.rename({"a": "gone"})},
        {"context": USER, "features": [[1.0]]},
    ):
        said = set()
        for call in (policy.choose, policy.probabilities, agent.probabilities):
            with pytest.raises(tl.InputError) as error:
                call(**given)
            said.add(str(error.value))
        assert len(said) == 1


def test_rewards_history_and_arms_give_the_exact_posterior(make):
    agent = make(["a", "b", 7], "uniform-ts")
    made = agent.choose_many(5, eligible="a")
    agent.reward(made[3], 1)
    agent.reward([made[1].id, made[0]], [True, 0])
    for again in (made[3], [made[4], made[1]]):
        with pytest.raises(tl.InputError, match="counts once"):
            agent.reward(again, np.zeros(np.size(again)))
    with pytest.raises(tl.InputError, match="made with no time"):
        agent.expire(before=datetime.datetime.now() + HOUR)
    assert agent.expire() == 2
    with pytest.raises(tl.InputError, match=r"has expired.*the default can"):
        agent.reward(made[2], 1)
    assert agent.log()["decision"].tolist() == [each.id for each in made]
    assert agent.log()["reward"].tolist() == [0, 1, 0, 1, 0]
    ids = pd.Series({"x": "b", "y": 7})
    agent.record(ids, pd.Series({"y": 12, "x": 30}), pd.Series({"y": 50, "x": 100}))
    agent.add(["new"])
    agent.retire(7)
    assert agent.arms == ["a", "b", "new"]
    truth, beliefs = stats.beta([3, 31, 1], [4, 71, 1]), agent.beliefs()
    assert beliefs.index.tolist() == agent.arms
    assert (np.abs(beliefs["mean"] - truth.mean()) < LIMIT * truth.std() / 2000**0.5).all()
    best = np.bincount(truth.rvs((200_000, 3), random_state=0).argmax(1)) / 200_000
    for shares in (agent.probabilities(), pd.Series(agent.export().probabilities())):
        assert np.abs(shares - best).max() < LIMIT / 2 / 2000**0.5
    assert not any(agent.diagnostics().values())


def test_top_lists_users_and_times(make):
    agent = make(["a", "b", 7], "uniform-ts", explore=1)
    top = agent.choose_top(3, time=NOON)
    assert {each.arm for each in top} == set(agent.arms)
    assert [each.propensity for each in top] == pytest.approx([1 / 3, 1 / 2, 1])
    first = agent.choose_many(20, user=range(20), time=NOON + HOUR)
    again = agent.choose_many(20, user=map(str, range(20)), time=NOON + HOUR)
    assert [(each.arm, each.propensity) for each in again] == [(each.arm, 1) for each in first]
    table = pd.DataFrame({"b": [False, True], "a": [True, False]}, ["u", "v"])
    times = pd.Series({"v": NOON + 3 * HOUR, "u": NOON})
    assert [each.arm for each in agent.choose_many(2, eligible=table, time=times)] == ["a", "b"]
    with pytest.raises(tl.InputError, match="needs a datetime"):
        agent.expire(before=2e9)
    assert agent.expire(before=NOON + HOUR) == 4
    log = agent.log()
    assert log["position"].tolist() == [1, 2, 3, 1]
    assert (log["time"] == pd.Timestamp(NOON, tz="UTC")).all()


@pytest.mark.filterwarnings("ignore:A context")
def test_features_and_contexts_are_matched_by_label(make):
    agent = make(ARMS, "autoscaled-ts", context=CONTEXT, half_life=10)  # which knows no ids
    users = pd.DataFrame({"device": ["Phone ", "phone", "watch"], "age": [30, 30, None]})
    agent.record(["a", "b", 7], [900, 100, 1], [1000, 1000, 10], context=users, time=0)
    assert sum(agent.diagnostics().values()) == 2  # an unknown category, and a missing number
    assert agent.beliefs(USER)["mean"][["a", "b"]].tolist() == pytest.approx([0.9, 0.1], abs=0.02)
    swapped = ARMS.set_axis(["b", "a", 7])[["size", "good"]]
    rows = swapped.loc[agent.arms]
    forms = swapped, swapped.to_dict("index"), rows.reset_index(drop=True), rows.to_dict("records")
    for features in (*forms, [row for _, row in swapped.iterrows()]):
        assert agent.probabilities(USER, eligible=ARMS.index, features=features)["a"] == 0
    assert agent.export().choose(USER, eligible=["a", "b"], features=swapped).arm == "b"
    agent.advance(1000)
    assert agent.beliefs(USER)["low"]["a"] < 0.5


def test_odd_contexts_of_decisions_are_counted_and_told_once(make):
    agent = make(ARMS, context=CONTEXT, half_life=10)
    with pytest.warns(UserWarning, match="A context") as told:  # noqa: PT031
        made = agent.choose_top(2, {"age": None, "device": "watch"}, time=0)
        agent.reward([*made, agent.choose(USER, time=0)], [1, 0, 1])
        counts = agent.diagnostics()
    assert sum("declared categories" in str(each.message) for each in told) == 1
    assert {name: count for name, count in counts.items() if count} == {
        "contexts whose 'device' was missing or unknown": 1,
        "contexts with a missing number": 1,
    }


def test_no_stored_event_stops_the_learner(tmp_path):
    """As a worker of an earlier version could write them."""
    with tl.live(["a", "b"], "uniform-ts", store=tmp_path / "shop.db") as agent:
        with sqlite3.connect(tmp_path / "shop.db") as database:
            insert = (
                "INSERT INTO thompsonlab_events (agent, kind, made, details) VALUES (1, ?, 0, ?)"
            )
            for call in ({"time": 10**400}, {"context": [{"age": 30}, None]}, {"unheard": 1}, {}):
                database.execute(insert, ("record", to_text({"arm": "a", "rewards": 1} | call)))
        database.close()
        assert agent.export()._frozen.belief.alpha.ravel().tolist() == [2, 1]
