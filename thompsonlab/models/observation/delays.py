"""What a decision that still waits for its reward says, learned from how rewards are reported.

If zeros are reported as promptly as other rewards, waiting says nothing. Otherwise a visit counts
by the share of conversions that have come by its age (Chapelle 2014). That share is estimated with
no assumed shape, but for an exponential tail beyond the oldest visit.

A conversion may have happened at any time since the last report, as when they come each night. So
delays, and visits' ages, both run to the report before the latest.
"""

import itertools
from typing import Literal, NamedTuple, Self

import numpy as np

Unrewarded = Literal["zero", "unknown"]

BINS, BINS_AN_OCTAVE, SHORTEST = 400, 4, -40  # the first bin is for no delay; the next from 2^-40
FEWEST_SILENT = 20  # decisions that would have been reported by now, if all were
RARE_ZEROS = 0.1  # of the other rewards; a site that reports fewer is taken to report none
STEADYING = 5.0  # conversions, added to those that could have shown each delay
INSTANT = 2.0**-39  # the delay of a conversion in the first report after its visit
JITTER = 0.02  # of the last gap between reports; delays that differ by less are the same
OVERDUE = 2.0  # times the longest recent pause in reports; a longer silence is itself evidence
SLOWEST_DECAY = 2 / 3  # of conversions, from one third of the oldest age to the next


