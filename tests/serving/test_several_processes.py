import multiprocessing
import warnings

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from tests.serving.decisions import choices


@pytest.fixture
def file(tmp_path):
    tl.live(["a", "b", "c"]).save(tmp_path / "agent")
    return tmp_path / "agent"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_an_agent_refuses_at_once(file):
    agent, forking = tl.LiveAgent.load(file), multiprocessing.get_context("fork")
    said = forking.SimpleQueue()

    def child():
        for call in (
            agent.choose,
            agent.beliefs,
            lambda: tl.live(["a"]),
            lambda: tl.LiveAgent.load(file),
        ):
            with pytest.raises(tl.InputError, match="store="):
                call()
        said.put("refused")

    (process := forking.Process(target=child, daemon=True)).start()
    process.join(60)
    assert process.exitcode == 0
    assert said.get() == "refused"


def test_replicas_have_ids_and_choices_of_their_own(file):
    first, second, seeded = (tl.LiveAgent.load(file, seed=seed) for seed in (None, None, 5))
    with pytest.warns(UserWarning, match="already choosing") as said:
        made = [agent.choose_many(30) for agent in (first, second, seeded)]
    assert len(said) == 1
    assert len({each.id for own in made for each in own}) == 90
    assert len({tuple(each.arm for each in own) for own in made}) == 3
    for agent, other in ((first, 1), (second, 0), (seeded, 1)):
        with pytest.raises(tl.InputError, match="made no decision"):
            agent.reward(made[other][0].id, 1)
    seeded.save(file)
    assert choices(tl.LiveAgent.load(file).choose_many(9)) == choices(seeded.choose_many(9))
    assert tl.LiveAgent.load(file, explore=1).choose().propensity == pytest.approx(1 / 3)


def test_saving_over_anothers_learning_keeps_it(file):
    first, second = tl.LiveAgent.load(file), tl.LiveAgent.load(file)
    first.record("a", 900, 1000)
    with warnings.catch_warnings(action="error"):
        first.save(file)
        first.save(file)
    with pytest.warns(UserWarning, match="Another agent has saved"):
        second.save(file)
    (aside,) = file.parent.glob("agent.replaced-by-*")
    assert tl.LiveAgent.load(aside).beliefs()["mean"]["a"] == pytest.approx(0.9, abs=0.01)


@pytest.mark.filterwarnings("ignore:Recent rewards")
def test_a_returning_user_keeps_an_arm_and_counts_once(file, tmp_path):
    agent = tl.LiveAgent.load(file)
    first = agent.choose_many(60, user=range(60))
    agent.record("a", 900, 1000)
    agent.save(file)
    agent = tl.LiveAgent.load(file)
    again = [agent.choose(user=str(user % 60)) for user in range(120)]
    assert [each.arm for each in again] == [each.arm for each in first] * 2
    agent.reward(first + again, [0] * 60 + [1] * 10 + [0] * 50 + [1] * 20 + [0] * 40)
    agent.log().to_csv(tmp_path / "log.csv", sep=";", index=False)
    for log in (agent.log(), tmp_path / "log.csv"):
        assert tl.analyze(log).arms[["visitors", "total"]].sum().tolist() == [60, 20]
    assert tl.replay(agent.log(), agents=["always:a"]).events.rewards.sum() == 20
    others = sorted({"a", "b", "c"} - {first[0].arm})
    assert agent.choose(user=0, eligible=others).arm in others
    assert agent.choose(user=0).arm == first[0].arm


def test_eligibility_and_times_row_by_row():
    agent, users = tl.live(["a", "b"]), pd.Index(["u", "v"])
    table = pd.DataFrame({"b": [False, True], "a": [True, False]}, users)
    for eligible in ([["a"], ["b"]], table):
        decisions = agent.choose_many(2, eligible=eligible, time=pd.Series([4, 3], users[::-1]))
        assert [each.arm for each in decisions] == ["a", "b"]
    agent.expire()
    assert agent.log()["time"].tolist() == [4, 3, 3, 4]
    with pytest.raises(tl.InputError, match="3 values for 2 rows"):
        agent.choose_many(2, time=np.arange(3))
    forgetful = tl.live(["a", "b"], "uniform-ts", half_life=1)
    forgetful.record(["a", "b"], [800, 800], 800, time=[0, 3])
    assert np.asarray(forgetful._state.learner.state.counts.trials).tolist() == [100, 800]
