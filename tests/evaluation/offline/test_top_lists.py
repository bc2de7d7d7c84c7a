"""Replay and analyze on logs of top lists, whose positions are seen 1, 0.5 and 0.25 of the time."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thompsonlab as tl
from tests.evaluation.offline.top_lists import RATES, SEEN, TASTES, simulate
from thompsonlab.data.events import read_events

ALARM = 1e-4
WIDER = stats.norm.isf(ALARM / 2) / 1.96  # than a 95% interval
# The options of `simulate`, the columns that are dropped, and those of `replay`.
LOGS = {
    "filled from the top": ({}, [], {}),
    "with no column of eligible arms": ({}, ["eligible"], {}),
    "with no floor": ({"explore": 0}, [], {}),
    "two kinds of user": ({"rates": TASTES}, [], {}),
    "each position draws from all": ({"marginal": True, "explore": 0.5}, ["eligible"], {}),
    "position ignored": ({}, [], {"position": "none"}),
}


def near(estimate, truth):
    value, low, high = estimate
    return value - WIDER * (value - low) <= truth <= value + WIDER * (high - value)


def visibility(result):
    return result.positions[["visibility", "low", "high"]].to_numpy()[1:]


@pytest.fixture(scope="module")
def log():
    return simulate(np.random.default_rng(0), 20_000, explore=0.3)


@pytest.mark.parametrize("dropped", [[], ["eligible"]])
def test_values_are_those_of_the_first_position(log, dropped):
    table = log.drop(columns=dropped).sample(frac=1, random_state=0)
    result = tl.replay(table, agents=["always:a", "always:f"])
    assert near(result.agents["always:a"].estimate, 0.2)
    assert near(result.agents["always:f"].estimate, 0.1)
    assert result.winner == "always:a"
    assert all(map(near, visibility(result), SEEN[1:]))
    assert result.summary()["first_position_only"]
    assert "How often a position is seen" in result.report().html()


def test_ignoring_the_position_gives_another_value(log):
    result = tl.replay(log, agents=["always:a"], position="none")
    assert not near(result.agents["always:a"].estimate, 0.2)
    assert (result.positions, result.settings["position"]) == (None, "none")


def test_a_plain_agent_hears_only_of_the_first_position(log):
    heard = []

    class Listener:
        def __init__(self, spec, rng):
            pass

        def act(self, arms):
            return int(np.argmax(arms.available))

        def update(self, feedback):
            heard.extend(feedback.rewards)

    part = log[:6000]
    tl.replay(part.assign(reward=part["position"] == 1), agents={"own": Listener}, runs=1)
    assert len(heard) > 50
    assert min(heard) == 1


def test_visibility_is_not_confounded_with_who_saw_an_arm_where():
    table = simulate(np.random.default_rng(1), 60_000, TASTES, explore=0.3, batch=500, draws=20)
    found = visibility(tl.replay(table, agents=["always:a"]))
    assert all(map(near, found, SEEN[1:]))
    within_arm = table[table["arm"] == "a"].groupby("position")["reward"].mean()
    assert not near(found[1], within_arm[3] / within_arm[1])
    harms = tl.replay(table, agents=["always:a"], direction="lower")
    assert visibility(harms) == pytest.approx(found)


def test_positions_that_each_drew_from_all_arms_all_count():
    table = simulate(np.random.default_rng(2), 8000, marginal=True, explore=0.5)
    result = tl.replay(table.drop(columns="eligible"), agents=["always:a"])
    assert len(result.events.rewards) == len(table)
    assert near(result.agents["always:a"].estimate, 0.2 * SEEN.mean())
    assert all(map(near, visibility(result), SEEN[1:]))
    assert "averaged over the positions" in result.finding()[1]


def test_policies_by_row_and_recent_rows_are_matched_to_the_first_position(log):
    table = log[:6000].assign(pick="a")
    table["converted_at"] = (table["time"] + 200).where(table["reward"] == 1)
    table.loc[table["converted_at"] > 2000, ["reward", "converted_at"]] = 0, np.nan
    top = 1.0 * (table["position"] == 1)
    agents = {"a": "always:a", "b": "column:pick", "c": pd.DataFrame({"a": top, "f": 1 - top})}
    result = tl.replay(table, agents=agents)
    assert len(result.events.rewards) == pytest.approx(1800, abs=2)
    assert len({agent.estimate for agent in result.agents.values()}) == 1
    assert f"{6000 - 3 * len(result.events.rewards)} of 6,000" in result.summary()["reading"]


def test_a_live_agents_lists_with_returning_users():
    agent = tl.live(list("abcd"), seed=0)
    for visit in range(200):
        made = agent.choose_top(2, user=visit % 100)
        agent.reward(made, [0, 1])
    events = read_events(agent.log())
    assert (len(events.rewards), events.rewards.sum(), events.units) == (100, 0, None)
    result = tl.replay(agent.log(), agents=["always:a"], outcome="binary")
    assert "Too few arms earned" in result.finding()[-1]


def test_a_column_that_is_no_place_in_a_list_is_passed_over():
    arms = np.random.default_rng(0).integers(2, size=400)
    table = pd.DataFrame({"arm": arms, "reward": arms, "propensity": 0.5})
    for cells in (1, arms + 1, np.where(arms[::-1], "manager", "clerk")):
        events = read_events(table.assign(position=cells))
        assert (events.positions, len(events.rewards)) == (None, 400)
    assert tl.analyze(table.assign(position=arms + 1)).table()["visitors"].sum() == 400
    with pytest.raises(tl.InputError, match=r"row 2.*missing"):
        read_events(table.assign(position=[1, None, *[2, 1] * 199]))
    with pytest.raises(tl.InputError, match="not a place in a list"):
        read_events(table.assign(place="top"), position="place")


def test_analyze_compares_arms_in_the_first_position(log):
    result = tl.analyze(log)
    assert result.table()["visitors"].sum() == 20_000
    assert result.table().set_index("arm")["mean"]["a"] == pytest.approx(0.2, abs=0.02)
    assert "first “position”" in result.report().html()


def test_the_usual_agents_include_the_live_default(log, monkeypatch):
    assert "mixed-ts" in tl.replay(log[:600], runs=1).agents
    monkeypatch.setattr("thompsonlab.commands.replay.MOST_PLAIN_STEPS", 199)
    assert "mixed-ts" not in tl.replay(log[:600], runs=1).agents


@pytest.mark.slow
@pytest.mark.parametrize("kind", LOGS)
def test_intervals_cover(kind):
    making, dropped, options = LOGS[kind]
    rng = np.random.default_rng([11, list(LOGS).index(kind)])
    logs, values, seen, alone = 120, [], [], 0
    for _ in range(logs):
        table = simulate(rng, 3000, **making).drop(columns=dropped)
        result = tl.replay(table, agents=["always:a", "always:b", "always:e"], **options)
        alone += (first := result.events.whole is not None)
        scale = 1 if first or options else SEEN.mean()
        truth = scale * making.get("rates", RATES).mean(0)[[0, 1, 4]]
        values += list(
            np.array([each.estimate for each in result.agents.values()]) / truth[:, None]
        )
        seen += [] if options else list(visibility(result) / SEEN[1:, None])
    print(f"\n{kind}: the first position alone in {alone} of {logs}")
    for name, found in {"values": values, "visibilities": seen}.items():
        if found:
            value, low, high = np.transpose(found)
            given, hits = np.isfinite(low).sum(), ((low <= 1) & (high >= 1)).sum()
            print(f"{name}: given {given / len(low):.1%}, covering {hits / given:.1%}", end=", ")
            print(f"median over the truth {np.nanmedian(value):.3f}")
            # A log's intervals are not independent, so the test counts each log once.
            covers = stats.binom.cdf(round(logs * hits / given), logs, 0.94) > ALARM
            assert covers == (not options)


@pytest.mark.slow
def test_an_agents_interval_covers_what_it_earns_in_the_first_position():
    rng, logs, rates = np.random.default_rng(12), 100, RATES[0]
    tables = (simulate(rng, 3000, explore=0.6) for _ in range(logs))
    results = [tl.replay(t, agents=["uniform-ts"], runs=4, seed=n) for n, t in enumerate(tables)]
    (horizon,) = {result.horizon for result in results}
    counts, runs, earned = np.ones((2, 5000, len(rates))), np.arange(5000), 0
    for _ in range(horizon):
        arm = rng.beta(*counts).argmax(1)
        counts[1 * (rng.random(5000) >= rates[arm]), runs, arm] += 1
        earned += rates[arm].mean() / horizon
    value, low, high = np.transpose([result.agents["uniform-ts"].estimate for result in results])
    hits = ((low <= earned) & (earned <= high)).sum()
    print(f"\nover {horizon}: {value.mean():.4f} for {earned:.4f}; {hits} of {logs} cover")
    assert stats.binom.cdf(hits, logs, 0.94) > ALARM
    assert stats.ttest_1samp(value, earned).pvalue > ALARM


@pytest.mark.slow
def test_analyze_names_no_winner_among_equal_arms():
    rng, logs = np.random.default_rng(13), 50
    results = [tl.analyze(simulate(rng, 3000, TASTES)).summary() for _ in range(logs)]
    winners, withheld = (sum(bool(r[key]) for r in results) for key in ("winner", "withheld"))
    print(f"\n{winners} winners, and {withheld} withheld, of {logs}")
    assert stats.binom.sf(winners - 1, logs, 0.05) > ALARM


@pytest.mark.everything
@pytest.mark.parametrize(("policy", "events"), [("random", 10_000), ("bts", 3339)])
def test_open_bandits_positions(data_folder, policy, events):
    table = pd.read_csv(path := data_folder / f"open_bandit_men_{policy}.csv.gz")
    agent = tl.live(range(34), outcome="binary", seed=0)
    times = pd.to_datetime(table["timestamp"], format="ISO8601")
    agent.record(table["item_id"], table["click"], position=table["position"], time=times)
    learned, result = agent.beliefs().attrs["visibility"], tl.replay(path, agents=["random"])
    print(f"\n{learned}\n{result.positions}")
    assert list(learned) == list(result.positions["position"]) == [1, 2, 3]
    assert len(result.events.rewards) == events
    if policy == "random":  # where each position has the same arms, raw means need no adjusting
        raw = table.groupby("position")["click"].mean().to_numpy()
        assert result.positions["visibility"].to_numpy() == pytest.approx(raw / raw[0], rel=0.05)


def test_the_live_default_finds_equal_positions_equal_at_low_rates():
    agent, cells = tl.live(range(34), outcome="binary", seed=0), np.arange(102)
    clicks = np.random.default_rng(0).binomial(300, 0.005, 34).repeat(3)
    agent.record(cells // 3, clicks, 300, position=cells % 3 + 1)
    assert agent.beliefs().attrs["visibility"][3] == pytest.approx(1, abs=0.2)
