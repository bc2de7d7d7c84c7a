"""A made-up site whose traffic has any of five departures from the textbook, and a run on it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

ARMS, DAYS, BATCHES_A_DAY, BATCH = 5, 14, 4, 60
SWITCHES = "context", "cycle", "delays", "positions", "users"
VISIBILITY = np.array([1, 0.5, 0.25])
LEVEL, SPREAD, SHARED_SLOPE, OWN_SLOPE = -2.2, 0.3, 0.4, 0.2  # in logits
CENTRES, SDS = np.array([40, 50_000]), np.array([12, 20_000])  # of age and income
DELAY, DELAY_SHAPE = 2.0, 0.8  # Weibull's, in days
RETURNING, KEEN = 0.4, 0.7  # the share of visits that are returns, and of users who may ever buy


class Batch(NamedTuple):
    """Visitors who come at one time. `visit` counts each one's earlier visits."""

    time: float
    users: np.ndarray
    contexts: np.ndarray
    visit: np.ndarray


class World:
    """A cell and a seed fix the arms and the visitors, which every agent then meets."""

    def __init__(self, on, seed, equal):
        self.on, self.rng = (
            on,
            (rng := np.random.default_rng([seed, equal, *(s in on for s in SWITCHES)])),
        )
        self.visibility = VISIBILITY if "positions" in on else VISIBILITY[:1]
        self.keen_share = KEEN if "users" in on else 1
        self.levels = LEVEL + rng.normal(0, SPREAD, ARMS) * (not equal)
        slopes = rng.normal(0, SHARED_SLOPE, 2) + rng.normal(0, OWN_SLOPE, (ARMS, 2)) * (not equal)
        self.slopes, self.phase = slopes * ("context" in on), rng.uniform(0, 2 * np.pi)
        self.times = np.arange(DAYS * BATCHES_A_DAY) / BATCHES_A_DAY
        most = len(self.times) * BATCH
        self.contexts = CENTRES + SDS * rng.normal(size=(most, 2))
        self.keen = rng.random(most) < self.keen_share

    def cycle(self, time):
        """A weekly cycle and a trend, which all arms share."""
        wave = 0.5 * np.sin(2 * np.pi * time / 7 + self.phase) + time / DAYS - 0.5
        return wave * ("cycle" in self.on)

    def matured(self, ages):
        """The share of conversions that have been reported by these ages."""
        return 1 - np.exp(-((ages / DELAY) ** DELAY_SHAPE)) * ("delays" in self.on)

    def rates(self, contexts, time):
        """(users, arms) For a keen user who has yet to buy, in the first position."""
        return expit(self.levels + (contexts - CENTRES) / SDS @ self.slopes.T + self.cycle(time))

    def truth(self, context):
        """(arms,) The mean reward of a first visit in the first position, over all periods."""
        return self.keen_share * np.mean([self.rates(context, t) for t in self.times], axis=0)

    def play(self, agent):
        """The regret in conversions. Under delays, only conversions are ever reported."""
        rng, count, regret, pending = self.rng, 0, 0.0, []
        visits, bought = np.zeros(len(self.keen), int), np.zeros(len(self.keen), bool)
        for time in self.times.tolist():
            due, pending = ([r for r in pending if (r[0] <= time) is now] for now in (True, False))
            if due:
                agent.convert([visit for _, visit in due], time)
            recent = np.arange(max(count - 3 * BATCHES_A_DAY * BATCH, 0), count)
            back = min(int(RETURNING * BATCH), len(recent)) * ("users" in self.on)
            users = np.r_[rng.choice(recent, back, False), count : (count := count + BATCH - back)]
            batch = Batch(time, users, self.contexts[users], visits[users])
            arms, ids = agent.choose(batch)
            rates = self.rates(batch.contexts, time) * (self.keen & ~bought)[users, None]
            shown = np.take_along_axis(rates, arms, 1) * self.visibility
            regret += (-np.sort(-rates)[:, : arms.shape[1]] @ self.visibility).sum() - shown.sum()
            paid = rng.random(arms.shape) < shown
            arrivals = time + DELAY * rng.weibull(DELAY_SHAPE, arms.shape)
            if "delays" in self.on:
                pending += zip(arrivals[paid].tolist(), ids[paid].tolist(), strict=True)
            else:
                agent.reward(ids.ravel().tolist(), paid.ravel())
            visits[users], bought[users] = batch.visit + 1, bought[users] | paid.any(1)
        return regret
