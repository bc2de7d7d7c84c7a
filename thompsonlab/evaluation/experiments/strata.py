"""Which strata of an experiment are compared, and with what exposure and spread."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from thompsonlab.data.experiments.experiment import Experiment, Metric
from thompsonlab.evaluation.experiments import dispersion
from thompsonlab.evaluation.experiments.comparison import Differences, Ratios
from thompsonlab.evaluation.experiments.maturity import Maturity, maturity


@dataclass(frozen=True, eq=False)
class Strata:
    """The part of an experiment that is judged.

    Attributes:
        changes: The times at which the split changed.
        absolute: Whether the metric is compared by differences. If None, when it is signed.
    """

    experiment: Experiment
    changes: np.ndarray
    control: int
    absolute: bool | None

    def take(self, kept: np.ndarray) -> "Strata":
        """Those that this mask marks."""
        return replace(self, experiment=self.experiment.take(kept))

    def until(self, time: float) -> "Strata":
        """Those up to the period that starts at this time."""
        return self.take(self.experiment.times <= time)

    @functools.cached_property
    def maturity(self) -> Maturity | None:
        """The fitted delays, if the table has the times of conversions."""
        delays = self.experiment.delays
        return delays and maturity(delays, self.experiment.visitors)

    @functools.cached_property
    def primary(self) -> Ratios:
        """The comparison that decides. A young visit counts as the part that has matured."""
        metric = self.experiment.metric
        absolute = metric.signed if self.absolute is None else self.absolute
        return self._compare(metric, absolute, self.maturity)

    @functools.cached_property
    def guardrails(self) -> dict[str, Ratios]:
        """Each guardrail's comparison."""
        return {each.name: self._compare(each, each.signed) for each in self.experiment.guardrails}

    def part(self, kept: np.ndarray) -> Ratios:
        """The comparison in some strata, with the whole's delays and spreads."""
        whole = self.primary
        if not self.experiment.running:
            return replace(whole, visitors=whole.visitors[kept], totals=whole.totals[kept])
        # The spread of running totals changes as their visitors age.
        own, metric = self.take(kept).primary, self.experiment.metric
        return (
            replace(own, spreads=whole.spreads) if metric.squares is None or metric.assumed else own
        )

    def _compare(self, metric: Metric, absolute: bool, late: Maturity | None = None) -> Ratios:
        experiment = self.experiment
        each = visitors = experiment.visitors
        totals = metric.totals
        if experiment.running:
            # An increase may come from earlier visitors, so periods with one split are pooled.
            segment = np.unique(experiment.segments, return_inverse=True)[1]
            era = self.changes.searchsorted(experiment.times, "right")
            block = np.unique(segment * (1 + len(self.changes)) + era, return_inverse=True)[1]
            visitors, totals = (_added(block, part) for part in (visitors, totals))
            visitors = visitors.clip(0)
            shares = visitors / np.maximum(visitors.sum(1, keepdims=True), 1e-300)
            each = shares[block] * each.sum(1, keepdims=True).clip(0)
        if absolute:
            spreads = dispersion.variances(metric, each)
        else:
            spreads = dispersion.dispersions(metric, each)
            if metric.assumed:
                spreads = spreads * dispersion.excess(metric, each, spreads, experiment.segments)
        if late is not None:
            means = np.abs(totals.sum(0)) / np.maximum(visitors.sum(0), 1e-300)
            timed = experiment.delays.conversions.sum(0)  # type: ignore[union-attr]
            order = means * experiment.counts.sum(0) / np.maximum(timed, 1)
            spreads = spreads + late.errors * order * (means if absolute else 1)
            spreads = spreads / np.maximum(late.arrived, 1e-9) if absolute else spreads
            visitors = visitors * late.shares
        return (Differences if absolute else Ratios)(visitors, totals, spreads, self.control)


def _added(groups: np.ndarray, sums: np.ndarray) -> np.ndarray:
    found = np.zeros((groups.max(initial=0) + 1, sums.shape[1]))
    np.add.at(found, groups, sums)
    return found
