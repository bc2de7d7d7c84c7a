"""`auto` beside its rivals on twelve tables with one arm for each class. Needs the extra peers.

    python benchmarks/classes.py tune [TABLE ...]     # on THOMPSONLAB_DATA/tables/tuning alone
    python benchmarks/classes.py score [TABLE ...]    # each rival at its best setting, on new seeds
    python benchmarks/classes.py time [TABLE ...]     # auto and the trees; run nothing beside it
    python benchmarks/classes.py report

Figures are kept in thompsonlab-results/classes/, so tables can be run apart. So can agents,
which AGENTS=auto,tree-ts names: the seed gives all of them the same rows.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import peer_settings

import thompsonlab as tl
from thompsonlab.evaluation.statistics import paired_difference
from thompsonlab.studies.classes import classes

TABLES = Path(os.environ["THOMPSONLAB_DATA"]) / "tables"
KEPT = Path("thompsonlab-results/classes")
TUNING_ROUNDS, SEEDS = 2000, {"tune": 100, "score": 21, "time": 22}
RIVALS = peer_settings.for_classes()
SCORED = os.environ.get("AGENTS", ",".join(["auto", *RIVALS])).split(",")
NAMED = {name: own for name, own in RIVALS.items() if name in SCORED}
PLAYS = {"score": (SCORED, 8), "time": (["auto", "tree-ts"], 1)}


def play(stage, path):
    study = classes(path)
    if stage == "tune":
        agents = {f"{name}: {each}": own[each] for name, own in NAMED.items() for each in own}
        shape = {"runs": 1, "horizon": TUNING_ROUNDS}
    else:
        agents = {"auto": "auto"} | {name: RIVALS[name][each] for name, each in tuned().items()}
        names, runs = PLAYS[stage]
        agents, shape = {name: agents[name] for name in names}, {"runs": runs}
    result = tl.compare(study, agents=agents, seed=SEEDS[stage], **shape)
    print(path.name, result.failures or "", flush=True)
    return {
        name: {"regret": agent.regret.tolist(), "seconds": agent.played.seconds_per_run}
        for name, agent in result.agents.items()
    }


def kept(stage):
    files = sorted(KEPT.glob(f"{stage}-*.json"))
    return {file.stem.partition("-")[2]: json.loads(file.read_text()) for file in files}


def means(stage, figure="regret"):
    tables = kept(stage).items()
    return pd.DataFrame(
        {t: {name: np.mean(own[figure]) for name, own in found.items()} for t, found in tables}
    )


def geometric(table):
    return np.exp(np.log(table).mean(axis=1, skipna=False))


def tuned():
    scores = geometric(means("tune"))
    return {
        name: min(own, key=lambda each: scores[f"{name}: {each}"]) for name, own in RIVALS.items()
    }


def report():
    print(geometric(means("tune")).round().to_string(), tuned(), sep="\n")
    table = means("score")
    print(table.assign(geometric=geometric(table)).T.round().to_string())
    print("Seconds a run:", geometric(means("time", "seconds")).round(1).to_dict())
    for name, found in kept("score").items():
        ours = np.array(found["auto"]["regret"])
        if ahead := [
            r for r in RIVALS if paired_difference(ours, np.array(found[r]["regret"])).low > 0
        ]:
            print(f"On {name}, auto is clearly behind", *ahead)


if __name__ == "__main__":
    stage, *names = sys.argv[1:]
    KEPT.mkdir(parents=True, exist_ok=True)
    paths = {"tune": "tuning/*.csv.gz", "report": "none"}.get(stage, "*/*.csv.gz")
    for path in sorted(TABLES.glob(paths)):
        name = path.name.partition(".")[0]
        if name in (names or [name]):
            played = play(stage, path)
            found = kept(stage).get(name, {}) | played
            (KEPT / f"{stage}-{name}.json").write_text(json.dumps(found))
    if stage == "report":
        report()
