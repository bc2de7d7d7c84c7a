"""Checking, tuning and scoring a line-up of agents on one study."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.comparison.tuning import tune
from thompsonlab.evaluation.simulation.blocks import Job, Played
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.models.sequence.training import Trained
from thompsonlab.registry.lineup import Entry, blaming
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.runtime.progress import notice, one_line

MOST_RUNS = 100_000
MOST_CURVES = 1_000_000  # runs of all agents, each of which keeps a few KiB


def score(
    study: Study,
    entries: Mapping[str, Entry],
    tuning_runs: int,
    settings: Mapping[str, Any],
    runner: Runner | None = None,
    runoff: int = 0,
) -> Comparison:
    """Score every entry. Mistakes are refused before any run; a failure spares the other agents.

    If tuning cannot tell an agent's two best settings apart, they play `runoff` runs, if given.
    """
    require_range("runs", study.runs, 1, min(MOST_RUNS, MOST_CURVES // len(entries)))
    forget_users_code()
    candidates = sum(len(entry.candidates) for entry in entries.values())
    runner = runner or Runner()
    if candidates > len(entries):
        require_range("tuning_runs", tuning_runs, 1, min(MOST_RUNS, MOST_CURVES // candidates))
    problem = study.problem()
    jobs, training = _jobs(entries, problem, study)

    regrets, chosen = tune(study, jobs, tuning_runs, runoff, runner)
    outcomes = runner.play({label: jobs[label][chosen[label]] for label in entries})

    scored, failures, agents = {}, {}, {}
    for label, outcome in outcomes.items():
        entry, agent = entries[label], jobs[label][chosen[label]].agent
        own = entry.candidates[chosen[label]]
        agents[label] = {"agent": entry.name, **own}
        if isinstance(outcome, Played):
            tuning = list(zip(entry.candidates, regrets[label], strict=False))
            picked = entry.recipe.picks and entry.recipe.picks(problem)
            scored[label] = Scored(
                agent, entry.recipe.about, own, outcome, tuning, picked, training.get(label)
            )
        else:
            failures[label] = one_line(outcome)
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
    refusals = _refusals(entries, scenarios)
    results: dict[str, Comparison] = {}
    for name, scenario in scenarios.items():
        if fitting := {label: e for label, e in entries.items() if not refusals[label][name]}:
            notice(f"Scenario {len(results) + 1} of {len(scenarios)}: {name}.")
            results[name] = score(scenario, fitting, tuning_runs, settings, runner)
    name = max(results, key=lambda name: len(results[name].agents))
    agents = {k: v for each in results.values() for k, v in each.settings["agents"].items()}
    settings = {**settings, **study.shape(), "agents": agents}
    whole = dataclasses.replace(results[name], settings=settings)
    whole.scenarios = {name: results[name]} | results
    return whole


def check(study: Study, entries: Mapping[str, Entry]) -> None:
    """Refuse an entry that does not fit the study, with no run and no training."""
    if scenarios := study.scenarios():
        _refusals(entries, scenarios)
    else:
        _jobs(entries, study.problem(), study, train=False)


def _refusals(
    entries: Mapping[str, Entry], scenarios: Mapping[str, Study]
) -> dict[str, dict[str, str | None]]:
    """Why each entry does not fit each scenario, if it does not. It must fit one of them."""
    refusals = {
        label: {name: _refusal(entry, each) for name, each in scenarios.items()}
        for label, entry in entries.items()
    }
    for label, own in refusals.items():
        if all(own.values()):
            raise InputError(f"{label}: {next(iter(own.values()))}")
    return refusals


def _jobs(
    entries: Mapping[str, Entry], problem: BanditProblem, study: Study, train: bool = True
) -> tuple[dict[str, list[Job]], dict[str, float]]:
    """A job for each candidate of each entry, and the seconds that any was trained for.

    All are checked before any network is trained.
    """
    plan, jobs, seconds = study.plan(), {}, {}

    def build(label: str, checking: bool) -> dict[str, Trained]:
        own, entry = problem.noting({}, checking), entries[label]
        with blaming(label):
            jobs[label] = [Job(entry.build(own, c), plan, study.runs) for c in entry.candidates]
        return own.training

    # Those that need nothing come first, as even an untrained network needs the past arms.
    order = sorted(entries, key=lambda label: entries[label].recipe.needs is not None)
    to_train = [label for label in order if build(label, checking=True)]
    for label in to_train if train else ():
        networks = build(label, checking=False)
        seconds[label] = max(trained.seconds for trained in networks.values())
        if problem.trainer is not None:
            problem.trainer.training.update(networks)
    return {label: jobs[label] for label in entries}, seconds


def _refusal(entry: Entry, study: Study) -> str | None:
    try:
        Job(entry.build(study.problem(), entry.candidates[0]), study.plan(), study.runs)
    except InputError as error:
        return str(error)
    return None
