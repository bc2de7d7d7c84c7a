"""The user's clock, and how much is forgotten as it runs."""

import datetime
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError, require_positive

TICKS = 8  # in a half-life; at each, the state is made again from what is left of the data

LONGEST_GAP = 50  # half-lives; a longer one is more likely a time in the wrong unit
MILLISECONDS = 1e11  # a larger time may be in milliseconds since 1970


class Clock(NamedTuple):
    """The latest time given. It never looks at the computer's own.

    Attributes:
        half_life: After this long, half of the trials are forgotten. None forgets nothing.
        dates: Times are dates, held as seconds since 1970. None until one is given.
        now: The latest time, or None before any.
        first: The first time given.
        jump: The times before and after a long step, while that may yet prove a mistake. It does
            once times go on from the former, and the clock is then set back.
    """

    half_life: float | None
    dates: bool | None
    now: float | None = None
    first: float | None = None
    jump: Sequence[float] | None = None

    @classmethod
    def start(cls, half_life: Any) -> Self:
        """With a half-life that is a number, a timedelta or None."""
        if half_life is None:
            return cls(None, None)
        dates = isinstance(half_life, datetime.timedelta | np.timedelta64)
        if not (dates or isinstance(half_life, int | float | np.number)):
            raise InputError(f"half_life is {half_life!r}; give a number or a timedelta.")
        length = pd.Timedelta(half_life).total_seconds() if dates else float(half_life)
        require_positive("half_life", length)
        return cls(length, dates)

    def read(self, time: Any, any_gap: bool = False) -> tuple[float, Self]:
        """The time as a number, NaN for None, and the clock moved on to it if it is later."""
        if time is None:
            if self.half_life is not None:
                raise InputError("An agent with a half_life forgets on your clock; pass time.")
            return math.nan, self
        dated = isinstance(time, datetime.date | np.datetime64)
        if not (dated or isinstance(time, int | float | np.number)) or pd.isna(time):
            raise InputError(f"time is {time!r:.60}; give a number or a datetime, and only one.")
        try:
            value = pd.Timestamp(time).timestamp() if dated else float(time)
        except (OverflowError, ValueError):
            raise InputError("time is too large; check its unit.") from None
        if not math.isfinite(value * TICKS / (self.half_life or 1)):
            raise InputError(f"time is {time!r}; give a finite one.")
        moved = self.moved(value, dated, any_gap)
        corrects = self.undoes(value) or self._restarts(value)
        if not (any_gap or corrects or self.half_life is None or self.now is None):
            _refuse_gap((value - self.now) / self.half_life)
        return value, moved

    def moved(self, time: float, dated: bool, certain: bool = False) -> Self:
        """The clock once it has seen this time, which must be of the same kind as the others.

        A time that is `certain` never sets it back, nor will the clock be set back from it.
        """
        if self.dates not in (None, dated):
            raise wrong_kind(dated)
        now, jump = self.now, self.jump
        if now is None:
            return type(self)(self.half_life, dated, time, time)
        first = now if self.first is None else self.first
        if certain:
            jump = jump if time < now else None
        elif self.undoes(time):
            now, jump = time, None
        elif self._restarts(time):
            now, first, jump = time, time, (now, time)
        elif jump is not None:
            jump = jump if time - jump[1] <= self._long_step(first, jump[0]) else None
        if not certain and jump is None and time - now > self._long_step(first, now):
            jump = now, time
        return type(self)(self.half_life, dated, max(now, time), first, jump)

    def or_later(self, moved: Self) -> Self:
        """The moved clock, unless it was set back: a reward's time may well lie in the past."""
        return self if self.now is not None and (moved.now or 0) < self.now else moved

    def undoes(self, time: float) -> bool:
        """Whether this time goes on from before the jump."""
        if self.jump is None:
            return False
        before, after = self.jump
        begun = time > before or (time == before and self.half_life is not None)
        return begun and time - before < abs(after - before) / 4

    def _long_step(self, first: float, now: float) -> float:
        return self.half_life or (now - first) / 4

    def _restarts(self, time: float) -> bool:
        """Whether the only time so far was in milliseconds, and this one is in seconds."""
        now = self.now or 0
        return now == self.first and now > MILLISECONDS and 500 < now / max(time, 1) < 2000

    def read_all(self, times: Sequence[Any]) -> tuple[np.ndarray, Self]:
        """As `read`, for rows of history. Only the latest must be near the clock."""
        clock, moments = self, dict[int, float]()
        for time in {id(time): time for time in times}.values():
            moments[id(time)], clock = clock.read(time, any_gap=True)
        values = np.array([moments[id(time)] for time in times])
        if np.isnan(values).any() and not np.isnan(values).all():
            raise InputError("Some rows have no time; give each one, or none.")
        return values, self.read(times[int(values.argmax())])[1]

    def as_given(self, time: float) -> Any:
        """A number that `read` gave, as a time that it takes."""
        if math.isnan(time):
            return None
        return pd.Timestamp(np.datetime64(round(time * 1e6), "us")) if self.dates else time

    def keep(self, times: Any) -> Any:
        """The share still remembered of what happened at these times."""
        if self.half_life is None or self.now is None:
            return None
        now, then = (np.floor(np.multiply(t, TICKS) / self.half_life) for t in (self.now, times))
        return 2.0 ** (np.minimum(then - now, 0) / TICKS)


def wrong_kind(dated: bool) -> InputError:
    """The error for a date among numbers, or a number among dates."""
    given, wanted = ("datetime", "number") if dated else ("number", "datetime")
    return InputError(f"This time is a {given}, but the agent's clock needs a {wanted}; give one.")


def _refuse_gap(half_lives: float) -> None:
    """Refuse a time so far from the clock's that all data, or this call's, would be lost."""
    if abs(half_lives) > LONGEST_GAP:
        later = half_lives > 0
        remedy = "call advance(time) first" if later else "leave these rows out"
        raise InputError(
            f"This time is {abs(half_lives):.3g} half-lives {'after' if later else 'before'} the "
            f"latest one; check its unit, or if it is right, {remedy}."
        )
