"""The default in a store learns what it would in memory: from waiting, lists, users and refunds."""

import datetime
import gzip
import warnings

import numpy as np
import pytest

import thompsonlab as tl
from tests.serving.store.helpers import assert_same, held, learning, query, summary
from thompsonlab.serving.learning.observed import ObservedState
from thompsonlab.serving.store import batches, worker
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.learner import StoreLearner
from thompsonlab.serving.store.rows import hashed_user

RATES = {"a": 0.1, "b": 0.25, "c": 0.4}
LATER = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)


@pytest.fixture(autouse=True)
def no_learner_of_its_own(monkeypatch):
    monkeypatch.setattr(worker, "launch", lambda *_: None)


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "shop.db")


def learn_all(store, leaving=True):
    """With a new learner, which starts from the snapshot. Unless `leaving`, it takes none."""
    with StoreLearner(Database(store)) as learner, warnings.catch_warnings(action="ignore"):
        while learner.round():
            pass
        assert not learner._failed
        for publisher in learner._publishers.values():
            publisher.step(leaving)


class Twins:
    """Makes each call on one of some workers, and on an agent in memory that is told its arms."""

    def __init__(self, memory, workers, monkeypatch):
        self.memory, self.workers, self.calls, self.shown, self.twin = memory, workers, 0, [], {}

        def choosing(state, offer, context):
            return offer.ids.index(self.shown.pop(0)), 1.0, state

        monkeypatch.setattr(ObservedState, "choosing", choosing)

    @property
    def worker(self):
        self.calls += 1
        return self.workers[self.calls % len(self.workers)]

    def choose_top(self, *arguments, **options):
        made = self.worker.choose_top(*arguments, **options)
        self.shown = [each.arm for each in made if each.propensity < 1]  # the others are repeats
        own = self.memory.choose_top(*arguments, **options)
        assert [each.arm for each in own] == [each.arm for each in made]
        self.twin |= dict(zip(made, own, strict=True))
        return made

    def give(self, method, decision, reward, **options):
        getattr(self.worker, method)(decision, reward, **options)
        getattr(self.memory, method)(self.twin[decision], reward, **options)


