"""Made-up logs of three arms whose values are known, with any mix of difficulties."""

import itertools

import numpy as np
import pandas as pd

from thompsonlab.data.event_log import Events
from thompsonlab.data.features import Features
from thompsonlab.evaluation.offline.policies import probabilities_of
from thompsonlab.evaluation.offline.valuing import value_policy
from thompsonlab.evaluation.offline.verdict import judge

ARMS = "a", "b", "c"
TRAFFIC = "ramp", "noon", "thompson"
LEVELS = "halving", "jump"
SIZES = "lognormal", "heavier", "pareto", "jackpot", "refund", "lopsided"
USERS = "sticky", "returning"


def pairs():
    """Every two difficulties that can occur together. Thompson sampling here draws every visit."""
    groups = itertools.combinations([TRAFFIC, LEVELS, SIZES, USERS], 2)
    found = [pair for one, other in groups for pair in itertools.product(one, other)]
    return [pair for pair in found if pair != ("thompson", "sticky")]


def simulate(kinds, logs, length, rng, lift=0.0, rate=0.1):
    """So many logs, and each arm's true mean over their time. Arm a converts `lift` more."""
    shape, time = (logs, length), np.linspace(0, 1, length)
    level = np.full(length, rate)
    level = rate * (4 - 2 * time) / 3 if "halving" in kinds else level
    level = rate * np.where(time < 0.5, 0.5, 1.5) if "jump" in kinds else level
    lifts, units, keenness = np.array([1 + lift, 1, 1]), [None] * logs, np.ones(shape)
    draws, first = rng.random(shape), np.broadcast_to(np.arange(length), shape)
    if set(kinds) & set(USERS):  # visits come in lognormal runs, and a tenth of users are keen
        ends = np.ceil(rng.lognormal(0, 1.2, shape)).astype(int).cumsum(1)
        units = np.array([np.searchsorted(row, np.arange(length), "right") for row in ends])
        keenness = np.take_along_axis(np.where(rng.random(shape) < 0.1, 4.6, 0.6), units, 1)
        if "sticky" in kinds:
            first = np.array([np.searchsorted(row, row) for row in units])
    chance, luck = level * keenness, rng.random(shape)
    if "thompson" in kinds:
        played, propensities = _thompson(chance, lifts, luck, rng)
    else:
        share = np.full(length, 0.4)
        share = 0.72 - 0.64 * time if "ramp" in kinds else share
        share = np.where(time < 0.3, 0.4, 0.05) if "noon" in kinds else share
        table = np.stack([share, 0.8 - share, np.full(length, 0.2)], 1)
        played = (np.take_along_axis(draws, first, 1)[..., None] > table.cumsum(1)[first, :2]).sum(
            2
        )
        propensities = table[first, played]
    sizes, mean = _sizes(kinds, shape, rng)
    rewards = (luck < chance * lifts[played]) * sizes
    if "lopsided" in kinds:  # the other arms pay the same mean, steadily
        rewards = np.where(played == 0, rewards, chance * mean * rng.uniform(0.5, 1.5, shape))
    made = [events(*each) for each in zip(played, rewards, propensities, units, strict=True)]
    return made, level.mean() * mean * lifts


def _sizes(kinds, shape, rng):
    """What a conversion pays, and its mean."""
    if {"lognormal", "heavier", "lopsided"} & set(kinds):
        sd = 2.0 if "heavier" in kinds else 1.5
        return rng.lognormal(0, sd, shape), np.exp(sd**2 / 2)
    if "pareto" in kinds:
        return 1 + rng.pareto(1.5, shape), 3.0
    if "jackpot" in kinds or "refund" in kinds:
        large = 200 if "jackpot" in kinds else -50
        return np.where(rng.random(shape) < 0.01, large, 1.0), 0.99 + large / 100
    return 1.0, 1.0


def _thompson(chance, lifts, luck, rng, batch=100, draws=64):
    """An arm's propensity is its share of the draws, as a live agent's is."""
    logs, length = chance.shape
    counts, rows = np.ones((2, logs, 1, 3)), np.arange(logs)[:, None]
    played, propensities = np.zeros(chance.shape, int), np.zeros(chance.shape)
    for now in np.split(np.arange(length), length // batch):
        winners = rng.beta(*counts, (logs, draws, 3)).argmax(2)
        played[:, now] = arm = winners[rows, rng.integers(draws, size=(logs, batch))]
        propensities[:, now] = np.eye(3)[winners].mean(1)[rows, arm]
        paid = luck[:, now] < chance[:, now] * lifts[arm]
        np.add.at(counts, (1 - paid, rows, 0, arm), 1)
    return played, propensities


def events(played, rewards, propensities, units=None):
    order = np.arange(len(played))
    context = np.zeros((len(order), 0)), Features({})
    offers = np.ones((3, 1)), np.ones((1, 3), bool), 0 * order
    return Events(
        ARMS, played, rewards, propensities, *context, *offers, order, {}, {}, units=units
    )


def frame(log):
    columns = {"arm": np.take(ARMS, log.played), "reward": log.rewards}
    users = {} if log.units is None else {"user_id": log.units}
    return pd.DataFrame(columns | {"propensity": log.propensities} | users)


def judged(log):
    """The verdict on always playing a, against always playing b."""
    return judge(log, {a: value_policy(log, probabilities_of(f"always:{a}", log)) for a in "ab"})


def measure(kinds, logs, length, rng, lift=0.0, rate=0.1):
    """Counts: of intervals given and covering, and of logs by their verdict."""
    made, truth = simulate(kinds, logs, length, rng, lift, rate)
    verdicts = [judged(log) for log in made]
    _, low, high = np.transpose(
        [[v.agents[arm].estimate for arm in "ab"] for v in verdicts], (2, 0, 1)
    )
    winners = [verdict.winner for verdict in verdicts]
    return {
        "logs": logs,
        "given": int(np.isfinite(low).sum()),
        "covering": int(((low <= truth[:2]) & (truth[:2] <= high)).sum()),
        "a": winners.count("a"),
        "b": winners.count("b"),
        "withheld": sum(bool(verdict.withheld) for verdict in verdicts),
    }
