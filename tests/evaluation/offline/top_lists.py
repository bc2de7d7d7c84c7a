"""Made-up logs of top lists, filled from the top by Thompson sampling, whose values are known."""

import json

import numpy as np
import pandas as pd

SEEN = np.array([1, 0.5, 0.25])
RATES = np.array([[0.2, 0.18, 0.16, 0.14, 0.12, 0.1]])
# Two kinds of user, who like other arms. Every arm's mean is 0.2.
TASTES = np.array([[0.36, 0.2, 0.2, 0.2, 0.1, 0.2], [0.04, 0.2, 0.2, 0.2, 0.3, 0.2]])
ARMS = np.array(list("abcdef"))


def simulate(rng, pages, rates=RATES, explore=0.1, marginal=False, batch=100, draws=100):
    """`rates` are (kinds of user, arms). If `marginal`, each position draws from all the arms."""
    kinds, arms = rates.shape
    clicks, exposure, parts = np.ones(rates.shape), np.full(rates.shape, 5.0), []
    for first in range(0, pages, batch):
        kind, rows = rng.integers(kinds, size=batch), np.arange(batch)
        drawn = (rng.gamma(clicks, size=(draws, kinds, arms)) / exposure)[:, kind]
        left = np.ones((batch, arms), bool)
        for place, seen in enumerate(SEEN):
            best = np.eye(arms)[(drawn * left).argmax(2)].mean(0)
            chances = (1 - explore) * best + explore * left / left.sum(1, keepdims=True)
            arm = (chances.cumsum(1) > rng.random((batch, 1))).argmax(1)
            paid = rng.random(batch) < seen * rates[kind, arm]
            np.add.at(clicks, (kind, arm), paid)
            np.add.at(exposure, (kind, arm), seen)
            offer = left @ 2 ** np.arange(arms)
            parts.append([first + rows, 0 * rows + place + 1, kind, arm, paid, offer])
            parts[-1].append(chances[rows, arm].clip(max=1))
            left[rows, arm] = marginal
    names = "time", "position", "context_kind", "arm", "reward", "eligible", "propensity"
    log = pd.DataFrame(dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True)))
    lists = {
        offer: json.dumps(ARMS[offer >> np.arange(arms) & 1 > 0].tolist())
        for offer in set(log["eligible"])
    }
    log = log.assign(arm=ARMS[log["arm"]], eligible=log["eligible"].map(lists))
    log = log.astype({"reward": int}).sort_values(["time", "position"], ignore_index=True)
    return log.drop(columns=["context_kind"] * (kinds == 1))
