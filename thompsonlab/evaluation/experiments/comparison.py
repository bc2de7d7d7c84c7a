"""Arms compared within strata on one metric: by ratios, or by differences if it can be negative."""

from dataclasses import dataclass

import numpy as np

from thompsonlab.evaluation.experiments.boundaries import Boundary
from thompsonlab.evaluation.experiments.dispersion import levels_and_effects
from thompsonlab.evaluation.experiments.effects import Derivatives, Effects
from thompsonlab.evaluation.experiments.evidence import Evidence, Sums, lift_interval


@dataclass(frozen=True, eq=False)
class Ratios:
    """One arm's mean is the same multiple of another's in every stratum. An effect is a lift.

    Attributes:
        visitors, totals: (strata, arms)
        spreads: (arms,) A visitor's variance, over the mean.
        control: The index of the arm that effects are measured against.
    """

    visitors: np.ndarray
    totals: np.ndarray
    spreads: np.ndarray
    control: int

    @property
    def base(self) -> float:
        """The effect that makes a lift of 100%."""
        return 1.0

    def pairs(self, lift: float) -> Evidence:
        """(arms, arms) The evidence that each arm has more than this lift over each other."""
        rows = self.visitors[..., None], self.totals[..., None]
        columns = self.visitors[:, None], self.totals[:, None]
        return self._evidence(rows, columns, lift * self.base)

    def against_control(self, effects: np.ndarray | float) -> Evidence:
        """(arms,) The evidence that each arm has more than this effect."""
        return self._evidence((self.visitors, self.totals), self._control, effects)

    def fraction(self) -> np.ndarray:
        """(2, arms) The estimated effect's numerator and denominator, which add over strata."""
        difference = self.against_control(0.0).score
        gained = Evidence.of((self.visitors, self.totals), self._control, 0.0).score
        return np.array([difference, gained - difference])

    def intervals(self, boundary: Boundary) -> np.ndarray:
        """(3, arms) Each arm's effect and its interval."""
        spreads = self.spreads, self.spreads[[self.control]]
        found = lift_interval((self.visitors, self.totals), self._control, spreads, boundary)
        found[:, self.control] = 0
        return found

    def posterior(self, sd: float) -> Effects:
        """The arms' log effects, under a prior with this sd."""
        return Effects.fitted(self.visitors, self.totals, self.spreads.mean() or 1.0, sd)

    def means(self) -> np.ndarray:
        """Each arm's mean, had it been shown to all the traffic."""
        levels, effects = levels_and_effects(self.visitors, self.totals)
        return effects * (levels @ self.visitors.sum(1)) / max(self.visitors.sum(), 1e-300)

    def means_at(self, effects: np.ndarray) -> np.ndarray:
        """The arms' means, if a posterior's effects held."""
        return self.means()[self.control] * np.exp(effects - effects[self.control])

    @property
    def _control(self) -> Sums:
        return self.visitors[:, [self.control]], self.totals[:, [self.control]]

    def _evidence(self, one: Sums, other: Sums, effect: np.ndarray | float) -> Evidence:
        return Evidence.of(one, other, np.maximum(1 + effect, 1e-6))


@dataclass(frozen=True, eq=False)
class Differences(Ratios):
    """One arm's mean is the same amount above another's in every stratum, which is its effect.

    `spreads` are variances, and a lift is a difference over the size of the control's mean.
    """

    @property
    def base(self) -> float:
        return float(abs(self.means()[self.control]))

    def fraction(self) -> np.ndarray:
        evidence = self.against_control(0.0)
        return np.array([evidence.score, evidence.slope / self._unit])

    def intervals(self, boundary: Boundary) -> np.ndarray:
        evidence, (difference, weight) = self.against_control(0.0), self.fraction()
        with np.errstate(all="ignore"):
            variance = evidence.variance(self.spreads, self.spreads[self.control])
            half = np.sqrt(variance * boundary.squared(evidence.slope**2 / variance)) / weight
            half, value = np.where(np.isnan(half), np.inf, half), difference / weight
            found = np.array([value, np.nan_to_num(value) - half, np.nan_to_num(value) + half])
        found[:, self.control] = 0
        return found

    def posterior(self, sd: float) -> Effects:
        gradient, information = self._derivatives()
        scaled = Derivatives(gradient * self._unit, information * self._unit**2)
        return scaled.step(np.asarray(self.spreads.mean() or 1.0), sd)

    def means(self) -> np.ndarray:
        gradient, information = self._derivatives()
        effects, sizes = np.linalg.lstsq(information, gradient)[0], self.visitors.sum(0)
        return effects + (self.totals.sum() - sizes @ effects) / max(sizes.sum(), 1e-300)

    def means_at(self, effects: np.ndarray) -> np.ndarray:
        return self.means()[self.control] + self._unit * (effects - effects[self.control])

    @property
    def _unit(self) -> float:
        """A visitor's sd, which the priors and the boundary take as they do a log lift of 1."""
        variance = self.spreads.mean()
        return float(np.sqrt(variance)) if 0 < variance < np.inf else 1.0

    def _derivatives(self) -> Derivatives:
        """Those of least squares, with a level for each stratum."""
        shares = self.visitors / np.maximum(self.visitors.sum(1, keepdims=True), 1e-300)
        gradient = (self.totals - shares * self.totals.sum(1, keepdims=True)).sum(0)
        return Derivatives(gradient, np.diag(self.visitors.sum(0)) - shares.T @ self.visitors)

    def _evidence(self, one: Sums, other: Sums, effect: np.ndarray | float) -> Evidence:
        (n, y), (m, x) = one, other
        both = np.maximum(n + m, 1e-300)
        weight = n * m / both
        score = (m * y - n * x) / both - effect * weight
        terms = score, weight * self._unit, weight * m / both, weight * n / both
        return Evidence(*(term.sum(0) for term in terms))
