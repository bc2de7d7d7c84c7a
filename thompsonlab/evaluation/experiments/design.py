"""Simulating many experiments of one design, day by day, under the rule that `analyze` uses."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.evaluation.experiments import effects
from thompsonlab.evaluation.experiments.boundaries import Boundary, critical_values
from thompsonlab.evaluation.experiments.dispersion import from_squares
from thompsonlab.evaluation.experiments.effects import VAGUE_SD, Derivatives, Method
from thompsonlab.evaluation.experiments.evidence import Evidence
from thompsonlab.evaluation.experiments.stopping import NO_WINNER, Rule

DRAWS = 200  # posterior draws for a day's split
MOST_ORDERS = 2_000_000  # drawn one by one in a day; more are drawn as their totals
LOOKS_COST = 1.07  # the traffic that daily looks need over one final look, with a little to spare
MAX_DELAYS = 5  # every conversion is taken to come within this many mean delays


@dataclass(frozen=True)
class Design:
    """An experiment as it is expected to go. The first arm is the control.

    Attributes:
        rate: The share of the control's visitors who convert.
        lifts: (arms,) Each arm's relative lift on that rate.
        visitors: Visitors a day.
        days: The days after which it is given up.
        order_value, order_spread: A lognormal order's mean, and its sd over that. None for clicks.
        delay: The mean days until a conversion, which are exponential.
        cycle, trend: The weekly swing of all rates, and their change in 30 days, as shares.
    """

    rate: float
    lifts: np.ndarray
    visitors: int
    days: int
    order_value: float | None
    order_spread: float
    delay: float
    cycle: float
    trend: float

    def rates(self, day: int) -> np.ndarray:
        """(arms,) The conversion rates on this day, counted from 0."""
        level = (1 + self.cycle * np.sin(2 * np.pi * day / 7)) * (1 + self.trend) ** (day / 30)
        return np.minimum(self.rate * level * (1 + self.lifts), 1)

    def hazards(self) -> np.ndarray:
        """By days since a visit, the probability that a pending conversion arrives that day."""
        waits = int(np.ceil(MAX_DELAYS * self.delay))
        return np.append(np.full(waits, 1 / (1 + self.delay)), 1.0)

    def order_totals(
        self, rng: np.random.Generator, orders: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw the total and the sum of squares of these orders, in units of the mean order."""
        if self.order_value is None or not self.order_spread:
            return 1.0 * orders, 1.0 * orders
        variance = self.order_spread**2
        if orders.sum() > MOST_ORDERS:
            return rng.gamma(orders / variance, variance), orders * (1 + variance)
        owner = np.repeat(np.arange(orders.size), orders.ravel())
        values = rng.lognormal(-np.log1p(variance) / 2, np.sqrt(np.log1p(variance)), len(owner))
        totals, squares = (np.bincount(owner, values**power, orders.size) for power in (1, 2))
        return totals.reshape(orders.shape), squares.reshape(orders.shape)


class Outcomes(NamedTuple):
    """(runs,) How each experiment ended.

    Attributes:
        days: The days until it stopped, or was given up.
        stopped, winner: Its verdict.
        lost: Regret against always showing the best arm, in conversions or revenue.
        covered: Every interval held its lift at every look.
    """

    days: np.ndarray
    stopped: np.ndarray
    winner: np.ndarray
    lost: np.ndarray
    covered: np.ndarray


