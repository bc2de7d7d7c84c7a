"""The numbers of an experiment's analysis, from which its report is written."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd

from thompsonlab.evaluation.experiments import effects
from thompsonlab.evaluation.experiments.boundaries import TYPICAL_LIFT
from thompsonlab.evaluation.experiments.comparison import Differences, Ratios
from thompsonlab.evaluation.experiments.effects import VAGUE_SD
from thompsonlab.evaluation.experiments.evidence import Evidence
from thompsonlab.evaluation.experiments.verdict import ExperimentVerdict, allowed_changes

DRAWS, HISTORY_POINTS = 20_000, 30
MAX_TRAFFIC_FACTOR = 50  # times the traffic so far, beyond which no end is foreseen


class Readout(ExperimentVerdict):
    """A verdict with its estimates, tomorrow's split and the time that is left."""

    @property
    def absolute(self) -> bool:
        """Whether the arms are compared by their differences, in the metric's own units."""
        return isinstance(self._strata.primary, Differences)

    @functools.cached_property
    def arms(self) -> pd.DataFrame:
        """A row for each arm: its counts, mean, lift with its interval, and tomorrow's share."""
        experiment, compared = self.experiment, self._strata.primary
        rng = np.random.default_rng(self.settings["seed"])
        draws = compared.posterior(self.prior_sd or VAGUE_SD).draws(rng, DRAWS)
        visitors = experiment.counts.sum(0).round().astype(int)
        columns = {"visitors": visitors, "total": experiment.observed.sum(0)}
        columns["mean"] = np.where(visitors > 0, compared.means(), np.nan)
        with np.errstate(all="ignore"):
            lifts = np.where(self._effects == 0, 0, self._effects / compared.base)
        columns |= dict(zip(("lift", "low", "high"), lifts, strict=True))
        if self.absolute:
            names = "difference", "difference_low", "difference_high"
            columns |= dict(zip(names, self._effects, strict=True))
        if self.prior_sd is not None:
            columns["shrunk_lift"] = np.expm1(draws.mean(0) - draws[:, self.rule.control].mean())
        columns["probability_best"] = effects.probability_best(self.rule.sign * draws)
        safe = np.where(self._guardrail_masks[0], self.rule.sign * draws, -np.inf)
        # Suspect data steers no traffic.
        method: effects.Method = "even" if self.withheld else self.settings["method"]
        shares = effects.shares(method, safe, self.settings["floor"])
        columns["share"] = self.planned if self.withheld and self.planned is not None else shares
        return pd.DataFrame(columns, pd.Index(experiment.arms, name="arm"))

    @functools.cached_property
    def mean_delay(self) -> float | None:
        """The mean time from a visit to its conversion, if the table has both times."""
        late, delays = self._strata.maturity, self._strata.experiment.delays
        if late is None or delays is None or not late.means.any():
            return None
        return float(np.average(late.means, weights=delays.conversions.sum(0)))

    @functools.cached_property
    def visitors_left(self) -> float | None:
        """Visitors until the planned end, or a verdict if the estimates hold. None if far off."""
        compared, rule, seen = self._strata.primary, self.rule, self.experiment.counts.sum()
        if self.stop or self.withheld:
            return 0.0 if self.stop else None
        if rule.planned_visitors is not None:
            return float(rule.planned_visitors - seen)
        more = seen * np.geomspace(0.02, MAX_TRAFFIC_FACTOR, 60)
        equal, beyond = (self._foreseen(compared, x, more) for x in (0.0, rule.sign * rule.margin))
        masks = self._foreseen_guardrails(more)
        ended = rule.verdict(equal, beyond, compared.spreads, self._boundary(), *masks)[1]
        return float(more[ended.argmax()]) if ended.any() else None

    def _foreseen(self, compared: Ratios, lift: float, more: np.ndarray) -> Evidence:
        """(more, arms, arms) The evidence at this lift after so many more visitors."""
        sd = self.prior_sd if compared is self._strata.primary else None
        means = compared.means_at(compared.posterior(sd or TYPICAL_LIFT).mean)
        shares = self.arms["share"].to_numpy()[None]
        visitor = replace(compared, visitors=shares, totals=shares * means)
        now, each = (np.array(c.pairs(lift))[:, None] for c in (compared, visitor))
        return Evidence(*(now + more[:, None, None] * each))

    def _foreseen_guardrails(self, more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(more, arms) The arms not shown by then to harm a guardrail, and those shown not to."""
        control = self.rule.control
        allowed = np.tile(self._guardrail_masks[0], (len(more), 1))
        proven = allowed.copy()
        for limit, each in zip(
            self.tolerances.values(), self._strata.guardrails.values(), strict=True
        ):
            for side, change in zip((1, -1), allowed_changes(limit), strict=True):
                if np.isfinite(change):
                    spreads = each.spreads[:, None], each.spreads
                    ratio = self._foreseen(each, change, more).boundary_ratio(
                        *spreads, self._boundary()
                    )
                    inside = side * ratio[..., control]
                    allowed, proven = allowed & (inside > -1), proven & (inside >= 1)
        allowed[:, control] = proven[:, control] = True
        return allowed, proven

    @property
    def days_left(self) -> float | None:
        """Days until a verdict at the last week's traffic, if the periods are dates."""
        times, visitors = self.experiment.by_period(self.experiment.counts.sum(1))
        if self.visitors_left is None or not self.experiment.dated or len(times) < 2:
            return None
        recent = min(times.searchsorted(times[-1] - 7), len(times) - 2)
        # The first of running totals may hold many days, and the last of other rows half of one.
        came = visitors[recent + 1 :] if self.experiment.running else visitors[recent:-1]
        return self.visitors_left * (times[-1] - times[recent]) / max(came.sum(), 1)

    def history(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts of up to 30 periods, and the effects after each: (periods, 3, arms)."""
        return self._history

    @functools.cached_property
    def _history(self) -> tuple[np.ndarray, np.ndarray]:
        times = np.unique(self._strata.experiment.times)
        evenly = np.linspace(0, len(times) - 1, min(len(times), HISTORY_POINTS))
        times = times[np.unique(evenly.round().astype(int))]
        found = [self._strata.until(t).primary.intervals(self._boundary(t)) for t in times[:-1]]
        return times, np.array([*found, self._effects])
