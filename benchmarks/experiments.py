"""Error rates and speed of `analyze`'s rule. Run: python benchmarks/experiments.py [PART ...]

The parts are errors, totals, traffic, kinds, alarms, ending, speed and replay, and asos and
upworthy, which need THOMPSONLAB_DATA.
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
from exports import DAYS, export
from scipy import stats

import thompsonlab as tl
from thompsonlab.data.experiments.experiment import Metric
from thompsonlab.data.experiments.past import read_past_experiments
from thompsonlab.evaluation.experiments.boundaries import Boundary
from thompsonlab.evaluation.experiments.dispersion import dispersions
from thompsonlab.evaluation.experiments.effects import Effects, between_variant_sd
from thompsonlab.evaluation.experiments.evidence import Evidence

RATES = {"flat": {}, "weekly": {"cycle": 0.25}, "trending": {"trend": 0.5}}
METRICS = {"clicks": {}, "revenue": {"order_value": 60, "order_spread": 1.5}}
KINDS = (
    *("daily", "running lag", "uneven rates", "noon daily", "margin moments", "lost daily"),
    *("running ramp", "running device", "running ramp lag", "daily device noon", "delays daily"),
    *("", "sessions device", "thompson", "delays", "context", "sessions ramp", "crossed"),
    *("outlier", "skewed"),
)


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
                ratios = evidence.boundary_ratio(spread, spread[:1], Boundary(0.05 / 3))
                missed |= (np.abs(ratios) >= 1).any()
            held[name].append(not missed)
    print({name: float(np.mean(each)) for name, each in held.items()})


def traffic():
    for arms in (4, 7, 10):
        lifts = 0.08 * np.arange(1, arms)
        found = tl.plan(0.03, lifts, 10_000, days=365, methods=["even", "top-two"], runs=1000)
        even, adapted = found.summary()["methods"].values()
        saved = 1 - adapted["visitors"] / even["visitors"]
        print(f"{arms} arms: {saved:.0%} less traffic; power", even["power"], adapted["power"])


def daily_looks(rng, lift, traits, runs):
    """For each run, its result on each day, or None where the table was refused.

    The looks are stacked in one table, since opening a table costs more than judging it.
    """
    days = range(1, DAYS + 1)
    for count in np.diff([*range(0, runs, 20), runs]):
        made = [export(rng, lift, traits) for _ in range(count)]
        looks = {f"{run} {day}": made[run](day) for run in range(count) for day in days}
        found = tl.analyze(pd.concat(looks, names=["look"]).reset_index("look"), by="look")
        yield from ([found.get(f"{run} {day}") for day in days] for run in range(count))


def first_winner(looks):
    return next((look.winner for look in looks if look is not None and look.stop), None)


def kinds(runs=40, seed=2028):
    print("traits | false winners, of equal arms | found, at a lift of 20%")
    for place, traits in enumerate(KINDS):
        rng = np.random.default_rng([seed, place])
        false = sum(first_winner(run) is not None for run in daily_looks(rng, 0.0, traits, runs))
        found = sum(first_winner(run) == "B" for run in daily_looks(rng, 0.2, traits, runs // 2))
        print(f"{traits or 'clean'} | {false} of {runs} | {found} of {runs // 2}", flush=True)


def alarms(runs=60, seed=2026):
    """How often any check fails at any daily look of a clean table, up to its verdict."""
    for place, traits in enumerate(("", "revenue", "daily", "daily revenue")):
        rng, failed = np.random.default_rng([seed, place]), 0
        for lift in (0.0, 0.2):
            for run in daily_looks(rng, lift, traits, runs // 2):
                ends = (look for look in run if look is None or look.withheld or look.stop)
                failed += any(look is None or look.withheld for look in itertools.islice(ends, 1))
        print(f"{traits or 'clean'} | {failed} of {runs}", flush=True)


def ending():
    """The traffic that finds 10% on 3%, over the textbook's for one look; and `analyze` on it."""
    z = stats.norm.isf(0.025) + stats.norm.isf(0.2)
    textbook = 2 * z**2 * (0.03 * 0.97 + 0.033 * 0.967) / 0.003**2
    for daily in (20_000, 10_000, 4000):
        shape = {"methods": ["even"], "runs": 20_000, "seed": daily}
        free = tl.plan(0.03, 0.1, daily, **shape).summary()
        end = free["planned_end"]["visitors"]
        own = tl.plan(0.03, 0.1, daily, planned_visitors=end, **shape).summary()["methods"]["even"]
        print(
            f"{daily} a day: {end} ({end / textbook:.2f}), mean {own['visitors']:.0f}, power "
            f"{own['power']:.1%}, false {own['false_winners_if_equal']:.1%}; with no end",
            daily * free["methods"]["even"]["days_for_80_power"],
        )
    rng, runs, days = np.random.default_rng(1), 400, 6
    for lift in (0, 0.1):
        index = pd.MultiIndex.from_product(
            [range(runs), range(days), ["A", "B"]], names=["run", "day", "variant"]
        )
        orders = rng.binomial(10_000, [0.03, 0.03 * (1 + lift)], (runs * days, 2)).ravel()
        table, won = (
            pd.DataFrame({"visitors": 10_000, "orders": orders}, index).reset_index(),
            set(),
        )
        for day in range(days):
            found = tl.analyze(table[table["day"] <= day], by="run", planned_visitors=120_000)
            won |= {run for run, result in found.items() if result.winner}
        print(f"analyze, at 20000 a day and a lift of {lift}: a winner in {len(won) / runs:.1%}")


