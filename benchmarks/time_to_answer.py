"""The whole wait for everyday jobs, each in a new process, imports and compiling included.

python benchmarks/time_to_answer.py                    # in units of U, JAX's own start
python benchmarks/time_to_answer.py --beside 3abdfc7   # and beside that commit of this repository
python benchmarks/time_to_answer.py upworthy           # needs THOMPSONLAB_DATA and the text extra
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

REPOSITORY = Path(__file__).resolve().parents[1]
UPWORTHY = Path(os.environ.get("THOMPSONLAB_DATA", "")).resolve() / "upworthy.csv.gz"

UNIT = ["-c", "import jax; jax.jit(lambda x: x + 1)(1.0).block_until_ready()"]
COMPARE = "-m thompsonlab compare logistic --agents laplace-ts,random --runs 8 --out out --horizon"
LIVE = """
import thompsonlab as tl
agent = tl.live(["red", "green", "blue"])
agent.reward(agent.choose().id, 1)
print(agent.beliefs())
"""
EIGHT_SCHOOLS = """
import numpy as np, numpyro, numpyro.distributions as dist, thompsonlab as tl
effects = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
def schools():
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("school", 8):
        own = numpyro.sample("own", dist.Normal())
        numpyro.sample("effect", dist.Normal(mu + tau * own, errors), obs=effects)
print(tl.audit(schools, out="out"))
"""
JOBS = {
    "compare": [*COMPARE.split(), "150"],
    "live": ["-c", LIVE],
    "demo": ["-m", "thompsonlab", "demo", "--out", "out"],
    "audit": ["-c", EIGHT_SCHOOLS],
    "backtest": ["-m", "thompsonlab", "backtest", "log.csv", "--encoder", "none", "--out", "out"],
    "upworthy": ["-m", "thompsonlab", "backtest", str(UPWORTHY), "--out", "out"],
}
QUICK = "compare", "live"  # these are timed several times, and the median is kept


def write_log(path, stories=375):
    """1,500 items, four to a story, with about 3% clicks."""
    rng, story = np.random.default_rng(0), np.repeat(np.arange(stories), 4)
    logits = -3.5 + 0.3 * rng.normal(size=stories)[story] + 0.3 * rng.normal(size=len(story))
    impressions = rng.integers(1500, 4000, len(story))
    columns = {
        "headline": [f"item {number}" for number in range(len(story))],
        "story": story,
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(story // 3, "D"),
        "impressions": impressions,
        "clicks": rng.binomial(impressions, 1 / (1 + np.exp(-logits))),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def seconds(arguments, source, folder):
    """One process's wall time. Its results are removed, so that the next cannot go on from them."""
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_", "THOMP"))}
    settings |= {"PYTHONPATH": str(source), "THOMPSONLAB_CACHE": str(folder / "cache")}
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=settings, capture_output=True, text=True
    )
    taken = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr)
    shutil.rmtree(folder / "out", ignore_errors=True)
    return taken


def waits(name, source, folder, repeats):
    """A job's time from an empty cache and from the cache that it left."""
    stages = {"empty cache": JOBS[name], "again": JOBS[name]}
    if name == "compare":
        stages["--horizon 170"] = [*COMPARE.split(), "170"]
    times = {stage: [] for stage in stages}
    for _ in range(repeats if name in QUICK else 1):
        for topic in set(folder.glob("cache/*")) - {folder / "cache" / "embeddings"}:
            shutil.rmtree(topic)
        for stage, arguments in stages.items():
            times[stage].append(seconds(arguments, source, folder))
    if name == "upworthy":  # only its first run embeds the headlines, so the rest is compared
        del times["empty cache"]
    return {stage: statistics.median(taken) for stage, taken in times.items()}


def checked_out(commit, folder):
    archive = folder / "commit.tar"
    subprocess.run(["git", "archive", "-o", archive, commit], cwd=REPOSITORY, check=True)
    shutil.unpack_archive(archive, folder / "commit")
    return folder / "commit"


def main(names, beside, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_log(folder / "log.csv")
        earlier = checked_out(beside, folder) if beside else None
        unit = statistics.median(seconds(UNIT, REPOSITORY, folder) for _ in range(3 * repeats))
        print(f"U = {unit:.2f} s")
        for name in names:
            before = earlier and waits(name, earlier, folder, repeats)
            for stage, taken in waits(name, REPOSITORY, folder, repeats).items():
                ratio = f" {before[stage] / taken:5.2f} times as fast as {beside}" if before else ""
                print(
                    f"{name:9} {stage:14} {taken:6.1f} s {taken / unit:6.1f} U{ratio}", flush=True
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--beside", metavar="COMMIT", help="Time this commit too.")
    parser.add_argument("--repeats", type=int, default=3, help="Of the quick jobs.")
    given = parser.parse_args()
    main(given.jobs or [name for name in JOBS if name != "upworthy"], given.beside, given.repeats)