def play(twins, visits, timed, context, rng, first=0):
    """Lists of two, returning users, and late clicks, of which some are changed or taken back."""
    due = {}
    for visit in range(first, first + visits):
        when = {"time": 10.0 * visit} if timed else {}
        user = {"user": f"u{rng.integers(150)}@example.org"} if visit % 2 else {}
        features = rng.normal(size=context) if context else None
        for decision in twins.choose_top(2, features, **when, **user):
            if rng.random() < RATES[decision.arm] / decision.position:
                calls = [("reward", 1), *[[], [("correct", 0)], [("correct", None)]][visit % 7 % 3]]
                calls += [("reward", 1)] * (visit % 7 == 5)
                for call, at in zip(calls, visit + rng.integers(1, 9, 3).cumsum(), strict=False):
                    due.setdefault(at, []).append((call, decision))
        for (method, reward), decision in due.pop(visit, []):
            twins.give(method, decision, reward, **(when if method == "reward" else {}))
        yield visit


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("store", "name", "timed", "context"),
    [
        ("sqlite", None, False, 0),
        ("sqlite", None, True, 2),
        ("sqlite", "discounted-ts", True, 0),
        pytest.param("sqlite", "revenue-ts", True, 0, marks=pytest.mark.thorough),
        ("postgresql", None, False, 2),
    ],
    indirect=["store"],
)
def test_the_same_traffic_gives_the_same_beliefs(store, name, timed, context, monkeypatch):
    """With two workers, a learner that falls behind and restarts, and pruning."""
    monkeypatch.setattr(batches, "LARGEST_BATCH", 74)  # which is even, and so parts no list
    options = {"agent": name, "context": context, "explore": 1, "exposure": True}
    with tl.live(list(RATES), store=store, **options) as one, tl.StoredAgent(store) as other:
        twins = Twins(tl.live(list(RATES), **options), [one, other], monkeypatch)
        for visit in play(twins, 330, timed, context, np.random.default_rng(0)):
            if visit % 90 == 1:
                learn_all(store, leaving=visit < 200)
        learn_all(store, leaving=False)
        assert_same(twins.memory, one, one.rebuilt())
        columns = ["arm", "reward", "position", "user", "repeat"]
        assert one.log()[columns].equals(twins.memory.log()[columns])
        monkeypatch.setattr(batches, "LARGEST_BATCH", 1000)
        assert one.expire() == twins.memory.expire()
        with learning(store):
            assert one.prune(LATER if not timed else 1e6) == 660
            assert_same(twins.memory, one, one.rebuilt())
        assert not summary(store)["set_aside"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("timed", [False, True])
def test_an_agent_that_moves_in_goes_on_as_it_would_have(path, timed, monkeypatch):
    rng, memory = np.random.default_rng(1), tl.live(list(RATES), explore=1)
    waiting = [memory.choose(time=visit if timed else None) for visit in range(200)]
    memory.reward(waiting[:60:3], [1] * 20)
    with tl.live(memory, store=path) as agent:
        twins = Twins(memory, [agent], monkeypatch)
        twins.twin = {each: each for each in waiting}
        for visit in play(twins, 60, timed, 0, rng, first=200):
            if visit % 2:
                twins.give("reward", waiting[visit - 100], 1)
        twins.give("correct", waiting[0], 0)
        learn_all(path)
        assert_same(memory, agent)


def test_a_site_that_reports_only_clicks_gets_its_rates(path):
    rng = np.random.default_rng(0)
    with tl.live(list(RATES), store=path, explore=1) as agent:
        for _ in range(30):
            clicked = [each for each in agent.choose_many(100) if rng.random() < RATES[each.arm]]
            agent.reward(clicked, [1] * len(clicked))
        learn_all(path)
        assert agent.beliefs()["mean"].tolist() == pytest.approx([*RATES.values()], abs=0.06)
        with pytest.warns(UserWarning, match="log lacks 2,..."):
            agent.log()
    assert not summary(path)["warnings"]


def test_rewards_that_come_in_late_batches_are_not_zeros(path):
    rng, made = np.random.default_rng(0), []
    with tl.live(list(RATES), store=path, explore=1) as agent:
        for day in range(4):
            agent.reward(made, [rng.random() < RATES[each.arm] for each in made])
            made = [each for _ in range(20) for each in agent.choose_many(50 + 100 * (day == 3))]
            learn_all(path)
        assert agent.beliefs()["mean"].tolist() == pytest.approx([*RATES.values()], abs=0.06)
        assert len(agent.log()) == 3000


def test_a_round_reads_no_more_of_a_store_that_has_grown(path):
    """Counted in the instructions that SQLite runs."""
    steps = []

    def count():
        steps[-1] += 1

    with tl.live(list(RATES), store=path) as agent, StoreLearner(Database(path)) as learner:
        for more in (100, 3000):
            agent.choose_many(more)
            agent.expire()
            learner.round()
            agent.reward(agent.choose_many(20), [1] * 20)
            steps.append(0)
            learner.database._driver.set_progress_handler(count, 1)
            assert [learner.round(), learner.round()] == [True, False]
            learner.database._driver.set_progress_handler(None, 1)
    assert 0 < steps[1] < 1.2 * steps[0]


def test_decisions_alone_start_a_learner(path, monkeypatch):
    started = []
    monkeypatch.setattr(worker, "launch", lambda *_: started.append(True))
    with tl.live(list(RATES), store=path) as agent:
        agent.choose_many(5, eligible="b")
    assert started
    assert summary(path)["unlearned"] == 5
    tl.learn(path, once=True)
    assert summary(path)["unlearned"] == 0
    assert held(agent)[1] == [5, 0, 0]


@pytest.mark.filterwarnings("ignore:The store")
def test_a_decision_counts_once_however_late_it_is_written(store, monkeypatch):
    """Or whatever its worker's clock says."""
    monkeypatch.setattr(batches, "LARGEST_BATCH", 3)
    with tl.live(list(RATES), store=store) as agent, tl.StoredAgent(store) as slow:
        slow._worker._poll = lambda: None
        slow._worker.hurried.stalled["write"] = tl.StoreError("The store is locked.")
        late = slow.choose_many(7, eligible="a", user=range(7))
        ahead = agent.choose_many(7, eligible="b", user=range(7, 14))
        query(store, "UPDATE thompsonlab_decisions SET made = made + 1e6")
        agent.reward(ahead[5:], [1, 0])
        learn_all(store)
        slow._worker.outbox.flush()
        agent.reward(late[:4], [1, 1, 1, 0])
        learn_all(store)
        assert held(agent) == [[7, 4, 3], [7, 2, 1], [0, 0, 0]]
    places = query(store, "SELECT DISTINCT place FROM thompsonlab_decisions ORDER BY place")
    assert places == [(0,), (7,)]


def test_a_correction_can_be_repeated_and_shows_everywhere(store):
    with tl.live(list(RATES), store=store, outcome="real") as agent, learning(store):
        typo, refund, wrong, expired = agent.choose_many(4, eligible="a")
        with pytest.raises(tl.InputError, match="no reward yet"):
            agent.correct(typo, 1)
        agent.reward([typo, refund, wrong], [2000, 30, 40])
        assert agent.expire() == 1
        for _ in range(2):
            agent.correct([typo, refund, wrong, expired], [20, 0, None, 5])
            agent.reward(typo, 2000)
        for given, words in (
            (([typo, wrong], [1, 1]), "no reward yet"),
            (([typo, typo], [1, 2]), "listed twice"),
            ((9, 1), "no decision"),
        ):
            with pytest.raises(tl.InputError, match=words):
                agent.correct(*given)
        assert agent.log()["reward"].tolist() == [20, 0, 5]
        assert "converted_at" not in agent.log()
        assert held(agent)[0] == [4, 3, 25]
        found = summary(store)
        assert (found["waiting"], found["corrected"], found["arms"]["a"]["reward"]) == (1, 4, 25)
        assert agent.prune(LATER) == 3
        assert agent.expire() == 1
        agent.reward(wrong, 7)
        assert agent.log()["reward"].tolist() == [7]
        assert held(agent)[0] == [4, 4, 32]
        with pytest.raises(tl.InputError, match="pruned"):
            agent.correct(typo, 1)


@pytest.mark.filterwarnings("ignore:A reward or a decision")
def test_what_was_set_aside_is_not_built_on_and_leaves_with_its_decision(path, monkeypatch):
    def rewarded(state, entries, rewards, real=ObservedState.rewarded):
        if 987654 in rewards:
            raise ValueError("a salary of 987654")
        return real(state, entries, rewards)

    monkeypatch.setattr(ObservedState, "rewarded", rewarded)
    with tl.live(list(RATES), store=path, outcome="real") as agent:
        failing, dated = agent.choose_many(2, eligible="a")[0], tl.StoredAgent(path)
        agent.choose(eligible="b", time=5)
        misdated = dated.choose(eligible="b", time=LATER)  # before it could know of the other
        dated.close()
        agent.reward(failing, 987654)
        learn_all(path)
        agent.reward(misdated, 1)
        agent.correct(failing, 3)
        learn_all(path)
        assert held(agent) == [[2, 1, 3], [1, 0, 0], [0, 0, 0]]
        assert summary(path)["set_aside"] == 3
        with learning(path):
            agent.prune(None)
            assert "set aside" in agent.beliefs().attrs["warnings"][0]
    assert b"987654" not in everything(path)


def everything(store):
    tables = "users", "decisions", "events", "notes"
    rows = [
        tuple(row) for name in tables for row in query(store, f"SELECT * FROM thompsonlab_{name}")
    ]
    return repr(rows).encode() + states(store)


def states(store):
    rows = query(store, "SELECT kind, data FROM thompsonlab_states")
    return b"".join(
        bytes(data) if kind == "policy" else gzip.decompress(data) for kind, data in rows
    )


@pytest.mark.parametrize("pruned", [False, True])
def test_states_hold_only_hashes_and_forget_removes_those(store, pruned):
    memory = tl.live(list(RATES))
    memory.reward(memory.choose_top(2, user="ann@example.org"), [1, 0])
    with tl.live(memory, store=store) as agent, learning(store):
        other = tl.live(["x"], store=store, name="other")
        for user in ("bo@example.org", "cy@example.org"):
            agent.reward(agent.choose_top(2, user=user), [1, 0])
        agent.prune(LATER if pruned else datetime.datetime(2000, 1, 1))
        ann, bo, cy = (
            hashed_user(agent._worker.key, f"{name}@example.org").encode()
            for name in ("ann", "bo", "cy")
        )
        assert b"example.org" not in states(store)
        assert all(each in states(store) for each in (ann, bo, cy))
        before = agent.rebuilt()
        assert agent.forget("ann@example.org") == 2 * (not pruned)
        assert other.forget("bo@example.org") == 2 * (not pruned)
        other.close()
        query(store, "DELETE FROM thompsonlab_notes WHERE kind = 'forgotten'")
        kept = everything(store)
        assert [each in kept for each in (ann, bo, cy, b"ann@", b"bo@")] == [0, 0, 1, 0, 0]
        assert_same(before, agent, agent.rebuilt())
    assert ("ann@example.org", 2) in memory._state.observer.visitors.records


def test_a_user_keeps_a_list_in_every_worker_and_after_a_move(store):
    memory = tl.live(list(range(30)))
    ann = [each.arm for each in memory.choose_top(3, user="ann")]
    with tl.live(memory, store=store) as one, tl.StoredAgent(store) as other, learning(store):
        bo = [each.arm for each in one.choose_top(3, user="bo")]
        for user, arms in {"ann": ann, "bo": bo}.items():
            again = other.choose_top(4, user=user)[:3]
            assert [(each.arm, each.propensity) for each in again] == [(arm, 1) for arm in arms]
            assert other.choose(user=user).arm == arms[0]
        assert one.forget("bo") == 8
        assert len(query(store, "SELECT * FROM thompsonlab_users")) == 4
        assert not one._users._recent


def test_totals_take_positions_and_refunds(path):
    memory = tl.live(list(RATES))
    with tl.live(list(RATES), store=path) as agent, learning(path):
        for each in (agent, memory):
            paid = [1000, 2500, 4400, 500, 1250, 2000]
            each.record(list(RATES) * 2, paid, 10_000, position=[1, 1, 1, 2, 2, 2], time=1)
            each.record("c", -400, trials=0, time=1)
        assert_same(memory, agent)
        beliefs = agent.beliefs()
    assert beliefs["mean"].tolist() == pytest.approx([*RATES.values()], abs=0.01)
    assert beliefs.attrs["visibility"] == pytest.approx({1: 1, 2: 0.5}, abs=0.02)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", [None, "uniform-ts"])
@pytest.mark.parametrize("wrong", ["first, in ms", "a decision's", "a reward's"])
def test_one_wrong_time_loses_nothing_and_blocks_no_worker(path, name, wrong):
    start, day = 1.7e9, 86400
    options = {"half_life": 30 * day, "store": path}
    with tl.live(["a", "b"], name, **options) as one, tl.StoredAgent(path) as other:
        with learning(path):
            if wrong == "first, in ms":
                one.reward(one.choose(eligible="b", time=1000 * start), 0)
                other.sync()
            for hour in range(60):
                other.reward(other.choose(eligible="a", time=start + 3600 * hour), hour % 5 > 0)
            one.sync()
            if wrong != "first, in ms":
                at, year = start + 3 * day, 365 * day
                made = one.choose(eligible="b", time=at + year * (wrong == "a decision's"))
                one.reward(made, 0, time=at + year * (wrong == "a reward's"))
            for step, agent in enumerate([other, one, other, one]):
                agent.sync()
                agent.reward(agent.choose(eligible="b", time=start + 4 * day + step), 0)
            beliefs = one.beliefs()
            clocks = [each._latest().clock.now for each in (one, one.rebuilt())]
        assert clocks == [start + 4 * day + 3] * 2
        assert beliefs["low"]["a"] > 0.6
        assert not summary(path)["set_aside"]
