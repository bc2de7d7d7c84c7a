"""The numbers of a comparison, from which its report is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.evaluation.simulation.predictions import predictive_figures
from thompsonlab.evaluation.statistics import paired_difference, standard_error, worst_mean


def clearly_behind(regrets: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Those that clearly lost more than the first, which lost least, and by how much."""
    (_, best), *others = regrets.items()
    # The leader was picked from all of them, so the 5% is shared among their comparisons.
    level = 1 - 0.05 / max(len(others), 1)
    gaps = {name: paired_difference(regret, best, level) for name, regret in others}
    return {name: gap.mean for name, gap in gaps.items() if gap.low > 0}


@dataclass(frozen=True, repr=False)
class Ranking:
    """A study's agents, the least regret first. `Comparison` describes the attributes."""

    study: Study
    agents: Mapping[str, Scored]
    settings: Mapping[str, Any]
    failures: Mapping[str, str] = field(default_factory=dict)

    def clearly_behind(self) -> dict[str, float]:
        """The agents that clearly lost more than the leader, and by how much."""
        return clearly_behind({name: agent.regret for name, agent in self.agents.items()})

    def diagnosed(self) -> list[str]:
        """A sentence for each thing that went wrong in an agent's runs."""
        return [
            f"{name} had {count:,} {event}."
            for name, agent in self.agents.items()
            for event, count in agent.played.diagnostics.items()
        ]

    def figures(self, name: str) -> dict[str, Any]:
        """One agent's entry in the summary."""
        agent, best = self.agents[name], next(iter(self.agents.values()))
        played, decisions = agent.played, self.study.horizon // self.study.environment.trials
        reward = played.curves["reward"][:, -1]
        figures = {
            "regret": float(agent.regret.mean()),
            "regret_se": float(standard_error(agent.regret)),
            "regret_worst_tenth": worst_mean(agent.regret),
            "regret_over_best": paired_difference(agent.regret, best.regret)._asdict(),
            "reward": float(reward.mean()),
            "reward_se": float(standard_error(reward)),
            "seconds_per_run": played.seconds_per_run,
            "seconds_per_decision": played.seconds_per_run / decisions,
            "compile_seconds": played.compile_seconds,
            "settings": dict(agent.settings),
        }
        if "coverage" in played.curves:
            checkpoint = 0 if self.study.headline_coverage == "first" else -1
            shares = played.curves["coverage"][:, checkpoint].mean(0).tolist()
            figures["coverage"] = dict(zip(map(str, LEVELS), shares, strict=True))
        if "predictions" in played.curves:
            figures |= predictive_figures(played.curves["predictions"])
        if agent.training_seconds is not None:
            figures["training_seconds"] = agent.training_seconds
        if agent.picked is not None:
            figures["picked"] = dict(agent.picked)
        return figures
