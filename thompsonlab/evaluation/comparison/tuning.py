"""Choosing each agent's settings, on other tasks than those that it is scored on."""

from collections.abc import Mapping, Sequence

import numpy as np

from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.simulation.blocks import Job, Played
from thompsonlab.evaluation.simulation.runner import Runner

CLOSE_SES = 2  # two settings within this many paired standard errors get a run-off


def tune(
    study: Study, jobs: Mapping[str, Sequence[Job]], runs: int, runoff: int, runner: Runner
) -> tuple[dict[str, list[float]], dict[str, int]]:
    """Each candidate's mean regret, where there is a choice to make, and each winner's index."""
    plan = study.plan("tuning")

    def play(places: Mapping[str, Sequence[int]], runs: int, stage: str) -> dict[str, np.ndarray]:
        def title(label: str, place: int) -> str:
            return f"{label}, {stage} {place + 1} of {len(jobs[label])}"

        pairs = [(label, place) for label in places for place in places[label]]
        played = runner.play({title(k, at): Job(jobs[k][at].agent, plan, runs) for k, at in pairs})
        return {
            label: np.array([_regrets(played[title(label, place)], runs) for place in candidates])
            for label, candidates in places.items()
        }

    choices = {label: range(len(jobs[label])) for label in jobs if len(jobs[label]) > 1}
    first = play(choices, runs, "tuning")
    means = {label: first[label].mean(1) if label in first else np.zeros(0) for label in jobs}
    chosen = {label: int(each.argmin()) if len(each) else 0 for label, each in means.items()}
    best = {label: means[label].argsort(kind="stable")[:2].tolist() for label in first}
    close = {k: two for k, two in best.items() if runoff > runs and _too_close(*first[k][two])}
    for label, regrets in play(close, runoff, "run-off").items():
        means[label][close[label]] = regrets.mean(1)
        chosen[label] = close[label][regrets.mean(1).argmin()]
    return {label: each.tolist() for label, each in means.items()}, chosen


def _regrets(outcome: Played | BaseException, runs: int) -> np.ndarray:
    return outcome.curves["regret"][:, -1] if isinstance(outcome, Played) else np.full(runs, np.inf)


def _too_close(best: np.ndarray, second: np.ndarray) -> bool:
    if not np.isfinite(second).all():
        return False
    gaps = second - best
    return bool(gaps.mean() < CLOSE_SES * gaps.std() / np.sqrt(len(gaps)))