def asos():
    """The checks were designed on the first, third, ... experiments in order of their ids."""
    table = pd.read_csv(Path(os.environ["THOMPSONLAB_DATA"]) / "asos.csv.gz")
    found, tests = tl.analyze(table), sorted({name.split("-")[0] for name in table["experiment"]})
    print(
        len(found), "read, as", {r.experiment.reading.unit for r in found.values()}, found.refused
    )
    rows, looks = {}, {}
    for (experiment, metric), own in table.groupby(["experiment", "metric"]):
        last = own.dropna().groupby("variant").tail(1).sort_values("variant")
        z = abs(np.diff(last["mean"]).sum()) / np.sqrt((last["variance"] / last["visitors"]).sum())
        result = found[name := f"{experiment} / {metric}"]
        designed = experiment.split("-")[0] in tests[::2]
        rows[name] = designed, z, bool(result.winner), bool(result.withheld)
        days = own["day"].groupby(np.ceil(own["day"])).max()
        looks |= {f"{name}|{day}": own[own["day"] <= day] for day in days if z < 1.96}
    rows = pd.DataFrame(rows.values(), rows, ["designed", "z", "winner", "withheld"])
    stacked = (
        pd.concat(looks, names=["look"]).reset_index("look").drop(columns=["experiment", "metric"])
    )
    daily = tl.analyze(stacked, by="look", cumulative=True)
    rows["ever"] = rows.index.isin([look.split("|")[0] for look, r in daily.items() if r.winner])
    rows["band"] = pd.cut(rows["z"], [0, 1.96, 4.5, np.inf], right=False)
    sums = {"z": "size", "winner": "sum", "withheld": "sum", "ever": "sum"}
    print(rows.groupby(["band", "designed"], dropna=False, observed=True).agg(sums))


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
    for rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            duckdb.sql(
                f"""COPY (SELECT TIMESTAMP '2025-01-01' + to_seconds(range * 2_000_000 // {rows})
                    AS time, hash(range) % {rows // 2} AS user_id,
                    'ABCD'[1 + (hash(user_id) % 4)::INT] AS variant,
                    (random() < 0.03)::INT AS converted FROM range({rows})) TO '{folder}/v.csv'"""
            )
            print(f"{rows:,} visits:", measured(folder, "analyze", "v.csv"))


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
    seconds = (
        f"{time.perf_counter() - began:.0f} s ({usage.ru_utime + usage.ru_stime:.0f} of processor)"
    )
    return f"{seconds}, {usage.ru_maxrss / 2**20:.2f} GiB"


if __name__ == "__main__":
    every = errors, totals, traffic, kinds, alarms, ending, asos, upworthy, speed, replay
    parts = {part.__name__: part for part in every}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
