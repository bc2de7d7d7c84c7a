"""Checking, tuning and scoring a line-up of agents on one study."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.simulation.blocks import Job, Played
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.registry.lineup import Entry, blaming
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.runtime.progress import notice

MOST_RUNS = 100_000
MOST_CURVES = 1_000_000  # runs of all agents, each of which keeps a few KiB


def score(
    study: Study,
    entries: Mapping[str, Entry],
    tuning_runs: int,
    settings: Mapping[str, Any],
    runner: Runner | None = None,
) -> Comparison:
    """Score every entry. Mistakes are refused before any run; a failure spares the other agents."""
    require_range("runs", study.runs, 1, min(MOST_RUNS, MOST_CURVES // len(entries)))
    forget_users_code()
    candidates = sum(len(entry.candidates) for entry in entries.values())
    runner, plan, jobs = runner or Runner(), study.plan(), {}
    if candidates > len(entries):
        require_range("tuning_runs", tuning_runs, 1, min(MOST_RUNS, MOST_CURVES // candidates))
    problem = study.problem()
    for label, entry in entries.items():
        with blaming(label):
            jobs[label] = [
                Job(entry.build(problem, each), plan, study.runs) for each in entry.candidates
            ]

    regrets = _tune(study, jobs, tuning_runs, runner)
    chosen = {label: each.index(min(each)) if each else 0 for label, each in regrets.items()}
    outcomes = runner.play({label: jobs[label][chosen[label]] for label in entries})

    scored, failures, agents = {}, {}, {}
    for label, outcome in outcomes.items():
        entry, agent = entries[label], jobs[label][chosen[label]].agent
        own = entry.candidates[chosen[label]]
        agents[label] = {"agent": entry.name, **own}
        if isinstance(outcome, Played):
            tuning = list(zip(entry.candidates, regrets[label], strict=False))
            scored[label] = Scored(agent, entry.recipe.about, own, outcome, tuning)
        else:
            failures[label] = f"{type(outcome).__name__}: {' '.join(str(outcome).split())[:300]}"
            cause = outcome
    if not scored:
        raise InputError(f"No agent finished. {label} failed: {failures[label]}") from cause
    ranked = dict(sorted(scored.items(), key=lambda item: item[1].regret.mean()))
    return Comparison(study, ranked, {**settings, **study.shape(), "agents": agents}, failures)


def score_suite(
    study: Study,
    entries: Mapping[str, Entry],
    tuning_runs: int,
    settings: Mapping[str, Any],
    runner: Runner,
) -> Comparison:
    """Score each entry in every scenario that it fits. The fullest comparison holds the others."""
    scenarios = study.scenarios()
    refusals = {
        label: {name: _refusal(entry, each) for name, each in scenarios.items()}
        for label, entry in entries.items()
    }
    for label, own in refusals.items():
        if all(own.values()):
            raise InputError(f"{label}: {next(iter(own.values()))}")
    results = {}
    for name, scenario in scenarios.items():
        if fitting := {label: e for label, e in entries.items() if not refusals[label][name]}:
            notice(f"Scenario {len(results) + 1} of {len(scenarios)}: {name}.")
            results[name] = score(scenario, fitting, tuning_runs, settings, runner)
    name = max(results, key=lambda name: len(results[name].agents))
    agents = {k: v for each in results.values() for k, v in each.settings["agents"].items()}
    whole = dataclasses.replace(
        results[name], settings={**settings, **study.shape(), "agents": agents}
    )
    whole.scenarios = {name: results[name]} | results
    return whole


def _refusal(entry: Entry, study: Study) -> str | None:
    try:
        Job(entry.build(study.problem(), entry.candidates[0]), study.plan(), study.runs)
    except InputError as error:
        return str(error)
    return None


def _tune(
    study: Study, jobs: Mapping[str, list[Job]], runs: int, runner: Runner
) -> dict[str, list[float]]:
    """Each candidate's mean regret on the tuning tasks, where there is a choice to make."""
    plan = study.plan("tuning")
    trials = {
        f"{label}, tuning {place} of {len(candidates)}": (label, Job(job.agent, plan, runs))
        for label, candidates in jobs.items()
        for place, job in enumerate(candidates, 1)
        if len(candidates) > 1
    }
    regrets: dict[str, list[float]] = {label: [] for label in jobs}
    for title, outcome in runner.play({title: job for title, (_, job) in trials.items()}).items():
        mean = outcome.curves["regret"][:, -1].mean() if isinstance(outcome, Played) else math.inf
        regrets[trials[title][0]].append(float(mean))
    return regrets
