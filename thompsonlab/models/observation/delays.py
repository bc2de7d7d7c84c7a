"""What a decision that still waits for its reward says, learned from how rewards are reported.

If zeros are reported as promptly as other rewards, waiting says nothing. Otherwise a visit counts
by the share of conversions that have come by its age (Chapelle 2014). That share is estimated with
no assumed shape, but for an exponential tail beyond the oldest visit.
"""

from typing import Literal, NamedTuple, Self

import numpy as np

Unrewarded = Literal["zero", "unknown"]

BINS, BINS_AN_OCTAVE, SHORTEST = 400, 4, -40  # the first bin is for no delay; the next from 2^-40
FEWEST_SILENT = 20  # decisions that would have been reported by now, if all were
RARE_ZEROS = 0.1  # of the other rewards; a site that reports fewer is taken to report none
STEADYING = 5.0  # conversions, added to those that could have shown each delay
SLOWEST_DECAY = 0.8  # of conversions, from one third of the oldest age to the next


class Reports(NamedTuple):
    """How long rewards have taken to be reported.

    Attributes:
        paid, waited, zeros: (bins,) Conversions, the sum of their delays, and reported zeros.
        recorded: Conversions that came with their visits, as totals.
        late, late_totals: Whether a reward has followed its expiry, or its visits' totals.
        heard: The time of the latest conversion's report.
    """

    paid: np.ndarray
    waited: np.ndarray
    zeros: np.ndarray
    recorded: float = 0.0
    late: bool = False
    late_totals: bool = False
    heard: float = -np.inf

    @classmethod
    def none(cls) -> Self:
        """Before any."""
        return cls(*np.zeros((3, BINS)))

    @property
    def rare_zeros(self) -> bool:
        """Whether hardly any zeros are reported."""
        return bool(self.zeros.sum() < RARE_ZEROS * self.paid.sum())

    def adding(self, delays: np.ndarray, paid: np.ndarray, zeros: np.ndarray) -> Self:
        """With so many conversions and zeros at each of these delays."""
        octaves = np.log2(np.maximum(delays, 2.0**SHORTEST)) - SHORTEST
        bins = np.minimum(1 + BINS_AN_OCTAVE * octaves, BINS - 1).astype(int) * (delays > 0)
        return self._replace(
            paid=self.paid + np.bincount(bins, paid, BINS),
            waited=self.waited + np.bincount(bins, paid * delays, BINS),
            zeros=self.zeros + np.bincount(bins, zeros, BINS),
        )

    def faded(self, keep: float) -> Self:
        """With this share of its counts."""
        names = "paid", "waited", "zeros", "recorded"
        return self._replace(**{name: keep * getattr(self, name) for name in names})

    def maturity(self, ages: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, float]:
        """The share of conversions that have come by each age, and the share that takes longer.

        `expected` is each row's conversions in the end, up to a factor. A negative age sees none.
        """
        paid = self.paid.copy()
        paid[0] += self.late_totals * self.recorded
        seen, oldest = np.flatnonzero(paid > 0), ages[expected > 0].max(initial=-1)
        delays = self.waited[seen] / paid[seen] * (1 - 1e-9)
        counts, delays = paid[seen][delays <= oldest], delays[delays <= oldest]
        if not len(counts):
            return np.zeros(len(ages)), 0.0
        reached = delays.searchsorted(ages, "right")
        able = np.bincount(reached, expected, len(delays) + 1)[::-1].cumsum()[::-1][1:]
        able *= counts.sum() / able[0]
        cumulative = (counts / (able + STEADYING)).cumsum()
        early, late = np.diff(np.interp(oldest * np.arange(1, 4) / 3, delays, cumulative))
        decay = min(late / early, SLOWEST_DECAY) if early > 0 else SLOWEST_DECAY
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
        gap = abs(self.paid @ (self.zeros.cumsum() - self.zeros / 2) / (paid * zeros) - 0.5)
        return bool(gap > max(0.2, 3.5 * np.sqrt((1 / paid + 1 / zeros) / 12)))
