"""The rule by which an experiment ends. Arrays have arms last, and any axes before them."""

from typing import NamedTuple

import numpy as np

from thompsonlab.evaluation.experiments.boundaries import Boundary
from thompsonlab.evaluation.experiments.evidence import Evidence

NO_WINNER = -1


class Rule(NamedTuple):
    """A variant wins once it clearly beats the control, and no other can beat it by the margin.

    The control wins once it clearly beats them all. With a margin, the experiment also ends once
    no variant can beat the control by that much.

    Attributes:
        control: The control's index among the arms.
        margin: A lift too small to matter.
        alpha: Bounds the chance that any lift misses its interval, or that a wrong arm wins.
        sign: 1 if more of the metric is better, and -1 if less is.
        planned_visitors: Those of all arms at the planned end, if there is one.
    """

    control: int
    margin: float
    alpha: float
    sign: int = 1
    planned_visitors: int | None = None

    def alpha_per_comparison(self, arms: int) -> float:
        """The error rate of one comparison with the control, by Bonferroni's rule."""
        return self.alpha / (arms - 1)

    def verdict(
        self,
        equal: Evidence,
        beyond: Evidence,
        dispersions: np.ndarray,
        boundary: Boundary,
        allowed: np.ndarray,
        proven: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The winner's index, and whether to stop.

        Args:
            equal, beyond: (..., arms, arms) The evidence at no gain, and at that of the margin.
            dispersions: (..., arms)
            allowed, proven: (..., arms) Those not shown to harm a guardrail, and shown not to.
        """
        arms, control = dispersions.shape[-1], self.control
        given = dispersions[..., None], dispersions[..., None, :], boundary
        ignored = np.eye(arms, dtype=bool) | ~allowed[..., None]
        # Whether the row's arm is behind the column's.
        behind = (self.sign * equal.boundary_ratio(*given) <= -1) | ignored
        within_margin = (self.sign * beyond.boundary_ratio(*given) <= -1) | behind
        variant_wins = behind[..., control, :] & within_margin.all(-2)
        winners = proven & np.where(np.arange(arms) == control, behind.all(-2), variant_wins)
        lead = self.sign * equal.score[..., control] / np.maximum(equal.slope[..., control], 1e-300)
        winner = np.where(winners.any(-1), np.where(winners, lead, -np.inf).argmax(-1), NO_WINNER)
        return winner, winners.any(-1) | within_margin[..., control].all(-1)
