"""Counts by period and arm in bounded memory, on a clock of any unit.

Each new time opens a period. Once there are too many, two neighbours are merged: those that are
small, and whose traffic was split alike, since only a change of split confounds arms with time.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from thompsonlab.models.elementwise import only_if, ratio


class Periods(NamedTuple):
    """The periods in order of time. Those not in use, and always the last, begin at infinity.

    Attributes:
        first, last: (periods,) The times of each one's first and last visit.
        trials, totals: (periods, arms)
        conversions: (periods,) How many of the visits have paid.
    """

    first: Array
    last: Array
    trials: Array
    totals: Array
    conversions: Array

    @classmethod
    def none(cls, periods: int, arms: int) -> Self:
        """An empty table with room for this many periods."""
        never, table = jnp.full(periods + 1, jnp.inf), jnp.zeros((periods + 1, arms))
        return cls(never, never, table, table, table.sum(1))

    def place(self, times: Array) -> Array:
        """The last period that began by each of these times, or else the first."""
        return jnp.maximum((self.first <= times[..., None]).sum(-1) - 1, 0)

    def adding(self, place: Array, arm: Array, trials: Array, total: Array, paid: Array) -> Self:
        """With rows in periods that are open already."""
        return self._replace(
            trials=self.trials.at[place, arm].add(trials),
            totals=self.totals.at[place, arm].add(total),
            conversions=self.conversions.at[place].add(paid),
        )

    def visited(self, time: Array, *row: Array) -> Self:
        """With one row, as `adding` takes it, in a new period unless one spans its time."""
        place = self.place(time)
        last = jnp.where(self._goes_on(place, time, row[0]), time, self.last[place])
        new = (time < self.first[place]) | (time > last)

        def opened(table: Self) -> Self:
            first, last = table.first.at[-1].set(time), table.last.at[-1].set(time)
            order = jnp.argsort(first)
            return jax.tree.map(lambda part: part[order], table._replace(first=first, last=last))

        table = only_if(new, opened, self._replace(last=self.last.at[place].set(last)))
        table = table.adding(table.place(time), *row)
        return only_if(table.first[-1] < jnp.inf, type(self)._merged, table)

    def _goes_on(self, place: Array, time: Array, arm: Array) -> Array:
        """Whether a period is being reported arm by arm, each a moment after the last."""
        first, last, seen = self.first[place], self.last[place], self.trials[place] > 0
        pause = jnp.where(place > 0, first - self.last[place - 1], jnp.inf)
        piecemeal = jnp.isfinite(first) & ((seen.sum() == 1) | (last > first))
        return piecemeal & ~seen[arm] & (time > last) & (time - last < pause / 2)

    def _merged(self) -> Self:
        one, other = self.trials[:-1], self.trials[1:]
        sizes, both = one.sum(1, keepdims=True), (one + other).sum(1, keepdims=True)
        expected = (one + other) * ratio(sizes, both)
        unlike = ratio((one - expected) ** 2, expected * (1 - ratio(sizes, both))).mean(1)
        pair, places = jnp.argmin(both[:, 0] * (1 + unlike)), jnp.arange(len(self.first))
        into = places - (places > pair)
        blank = self.none(len(places) - 1, self.trials.shape[1])
        sums = (part.at[into].add(own) for part, own in zip(blank[2:], self[2:], strict=True))
        last = blank.last.at[into].min(jnp.where(places == pair, jnp.inf, self.last))
        return type(self)(blank.first.at[into].min(self.first), last, *sums)
