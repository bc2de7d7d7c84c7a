"""The result of playing several agents on the same tasks."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from thompsonlab.agents.base import Agent
from thompsonlab.evaluation.comparison import report as pages
from thompsonlab.evaluation.comparison.study import Appendix, Study
from thompsonlab.evaluation.simulation.blocks import AnyAgent, Played
from thompsonlab.evaluation.simulation.plan import LEVELS
from thompsonlab.evaluation.statistics import paired_difference, standard_error, worst_mean
from thompsonlab.reports.netcdf import Variables, dataset
from thompsonlab.reports.page import Report
from thompsonlab.reports.result import Result

if TYPE_CHECKING:
    import xarray as xr

DIMENSIONS = {
    "regret": ("run", "trials"),
    "reward": ("run", "trials"),
    "best_arm_reward": ("run",),
    "coverage": ("run", "checkpoint", "level"),
    "width": ("run", "checkpoint", "level"),
}


@dataclass(frozen=True)
class Scored:
    """One agent, its runs, and the mean regret of each candidate's settings if it was tuned."""

    agent: AnyAgent
    about: str
    settings: Mapping[str, Any]
    played: Played
    tuning: Sequence[tuple[Mapping[str, Any], float]] = ()

    @property
    def player(self) -> AnyAgent:
        """Another name for `agent`."""
        return self.agent

    @property
    def regret(self) -> np.ndarray:
        """(runs,) At the horizon."""
        return self.played.curves["regret"][:, -1]

    @property
    def uses_features(self) -> bool:
        """False only if the agent is known to ignore them."""
        return not isinstance(self.agent, Agent) or self.agent.uses_features


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """Agents ranked by regret.

    Attributes:
        study: The problem, with the horizon, runs and seed as played.
        agents: Each agent that finished, the least regret first.
        settings: What `compare` needs to repeat the run.
        failures: Why each other agent stopped.
    """

    study: Study
    agents: Mapping[str, Scored]
    settings: Mapping[str, Any]
    failures: Mapping[str, str] = field(default_factory=dict)
    _settings_format: ClassVar[int] = 2  # which names the generator

    @functools.cached_property
    def curves(self) -> "xr.Dataset":
        """Cumulative regret and reward, and the intervals' coverage and width, for every run."""
        return dataset(self._variables()["curves"])

    @functools.cached_property
    def appendix(self) -> Appendix:
        """What the study adds, and the audit of the agents' samplers if it asks for one."""
        if not self.study.audit:
            return self.study.appendix(self)
        from thompsonlab.evaluation.comparison.checkpoints import audit_agents  # which loads ArviZ

        return self.study.appendix(self) + audit_agents(self)

    def summary(self) -> dict[str, Any]:
        study = self.study
        shape = {"study": study.name, "horizon": study.horizon, "runs": study.runs}
        agents = {name: self.figures(name) for name in self.agents}
        return {**shape, "agents": agents, "failures": dict(self.failures), **self.appendix.summary}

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
        return figures

    def table(self) -> pd.DataFrame:
        return pages.ranking(self)[
            ["agent", "regret", "± se", "worst tenth", "90% coverage", "µs a decision"]
        ]

    def finding(self) -> list[str]:
        return [*pages.finding(self), *self.appendix.finding]

    def warnings(self) -> list[str]:
        failed = [f"{name} failed, and is left out: {why}" for name, why in self.failures.items()]
        diagnosed = [
            f"{name} had {count:,} {event}."
            for name, agent in self.agents.items()
            for event, count in agent.played.diagnostics.items()
        ]
        return failed + diagnosed + pages.stand_in_warning(self)

    def report(self) -> Report:
        return Report(
            f"Agents compared on {self.study.name}",
            self.finding(),
            pages.sections(self),
            self.warnings(),
        )

    def _variables(self) -> dict[str, Variables]:
        plan, curves = self.study.plan(), [agent.played.curves for agent in self.agents.values()]
        labels = {
            "agent": np.array(list(self.agents), object),
            "run": np.arange(self.study.runs),
            "trials": plan.trials_at_points,
            "checkpoint": plan.trials_at_checkpoints,
            "level": np.array(LEVELS),
        }
        variables: dict[str, Any] = {}
        for name, dimensions in DIMENSIONS.items():
            if any(name in own for own in curves):
                missing = np.full([len(labels[each]) for each in dimensions], np.nan)
                values = np.stack([own.get(name, missing) for own in curves])
                variables[name] = ("agent", *dimensions), values
        return {"curves": variables | {name: ((name,), part) for name, part in labels.items()}}
