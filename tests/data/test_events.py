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