def simulate(
    design: Design, method: Method, rule: Rule, floor: float, runs: int, rng: np.random.Generator
) -> Outcomes:
    """Simulate `runs` experiments. Each is tested, and its split is set, once a day."""
    arms, hazards = len(design.lifts), design.hazards()[:, None, None]
    ended = Outcomes(
        np.full(runs, design.days),
        np.zeros(runs, bool),
        np.full(runs, NO_WINNER),
        np.zeros(runs),
        np.ones(runs, bool),
    )
    running, everyone = np.arange(runs), np.ones(arms, bool)
    split = np.full((runs, arms), 1 / arms)
    visitors, waiting = np.zeros((2, len(hazards), runs, arms), int)  # by the days since the visit
    sums: list[np.ndarray] = []
    boundaries = _boundaries(design, rule)
    for day, boundary in enumerate(boundaries):
        today, rates = rng.multinomial(design.visitors, split), design.rates(day)
        ended.lost[running] += today @ (rates.max() - rates) * (design.order_value or 1)
        visitors = np.concatenate([today[None], visitors[:-1]])
        waiting = np.concatenate([rng.binomial(today, rates)[None], waiting[:-1]])
        waiting -= (orders := rng.binomial(waiting, hazards))
        totals, squares = design.order_totals(rng, orders)

        # Each sum is linear in the totals, so late conversions add to it as new periods do.
        added = [today, totals.sum(0), squares.sum(0), *Derivatives.of(1.0 * visitors, totals)]
        control = visitors[..., :1], totals[..., :1]
        added += Evidence.of((visitors, totals), control, 1 + design.lifts)
        for ratio in dict.fromkeys((1.0, 1 + rule.margin)):
            added += Evidence.of_pairs(visitors, totals, ratio)
        sums = [old + new for old, new in zip(sums, added, strict=True)] if day else added
        dispersion, at_truth = from_squares(*sums[:3]), Evidence(*sums[5:9])
        equal, beyond = Evidence(*sums[9:13]), Evidence(*sums[-4:])
        boundary_ratio = at_truth.boundary_ratio(dispersion, dispersion[:, :1], boundary)
        ended.covered[running] &= (np.abs(boundary_ratio) < 1).all(1)
        winner, stop = rule.verdict(equal, beyond, dispersion, boundary, everyone, everyone)
        stop |= (day + 1) * design.visitors >= (rule.planned_visitors or np.inf)
        ended.days[running[stop]] = day + 1
        ended.stopped[running[stop]] = True
        ended.winner[running] = winner
        running, visitors, waiting = running[~stop], visitors[:, ~stop], waiting[:, ~stop]
        sums, split = [part[~stop] for part in sums], split[~stop]
        if not len(running):
            break
        if method != "even":
            mean = dispersion[~stop].mean(1)
            belief = Derivatives(*sums[3:5]).step(np.where(mean > 0, mean, 1), VAGUE_SD)
            split = effects.shares(method, belief.draws(rng, DRAWS), floor)
    return ended


def days_to_plan(design: Design, rule: Rule, power: float) -> int | None:
    """The first day that, as the planned end of an even split, gives about this power.

    The best arm must clear each of its comparisons, which are taken as independent and normal.
    """
    means, best = 1 + design.lifts, int(np.argmax(design.lifts))
    others = np.arange(len(means)) != best
    slack = np.log1p(rule.margin) * (np.arange(len(means)) > 0) * (best > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = (np.log(means[best] / means.clip(0.01)) + slack)[others]
    rates = np.array([design.rates(day) for day in range(design.days)]).clip(1e-12)
    arrived = 1 - np.cumprod(1 - design.hazards())
    arrived = np.append(arrived, np.ones(design.days))[: design.days]
    seen = np.array([np.convolve(rate, arrived)[: design.days] for rate in rates.T]).T
    days = np.arange(1, design.days + 1)[:, None]
    spread = 1 + design.order_spread**2 * (design.order_value is not None) - seen / days
    variances = spread / (seen * design.visitors / len(means))
    drifts = gaps / np.sqrt((variances[:, others] + variances[:, [best]]) * LOOKS_COST + 1e-300)
    critical = -scipy.special.ndtri(rule.alpha_per_comparison(len(means)) / 2)
    enough = scipy.special.ndtr(drifts - critical).prod(1) >= power
    return int(enough.argmax()) + 1 if enough.any() else None


def _boundaries(design: Design, rule: Rule) -> list[Boundary]:
    """Each day's, up to the planned end or the day on which the experiment is given up."""
    alpha = rule.alpha_per_comparison(len(design.lifts))
    if rule.planned_visitors is None:
        return [Boundary(alpha)] * design.days
    days = min(design.days, -(-rule.planned_visitors // design.visitors))
    fractions = np.arange(1, days + 1) * design.visitors / rule.planned_visitors
    return [Boundary(alpha, z) for z in critical_values(tuple(fractions), alpha)]
