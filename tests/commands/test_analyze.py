import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import thompsonlab as tl
from tests.summaries import assert_keys_are_kept
from thompsonlab.cli.main import app

DAYS = pd.date_range("2025-03-03", periods=14)


def daily(lifts, seed=0, visitors=5000, days=DAYS):
    rows = pd.MultiIndex.from_product([days, list(lifts)], names=["date", "variant"]).to_frame(
        index=False
    )
    rates = 0.03 * (1 + rows["variant"].map(lifts))
    return rows.assign(
        visitors=visitors, orders=np.random.default_rng(seed).binomial(visitors, rates)
    )


def test_the_interval_is_the_normal_mixtures_around_the_ratio():
    table = pd.DataFrame(
        {"variant": ["control", "new"], "visitors": 10**6, "orders": [30_000, 31_500]}
    )
    lift = tl.analyze(table).summary()["arms"]["new"]["lift"]
    variance = 0.97 / 30_000 + 0.9685 / 31_500
    half = np.sqrt((variance + variance**2 / 0.15**2) * np.log((1 + 0.15**2 / variance) / 0.05**2))
    assert lift["value"] == pytest.approx(0.05)
    assert np.log1p([lift["low"], lift["high"]]) == pytest.approx(
        np.log(1.05) + np.array([-half, half]), abs=2e-4
    )


def test_a_split_that_follows_a_cycle_makes_no_lift():
    """Pooled, "b" converts twice as often as "a"."""
    table = pd.DataFrame({"date": DAYS[[0, 0, 1, 1]], "variant": list("abab")})
    table = table.assign(visitors=[90_000, 10_000, 10_000, 90_000], orders=[1800, 200, 500, 4500])
    result = tl.analyze(table)
    assert (result.winner, result.stop, result.warnings()) == (None, False, [])
    np.testing.assert_allclose(
        result.arms[["mean", "lift", "probability_best"]], [[0.035, 0, 0.5]] * 2, atol=0.015
    )


@pytest.mark.parametrize(
    ("lifts", "margin", "winner", "stop"),
    [
        ({"A": 0, "B": 0, "C": 0.3}, 0, "C", True),
        ({"A": 0, "B": -0.3}, 0, "A", True),
        ({"A": 0, "B": 0}, 0, None, False),
        ({"A": 0, "B": 0}, 0.25, None, True),
        ({"A": 0, "B": 0.4, "C": 0.4}, 0, None, False),
    ],
)
def test_verdicts(lifts, margin, winner, stop):
    result = tl.analyze(daily(lifts), margin=margin, floor=0.05)
    assert (result.control, result.winner, result.stop) == ("A", winner, stop)
    assert result.finding()[0].startswith("Stop" if stop else "Keep going")
    assert result.arms["share"].sum() == pytest.approx(1)
    assert result.arms["share"].min() >= 0.05


def test_a_margin_settles_two_variants_that_tie():
    assert tl.analyze(daily({"A": 0, "B": 0.5, "C": 0.5}), margin=0.2).winner in ("B", "C")


def test_the_time_left_is_when_the_same_rates_would_settle_it():
    def steady(days):
        table = daily({"A": 0, "B": 0}, days=pd.date_range("2025-03-03", periods=days))
        return tl.analyze(table.assign(orders=[150, 165] * days), method="even")

    left = steady(7).days_left
    assert not steady(7 + int(0.6 * left)).stop
    assert steady(7 + int(left) + 1).stop


def test_a_winner_must_be_shown_to_keep_its_guardrails():
    table = daily({"A": 0, "B": 0.3, "C": 0.8}).assign(refunds=[200, 200, 400] * 14)
    table["refunds_squares"] = table["refunds"]
    assert tl.analyze(table).winner == "C"
    result = tl.analyze(table, guardrails={"refunds": 0.2})
    assert result.guardrails["refunds"]["status"].tolist() == ["safe", "safe", "harmed"]
    assert (result.winner, result.arms["share"]["C"]) == ("B", pytest.approx(0.01))
    waiting = tl.analyze(table, guardrails=["refunds=1%"])
    assert not waiting.stop
    assert "not yet shown to spare “refunds”" in waiting.finding()[0]


def visitors(count=40_000):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"date": rng.choice(DAYS, count), "variant": rng.choice(["A", "B"], count)})
    return rows.assign(revenue=(rng.random(count) < 0.03) * rng.lognormal(3.5, 1, count))


def test_visitors_give_what_their_daily_sums_give_in_any_unit():
    rows = visitors()
    sums = rows.assign(
        visitors=1, revenue_squares=rows["revenue"] ** 2, orders=1 * (rows["revenue"] > 0)
    )
    sums = sums.groupby(["date", "variant"], as_index=False).sum()
    blank = rows.assign(revenue=1e6 * rows["revenue"].replace(0, np.nan))
    results = (tl.analyze(t, blank_as_zero=t is blank) for t in (rows, sums, blank))
    exact, *others = (result.arms[["lift", "low", "high"]] for result in results)
    for other in others:
        np.testing.assert_allclose(other, exact, rtol=1e-4)
    for dropped in (["revenue_squares"], ["revenue_squares", "orders"]):
        guessed = tl.analyze(sums.drop(columns=dropped))
        assert "revenue_squares" in guessed.warnings()[0]
        assert 0.95 < np.ptp(guessed.arms.loc["B", ["low", "high"]]) / np.ptp(exact.loc["B"]) < 2.5


