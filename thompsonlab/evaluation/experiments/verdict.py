"""An experiment's verdict: the rule applied to what may be compared, and then the checks."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.data.experiments.experiment import Alternative, Experiment
from thompsonlab.evaluation.experiments import checks
from thompsonlab.evaluation.experiments.boundaries import Boundary, even_looks, planned_boundary
from thompsonlab.evaluation.experiments.checks import Findings
from thompsonlab.evaluation.experiments.splits import Split, check_split, periods_named
from thompsonlab.evaluation.experiments.stopping import NO_WINNER, Rule
from thompsonlab.evaluation.experiments.strata import Strata

BOTH_WAYS = 0.05  # the limit of a guardrail that was given none


def allowed_changes(limit: float | None) -> tuple[float, float]:
    """The least and the most by which a guardrail may change."""
    if limit is None:
        return -BOTH_WAYS, BOTH_WAYS
    return (limit, np.inf) if limit <= 0 else (-np.inf, limit)


@dataclass(frozen=True, repr=False, eq=False)
class ExperimentVerdict:
    """An experiment and how it is to be judged. `Analysis` describes the attributes."""

    experiment: Experiment
    rule: Rule
    tolerances: Mapping[str, float | None]
    prior_sd: float | None
    planned: np.ndarray | None
    settings: Mapping[str, Any]

    @property
    def control(self) -> str:
        """The arm that lifts are measured against."""
        return self.experiment.arms[self.rule.control]

    @property
    def winner(self) -> str | None:
        """The arm that has won, if one has and no check failed."""
        index = self._outcome[0]
        return None if index == NO_WINNER or self.withheld else self.experiment.arms[index]

    @property
    def stop(self) -> bool:
        """Whether an arm has won, none can beat the control by the margin, or the end has come."""
        return self._outcome[1] and not self.withheld

    @property
    def withheld(self) -> list[str]:
        """Why there can be no verdict. It is empty unless a check failed."""
        return list(self._findings.faults)

    @functools.cached_property
    def guardrails(self) -> dict[str, pd.DataFrame]:
        """For each guardrail, the arms' lifts, intervals and statuses: safe, harmed or open."""
        found = {}
        for (name, limit), each in zip(
            self.tolerances.items(), self._strata.guardrails.values(), strict=True
        ):
            with np.errstate(all="ignore"):
                lift, low, high = each.intervals(self._boundary()) / each.base
            floor, ceiling = allowed_changes(limit)
            safe = ((low > floor) | np.isinf(floor)) & ((high < ceiling) | np.isinf(ceiling))
            safe[self.rule.control] = True
            harmed = (high < floor) | (low > ceiling)
            status = np.where(safe, "safe", np.where(harmed, "harmed", "open"))
            columns = {"lift": lift, "low": low, "high": high, "status": status}
            found[name] = pd.DataFrame(columns, self.experiment.arms)
        return found

    @functools.cached_property
    def _unsettled(self) -> list[Alternative]:
        """The table's other readings that give another verdict."""
        others = self.experiment.alternatives
        return [
            o for o in others if replace(self, experiment=o.experiment)._outcome != self._outcome
        ]

    @functools.cached_property
    def _split(self) -> Split:
        return check_split(self.experiment, self.planned)

    @functools.cached_property
    def _end(self) -> float:
        """The start of the period in which the planned end came, or else infinity."""
        times, sizes = self.experiment.by_period(self.experiment.counts.sum(1))
        reached = sizes.cumsum() >= (self.rule.planned_visitors or np.inf)
        return times[reached.argmax()] if reached.any() else np.inf

    @functools.cached_property
    def _strata(self) -> Strata:
        times, split = self.experiment.times, self._split
        strata = Strata(
            self.experiment, split.changes, self.rule.control, self.settings["absolute"]
        )
        kept = (times <= self._end) & ~np.isin(times, split.dropped)
        return strata.take(kept if kept.any() else times <= self._end)

    @functools.cached_property
    def _guardrail_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """The arms not shown to harm any guardrail, and those shown to keep them all."""
        statuses = [table["status"].to_numpy(str) for table in self.guardrails.values()]
        table = np.reshape(statuses, (-1, len(self.experiment.arms))).astype(str)
        return (table != "harmed").all(0), (table == "safe").all(0)

    @functools.cached_property
    def _outcome(self) -> tuple[int, bool]:
        """The winner's index and whether to stop, before any check."""
        return self._apply_rule(self._strata)

    @functools.cached_property
    def _effects(self) -> np.ndarray:
        """(3, arms) Each arm's lift or difference, and its interval."""
        return self._strata.primary.intervals(self._boundary())

    @functools.cached_property
    def _leader(self) -> int:
        """The variant that has won, or else the allowed one that does best by its estimate."""
        if self._outcome[0] not in (NO_WINNER, self.rule.control):
            return self._outcome[0]
        numerator, denominator = self._strata.primary.fraction()
        gains = self.rule.sign * numerator / np.maximum(denominator, 1e-300)
        known = self.experiment.counts.sum(0) >= checks.FEWEST_VISITORS
        variants = [arm for arm in range(len(gains)) if arm != self.rule.control]
        return max(variants, key=lambda a: (self._guardrail_masks[0][a], known[a], gains[a]))

    @functools.cached_property
    def _findings(self) -> Findings:
        experiment, strata, split = self.experiment, self._strata, self._split
        found = [
            Findings(split.faults, split.notes),
            Findings(tuple(experiment.reading.faults), tuple(experiment.reading.notes)),
            Findings(tuple(other.question for other in self._unsettled)),
            checks.dominant_total(experiment),
            checks.changing_lift(strata, self._leader),
            checks.opposite_segments(strata, self._leader),
        ]
        if self.settings["direction"] is None:
            found.append(checks.unstated_direction(experiment))
        if self._outcome[1] and not split.faults:
            found += self._checks_of_an_ending()
        return Findings(*(sum(sentences, ()) for sentences in zip(*found, strict=True)))

    def _checks_of_an_ending(self) -> list[Findings]:
        """Checks that matter only once the rule says to stop."""
        strata, split, found = self._strata, self._split, []
        kept = ~np.isin(strata.experiment.times, split.doubted)
        if not kept.all() and not (
            kept.any() and self._apply_rule(strata.take(kept)) == self._outcome
        ):
            fault = (
                f"The verdict rests on {periods_named(self.experiment, split.doubted)}, when the "
                "split moved, perhaps partway through. Give finer periods, or wait for more."
            )
            found.append(Findings((fault,)))
        if self._outcome[0] == NO_WINNER or not self._guardrail_masks[0][self._leader]:
            return found
        _, low, high = self._effects[:, self._leader] / max(strata.primary.base, 1e-300)
        pair = self._leader, self.rule.control
        pair = pair if low > 0 else (pair[1], pair[0])  # the higher mean first
        lead = max(low, -high, 0)
        return [
            *found,
            checks.missing_visitors(self.experiment, split.surplus, *pair, lead),
            checks.late_conversions(strata, *pair, lead),
            checks.quicker_conversions(strata, *pair),
            checks.older_visitors(strata, *pair),
        ]

    def _boundary(self, until: float = np.inf) -> Boundary:
        """A planned end takes a look after each period, or each day; with no times, very many."""
        experiment, planned = self.experiment, self.rule.planned_visitors
        alpha = self.rule.alpha_per_comparison(len(experiment.arms))
        if planned is None:
            return Boundary(alpha)
        kept = experiment.times <= min(until, self._end)
        times, sizes = experiment.times[kept], experiment.counts.sum(1)[kept].cumsum()
        if not experiment.columns["time"]:
            return planned_boundary(even_looks(sizes[-1] / planned), alpha)
        last = np.diff(np.floor(times + 1e-9) if experiment.dated else times, append=np.inf) > 0
        return planned_boundary(sizes[last] / planned, alpha)

    def _apply_rule(self, strata: Strata) -> tuple[int, bool]:
        compared, rule = strata.primary, self.rule
        equal, beyond = compared.pairs(0.0), compared.pairs(rule.sign * rule.margin)
        winner, stop = rule.verdict(
            equal, beyond, compared.spreads, self._boundary(), *self._guardrail_masks
        )
        return int(winner), bool(stop or self._end < np.inf)
