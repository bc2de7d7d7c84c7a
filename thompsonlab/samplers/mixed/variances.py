"""The variances that are learned beside the weights: of the noise, and between the arms."""

from typing import NamedTuple, Self

import numpy as np

LEAST_SPREAD = 0.15, 0.05  # of the arms' own levels and slopes, so that data can always overrule
MOST_SPREAD = 2.0  # in logits or logs, as it would grow without end where outcomes are certain
POOLED_ROWS = 4.0  # the degrees of freedom that all arms' noise lends to each one's
SKEWED = 0.25  # below this efficiency, a large reward may be due to any arm


class Dispersions(NamedTuple):
    """(arms,) Each one's dispersion, and the degrees of freedom of that estimate."""

    values: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, fitted: float, guess: float, kurtosis: float) -> Self:
        """Each arm's estimate is shrunk towards that of all, the more so if tails are heavy.

        Args:
            sums: (arms, 3) Squared residuals, their expected sum at a dispersion of 1, and the
                number of observations.
            fitted: The effective number of weights.
            guess: The dispersion if no weight mattered, which counts as one observation.
            kurtosis: Of the residuals.
        """
        squares, expected, observations = np.maximum(sums, 0).T
        free = max(observations.sum() - fitted, 0)
        own = observations * free / max(observations.sum(), 1e-9)
        squares = squares * observations / np.maximum(expected, 1e-300)
        pooled = max((squares.sum() + guess) / (free + 1), 1e-12 * guess) * (1 + 2 / (free + 1))
        efficiency = 2 / max(
            kurtosis - 1, 2
        )  # of a variance's estimate, over that from normal data
        lent = POOLED_ROWS / efficiency / (1 + (own * efficiency / 10) ** 2)
        values = np.maximum((lent * pooled + squares) / (lent + own), 1e-6 * pooled)
        values = np.maximum(values, pooled) if efficiency < SKEWED else values
        return cls(values, 3 + np.minimum(POOLED_ROWS + own * efficiency, free))


def spreads(weights: np.ndarray, variances: np.ndarray, before: np.ndarray) -> np.ndarray:
    """(own,) The prior sd of each of the arms' own weights, by MacKay's (1992) fixed point.

    All are in prior units. One more arm is imagined, which differs by 1, and each feature's spread
    is shrunk towards that of all features.
    """
    squares, determined = (weights**2).sum(0), np.maximum(1 - variances / before**2, 0).sum(0)
    usual = (squares[:-1].sum() + 1) / (determined[:-1].sum() + 1)
    found = np.maximum(np.sqrt((squares + 2 * usual) / (determined + 2)), LEAST_SPREAD[1])
    found[-1] = max(np.sqrt((squares[-1] + 1) / (determined[-1] + 1)), LEAST_SPREAD[0])
    return found
