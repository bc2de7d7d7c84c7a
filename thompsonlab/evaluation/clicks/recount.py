"""A backtest on the logged impressions themselves, which assumes no click rates."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from thompsonlab.data.variants import variants_of
from thompsonlab.environments.slates import LoggedSlates, Slates, group_slates, random_slates
from thompsonlab.evaluation.clicks.period_study import FEWEST_CHOICES, PeriodSlates, PeriodStudy
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scoring import score
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.evaluation.statistics import paired_difference
from thompsonlab.registry.lineup import Entry

BASELINES = "uniform-ts-tuned", "uniform-ts", "even-split"  # the first that was played is used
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
        """The impressions in a run. Every played item has at least as many logged."""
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
        """The `recount` entry of `summary.json`."""
        agents = self.figures()
        for measures in agents.values():
            measures |= {key: measures[key]._asdict() for key in ("gain_counted", "gain_simulated")}
        return {"horizon": self.horizon, "baseline": self.baseline, "agents": agents}


def recounted(
    study: PeriodStudy,
    period: PeriodSlates,
    entries: Mapping[str, Entry],
    recommended: str,
    runner: Runner,
) -> Recount | None:
    """Play the recommended agent and a baseline, for as long as 75% of the items were logged."""
    baseline = next((name for name in BASELINES if name in entries and name != recommended), None)
    slates, items = study.environment, period.items
    assert isinstance(slates, Slates)
    shown = items["impressions"]
    if study.groups:
        shown = variants_of(items)[1]["impressions"].transform("sum").to_numpy()
    in_slates = np.unique(period.slates[period.slates >= 0])
    quartile = np.quantile(shown[in_slates], 0.25, method="lower")
    rounds = int(min(quartile, study.horizon, LONGEST)) // slates.trials
    horizon, size = rounds * slates.trials, period.slates.shape[1]
    enough = np.flatnonzero(shown >= horizon)
    if baseline is None or recommended not in entries or rounds < 2 or len(enough) < size:
        return None
    eligible_slates = (
        group_slates(items, horizon)[0] if study.groups else random_slates(enough, size, study.seed)
    )
    if len(eligible_slates) < FEWEST_CHOICES:
        return None
    padded = np.pad(shown, (0, len(slates.rates) - len(shown)))
    tables = slates.attributes, slates.rates, eligible_slates, padded
    played, results = {name: entries[name] for name in (recommended, baseline)}, []
    for replaced in (0.0, 1.0):
        logged = LoggedSlates(*tables, replaced, rounds, trials=slates.trials)
        replayed = dataclasses.replace(study, environment=logged, horizon=horizon, checkpoints=())
        results.append(score(replayed, played, 1, {}, runner))
    counted, simulated = results
    if counted.failures or simulated.failures:
        return None
    return Recount(counted, simulated, recommended, baseline)
