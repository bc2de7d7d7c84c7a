from types import SimpleNamespace

import numpy as np

from thompsonlab.evaluation.comparison import tuning
from thompsonlab.evaluation.simulation.blocks import Played

NOISE = np.tile([5.0, -5.0], 50)
REGRETS = {  # "lucky" leads over the first ten runs alone
    "lucky": 20 + NOISE + np.where(np.arange(100) < 10, -1, 3),
    "steady": np.full(100, 20.0),
    "poor": np.full(100, 90.0),
}


class Table:
    """Plays from `REGRETS`."""

    def play(self, jobs):
        curves = {k: {"regret": REGRETS[job.agent][: job.runs, None]} for k, job in jobs.items()}
        return {title: Played(each, {}, 0, 0) for title, each in curves.items()}


def test_only_settings_too_close_to_call_play_a_runoff(monkeypatch):
    monkeypatch.setattr(
        tuning, "Job", lambda agent, _, runs: SimpleNamespace(agent=agent, runs=runs)
    )
    lineup = {"close": ["poor", "lucky", "steady"], "clear": ["poor", "lucky"], "one": ["poor"]}
    jobs = {label: [SimpleNamespace(agent=name) for name in own] for label, own in lineup.items()}
    study = SimpleNamespace(plan=lambda _: None)
    assert tuning.tune(study, jobs, 10, 0, Table())[1] == {"close": 1, "clear": 1, "one": 0}
    regrets, chosen = tuning.tune(study, jobs, 10, 100, Table())
    assert chosen == {"close": 2, "clear": 1, "one": 0}
    assert regrets == {"close": [90, 22.6, 20], "clear": [90, 19], "one": []}
