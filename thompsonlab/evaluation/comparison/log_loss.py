"""Joint and marginal log loss (Osband and others 2022): a score of draws that needs no reference.

A set of ten held-out outcomes is scored by −log of its probability averaged over the draws. That
is least, in expectation, for the exact posterior. The marginal loss scores one outcome at a time,
and so can hardly tell a posterior from its mode.
"""

from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.evaluation.simulation.predictions import SUREST
from thompsonlab.models.outcomes import Outcome

SET_SIZE, REPEATS = 10, 4


class OutcomeSets(NamedTuple):
    """Sets of outcomes, each of one arm at a few contexts.

    Attributes:
        outcomes: (tasks, sets, contexts, arms, repeats, per context) NaN for an unavailable arm.
        outcome: The kind of reward.
        noise: The variance of a real reward about its mean.
    """

    outcomes: np.ndarray
    outcome: Outcome
    noise: float

    @classmethod
    def dyadic(
        cls, means: np.ndarray, rewards: np.ndarray, outcome: Outcome, rng: np.random.Generator
    ) -> "OutcomeSets":
        """Five outcomes at each of two contexts, drawn from the true (tasks, rounds, arms) means.

        Outcomes that repeat a context depend strongly on one another, however many features there
        are. `rewards` are single ones at those means, which give the size of the noise.
        """
        noise = float(np.nanmean((rewards - means) ** 2))
        pairs = means.reshape(len(means), -1, 2, means.shape[2], 1, 1)
        known, shape = np.nan_to_num(pairs), (*pairs.shape[:4], REPEATS, SET_SIZE // 2)
        if outcome == "binary":
            drawn = 1.0 * (rng.random(shape) < known)
        elif outcome == "count":
            drawn = 1.0 * rng.poisson(known, shape)
        else:
            drawn = rng.normal(known, noise**0.5, shape)
        return cls(np.where(np.isnan(pairs), np.nan, drawn), outcome, noise)

    @classmethod
    def observed(cls, rewards: np.ndarray, outcome: Outcome) -> "OutcomeSets":
        """Ten different rounds' own rewards, where no true means are known to draw more from."""
        noise = float(np.ma.masked_invalid(rewards).var(1, ddof=1).mean())
        sets = rewards.reshape(len(rewards), -1, SET_SIZE, rewards.shape[2], 1, 1)
        return cls(sets, outcome, noise)

    def losses(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(tasks,) each: the joint loss of a set and the marginal loss of an outcome, in nats.

        `draws` is (tasks, draws, rounds, arms), and each is one function across the rounds.
        """
        joint, marginal = np.transpose([*map(self._losses, self.outcomes, draws)])
        return joint, marginal

    def _losses(self, outcomes: np.ndarray, draws: np.ndarray) -> tuple[float, float]:
        means = draws.reshape(len(draws), *outcomes.shape[:3], 1).astype(float)
        slope, normaliser, base = self._exponential_family(means, values := np.nan_to_num(outcomes))
        seen = ~np.isnan(outcomes)
        totals = (slope * values.sum(-1) - normaliser * seen.sum(-1)).sum(2)
        joint = _log_mean_exp(totals) + (base * seen).sum((1, -1))
        first = _log_mean_exp(slope * values[..., 0] - normaliser) + base[..., 0]
        share = seen.mean()
        if not share:
            return np.nan, np.nan
        return -joint.mean() / share, -first.mean(where=seen[..., 0])

    def _exponential_family(
        self, means: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An outcome's log probability is `slope * outcome - normaliser + base`."""
        if self.outcome == "binary":
            rates = means.clip(SUREST, 1 - SUREST)
            return scipy.special.logit(rates), -np.log1p(-rates), 0 * values
        if self.outcome == "count":
            rates = np.maximum(means, SUREST)
            return np.log(rates), rates, -scipy.special.gammaln(values + 1)
        noise = self.noise or 1.0  # rewards that never vary have no scale of their own
        base = -(values**2 / noise + np.log(2 * np.pi * noise)) / 2
        return means / noise, means**2 / (2 * noise), base


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    top = values.max(0)
    return top + np.log(np.exp(values - top).mean(0))
