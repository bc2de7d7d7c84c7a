"""A sound correction is applied, and otherwise the verdict is withheld."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thompsonlab as tl
from benchmarks.exports import export

STRICT = 1e-5  # an error rate at which an interval holds the truth on any seed


def made(traits, lift=0.0, daily=3000, day=14):
    return export(np.random.default_rng(0), lift, traits, daily)(day)


@pytest.mark.parametrize(
    "traits",
    [
        "device",
        "ramp",
        "context",
        "delays",
        "noon daily",
        "running device ramp",
        "sessions device",
        "thompson",
    ],
)
def test_a_correction_finds_the_true_lift(traits):
    result = tl.analyze(made(traits, 0.5), alpha=STRICT)
    assert 0 < result.arms["low"]["B"] < 0.5 < result.arms["high"]["B"]
    assert result.winner == "B" or "over time" in result.withheld[0]


@pytest.mark.parametrize("traits", ["device", "context", "delays", "noon daily"])
def test_a_correction_removes_a_false_lift(traits):
    table = made(traits, daily=8000, day=6)
    assert tl.analyze(table, alpha=STRICT).winner is None
    naive = table[["variant", *table.columns.intersection(["visitors", "reward", "signups"])]]
    sums = naive.assign(visitors=naive.get("visitors", 1)).groupby("variant").sum()
    rates = sums.drop(columns="visitors").iloc[:, 0] / sums["visitors"]
    assert rates["B"] > 1.05 * rates["A"]


@pytest.mark.parametrize(
    ("traits", "reason"),
    [
        ("lost", "does not match an even split"),
        ("crossed", "in more than one arm"),
        ("fade daily", "changed over time"),
        ("fade running", "changed over time"),
        ("outlier", "100,000 in row 14,001"),
        ("outlier daily", "dominated by the row"),
        ("delays daily", "late conversions"),
    ],
)
def test_a_failed_check_withholds_and_opens_the_report(traits, reason):
    result = tl.analyze(made(traits, daily=10_000 if "delays" in traits else 3000))
    summary = result.summary()
    assert (summary["winner"], summary["stop"]) == (None, False)
    assert reason in summary["withheld"][0]
    assert result.finding()[0] == f"No verdict. {summary['withheld'][0]}"
    assert result.arms["share"].tolist() == [0.5, 0.5]


def test_the_cap_that_is_offered_restores_the_verdict():
    table = made("outlier", 0.5)
    cap = float(tl.analyze(table).withheld[0].rpartition("--cap ")[2].rstrip("."))
    assert tl.analyze(table, cap=cap).winner == "B"


def steady(visitors, rates):
    visitors = np.array(visitors)
    rows = {"day": np.arange(visitors.size) // 2, "variant": ["A", "B"] * len(visitors)}
    return pd.DataFrame(rows).assign(
        visitors=visitors.ravel(), orders=(visitors * rates).round().ravel()
    )


def test_no_verdict_rests_on_the_one_day_of_a_ramp():
    rates = [[0.03, 0.03], [0.022, 0.038], [0.03, 0.03]]
    table = steady([[45_000, 5000], [25_000, 25_000], [5000, 45_000]], rates)
    result = tl.analyze(table.assign(orders_squares=table["orders"]))
    assert "rests on day 1" in result.withheld[-1]


def test_days_that_lost_one_arms_visitors_are_not_compared():
    visitors, rates = np.full((12, 2), 20_000), np.full((12, 2), 0.03)
    visitors[5:8, 1], rates[5:8, 1] = 12_000, 0.05
    result = tl.analyze(steady(visitors, rates))
    assert result.arms["lift"]["B"] == pytest.approx(0)
    assert "day 5, day 6, day 7" in result.warnings()[0]


def test_older_visitors_do_not_win_in_running_totals():
    table = steady([[9000, 1000]] * 5 + [[5000, 5000]] * 5, [0.05, 0.03])
    table[["visitors", "orders"]] = table.groupby("variant")[["visitors", "orders"]].cumsum()
    assert "have had longer" in tl.analyze(table).withheld[0]


def test_a_column_that_may_be_an_outcome_must_be_settled():
    table = made("device").assign(x=lambda t: 1 * (t.pop("device") == "phone"))
    assert "--segments" in tl.analyze(table).withheld[0]
    assert tl.analyze(table, segments="none").winner == "B"


def test_a_step_of_the_funnel_is_no_segment():
    table = made("", 0.5)
    table["cart"] = np.where((table["reward"] > 0) | (table.index % 5 == 0), "filled", "empty")
    result = tl.analyze(table)
    assert (result.winner, result.summary()["columns"]["cart"]) == ("B", "ignored")


def test_whole_amounts_are_not_taken_for_conversions():
    table = made("daily revenue", daily=20_000)
    table = table.assign(x=table.pop("revenue").round() // 30 * 2)
    assumed, learned = (tl.analyze(table, binary=each).arms.loc["B"] for each in (True, False))
    assert assumed["high"] - assumed["low"] > 0.6 * (learned["high"] - learned["low"])


def test_a_metric_that_can_be_negative_has_differences():
    table = pd.DataFrame({"variant": ["A", "B"], "visitors": 1000, "mean": [-8, -4], "sd": 20})
    result = tl.analyze(table, planned_visitors=2000)
    arm = result.summary()["arms"]["B"]
    assert (result.winner, arm["mean"], arm["lift"]["value"]) == (
        "B",
        pytest.approx(-4),
        pytest.approx(0.5),
    )
    assert arm["difference"]["value"] == pytest.approx(4)
    assert 1.96 < (arm["difference"]["high"] - 4) / (20 * np.sqrt(2 / 1000)) < 2.3
    assert "by +4.00 against" in result.report().html()
    assert tl.analyze(table, direction="lower").winner == "A"


@pytest.mark.skipif("THOMPSONLAB_DATA" not in os.environ, reason="THOMPSONLAB_DATA is not set")
def test_asos():
    table = pd.read_csv(Path(os.environ["THOMPSONLAB_DATA"]) / "asos.csv.gz")
    last = table.dropna().groupby(["experiment", "metric", "variant"]).last().unstack()
    z = last["mean"].diff(axis=1).iloc[:, 1].abs() / np.sqrt(
        (last["variance"] / last["visitors"]).sum(axis=1)
    )
    found = tl.analyze(table)
    assert len(found) == 200
    assert all(own.experiment.running or len(own.experiment.times) == 2 for own in found.values())
    won = np.array([found[f"{name} / {metric}"].winner is not None for name, metric in z.index])
    assert won[z < 1.96].mean() <= 0.03
    assert won[z > 4.5].mean() >= 0.7


def test_an_arm_that_only_converts_sooner_does_not_win_in_daily_totals():
    ages = np.arange(6)[::-1, None] + 0.5
    sooner = steady([[1000, 1000]] * 6, 0.25 * -np.expm1(-ages / [4, 2]))
    assert "may only convert sooner" in tl.analyze(sooner).withheld[0]
    better = steady([[10_000, 10_000]] * 6, [0.25, 0.3] * -np.expm1(-ages / [1, 1]))
    assert tl.analyze(better).winner == "B"
