"""From a live agent's decisions, rewards and totals to the rows of the observation model."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from thompsonlab.data.features import Features
from thompsonlab.models.observation.periods import stamped_together
from thompsonlab.models.observation.returning import Visitors
from thompsonlab.models.observation.rows import (
    ARM,
    CLOSED,
    FAR_PAST,
    FEATURES,
    ID,
    OBSERVATIONS,
    OFFSET,
    OPENED,
    POSITION,
    RECORDED,
    SQUARES,
    TIME,
    TOTAL,
    VISIT,
    Journal,
    remembered,
)
from thompsonlab.samplers.mixed.state import MixedState
from thompsonlab.serving.decision import LoggedDecision
from thompsonlab.serving.inputs.clock import Clock
from thompsonlab.serving.inputs.features import ArmId
from thompsonlab.serving.inputs.records import Records

# A change holds a row's columns up to OFFSET; then the reward before and after it, of which NaN is
# none; the time of its report; whether it follows an expiry; and the raw features.
BEFORE, AFTER, HEARD, LATE, RAW = range(OFFSET, OFFSET + 5)
NAN = math.nan
ROWS_AT_ONCE, TOTALS_AT_ONCE = 2**14, 96  # of a long history: rows, and times that have totals


class Observer(NamedTuple):
    """A call only notes its changes. They become rows when the model is next fitted.

    Attributes:
        blocks: Each arm's place in the model. Retired arms keep theirs for a while.
        visitors: It is shared by all versions, as its calls may be repeated.
        fresh: How much has happened since the last fit, in trials. Infinity asks for a fit.
        now: The clock's time, or until that runs, the `order` of the latest decision.
    """

    model: MixedState
    blocks: dict[ArmId, int]
    visitors: Visitors
    changes: Journal
    fresh: float = 0.0
    now: float = 0.0

    def at(self, clock: Clock, context: Features) -> Self:
        """Once the clock has moved to this one."""
        if clock.now is None:
            return self
        observer, ledger = self, self.model.ledger
        if not ledger.timed:
            observer = self.flushed(context)
            observer = observer._replace(model=observer.model.at(clock.now, timed=True))
        elif clock.now < self.now or clock.keep(ledger.now) not in (None, 1):
            observer = self._replace(fresh=math.inf)
        return observer._replace(now=clock.now)

    def opened(self, entries: Sequence[LoggedDecision]) -> Self:
        """Once these decisions have been made."""
        changes, now, timed = [], self.now, self.model.ledger.timed
        for entry in entries:
            visit: int | None = 0
            if entry.user is not None:
                visit = self.visitors.arrive((entry.user, entry.position), entry.id, entry.repeat)
            if visit is not None and entry.arm in self.blocks:
                changes.append(self._change(entry, visit, NAN, NAN, now))
            now = now if timed else max(now, entry.order)
        fresh = self.fresh + len(changes) / 2
        return type(self)(*self[:3], self.changes.adding(changes), fresh, now)

    def closed(
        self, entries: Sequence[LoggedDecision], before: Sequence[float], after: Sequence[float]
    ) -> Self:
        """Once these decisions' rewards have changed so. NaN is no reward."""
        changes, fresh, (low, high) = [], self.fresh, self.model.posterior.usual.tolist()
        for entry, old, new in zip(entries, before, after, strict=True):
            visit: int | None = 0
            if entry.user is not None:
                visit = self.visitors.class_of(key := (entry.user, entry.position), entry.id)
                paid = visit is not None and (new > 0 or old > 0)
                if paid and not self.visitors.pays(key, entry.id):
                    old, new = 0 * old, 0 * new
            if visit is not None and entry.arm in self.blocks and (old == old or new == new):
                changes.append(self._change(entry, visit, old, new, self.now))
                fresh += 1 if low <= new <= high else math.inf
        return type(self)(*self[:3], self.changes.adding(changes), fresh, self.now)

    def flushed(self, context: Features) -> Self:
        """With its changes in the model's ledger."""
        model = self.model.at(self.now, self.model.ledger.timed)
        if not self.changes.size:
            return self._replace(model=model)
        changes = np.array(self.changes.entries)
        if model.values:  # a reward other than 0 is an order
            orders, rewards = changes.copy(), changes[:, [BEFORE, AFTER]]
            orders[:, [POSITION, VISIT]] = 1, 0
            orders[:, [BEFORE, AFTER]] = np.where(rewards == 0, NAN, rewards)
            orders = orders[(np.abs(rewards) > 0).any(1)]
            values, rows = self._changed(model.values, orders, context)
            rows[:, OPENED] = rows[:, CLOSED]  # each is a trial from the moment that it is known
            model = model._replace(values=values.adding(rows))
            changes[:, [BEFORE, AFTER]] = np.abs(np.sign(rewards))
        model, rows = self._changed(model, changes, context)
        return self._replace(model=model.adding(rows), changes=Journal([]))

    def _changed(
        self, model: MixedState, changes: np.ndarray, context: Features
    ) -> tuple[MixedState, np.ndarray]:
        """The model once it knows these changes' delays, and the rows that it is to add."""
        rewards = changes[:, [BEFORE, AFTER]]
        known = rewards == rewards
        model = model.with_origin(rewards[known])
        rows = self._rows(changes[:, RAW:], context)
        rows[:, :OFFSET], rows[:, OPENED] = changes[:, :OFFSET], ~known.any(1)
        rewards, sign = np.where(known, rewards, 0), np.array([-1.0, 1.0])
        rows[:, CLOSED] = rows[:, OBSERVATIONS] = known @ sign
        rows[:, TOTAL] = rewards @ sign
        rows[:, SQUARES] = (known * (rewards - (model.ledger.origin or 0)) ** 2) @ sign
        first = known[:, 1] & (~known[:, 0] | (changes[:, LATE] > 0))  # and so no correction
        paid, reports = first & (rewards[:, 1] != 0), model.ledger.reports
        dated = first & (rows[:, TIME] > FAR_PAST)
        times, half_life = rows[dated, TIME], model.ledger.structure.half_life
        counts = remembered(times, self.now, half_life) * np.array([paid, ~paid])[:, dated]
        reports = reports.adding(times, changes[dated, HEARD], *counts)._replace(
            late=reports.late or bool((paid & known[:, 0]).any()),
            heard=float(changes[paid, HEARD].max(initial=min(reports.heard, self.now))),
        )
        return model.reporting(reports), rows

    def after_a_call(self) -> Self:
        """An instant later, if there is no clock, so that each call's totals have their place."""
        timed = self.model.ledger.timed
        return self if timed else self._replace(now=math.nextafter(self.now + 1e-6, math.inf))

    def totals(self, records: Records, items: np.ndarray, context: Features) -> np.ndarray:
        """The rows of these records, whose arms have these features, but for their squares."""
        count, recent = len(records.arms), self.model.ledger.recent
        users = np.broadcast_to(records.contexts, (count, records.contexts.shape[1]))
        rows = self._rows(np.hstack([items[:, :-1], users]), context)
        rows[:, ID], rows[:, POSITION] = NAN, records.positions
        rows[:, ARM] = [self.blocks.get(arm, -1) for arm in records.arms]
        rows[:, TOTAL], rows[:, RECORDED] = records.rewards, records.trials
        rows[:, TIME] = np.where(records.times == records.times, records.times, self.now)
        if self.model.ledger.timed and (many := records.trials > 1).any():
            earlier = recent[recent[:, RECORDED] > 1][:, [TIME, ARM]].T
            rows[many, TIME] = stamped_together(rows[many, TIME], rows[many, ARM], *earlier)
        return rows

    def _rows(self, raw: np.ndarray, context: Features) -> np.ndarray:
        """Empty rows with these features, and the indicators of the user's missing numbers."""
        structure = self.model.ledger.structure
        rows = np.zeros((len(raw), self.model.ledger.recent.shape[1]))
        if structure.size > 1:
            split = structure.items - 1
            rows[:, FEATURES] = np.hstack([raw[:, :split], context.flagged(raw[:, split:])])
        return rows

    def _change(
        self, entry: LoggedDecision, visit: int, before: float, after: float, heard: float
    ) -> tuple[float, ...]:
        ledger, time = self.model.ledger, entry.time
        if not ledger.timed:
            time = entry.order
        elif time != time:
            time = entry.latest if entry.latest == entry.latest else FAR_PAST
        row = entry.id, self.blocks[entry.arm], time, len(entry.above) + 1, visit
        change = *row, before, after, heard, entry.expired
        if ledger.recent.shape[1] == FEATURES.start:
            return change
        return *change, *entry.item.tolist()[:-1], *entry.context.tolist()


def in_parts(rows: np.ndarray) -> list[np.ndarray]:
    """The places of the rows that say anything, by time, in parts that one fit can take."""
    order = np.flatnonzero((rows[:, ARM] >= 0) & rows[:, [RECORDED, TOTAL]].any(1))
    if len(order) <= TOTALS_AT_ONCE:
        return [order] if len(order) else []
    if len(order) > ROWS_AT_ONCE // 8:  # a history may be sorted, even by its rewards
        order = np.random.default_rng(0).permutation(order)
    order = order[np.argsort(rows[order, TIME], kind="stable")]
    totals = np.flatnonzero(rows[order, RECORDED] > 1)
    times = np.unique(rows[order[totals], TIME])[TOTALS_AT_ONCE::TOTALS_AT_ONCE]
    parts = np.split(order, rows[order, TIME].searchsorted(times))
    return [
        part[at : at + ROWS_AT_ONCE] for part in parts for at in range(0, len(part), ROWS_AT_ONCE)
    ]
