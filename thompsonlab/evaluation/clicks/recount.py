"""A backtest that takes no logged rate for the truth: agents play the logged impressions."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.environments.slates import (
    LoggedSlates,
    Slates,
    group_slates,
    random_slates,
    variants_of,
)
from thompsonlab.evaluation.clicks.period_study import FEWEST_CHOICES, Deal, PeriodStudy
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scoring import score
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.evaluation.statistics import paired_difference
from thompsonlab.registry.lineup import Entry

BASELINES = "uniform-ts-tuned", "uniform-ts", "even-split"  # of which the first that was played
LONGEST = 20_000  # impressions in a run


@dataclass(frozen=True)
class Recount:
    """The same runs on logged impressions, and on clicks simulated from logged rates."""

    counted: Comparison
    simulated: Comparison
    agent: str
    baseline: str

    @property
    def horizon(self) -> int:
        """The impressions in a run, which no item that is played has fewer of."""
        return self.counted.study.horizon

    def figures(self) -> dict[str, dict[str, Any]]:
        """Each agent's clicks in a run, and its gains over the baseline."""
        clicks = self.counted.curves["reward"].isel(trials=-1).to_pandas().T
        lost = {name: agent.regret for name, agent in self.simulated.agents.items()}
        return {
            name: {
                "clicks": float(clicks[name].mean()),
                "gain_counted": paired_difference(*clicks[[name, self.baseline]].to_numpy().T),
                "gain_simulated": paired_difference(lost[self.baseline], lost[name]),
            }
            for name in clicks
        }

    def summary(self) -> dict[str, Any]:
        """For `summary.json`."""
        agents = {
            name: {key: part._asdict() if key != "clicks" else part for key, part in own.items()}
            for name, own in self.figures().items()
        }
        return {"horizon": self.horizon, "baseline": self.baseline, "agents": agents}


def recounted(
    study: PeriodStudy, dealt: Deal, entries: Mapping[str, Entry], recommended: str, runner: Runner
) -> Recount | None:
    """The recommended agent and a baseline, for as long as three quarters of the items allow."""
    baseline = next((name for name in BASELINES if name in entries and name != recommended), None)
    slates, items = study.environment, dealt.items
    assert isinstance(slates, Slates)
    shown = items["impressions"]
    if study.groups:
        shown = variants_of(items)[1]["impressions"].transform("sum").to_numpy()
    usual = np.quantile(shown[np.unique(dealt.slates[dealt.slates >= 0])], 0.25, method="lower")
    rounds = int(min(usual, study.horizon, LONGEST)) // slates.trials
    horizon, size = rounds * slates.trials, dealt.slates.shape[1]
    enough = np.flatnonzero(shown >= horizon)
    if baseline is None or recommended not in entries or rounds < 2 or len(enough) < size:
        return None
    fewer = (
        group_slates(items, horizon)[0] if study.groups else random_slates(enough, size, study.seed)
    )
    if len(fewer) < FEWEST_CHOICES:
        return None
    tables = (
        slates.attributes,
        slates.rates,
        fewer,
        np.pad(shown, (0, len(slates.rates) - len(shown))),
    )
    played, results = {name: entries[name] for name in (recommended, baseline)}, []
    for replaced in (0.0, 1.0):
        logged = LoggedSlates(*tables, replaced, rounds, trials=slates.trials)
        own = dataclasses.replace(study, environment=logged, horizon=horizon, checkpoints=())
        results.append(score(own, played, 1, {}, runner))
    return (
        None
        if results[0].failures or results[1].failures
        else Recount(results[0], results[1], recommended, baseline)
    )
