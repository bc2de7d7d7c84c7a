"""Warm waits with each way of keeping compiled programs, as processor time of whole processes.

python benchmarks/program_caches.py

"pickled" is the last commit that pickled its own machine code. "jax" is JAX's persistent cache
alone, so that every program is traced again. "export" is the package as it is.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from time_to_answer import EIGHT_SCHOOLS, JOBS, REPOSITORY, checked_out

SMALL_JOBS = {
    "audit": ["-c", EIGHT_SCHOOLS.replace('out="out"', 'samplers=["laplace", "nuts"]')],
    "compare": [word for word in JOBS["compare"] if word not in ("--out", "out")],
}
JAX_ALONE = {
    "JAX_COMPILATION_CACHE_DIR": "cache",
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
}


def processor_seconds(arguments, source, own_settings, folder):
    """One process's user and system time."""
    folder.mkdir(exist_ok=True)
    settings = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_", "THOMP"))}
    settings["PYTHONPATH"] = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
    settings |= {"THOMPSONLAB_CACHE": str(folder / "cache"), **own_settings}
    before = os.times()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=settings, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main(names, beside, repeats):
    with tempfile.TemporaryDirectory() as scratch:
        ways = {
            "pickled": (checked_out(beside, Path(scratch)), {}),
            "jax": (REPOSITORY, JAX_ALONE),
            "export": (REPOSITORY, {}),
        }
        for name in names:
            taken = {way: [] for way in ways}
            for _, way in itertools.product(range(1 + repeats), ways):
                folder = Path(scratch, f"{name}-{way}")
                taken[way].append(processor_seconds(SMALL_JOBS[name], *ways[way], folder))
            for way, (cold, *warm) in taken.items():
                ratio = statistics.median(warm) / statistics.median(taken["pickled"][1:])
                print(
                    f"{name:8} {way:8} cold {cold:5.1f} s  warm {statistics.median(warm):5.2f} s "
                    f"({min(warm):.2f} to {max(warm):.2f})  {ratio:4.2f} times pickled",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(SMALL_JOBS))
    parser.add_argument("--beside", default="880fa1f", metavar="COMMIT", help="For pickled.")
    parser.add_argument("--repeats", type=int, default=3, help="Warm runs, after a cold one.")
    given = parser.parse_args()
    main(given.jobs or list(SMALL_JOBS), given.beside, given.repeats)
