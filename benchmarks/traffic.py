"""The live default in all 32 combinations of a context, a cycle, delays, positions and users.

Run: python benchmarks/traffic.py tune | clean | run FILE [RUNS] [FIRST_SEED] [AGENTS] | table FILE
`tune` and the libraries need the extra `peers`. `run` adds a line to FILE for each run of a cell.
"""

import itertools
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from traffic_agents import BayesianBandits, Exact, Live, Told, VowpalWabbit
from traffic_world import ARMS, CENTRES, SDS, SWITCHES, World

CELLS = [tuple(itertools.compress(SWITCHES, on)) for on in itertools.product((0, 1), repeat=5)]
TUNING_CELLS = [CELLS[at] for at in (0, 7, 11, 12, 17, 22, 26, 29)]  # each pair of switches, evenly
TUNING_SEEDS = range(900, 904)
LOGISTIC = "--loss_function logistic"
WAITING = [{"window": 0.5}, {"window": 2}, {"window": 4}, {"returns": True}]
GRIDS = {
    "vw": (
        VowpalWabbit,
        [
            {"options": f"--squarecb --gamma_scale {scale} -l {rate}"}
            for scale, rate in ((10, 0.5), (10, 0.05), (100, 0.05), (100, 0.01))
        ]
        + [
            {"options": f"--squarecb --gamma_scale {scale} -l {rate} {LOGISTIC}"}
            for scale, rate in ((3, 0.5), (10, 0.2), (30, 0.5))
        ]
        + [{"options": "--epsilon 0.05 -l 0.05"}],
    ),
    "bayesianbandits": (
        BayesianBandits,
        [{"precision": p, "own": own} for p in (0.25, 1) for own in (0.08, 0.15, 0.3, 1)],
    ),
}
TUNED = {  # what `tune` printed
    "vw": {"options": f"--squarecb --gamma_scale 30 -l 0.5 {LOGISTIC}", "returns": True},
    "bayesianbandits": {"precision": 1, "own": 1, "returns": True},
}
AGENTS = {
    "default": Live,
    "told": Told,
    **{name: lambda w, s, name=name: GRIDS[name][0](w, s, **TUNED[name]) for name in GRIDS},
}


def tune():
    """For each library: its learning settings, and then how it waits and whom it leaves out."""

    def regret(kind, settings):
        worlds = [(World(on, s, False), s) for on in TUNING_CELLS for s in TUNING_SEEDS]
        mean = np.mean([world.play(kind(world, seed, **settings)) for world, seed in worlds])
        print(f"{mean:6.1f}", settings, flush=True)
        return mean

    for name, (kind, grid) in GRIDS.items():
        least, best = min(((regret(kind, s), s) for s in grid), key=lambda pair: pair[0])
        for change in WAITING:
            if (found := regret(kind, best | change)) < least:
                least, best = found, best | change
        print(name, best, flush=True)


def clean(runs=800):
    """With nothing switched on: the default's regret over exact Thompson sampling's."""
    worlds = ((World((), s, False), s, kind) for kind in (Live, Exact) for s in range(runs))
    own, exact = np.reshape([world.play(kind(world, s)) for world, s, kind in worlds], (2, -1))
    ratio = own.mean() / exact.mean()
    print(f"{ratio:.3f} ± {(own - ratio * exact).std() / exact.mean() / runs**0.5:.3f}")


def one_run(on, seed, name, equal):
    """Regret; and for the default, the highest P(best) and how many differences it covers."""
    world = World(on, seed, equal)
    agent = AGENTS[name](world, seed)
    found = {"on": on, "seed": seed, "agent": name, "equal": equal, "regret": world.play(agent)}
    if name == "default":
        user = CENTRES + SDS * world.rng.normal(size=2)
        posterior = agent.agent.to_arviz(user if "context" in on else None, draws=500).posterior
        drawn, (one, other) = (
            posterior["mean_reward"].values.reshape(-1, ARMS),
            np.triu_indices(ARMS, 1),
        )
        low, high = np.quantile(drawn[:, one] - drawn[:, other], [0.05, 0.95], axis=0)
        true = world.truth(user)[one] - world.truth(user)[other]
        found["coverage"] = np.mean((low <= true) & (true <= high))
        found["locked"] = float(np.bincount(drawn.argmax(1)).max() > 0.99 * len(drawn))
        found["warned"] = len(
            agent.agent.beliefs(user if "context" in on else None).attrs["warnings"]
        )
    return found


def run(path, runs=30, first=0, agents="default,equal,told,vw,bayesianbandits"):
    """`equal` is the default on equal arms."""
    for seed, on in itertools.product(range(int(first), int(first) + int(runs)), CELLS):
        for name in agents.split(","):
            found = one_run(on, seed, name.replace("equal", "default"), name == "equal")
            with Path(path).open("a") as file:
                print(json.dumps(found), file=file)


def table(path):
    """A row for each cell. Ratios are over the seeds that both agents played."""
    runs = pd.read_json(path, lines=True)
    runs["on"] = [", ".join(on) or "nothing" for on in runs["on"]]
    print("| Switched on | Locked | Coverage | Told | Default | Vowpal Wabbit | bayesianbandits |")
    print("|---" * 7 + "|")
    for on, cell in [*runs.groupby("on", sort=False), ("All cells", runs)]:
        ours, equal = cell.query("agent == 'default' and not equal"), cell.query("equal")
        regrets = cell.query("not equal").pivot_table("regret", ["seed", "on"], "agent")
        regrets = regrets.groupby("seed").mean()
        parts = [
            on,
            f"{equal['locked'].sum():.0f} of {len(equal)}",
            f"{ours['coverage'].mean():.2f}",
        ]
        parts.append(f"{regrets['told'].mean():.1f}")
        for name in [name for name in ("default", *GRIDS) if name in regrets]:
            own, told = regrets[[name, "told"]].dropna().to_numpy().T
            ratio = own.mean() / told.mean()
            error = (own - ratio * told).std(ddof=1) / told.mean() / len(own) ** 0.5
            parts.append(f"{ratio:.2f} ± {error:.2f}")
        print("|", " | ".join(parts), "|")
    print("Runs of the default with a warning:", (runs["warned"].dropna() > 0).mean().round(3))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"tune": tune, "clean": clean, "run": run, "table": table}[sys.argv[1]](*sys.argv[2:])
