"""What a row of a log is taken to be, and what becomes of each column."""

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from thompsonlab.data.events import read_events

BOTH = ["always:a", "always:b"]


def visits(count=1000, rate=0.3):
    rng = np.random.default_rng(0)
    log = {"arm": rng.choice(["a", "b"], count), "reward": 1 * (rng.random(count) < rate)}
    return pd.DataFrame(log | {"propensity": 0.5})


def test_every_column_has_its_role_in_the_summary_and_the_report():
    log = visits().assign(context_age=3, device="phone", note="<b>", empty=None, mine="a")
    result = tl.replay(log, agents=["column:mine"])
    roles = ["the arm", "the reward", "the propensity", "context", "checked", "ignored", "ignored"]
    assert result.summary()["columns"] == dict(
        zip(log, [*roles, "a policy's choices"], strict=True)
    )
    assert result.summary()["reading"].startswith("Each row is one decision")
    assert "Ignored: “note” and “empty”." in result.report().html()


@pytest.mark.parametrize(("name", "flag"), [("user_id", None), ("who", "who"), ("who", None)])
def test_copies_of_a_users_visit_add_no_certainty(name, flag):
    once = visits().assign(**{name: lambda log: "u" + log.index.astype(str)})
    results = [tl.replay(log, agents=BOTH, user=flag) for log in (once, pd.concat([once] * 9))]
    single, copied = (r.agents["always:a"].estimates["self-normalised"] for r in results)
    assert copied == pytest.approx(single, rel=0.02)
    assert results[1].summary()["units"] == 1000
    assert not results[1].withheld
    assert "1,000 users are the units" in results[1].summary()["reading"]


def test_blank_users_are_apart_and_a_placeholder_is_named(tmp_path):
    assert read_events(visits().assign(user=["u", "u", None, "NULL"] * 250)).units.max() == 500
    visits().assign(user=["guest"] * 900 + list(map(str, range(100)))).to_csv(tmp_path / "log.csv")
    assert (
        "“user” has 90% of the events" in tl.replay(tmp_path / "log.csv", agents=BOTH).withheld[0]
    )
    apart = tl.replay(tmp_path / "log.csv", agents=BOTH, user="none")
    assert (apart.withheld, apart.settings["user"]) == ([], "none")


def test_a_column_that_does_not_fix_the_arm_is_no_user():
    log = visits().assign(hour=np.arange(1000) // 5, label=lambda log: log["arm"].str.upper())
    assert read_events(log).units is None


@pytest.mark.parametrize("by", ["arm", "reward"])
@pytest.mark.parametrize("dated", [False, True])
def test_a_sorted_export_is_not_taken_for_the_order_of_time(by, dated):
    log = visits(4000).assign(date=np.arange(4000) // 2000).sort_values(["date"] * dated + [by])
    result = tl.replay(log if dated else log.drop(columns="date"), agents=BOTH)
    assert not result.withheld
    assert result.agents["always:a"].estimate.value == pytest.approx(0.3, abs=0.04)
    assert 0.2 < result.events.rewards[result.events.order[:400]].mean() < 0.4


def test_totals_are_refused():
    log = visits()
    with pytest.raises(tl.InputError, match="running total"):
        read_events(log.assign(reward=log.groupby("arm")["reward"].cumsum()))
    counts = log.assign(reward=7 * log["reward"], impressions=100)
    with pytest.raises(tl.InputError, match="'reward' out of 'impressions'"):
        read_events(counts)
    assert read_events(counts, features=["impressions"]).rewards.max() == 7


@pytest.mark.parametrize("days", [40, 8])
def test_a_slower_arm_is_not_a_worse_one(days):
    log, rng = visits(40_000).assign(time=np.linspace(0, days, 40_000)), np.random.default_rng(1)
    when = log["time"] + rng.exponential(np.where(log["arm"] == "a", 4, 0.5))
    log["reward"] *= when < days
    log["converted_at"] = when.where(log["reward"] > 0)
    rows = pd.DataFrame({"a": 1.0, "b": 0.0}, log.index)
    agents = {"a": rows, "b": "always:b"}
    result = tl.replay(log, agents=agents)
    if days == 8:
        assert "still to come" in result.withheld[0]
    else:
        assert result.agents["a"].estimate.value == pytest.approx(0.3, abs=0.017)
        assert log.query("arm == 'a'")["reward"].mean() < 0.283
        assert "too recent" in result.summary()["reading"]


def test_times_are_found_by_what_they_hold():
    log = visits().assign(signup_date=pd.date_range("2020-01-01", periods=1000))
    assert read_events(log).columns["time"] is None
    log["seen"] = pd.date_range("2025-01-01", periods=1000, freq="h")[::-1]
    log["paid_on"] = (log["seen"] + pd.Timedelta(days=2)).dt.date.where(log["reward"] > 0)
    events = read_events(log)
    assert (events.columns["time"], events.columns["converted_at"]) == ("seen", "paid_on")
    assert events.order[0] == len(events.order) - 1


def test_guests_are_known_by_their_cookie_or_else_withhold_the_verdict():
    log = pd.concat([visits(200).assign(anonymous_id=lambda log: log.index)] * 5)
    log["user_id"] = log["anonymous_id"].where(np.arange(1000) < 100)
    assert len(read_events(log).unit_sizes) == 200
    log["user_id"] = log.pop("anonymous_id").where(log.index < 100)
    assert "blank in 500 rows" in tl.replay(log, agents=BOTH).withheld[0]


def test_repeats_whose_first_visit_was_pruned_count():
    log = pd.DataFrame({"user": [1, 1, 2, 2, 3, 4, 5], "arm": list("aabbbba")})
    log = log.assign(reward=[0, 1, 0, 1, 0, 0, 0], repeat=log.index > 0, propensity=[0.5] + [1] * 6)
    events = read_events(log)
    assert events.rewards.tolist() == [1, 1, 0, 0, 0]
    assert events.propensities.tolist() == [0.5, 0.75, 0.75, 0.75, 0.25]


def test_less_of_a_harm_is_better_once_that_is_said():
    log = visits()
    log["unsubscribed"] = log.pop("reward") * (log["arm"] == "b")
    unsaid = tl.replay(log, agents=BOTH, reward="unsubscribed")
    assert (unsaid.winner, "--direction lower" in unsaid.withheld[0]) == (None, True)
    assert "click" not in " ".join(unsaid.finding())
    result = tl.replay(log, agents=BOTH, reward="unsubscribed", direction="lower")
    assert result.winner == "always:a"
    assert result.logged.value == pytest.approx(1 - log["unsubscribed"].mean())
