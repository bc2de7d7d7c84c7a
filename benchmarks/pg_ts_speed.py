"""PG-TS on `logistic` beside a plain NumPy loop, and the memory of 1,000 runs.

python benchmarks/pg_ts_speed.py            # the speed ratio
python benchmarks/pg_ts_speed.py --memory   # the peak memory, in a process of its own
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from polyagamma import random_polyagamma

import thompsonlab


class NumpyPGTS:
    """The algorithm as it is usually written: 100 sweeps a round with `polyagamma`."""

    def __init__(self, spec, rng):
        self.rng, self.seen = rng, 0
        self.features = np.zeros((spec.horizon, spec.features))
        self.kappa = np.zeros(spec.horizon)
        self.weights = rng.normal(size=spec.features)

    def act(self, arms):
        x, size = self.features[: self.seen], len(self.weights)
        pull = x.T @ self.kappa[: self.seen]
        for _ in range(100):
            omega = random_polyagamma(1, x @ self.weights, random_state=self.rng) if len(x) else []
            precision = (x.T * omega) @ x + np.eye(size)
            noise = np.linalg.solve(np.linalg.cholesky(precision).T, self.rng.normal(size=size))
            self.weights = np.linalg.solve(precision, pull) + noise
        return np.argmax(arms.features @ self.weights)

    def update(self, feedback):
        self.features[self.seen], self.kappa[self.seen] = (
            feedback.features[0],
            feedback.rewards[0] - 0.5,
        )
        self.seen += 1


def whole_process(folder):
    command = ["compare", "logistic", "--agents", "pg-ts", "--runs", "32", "--out"]
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "thompsonlab", *command, f"{folder}/out"],
        env=os.environ | {"THOMPSONLAB_CACHE": folder},
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - began


def speed():
    with tempfile.TemporaryDirectory() as empty:
        whole = whole_process(empty)
    plain = thompsonlab.compare("logistic", agents={"numpy": NumpyPGTS}, runs=4).figures("numpy")
    began = time.process_time()
    ours = thompsonlab.compare("logistic", agents=["pg-ts"], runs=32).figures("pg-ts")
    processor = (time.process_time() - began) / 32
    baseline, seconds = plain["seconds_per_run"], ours["seconds_per_run"]
    print(f"NumPy loop  {baseline:.2f} s a run")
    print(f"pg-ts       {seconds:.3f} s a run: {baseline / seconds:.1f} times faster")
    print(f"            a new process, with an empty cache and the report: {whole:.0f} s")
    print(f"            {whole / 32:.3f} s a run: {32 * baseline / whole:.1f} times faster")
    print(f"            processor time, all included: {baseline / processor:.1f} times less")


def memory(agent):
    thompsonlab.compare("logistic", agents=[agent], runs=1000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB
    print(f"1,000 runs of {agent}: at most {peak:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--memory", nargs="?", const="pg-ts", metavar="AGENT")
    agent = parser.parse_args().memory
    memory(agent) if agent else speed()
