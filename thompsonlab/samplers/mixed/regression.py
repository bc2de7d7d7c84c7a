"""The model of a row's mean reward, and its score and information.

    mean = maturity x visibility x return rate x link⁻¹(curves + shared + own weights + period)

A position's visibility and a later visit's return rate are relative to the first's. Their logs, the
periods' levels and the weights all have normal priors. A few click rates have uniform ones.
"""

from typing import NamedTuple

import numpy as np

from thompsonlab.models.numpy_links import INVERSE_LINKS
from thompsonlab.models.observation.rows import (
    CLOSED,
    OBSERVATIONS,
    OFFSET,
    OPENED,
    RECORDED,
    TOTAL,
    residual_squares,
    summed,
)
from thompsonlab.samplers.mixed.algebra import Solution, by_arm
from thompsonlab.samplers.mixed.design import MixedDesign
from thompsonlab.samplers.mixed.discounting import discounted
from thompsonlab.samplers.mixed.ledger import Ledger, Scatter

WEIGHT_SD, PERIOD_SD = 2.0, 1.0  # in logits or logs, or in sds of real rewards
MULTIPLIER_SD = 2.0  # of the log of a visibility or a return rate
FEW_ARMS = 10
UNKNOWN_SPREAD = 1e6  # the rewards' sd until two of them have differed


def linked(link: str, mean: np.ndarray | float) -> np.ndarray:
    """The predictor of a mean."""
    if link == "identity":
        return np.asarray(mean)
    mean = np.clip(mean, 1e-26, 1 - 1e-15 if link == "logit" else None)
    return np.log(mean / (1 - mean) if link == "logit" else mean)


class Exposure(NamedTuple):
    """How much each row counts.

    Attributes:
        trials, maturity: (rows,) Its visits that count, and the share of their conversions so far.
        waiting: Decisions that wait are among those visits.
        beyond: The share of conversions that take longer than any visit's age.
    """

    trials: np.ndarray
    maturity: np.ndarray
    waiting: bool
    beyond: float


class FittedRows(NamedTuple):
    """(rows,) The model at some weights.

    Attributes:
        predictor, base: Before and after the link.
        multiplier: Maturity times visibility times return rate.
        variance: Of one trial, at a dispersion of 1.
        slope: Of the mean, by the predictor.
        precision: The row's weight over its variance and dispersion.
    """

    predictor: np.ndarray
    base: np.ndarray
    multiplier: np.ndarray
    variance: np.ndarray
    slope: np.ndarray
    precision: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """Of one trial."""
        return self.multiplier * self.base


