"""An experiment, added up by stratum and arm. A stratum is one period of one segment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

Unit = Literal["visit", "user", "period", "running"]


class Metric(NamedTuple):
    """A metric's sums, each (strata, arms).

    Attributes:
        totals, squares, orders: Of the values, and if known of their squares and of the orders.
        assumed: The squares take it that a visitor counts once or not at all.
        signed: It is so often negative that arms are compared by differences, and not by ratios.
    """

    name: str
    totals: np.ndarray
    squares: np.ndarray | None
    orders: np.ndarray | None = None
    assumed: bool = False
    signed: bool = False

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Metric":
        """The metric with this function applied to each of its sums."""
        squares, orders = (None if p is None else change(p) for p in (self.squares, self.orders))
        return self._replace(totals=change(self.totals), squares=squares, orders=orders)


class ConversionDelays(NamedTuple):
    """(strata, arms) The visits' mean age, their timed conversions, and those ones' total delay."""

    ages: np.ndarray
    conversions: np.ndarray
    totals: np.ndarray


class Reading(NamedTuple):
    """How a table was read.

    Attributes:
        unit: What a row is: a visit, one of a user's visits, a period's totals or running totals.
        sentence: The same in words, with what became of each column.
        columns: Each column's role, or "checked" or "ignored".
        notes, faults: What a reader should know, and what forbids a verdict.
    """

    unit: Unit
    sentence: str
    columns: Mapping[str, str]
    notes: Sequence[str] = ()
    faults: Sequence[str] = ()


class Alternative(NamedTuple):
    """Another reading that the table allows, and a sentence that names the flag to settle it.

    `essential` if not even the counts can be reported until it is settled.
    """

    experiment: "Experiment"
    question: str
    essential: bool = False


@dataclass(frozen=True, eq=False)
class Experiment:
    """A checked table. Running totals are held as their increases.

    Attributes:
        arms: Their names, sorted.
        times: (strata,) Each period's start, in order: in days since 1970 if `dated`.
        segments: (strata,) Each segment's name, which is empty if there are none.
        counts, observed: (strata, arms) The visitors, and the metric's totals, as counted.
        visitors: The same as `counts`, or their effective number if propensities weigh them.
        metric, guardrails: The metric that decides, and those that must not be harmed.
        weights: (2, arms) Sums of inverse propensities and of their squares, if those were logged.
        delays: If the times of conversions were logged.
        columns: The columns that were used, by their role.
        alternatives: Other readings, under which a verdict must hold too.
        measure: The metric's name, if a column of the table stacks several.
    """

    arms: Sequence[str]
    times: np.ndarray
    dated: bool
    segments: np.ndarray
    counts: np.ndarray
    observed: np.ndarray
    visitors: np.ndarray
    metric: Metric
    guardrails: Sequence[Metric]
    weights: np.ndarray | None
    delays: ConversionDelays | None
    columns: Mapping[str, str | None]
    reading: Reading
    alternatives: Sequence[Alternative] = ()
    measure: str = ""

    @property
    def running(self) -> bool:
        """Whether the table held running totals, whose increase may come from earlier visitors."""
        return self.reading.unit == "running"

    def noting(self, note: str) -> "Experiment":
        """With one more thing that a reader should know."""
        return replace(self, reading=self.reading._replace(notes=[*self.reading.notes, note]))

    def allowing(self, other: Alternative) -> "Experiment":
        """With one more reading."""
        return replace(self, alternatives=[*self.alternatives, other])

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Experiment":
        """The experiment with this function applied to each of its counts and totals."""
        return replace(
            self,
            counts=change(self.counts),
            observed=change(self.observed),
            visitors=change(self.visitors),
            metric=self.metric.mapped(change),
            guardrails=[metric.mapped(change) for metric in self.guardrails],
        )

    def take(self, kept: np.ndarray) -> "Experiment":
        """The strata that this mask marks."""
        if kept.all():
            return self
        delays = self.delays and ConversionDelays(*(part[kept] for part in self.delays))
        taken = self.mapped(lambda part: part[kept])
        return replace(taken, times=self.times[kept], segments=self.segments[kept], delays=delays)

    def by_period(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The periods' starts, and (periods, arms) these sums over each period's segments."""
        times, starts = np.unique(self.times, return_index=True)
        return times, np.add.reduceat(sums, starts)

    def when(self, time: float) -> str:
        """A period's start, for a sentence."""
        if not self.dated:
            return f"{self.columns['time'] or 'row'} {time:g}"
        return f"{pd.Timestamp(time, unit='D').round('s'):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
