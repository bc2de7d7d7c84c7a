"""A Gaussian posterior of the arms' log effects, and the split of traffic that follows from it.

Each period has a level of its own. Conditioning on the period's total removes it from the
likelihood. Arrays have arms last, and any axes before them.
"""

from typing import Literal, NamedTuple, Self

import numpy as np

Method = Literal["even", "thompson", "top-two"]

METHODS: tuple[Method, ...] = "even", "thompson", "top-two"
VAGUE_SD = 1.0  # the prior sd of a log effect, without past experiments


class Derivatives(NamedTuple):
    """The gradient and the information of the log likelihood, before dividing by the dispersion."""

    gradient: np.ndarray
    information: np.ndarray

    @classmethod
    def of(cls, exposures: np.ndarray, totals: np.ndarray) -> Self:
        """From (periods, ..., arms): each arm's visitors times its effect, and its total."""
        shares = exposures / np.maximum(exposures.sum(-1, keepdims=True), 1e-300)
        expected = np.maximum(totals.sum(-1, keepdims=True), 0) * shares
        outer = np.einsum("t...a,t...b->...ab", expected, shares)
        diagonal = expected.sum(0)[..., None] * np.eye(shares.shape[-1])
        return cls((totals - totals.sum(-1, keepdims=True) * shares).sum(0), diagonal - outer)

    def step(self, dispersion: np.ndarray, sd: float, at: np.ndarray | float = 0.0) -> "Effects":
        """The posterior after one Newton step, under independent normal priors."""
        weight = 1 / np.maximum(np.asarray(dispersion), 1e-300)[..., None]
        precision = weight[..., None] * self.information + np.eye(self.gradient.shape[-1]) / sd**2
        root = np.linalg.inv(np.linalg.cholesky(precision))
        white = np.einsum("...ij,...j->...i", root, weight * self.gradient - at / sd**2)
        return Effects(at + np.einsum("...i,...ij->...j", white, root), root)


class Effects(NamedTuple):
    """A Gaussian posterior: a draw is `mean + noise @ root`, for standard normal noise."""

    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def fitted(
        cls, visitors: np.ndarray, totals: np.ndarray, dispersion: float, sd: float
    ) -> "Effects":
        """The Laplace approximation, from (periods, arms)."""
        mean = np.zeros(visitors.shape[1])
        for _ in range(30):
            derivatives = Derivatives.of(visitors * np.exp(mean), totals)
            found = derivatives.step(np.asarray(dispersion), sd, mean)
            mean = mean + (found.mean - mean) / max(1, np.abs(found.mean - mean).max())
        return found

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws of the log effects, of shape (..., count, arms)."""
        return self.mean[..., None, :] + rng.normal(size=(count, self.mean.shape[-1])) @ self.root


def probability_best(draws: np.ndarray) -> np.ndarray:
    """(..., arms) The share of (..., count, arms) draws that each arm wins."""
    return (draws.argmax(-1)[..., None] == np.arange(draws.shape[-1])).mean(-2)


def shares(method: Method, draws: np.ndarray, floor: float) -> np.ndarray:
    """(..., arms) Tomorrow's split, in which each arm has the floor and a part of what is left."""
    split = best = probability_best(draws)
    if method == "even":
        split = np.full_like(best, 1 / best.shape[-1])
    elif method == "top-two":
        leader = np.arange(best.shape[-1]) == best.argmax(-1)[..., None]
        second = probability_best(np.where(leader[..., None, :], -np.inf, draws))
        odds = best / np.maximum(1 - best, 1e-9)
        challenger = best * (odds.sum(-1, keepdims=True) - odds)
        # Where hardly another arm wins a draw, the challenger is whichever comes second.
        split = (best + np.where(best.max(-1, keepdims=True) > 0.95, second, challenger)) / 2
    return floor + (1 - floor * best.shape[-1]) * split


def between_variant_sd(
    experiments: np.ndarray, visitors: np.ndarray, conversions: np.ndarray
) -> float:
    """The sd of variants' log effects in past experiments, by DerSimonian and Laird's moments."""
    all_visitors = np.bincount(experiments, visitors)[experiments]
    total = np.bincount(experiments, conversions)[experiments]
    valid = (visitors > 0) & (total > 0) & (total < all_visitors)
    share, rate = visitors[valid] / all_visitors[valid], total[valid] / all_visitors[valid]
    expected = visitors[valid] * rate
    excess = ((conversions[valid] - expected) ** 2 / expected - (1 - rate) * (1 - share)).sum()
    return float(np.sqrt(max(excess, 0) / max((expected * (1 - share)).sum(), 1e-300)))
