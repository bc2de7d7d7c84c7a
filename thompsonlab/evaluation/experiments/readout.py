"""The numbers of an experiment's analysis, from which its report is written."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.experiment import Experiment, Metric
from thompsonlab.evaluation.experiments import effects
from thompsonlab.evaluation.experiments.dispersion import dispersions, levels_and_effects
from thompsonlab.evaluation.experiments.effects import VAGUE_SD, Effects
from thompsonlab.evaluation.experiments.evidence import Evidence, lift_interval
from thompsonlab.evaluation.experiments.maturity import maturity
from thompsonlab.evaluation.experiments.stopping import NO_WINNER, Rule

DRAWS, HISTORY_POINTS = 20_000, 30
MAX_TRAFFIC_FACTOR = 50  # times the traffic so far, beyond which no end is foreseen


@dataclass(frozen=True, repr=False, eq=False)
class Readout:
    """An experiment and how it is to be judged. `Analysis` describes the attributes."""

    experiment: Experiment
    rule: Rule
    tolerances: Mapping[str, float]
    prior_sd: float | None
    planned: np.ndarray | None
    settings: Mapping[str, Any]

    @property
    def control(self) -> str:
        """The arm that lifts are measured against."""
        return self.experiment.arms[self.rule.control]

    @property
    def winner(self) -> str | None:
        """The arm that has won, if one has."""
        index = int(self._verdict[0])
        return None if index == NO_WINNER else self.experiment.arms[index]

    @property
    def stop(self) -> bool:
        """Whether an arm has won, or none can beat the control by the margin."""
        return bool(self._verdict[1])

    @functools.cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each arm: its counts, mean, lift with its interval, and tomorrow's share."""
        visitors, totals = self.experiment.visitors, self.experiment.metric.totals
        rng = np.random.default_rng(self.settings["seed"])
        draws = self._effects(self.prior_sd or VAGUE_SD).draws(rng, DRAWS)
        safe = np.where(self._guardrail_masks[0], draws, -np.inf)
        lift, low, high = self.lifts(self.experiment.metric)
        columns = {"visitors": visitors.sum(0).astype(int), "total": totals.sum(0)}
        columns |= {"mean": self._means, "lift": lift, "low": low, "high": high}
        if self.prior_sd is not None:
            columns["shrunk_lift"] = np.expm1(draws.mean(0) - draws[:, self.rule.control].mean())
        columns["probability_best"] = effects.probability_best(draws)
        columns["share"] = effects.shares(self.settings["method"], safe, self.settings["floor"])
        return pd.DataFrame(columns, pd.Index(self.experiment.arms, name="arm"))

    @functools.cached_property
    def guardrails(self) -> dict[str, pd.DataFrame]:
        """For each guardrail, the arms' lifts, intervals and statuses: safe, harmed or open."""
        found = {}
        for metric in self.experiment.guardrails:
            (lift, low, high), limit = self.lifts(metric), self.tolerances[metric.name]
            safe, harmed = (
                (low > limit, high < limit) if limit <= 0 else (high < limit, low > limit)
            )
            safe[self.rule.control] = True
            status = np.where(safe, "safe", np.where(harmed, "harmed", "open"))
            columns = {"lift": lift, "low": low, "high": high, "status": status}
            found[metric.name] = pd.DataFrame(columns, self.experiment.arms)
        return found

    @functools.cached_property
    def mean_delay(self) -> float | None:
        """The mean time from a visit to its conversion, if the table has both times."""
        return maturity(self.experiment)[1]

    @functools.cached_property
    def visitors_left(self) -> float | None:
        """Visitors until a verdict, if the estimates and the split hold. None if it is far off."""
        if self.stop:
            return 0.0
        experiment, effect = self.experiment, np.exp(self._effects(self.prior_sd or 0.15).mean)
        means = self._means[self.rule.control] * effect / effect[self.rule.control]
        for more in experiment.visitors.sum() * np.geomspace(0.02, MAX_TRAFFIC_FACTOR, 60):
            coming = more * self.arms["share"].to_numpy()[None]
            visitors = np.vstack([experiment.visitors, coming])
            totals = np.vstack([experiment.metric.totals, coming * means])
            if self._apply_rule(visitors, totals, self._guardrail_masks[0])[1]:
                return float(more)
        return None

    @property
    def days_left(self) -> float | None:
        """Days until a verdict at the last week's traffic, if the periods are dates."""
        times, visitors = self.experiment.times, self.experiment.visitors.sum(1)
        if self.visitors_left is None or not self.experiment.dated or len(times) < 2:
            return None
        recent = min(times.searchsorted(times[-1] - 7), len(times) - 2)
        return self.visitors_left * (times[-1] - times[recent]) / max(visitors[recent:-1].sum(), 1)

    def lifts(self, metric: Metric, periods: int | None = None) -> np.ndarray:
        """(3, arms) Each arm's lift over the control and its interval, after `periods`."""
        metric = Metric(metric.name, *(None if p is None else p[:periods] for p in metric[1:]))  # type: ignore[arg-type]
        visitors, control = self.experiment.visitors[:periods], [self.rule.control]
        dispersion = dispersions(metric, visitors)
        alpha = self.rule.alpha_per_comparison(visitors.shape[1])
        each, baseline = (
            (visitors, metric.totals),
            (visitors[:, control], metric.totals[:, control]),
        )
        lifts = lift_interval(each, baseline, (dispersion, dispersion[control]), alpha)
        lifts[:, control] = 0
        return lifts

    def history(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of up to 30 periods, and the lifts after each: (periods, 3, arms)."""
        count = len(self.experiment.times)
        evenly = np.linspace(0, count - 1, min(count, HISTORY_POINTS))
        periods = np.unique(evenly.round().astype(int))
        return periods, np.array([self.lifts(self.experiment.metric, end + 1) for end in periods])

    @functools.cached_property
    def _dispersions(self) -> np.ndarray:
        return dispersions(self.experiment.metric, self.experiment.visitors)

    @functools.cached_property
    def _guardrail_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """The arms not shown to harm any guardrail, and those shown to keep them all."""
        statuses = [table["status"].to_numpy(str) for table in self.guardrails.values()]
        table = np.reshape(statuses, (-1, len(self.experiment.arms))).astype(str)
        return (table != "harmed").all(0), (table == "safe").all(0)

    @functools.cached_property
    def _verdict(self) -> tuple[np.ndarray, np.ndarray]:
        visitors, totals = self.experiment.visitors, self.experiment.metric.totals
        return self._apply_rule(visitors, totals, self._guardrail_masks[1])

    @functools.cached_property
    def _means(self) -> np.ndarray:
        """Each arm's mean had it been shown to all the traffic, counting conversions to come."""
        visitors, totals = self.experiment.visitors, self.experiment.metric.totals
        levels, effect = levels_and_effects(visitors, totals)
        matured = maturity(self.experiment)[0]
        return effect * (levels @ visitors.sum(1)) / max(matured @ visitors.sum(1), 1e-300)

    def _apply_rule(
        self, visitors: np.ndarray, totals: np.ndarray, proven: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        equal, beyond = (Evidence.of_pairs(visitors, totals, r) for r in (1, 1 + self.rule.margin))
        return self.rule.verdict(equal, beyond, self._dispersions, self._guardrail_masks[0], proven)

    def _effects(self, sd: float) -> Effects:
        experiment, dispersion = self.experiment, self._dispersions.mean() or 1.0
        return Effects.fitted(experiment.visitors, experiment.metric.totals, dispersion, sd)
