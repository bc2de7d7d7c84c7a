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
        titles = {
            label: {
                f"{label}, {stage} {place + 1} of {len(jobs[label])}": place for place in candidates
            }
            for label, candidates in places.items()
        }
        played = runner.play(
            {
                title: Job(jobs[label][place].agent, plan, runs)
                for label, candidates in titles.items()
                for title, place in candidates.items()
            }
        )
        return {
            label: np.array([_regrets(played[title], runs) for title in candidates])
            for label, candidates in titles.items()
        }

    first = play(
        {k: range(len(candidates)) for k, candidates in jobs.items() if len(candidates) > 1},
        runs,
        "tuning",
    )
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
