"""Error rates and speed of `analyze`'s rule. Run: python benchmarks/experiments.py [PART ...]

The parts are errors, totals, traffic, upworthy (which needs THOMPSONLAB_DATA), speed and replay.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import thompsonlab as tl
from thompsonlab.data.experiment import Metric, read_past_experiments
from thompsonlab.evaluation.experiments.dispersion import dispersions
from thompsonlab.evaluation.experiments.effects import Effects, between_variant_sd
from thompsonlab.evaluation.experiments.evidence import Evidence

RATES = {"flat": {}, "weekly": {"cycle": 0.25}, "trending": {"trend": 0.5}}
METRICS = {"clicks": {}, "revenue": {"order_value": 60, "order_spread": 1.5}}


def errors():
    rows = []
    for seed, (rates, metric, delay) in enumerate(itertools.product(RATES, METRICS, (0, 3))):
        shape = {"delay": delay, "days": 28, "runs": 1000, "seed": seed}
        result = tl.plan(0.03, [0, 0.04, 0.08], 20_000, **RATES[rates], **METRICS[metric], **shape)
        for method, own in result.summary()["methods"].items():
            false = max(own["false_winners"], own["false_winners_if_equal"])
            covered = min(own["coverage"], result.null[method].covered.mean())
            rows.append((metric, method, rates, delay, false, covered))
    table = pd.DataFrame(rows, columns=["metric", "split", "rates", "delay", "false", "covered"])
    print(table.groupby(["metric", "split"]).agg({"false": "max", "covered": "min"}))


def totals():
    """Revenue in daily totals with no squares, of four equal arms under a weekly cycle."""
    rng, days = np.random.default_rng(0), 28
    visitors, held = np.full((days, 4), 5000.0), {"with orders": [], "without": []}
    for _ in range(1000):
        orders = rng.binomial(
            5000, 0.03 * (1 + 0.25 * np.sin(np.arange(days) * 2 * np.pi / 7))[:, None], (days, 4)
        )
        values = rng.lognormal(3.5, 1.09, orders.sum())
        revenue = np.bincount(np.repeat(np.arange(orders.size), orders.ravel()), values).reshape(
            days, 4
        )
        for name, given in zip(held, (orders, None), strict=True):
            missed = False
            for end in range(1, days + 1):
                n, y = visitors[:end], revenue[:end]
                spread = dispersions(Metric("", y, None, None if given is None else given[:end]), n)
                evidence = Evidence.of((n, y), (n[:, :1], y[:, :1]), 1.0)
                missed |= (np.abs(evidence.boundary_ratio(spread, spread[:1], 0.05 / 3)) >= 1).any()
            held[name].append(not missed)
    print({name: float(np.mean(each)) for name, each in held.items()})


def traffic():
    for arms in (4, 7, 10):
        lifts = 0.08 * np.arange(1, arms)
        found = tl.plan(0.03, lifts, 10_000, days=365, methods=["even", "top-two"], runs=1000)
        even, adapted = found.summary()["methods"].values()
        saved = 1 - adapted["visitors"] / even["visitors"]
        print(f"{arms} arms: {saved:.0%} less traffic; power", even["power"], adapted["power"])


def upworthy():
    """Each test's winner is picked on half of its impressions, and judged on the other half."""
    past = read_past_experiments(Path(os.environ["THOMPSONLAB_DATA"]) / "upworthy.csv.gz")
    rng, tests = np.random.default_rng(0), pd.factorize(past["experiment"])[0]
    shown, clicks = (past[name].to_numpy(int) for name in ("visitors", "conversions"))
    first = rng.hypergeometric(clicks, shown - clicks, shown // 2)
    sd = between_variant_sd(*(part[tests % 2 == 0] for part in (tests, shown, clicks)))
    found = []
    for test in range(1, tests.max(), 2):
        n, y, other = (part[tests == test] for part in (shown // 2, first, clicks - first))
        if len(n) > 1 and n.min() >= 500 and y.min() >= 5:
            winner, control = 1 + (y / n)[1:].argmax(), 0
            shrunk = Effects.fitted(1.0 * n[None], 1.0 * y[None], 1 - y.sum() / n.sum(), sd).mean
            effects = np.log([y / n, np.exp(shrunk), (other + 0.5) / n])
            found.append(effects[:, winner] - effects[:, control])
    raw, shrunk, later = np.transpose(found)
    print(f"{len(raw)} tests, prior sd {sd:.3f}; mean log lifts", np.round(np.mean(found, 0), 3))
    print(
        "Mean squared error, raw and shrunk:",
        *(f"{np.mean((e - later) ** 2):.4f}" for e in (raw, shrunk)),
    )


def speed():
    rows = pd.MultiIndex.from_product(
        [pd.date_range("2025-01-01", periods=28), list("ABCD")], names=["date", "variant"]
    )
    daily = pd.DataFrame(
        {"visitors": 5000, "orders": np.random.default_rng(0).binomial(5000, 0.03, 112)}, rows
    )
    analyze = tl.analyze
    began = time.perf_counter()
    str(analyze(daily.reset_index()))
    print(f"A daily table: {time.perf_counter() - began:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        duckdb.sql(
            f"""COPY (SELECT TIMESTAMP '2025-01-01' + to_seconds(range // 4) AS time,
                'ABCD'[1 + (hash(range) % 4)::INT] AS variant, (random() < 0.03)::INT AS converted
                FROM range(10_000_000)) TO '{folder}/visitors.csv'"""
        )
        print("10 million visitors:", measured(folder, "analyze", "visitors.csv"))


def replay():
    """A made-up log of the size of the whole Open Bandit Dataset."""
    with tempfile.TemporaryDirectory() as folder:
        duckdb.sql(
            f"""COPY (SELECT hash(range) % 80 AS item_id, (random() < 0.005)::INT AS click,
                0.0125 AS propensity_score, 'u' || hash(range + 1) % 8 AS user_feature_0
                FROM range(1_400_000)) TO '{folder}/events.csv'"""
        )
        flags = "--agents", "random,always:3,uniform-ts", "--runs", "2"
        print("1.4 million events of 80 arms:", measured(folder, "replay", "events.csv", *flags))


def measured(folder, *arguments):
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "thompsonlab", *arguments], cwd=folder)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 2**20:.2f} GiB"


if __name__ == "__main__":
    parts = {part.__name__: part for part in (errors, totals, traffic, upworthy, speed, replay)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