class MixedModel:
    """One ledger's rows, ready for Fisher scoring. Shared weights come before all other effects."""

    def __init__(self, ledger: Ledger, design: MixedDesign, exposure: Exposure) -> None:
        design = discounted(ledger, design, exposure.trials * exposure.maturity)
        self.ledger, self.design, self.exposure = ledger, design, exposure
        structure, columns = ledger.structure, design.columns
        self.link, self.arms = structure.link, ledger.arms
        # A uniform prior counts as a click, which would bias other effects, or many rare rates.
        alone = structure.size == 1 and not (design.effects.shape[1] or ledger.added)
        self.rates = alone and structure.outcome == "binary" and ledger.arms <= FEW_ARMS
        self.own_columns = columns[columns >= structure.size - structure.own]
        self.own_places = self.own_columns - (structure.size - structure.own)  # among the own ones
        self.shared_columns = columns[
            (columns >= structure.size - structure.shared) & (not self.rates)
        ]
        self.shared, self.totals = len(self.shared_columns), design.rows[:, TOTAL]
        self.own = design.products[:, len(columns) - len(self.own_columns) :]
        self.others = np.hstack([design.products[:, len(columns) - self.shared :], design.effects])
        self.inner = self.shared + design.levels  # the effects that are inside the link
        self.observations = design.rows[:, OBSERVATIONS] + exposure.trials
        self.observations -= design.rows[:, CLOSED] + design.rows[:, RECORDED]
        self._set_scales()

    def _set_scales(self) -> None:
        """The mean of all rewards, their dispersion around it, and the priors that follow."""
        weights, (trials, maturity, *_) = self.design.weights, self.exposure
        exposed, binary = weights @ (trials * maturity), self.ledger.structure.outcome == "binary"
        mean = weights @ self.totals / exposed if exposed > 1e-9 else 0.0
        if self.link != "identity":  # with no success yet, or no failure, count half of one
            half = 0.5 / (exposed + 1)
            mean = min(max(mean, half), 1 - half if self.link == "logit" else np.inf)
        self.mean, self.level, self.guess, self.varied = (
            mean,
            float(linked(self.link, mean)),
            1.0,
            True,
        )
        if not binary:
            squares = weights @ self.squares(maturity * mean)
            observed = max(weights @ (self.observations * maturity) - 1, 1)
            self.varied = bool(squares > 1e-22 * mean**2 * exposed)
            usual = {"logit": mean * (1 - mean), "log": mean, "identity": 1}[self.link]
            informed = self.varied and (self.link == "identity" or weights @ self.totals > 0)
            unknown = (UNKNOWN_SPREAD * max(abs(mean), 1)) ** 2 if self.link == "identity" else 1
            self.guess = squares / observed / usual if informed else unknown
        self.unit = np.sqrt(self.guess) if self.link == "identity" else 1.0
        sds = np.full(self.others.shape[1], MULTIPLIER_SD)
        sds[: self.inner], sds[: self.shared] = PERIOD_SD * self.unit, WEIGHT_SD * self.unit
        sds[: len(self.design.curves)] = self.unit  # their columns hold the rest of their priors
        self.prior_precision, self.prior_mean = sds**-2, np.zeros(len(sds))
        self.prior_mean[self.shared - 1 : self.shared] = self.level

    def squares(self, means: np.ndarray | float) -> np.ndarray:
        """Each row's squared residuals."""
        origin = self.ledger.origin or 0
        return residual_squares(self.design.rows, self.exposure.trials, means, origin)

    def predictors(self, own: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sum of the effects inside the link, and of those outside."""
        inside = np.einsum("ij,ij->i", self.own, own[self.design.arm])
        inside += self.others[:, : self.inner] @ others[: self.inner]
        return inside, self.others[:, self.inner :] @ others[self.inner :]

    def at(self, own: np.ndarray, others: np.ndarray, dispersions: np.ndarray) -> FittedRows:
        """The rows under these effects."""
        inside, outside = self.predictors(own, others)
        base = INVERSE_LINKS[self.link](predictor := inside + self.design.rows[:, OFFSET])
        multiplier = self.exposure.maturity * np.exp(outside)
        slope = variance = multiplier if self.link == "identity" else multiplier * base
        if self.link == "logit":
            slope = slope * (1 - base)
            variance = variance * (1 - base * np.minimum(multiplier, 1))
        variance = variance + 1e-100
        precision = self.design.weights / (variance * dispersions[self.design.arm])
        return FittedRows(predictor, base, multiplier, variance, slope, precision)

    def by_arm(self, *columns: np.ndarray) -> np.ndarray:
        """(arms, columns) Sums over what is remembered of each arm's rows."""
        weighted = self.design.weights[:, None] * np.column_stack(columns)
        return summed(self.design.arm, weighted, self.arms)

    def scatter(self, rows: FittedRows, dispersions: np.ndarray) -> Scatter | None:
        """The ledger's, as it stands under these rows."""
        if self.ledger.scatter is None:
            return None
        merged = self.design.source < len(self.ledger.merged)
        return self.ledger.scatter.rescaled(self.extents(rows, dispersions)[:, merged].sum(1))

    def scores(self, rows: FittedRows) -> np.ndarray:
        """The slope of each row's log likelihood, by its predictor."""
        return rows.precision * rows.slope * (self.totals - self.exposure.trials * rows.mean)

    def information(self, rows: FittedRows) -> np.ndarray:
        """What each row says of its predictor."""
        return self.exposure.trials * rows.precision * rows.slope**2

    def extents(self, rows: FittedRows, dispersions: np.ndarray) -> np.ndarray:
        """(2, rows) Each one's exposure, in expected rewards if it can be, and its visits.

        Both are over its dispersion, and merging rows keeps their sums.
        """
        design, exposed = self.design, rows.multiplier if self.link == "identity" else rows.mean
        visits = design.rows[:, OPENED] + design.rows[:, RECORDED]
        weights = design.weights / dispersions[design.arm]
        return weights * np.array([self.exposure.trials * exposed, visits])

    def step(
        self,
        rows: FittedRows,
        own: np.ndarray,
        others: np.ndarray,
        sds: np.ndarray,
        scatter: Scatter | None,
    ) -> Solution:
        """One step of Fisher scoring. `sds` are the prior's for the own weights."""
        size, trials = own.shape[1], self.exposure.trials
        slopes = np.hstack([self.own, self.others]) * rows.slope[:, None]
        slopes[:, size + self.inner :] = self.others[:, self.inner :] * rows.mean[:, None]
        residuals = rows.precision * (self.totals - trials * rows.mean)
        right = np.column_stack([slopes * (rows.precision * trials)[:, None], residuals])
        mine = by_arm(self.design.arm, slopes[:, :size], right, self.arms)
        ours = slopes[:, size:].T @ right[:, size:]
        blocks, border, own_score = mine[..., :size], mine[..., size:-1], mine[..., -1]
        corner, score = ours[:, :-1], ours[:, -1]
        if scatter is not None:
            self._add_scatter(scatter, own, others[: self.shared], mine, ours)
        corner += np.diag(self.prior_precision)
        score -= self.prior_precision * (others - self.prior_mean)
        if self.rates:
            rates = INVERSE_LINKS["logit"](own[:, 0])
            blocks[:, 0, 0] += 2 * rates * (1 - rates)
            own_score[:, 0] += 1 - 2 * rates
        else:
            blocks += np.diag(sds**-2)
            own_score -= own / sds**2
        return Solution.of(blocks, border, corner, own_score, score)

    def _add_scatter(
        self,
        scatter: Scatter,
        own: np.ndarray,
        shared: np.ndarray,
        mine: np.ndarray,
        ours: np.ndarray,
    ) -> None:
        structure, size, count = self.ledger.structure, own.shape[1], self.shared
        mine_at = self.own_places
        ours_at = self.shared_columns - (structure.size - structure.shared)
        information = scatter.own_information[:, mine_at]
        blocks, border = information[..., self.own_columns], information[..., self.shared_columns]
        corner = scatter.information[np.ix_(ours_at, ours_at)]
        mine[..., :size] += blocks
        mine[..., size : size + count] += border
        mine[..., -1] += (scatter.own_observed - scatter.own_expected)[:, mine_at]
        mine[..., -1] -= (blocks @ own[..., None])[..., 0] + border @ shared
        ours[:count, :count] += corner
        ours[:count, -1] += (scatter.observed - scatter.expected)[ours_at]
        ours[:count, -1] -= corner @ shared + np.einsum("ai,aij->j", own, border)