def test_young_visits_count_as_not_yet():
    rng, count = np.random.default_rng(0), 200_000
    came, waits = rng.uniform(0, 6, count), rng.exponential(3, count)
    converted = (rng.random(count) < 0.1) & (came + waits < 6)
    rows = {"time": came, "variant": rng.choice(["A", "B"], count), "converted": converted}
    rows["converted_at"] = np.where(converted, came + waits, np.nan)
    summary = tl.analyze(pd.DataFrame(rows)).summary()
    assert converted.mean() < 0.06
    assert summary["mean_delay"] == pytest.approx(3, rel=0.12)
    assert summary["arms"]["A"]["mean"] == pytest.approx(0.1, rel=0.1)


def test_traffic_that_is_not_as_planned_is_warned_of():
    table = daily({"A": 0, "B": 0}, visitors=np.tile([5000, 4750], 14))
    assert "an even split" in tl.analyze(table).warnings()[0]
    assert tl.analyze(table, split="A=5000,B=4750").warnings() == []
    assert "planned split" in tl.analyze(table, split={"A": 0.6, "B": 0.4}).warnings()[0]
    log = pd.DataFrame({"arm": list("aaabb") * 1000, "reward": [0, 1] * 2500, "propensity": 0.5})
    assert "“a” was shown 20% more" in tl.analyze(log).warnings()[0]


def test_past_experiments_shrink_the_lift_by_their_own_spread():
    rng = np.random.default_rng(0)
    past = pd.DataFrame({"experiment": np.arange(3000) // 3, "visitors": 20_000})
    past["conversions"] = rng.binomial(20_000, 0.03 * np.exp(rng.normal(0, 0.05, 3000)))
    table = pd.DataFrame({"variant": ["A", "B"], "visitors": 13_000, "orders": [370, 410]})
    result = tl.analyze(table, prior=past)
    assert result.prior_sd == pytest.approx(0.05, rel=0.1)
    kept = 0.05**2 / (0.05**2 + 0.97 / 390)
    assert result.arms["shrunk_lift"]["B"] == pytest.approx((410 / 370) ** kept - 1, rel=0.15)


def test_the_command_writes_the_promised_keys_keeps_text_as_text_and_repeats(tmp_path):
    daily({"old control": 0, "<b>$x$</b>": 0.3}).to_csv(tmp_path / "test.csv", sep=";", index=False)
    first, again = tmp_path / "first", tmp_path / "again"
    for source, out in ((tmp_path / "test.csv", first), (first / "settings.json", again)):
        flags = ["--margin", "2%"] * (out == first)
        ran = CliRunner().invoke(app, ["analyze", str(source), "--out", str(out), *flags])
        assert ran.exit_code == 0, ran.exception
    summary = json.loads((first / "summary.json").read_text())
    assert_keys_are_kept("analyze", summary)
    assert summary == json.loads((again / "summary.json").read_text())
    assert [summary[key] for key in ("format", "control", "winner", "stop")] == [
        1,
        "old control",
        "<b>$x$</b>",
        True,
    ]
    assert {"mean", "probability_best", "share", "lift"} <= set(summary["arms"]["old control"])
    assert "<b>$x" not in (first / "report.html").read_text()


@pytest.mark.parametrize("orders", [[0, 0], [0, 3], [3, 0]])
def test_with_hardly_a_conversion_nothing_is_decided(orders):
    result = tl.analyze(pd.DataFrame({"variant": ["A", "B"], "visitors": 100, "orders": orders}))
    assert not result.stop
    assert result.arms["low"]["B"] < 0 < result.arms["high"]["B"]
    assert "Keep going" in result.report().html()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"variant": "A"}, {}, "1 variant"),
        ({"orders": 6000}, {}, "more than 'visitors'"),
        ({}, {"control": "Z"}, "no arm called 'Z'"),
        ({}, {"floor": 0.6}, "floor"),
        ({}, {"split": "A=1"}, "each of A, B"),
        ({}, {"guardrails": ["churn"]}, "churn"),
        ({}, {"revenu": "x"}, "no argument"),
    ],
)
def test_a_mistake_is_named(change, options, message):
    with pytest.raises(tl.InputError, match=message):
        tl.analyze(daily({"A": 0, "B": 0}).assign(**change), **options)


@pytest.mark.parametrize("world", [{}, {"order_value": 60, "order_spread": 1.5, "delay": 2}])
def test_planned_experiments_keep_their_error_rates_under_adaptive_traffic(world):
    result = tl.plan(
        0.03, [0, 0, 0], 20_000, cycle=0.25, days=17, methods=["thompson"], runs=300, **world
    )
    assert_keys_are_kept("plan", result.summary())
    own = result.summary()["methods"]["thompson"]
    assert max(own["false_winners"], 1 - own["coverage"]) <= stats.binom.isf(1e-4, 300, 0.05) / 300


def test_a_plan_agrees_with_analyze_on_when_an_experiment_ends(tmp_path):
    planned = tl.plan("3%", "15%", 10_000, days=28, methods="even", out=tmp_path)
    own, days = planned.summary()["methods"]["even"], pd.date_range("2025-01-01", periods=28)
    table = daily({"A": 0, "B": 0}, days=days).assign(orders=[150, 172, 150, 173] * 14)
    median = own["days_median"]
    assert not tl.analyze(table[: 2 * (median - 2)]).stop
    assert tl.analyze(table[: 2 * (median + 4)]).stop
    assert own["reward_lost"] == pytest.approx(own["visitors"] / 2 * 0.0045, rel=0.01)
    assert tl.plan(tmp_path / "settings.json").summary() == planned.summary()