class Reports(NamedTuple):
    """How long rewards have taken to be reported.

    Attributes:
        paid, waited: (bins,) Conversions, and the sum of their delays.
        others, zeros: (bins,) Rewards other than 0, and zeros, by the time until their own report.
        recorded: Conversions that came with their visits, as totals.
        late, late_totals: Whether a reward has followed its expiry, or its visits' totals.
        heard: The time of the latest conversion's report.
        last, before, pause: The last two times at which delayed conversions were reported, and the
            longest recent gap between such times.
    """

    paid: np.ndarray
    waited: np.ndarray
    others: np.ndarray
    zeros: np.ndarray
    recorded: float = 0.0
    late: bool = False
    late_totals: bool = False
    heard: float = -np.inf
    last: float = -np.inf
    before: float = -np.inf
    pause: float = 0.0

    @classmethod
    def none(cls) -> Self:
        """Before any."""
        return cls(*np.zeros((4, BINS)))

    @property
    def rare_zeros(self) -> bool:
        """Whether hardly any zeros are reported."""
        return bool(self.zeros.sum() < RARE_ZEROS * self.paid.sum())

    def adding(
        self, times: np.ndarray, heard: np.ndarray, paid: np.ndarray, zeros: np.ndarray
    ) -> Self:
        """With so many conversions and zeros, for visits of these times, reported at those."""
        lags = np.maximum(heard - times, 0)
        delayed, pause = (lags > 0) & (paid > 0), self.pause
        reports = np.r_[self.before, self.last, np.unique(heard[delayed & (heard > self.last)])]
        previous = reports[np.maximum(reports.searchsorted(heard) - 1, 0)]
        delays = (np.maximum(previous - times, 0) + INSTANT) * (lags > 0)
        counts, waited = (np.bincount(_bins(delays), of, BINS) for of in (paid, paid * delays))
        backlog = delayed & (heard - previous > OVERDUE * pause) & (pause > 0)
        if backlog.any():
            longest = (heard - pause - times)[backlog]
            moved = self._spread(delays[backlog], longest, paid[backlog])
            counts, waited = counts + moved[0], waited + moved[1]
        before = float(reports[-2])
        if len(reports) > 2 and reports[-1] - before > OVERDUE * pause > 0:
            before = float(reports[-1]) - pause  # as if the usual reports had come meanwhile
        for earlier, later in itertools.pairwise(reports[1:].tolist()):
            gap = later - earlier if earlier > -np.inf else float(lags[delayed].max())
            pause = max(gap, 0.9 * pause)
        return self._replace(
            paid=self.paid + counts,
            waited=self.waited + waited,
            others=self.others + np.bincount(_bins(lags), paid, BINS),
            zeros=self.zeros + np.bincount(_bins(lags), zeros, BINS),
            last=float(reports[-1]),
            before=before,
            pause=pause,
        )

    def _spread(self, shortest: np.ndarray, longest: np.ndarray, paid: np.ndarray) -> np.ndarray:
        """(2, bins) The change in `paid` and `waited` for conversions that came after an outage.

        Each one moves from its shortest possible delay to all that are possible, in proportion to
        how often those have been seen: one step of Turnbull's (1976) estimator.
        """
        first, last = _bins(shortest), _bins(np.maximum(longest, shortest)) + 1
        below = np.r_[0, self.paid.cumsum()]
        known = (mass := below[last] - below[first]) > 1e-9
        first, last, paid, shortest = first[known], last[known], paid[known], shortest[known]
        begun, ended = (np.bincount(at, paid / mass[known], BINS + 1) for at in (first, last))
        spread = (begun - ended).cumsum()[:-1].clip(0) * np.array([self.paid, self.waited])
        return spread - [np.bincount(first, of, BINS) for of in (paid, paid * shortest)]

    def at(self, now: float, keep: float) -> Self:
        """With this share of its counts, at a time to which the clock may have been set back."""
        counts = "paid", "waited", "others", "zeros", "recorded"
        faded = {name: keep * getattr(self, name) for name in counts} if keep < 1 else {}
        return self._replace(**faded, last=min(self.last, now), before=min(self.before, now))

    def ages(self, times: np.ndarray, now: float) -> np.ndarray:
        """The longest delay that visits of these times could have shown."""
        overdue = now - OVERDUE * self.pause
        ages = np.maximum(max(self.before, overdue if overdue > self.last else -np.inf) - times, 0)
        slack = JITTER * (self.last - self.before) if self.before > -np.inf else 0
        return (ages + INSTANT + slack) * (times < max(self.last, overdue))

    def maturity(self, ages: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, float]:
        """The share of conversions that have come by each age, and the share that takes longer.

        `expected` is each row's conversions in the end, up to a factor. A negative age sees none.
        """
        paid = self.paid.copy()
        paid[0] += self.late_totals * self.recorded
        seen, oldest = np.flatnonzero(paid > 1e-9), ages[expected > 0].max(initial=-1)
        delays = self.waited[seen] / paid[seen] * (1 - 1e-9)
        counts, delays = paid[seen][delays <= oldest], delays[delays <= oldest]
        if not len(counts):
            return np.zeros(len(ages)), 0.0
        reached = delays.searchsorted(ages, "right")
        able = np.bincount(reached, expected, len(delays) + 1)[::-1].cumsum()[::-1][1:]
        able *= counts.sum() / able[0]
        cumulative = (counts / (able + STEADYING)).cumsum()
        thirds = delays.searchsorted(INSTANT + oldest * np.arange(1, 4) / 3, "right")
        early, late = np.diff(np.append(0, cumulative)[thirds])
        decay = min(late / early, SLOWEST_DECAY) if early > 0 else 0.0
        whole = cumulative[-1] + late * decay / (1 - decay)
        return np.append(0, cumulative)[reached] / whole, 1 - cumulative[-1] / whole

    def waiting_tells(self, due: float, reported: float, sparse: bool) -> bool:
        """Whether a waiting decision is less or more likely to pay than others.

        Args:
            due: How many decisions would have been reported by now, if all were.
            reported: How many have been.
            sparse: The rewards are clicks, so silence needs no further sign to be taken for 0.
        """
        paid, zeros = self.paid.sum(), self.zeros.sum()
        if self.rare_zeros:
            return due - reported >= max(FEWEST_SILENT, 0 if sparse else reported)
        if not paid:
            return False
        # Mann and Whitney's test, of a difference that is also large.
        gap = abs(self.others @ (self.zeros.cumsum() - self.zeros / 2) / (paid * zeros) - 0.5)
        return bool(gap > max(0.2, 3.5 * np.sqrt((1 / paid + 1 / zeros) / 12)))


def _bins(delays: np.ndarray) -> np.ndarray:
    octaves = np.log2(np.maximum(delays, 2.0**SHORTEST)) - SHORTEST
    return np.minimum(1 + BINS_AN_OCTAVE * octaves, BINS - 1).astype(int) * (delays > 0)
