"""A log of decisions: which arm was shown, how likely that was, and what it paid."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from thompsonlab.data.features import Features
from thompsonlab.data.labelled import standardized


@dataclass(frozen=True, eq=False)
class LogReading:
    """What the reader made of a table.

    Attributes:
        roles: Every column's role, in words, such as "the arm", "checked" or "ignored".
        repeats: The number of repeat visits that were merged into their users' first.
        kept: (rows,) Which rows became events, if any were left out.
        recent: The number that were left out as too recent to have paid.
        unsettled: Whether too many were that recent to leave them out.
        pruned: The number of users whose first visit, and so whose propensity, is not in the log.
        guests: The rows with no user, and how many times the variance grows if they return.
        direction: Whether "higher" or "lower" is better, if that was said.
    """

    roles: Mapping[str, str] = field(default_factory=dict)
    repeats: int = 0
    kept: np.ndarray | None = None
    unsettled: bool = False
    pruned: int = 0
    guests: tuple[int, float] = 0, 1.0
    direction: str | None = None
    recent: int = 0


@dataclass(frozen=True, eq=False)
class Events:
    """A checked log, in the order of its rows.

    Attributes:
        arms: The arms' ids, as text.
        played, rewards, propensities: (events,) The arm's index, its reward and its probability.
        users: (events, any) The user's features as logged, with NaN for those missing.
        pipeline: The encoder that made `users` from the columns.
        items: (arms, any) The arms' features, with a last column of ones. (events, arms, any) if
            decisions had features of their own.
        offers: (sets, arms) Each set of eligible arms that occurs.
        offered: (events,) Which of those sets the event had.
        order: (events,) The rows from the earliest to the latest.
        picks: For each column that names a policy's choices, the index of each row's arm.
        columns: The columns that were used, by their role.
        values: What each category pays, if the rewards are categories.
        outcome: The kind of reward, if it was stated.
        units: (events,) Each event's user, numbered from 0, if any user has several.
        segments: For each column that the split is checked by, each event's segment.
        reading: What else was made of the table.
        positions: (events,) Each one's place in its list, if the log has several.
        whole: The log in all its positions, if these events are its first position's alone.
    """

    arms: tuple[str, ...]
    played: np.ndarray
    rewards: np.ndarray
    propensities: np.ndarray
    users: np.ndarray
    pipeline: Features
    items: np.ndarray
    offers: np.ndarray
    offered: np.ndarray
    order: np.ndarray
    picks: Mapping[str, np.ndarray]
    columns: Mapping[str, str | list[str] | None]
    values: tuple[float, ...] = ()
    outcome: str | None = None
    units: np.ndarray | None = None
    segments: Mapping[str, np.ndarray] = field(default_factory=dict)
    reading: LogReading = field(default_factory=LogReading)
    positions: np.ndarray | None = None
    whole: "Events | None" = None

    @functools.cached_property
    def context(self) -> np.ndarray:
        """(events, any) The user's features, filled in and standardised, and a column of ones."""
        size = self.users.shape[1] + len(self.pipeline.flags)
        context = np.ones((len(self.users), size + 1))
        for rows in np.array_split(np.arange(len(context)), 1 + len(context) // 100_000):
            context[rows, :-1] = self.pipeline.complete(self.users[rows])
        for column in context.T[:-1]:
            column[:] = standardized(column)
        return context

    @functools.cached_property
    def binary(self) -> bool:
        """Whether every reward is 0 or 1."""
        return bool(np.isin(self.rewards, (0, 1)).all())

    @functools.cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the most that an event can pay if that is known, or else that one did."""
        if self.values:
            return min(self.values), max(self.values)
        if self.binary or self.outcome == "unit":
            return 0.0, 1.0
        return float(self.rewards.min()), float(self.rewards.max())

    @property
    def bounded(self) -> bool:
        """Whether the limits are known. Rewards that are all 0 could be of any kind."""
        clicks = self.outcome is None and self.binary and bool(self.rewards.any())
        return clicks or bool(self.values) or self.outcome in ("binary", "unit")

    @functools.cached_property
    def unit_sizes(self) -> np.ndarray:
        """(units,) The number of events of each."""
        return self.by_unit(np.ones(len(self.rewards)))

    def by_unit(self, terms: np.ndarray) -> np.ndarray:
        """Each independent unit's sum of its events' terms. A unit is a user, or else an event."""
        return terms if self.units is None else np.bincount(self.units, terms)

    def take(self, kept: np.ndarray) -> "Events":
        """The events that a mask marks."""
        names = "played", "rewards", "propensities", "users", "offered"
        rows = np.ones(len(kept), bool) if self.reading.kept is None else self.reading.kept.copy()
        rows[rows.copy()] = kept
        units = None if self.units is None else pd.factorize(self.units[kept])[0]
        return replace(
            self,
            **{name: getattr(self, name)[kept] for name in names},
            items=self.items[kept] if self.items.ndim == 3 else self.items,
            order=(np.cumsum(kept) - 1)[self.order[kept[self.order]]],
            picks={name: picked[kept] for name, picked in self.picks.items()},
            units=None if units is None or units.max() + 1 == len(units) else units,
            segments={name: codes[kept] for name, codes in self.segments.items()},
            reading=replace(self.reading, kept=rows),
            positions=None if self.positions is None else self.positions[kept],
        )

    def first_position(self) -> "Events":
        """The events at the top of their lists."""
        assert self.positions is not None
        return replace(self.take(self.positions == self.positions.min()), whole=self)
