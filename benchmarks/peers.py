"""Our agents beside Vowpal Wabbit, bayesianbandits and MABWiser. Needs the extras peers and text.

    python benchmarks/peers.py TASK [--data FILE] [--until STAGE] [--rematch "AGENT: SETTING" ...]

Each stage has tasks of its own, and its result is kept in thompsonlab-results/peers/TASK.json:

    tune    Every agent tries its six settings.
    score   Every agent plays at its default and at its best setting.
    final   Our best and the best peer, by that score, play many more runs.
    time    Every agent at both settings, on one core. Run nothing beside it.

Tuning is noisy, and may miss the strongest peer. A rematch plays our best against any others.
"""

import argparse
import dataclasses
import json
import os
from pathlib import Path

import numpy as np
import peer_settings

import thompsonlab as tl
from thompsonlab.commands.backtest import CUTS
from thompsonlab.data.click_log import Columns
from thompsonlab.data.periods import open_log, split_by_time
from thompsonlab.evaluation.clicks import period_study
from thompsonlab.evaluation.clicks.learning import learner_for
from thompsonlab.evaluation.statistics import paired_difference, standard_error
from thompsonlab.models.items.prior_fitting import Fit
from thompsonlab.models.items.text_encoder import DEFAULT_ENCODER
from thompsonlab.studies.names import STUDIES

STAGES = "tune", "score", "final", "time", "rematch"
RUNS = {  # A run of news is five times as long, and a slate's regret has a heavy tail.
    "logistic": {"tune": 10, "score": 32, "final": 200},
    "covertype": {"tune": 10, "score": 32, "final": 200},
    "news": {"tune": 5, "score": 16, "final": 100},
    "upworthy": {"tune": 24, "score": 48, "final": 200},
}
REMATCH_RUNS = 400


def upworthy(data, stage):
    """Slates as `backtest` plays them: the validation period's to tune, else the test's."""
    items = open_log(data or "upworthy", Columns(), 1, False)
    periods, played = split_by_time(items, CUTS), 1 if stage == "tune" else 2
    learner = learner_for(items, DEFAULT_ENCODER, "beta-mixture", 0, True, 0)
    fit = Fit(learner, items.take(np.concatenate(periods[:played])))
    slates = period_study.make_slates(stage, items.take(periods[played]), 10, False, 0)
    study = period_study.period_study(fit, slates, groups=False, batch=10, horizon=10_000)
    return study, peer_settings.for_slates(fit.prior.rate)


def lineup(task, data, stage):
    """The contestants, and a function that plays (agent, setting) pairs on this stage's tasks."""
    if task == "upworthy":
        study, contestants = upworthy(data, stage)
    else:
        study = STUDIES[task](data) if data else STUDIES[task]()
        contestants = peer_settings.with_features()
    study = dataclasses.replace(study, checkpoints=(), seed=101 + STAGES.index(stage))

    def play(pairs, runs=None):
        agents = {}
        for name, setting in pairs:
            agents[f"{name}: {setting}"] = contestants[name][setting]
        result = tl.compare(study, agents=agents, runs=runs or RUNS[task][stage])
        if result.failures:
            raise RuntimeError(result.failures)
        return {pair: result.agents[": ".join(pair)] for pair in pairs}

    return contestants, play


def tune(contestants, play, found):
    played = play([(name, each) for name in contestants for each in contestants[name]])
    return {
        name: {each: played[name, each].regret.mean() for each in settings}
        for name, settings in contestants.items()
    }


def score(contestants, play, found):
    chosen = {
        name: {"default": next(iter(tried)), "tuned": min(tried, key=tried.get)}
        for name, tried in found["tune"].items()
    }
    played = play({(name, each) for name in chosen for each in chosen[name].values()})
    return {
        name: {how: {"setting": each, **figures(played[name, each])} for how, each in both.items()}
        for name, both in chosen.items()
    }


def final(contestants, play, found):
    pairs = [best(found, ours) for ours in (True, False)]
    played = play(pairs)
    lead = paired_difference(played[pairs[1]].regret, played[pairs[0]].regret)
    return {**{": ".join(pair): figures(played[pair]) for pair in pairs}, "lead": lead._asdict()}


def time(contestants, play, found):
    pairs = {pair for _, pair in scores(found)}
    own = {pair for pair in pairs if is_ours(pair)}
    played = play(own, 128) | play(pairs - own, 4)
    return {": ".join(pair): played[pair].played.seconds_per_run for pair in sorted(pairs)}


def rematch(play, found, rivals):
    own, rivals = best(found, ours=True), [tuple(rival.split(": ")) for rival in rivals]
    played = play([own, *rivals], REMATCH_RUNS)
    return {
        ": ".join(pair): figures(agent)
        | {"lead": paired_difference(agent.regret, played[own].regret)._asdict()}
        for pair, agent in played.items()
    }


def figures(agent):
    error = float(standard_error(agent.regret))
    return {"regret": agent.regret.mean(), "se": error, "seconds": agent.played.seconds_per_run}


def scores(found):
    return [
        (scored["regret"], (name, scored["setting"]))
        for name, both in found["score"].items()
        for scored in both.values()
    ]


def is_ours(pair):
    return pair[0].startswith("thompsonlab")


def best(found, ours):
    """The (agent, setting) that scored least, among our agents or among the peers."""
    return min(each for each in scores(found) if is_ours(each[1]) == ours)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("task", choices=["logistic", "news", "covertype", "upworthy"])
    parser.add_argument("--data", type=Path, help="the data set's file, to spare its download")
    parser.add_argument("--until", choices=STAGES[:-1], default="time")
    parser.add_argument("--rematch", nargs="+", metavar='"AGENT: SETTING"')
    given = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # Linux only. The peers use one core.
    path = Path("thompsonlab-results/peers") / f"{given.task}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    found = json.loads(path.read_text()) if path.exists() else {}
    for stage in (tune, score, final, time)[: STAGES.index(given.until) + 1]:
        if (name := stage.__name__) not in found:
            found[name] = stage(*lineup(given.task, given.data, name), found)
            path.write_text(json.dumps(found, indent=1))
    if given.rematch:
        _, play = lineup(given.task, given.data, "rematch")
        found["rematch"] = found.get("rematch", {}) | rematch(play, found, given.rematch)
        path.write_text(json.dumps(found, indent=1))
    print(path.read_text())


if __name__ == "__main__":
    main()
