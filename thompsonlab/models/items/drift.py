"""Drift in the general level of click rates, as a random walk in logits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from thompsonlab.data.click_log import ClickLog

MOST_PERIODS = 120
FEWEST_PERIODS = 4


@dataclass(frozen=True)
class Drift:
    """The logit of the mean click rate over a log's time, and the error of extrapolating it.

    Attributes:
        times: Increasing times.
        levels: The smoothed level at each. After the last, it is held.
        errors: The root mean square error of holding the level for `times[i] - times[0]`.
    """

    times: list[float]
    levels: list[float]
    errors: list[float]

    def level(self, times: np.ndarray) -> np.ndarray:
        """The level at these times. An unknown time counts as just after the log."""
        return np.interp(np.nan_to_num(times, nan=self.times[-1]), self.times, self.levels)

    def error(self, times: np.ndarray) -> np.ndarray:
        """The standard deviation of the true level around `level`."""
        ahead = np.nan_to_num(times - self.times[-1], nan=0)
        return np.interp(self.times[0] + ahead, self.times, self.errors)


def steady(log: ClickLog) -> Drift:
    """One level for all time."""
    least = 0.5 / (log["impressions"].sum() + 1)  # a part of a log may have no clicks at all
    rate = np.clip(np.average(log.rates, weights=_weights(log)), least, 1 - least)
    return Drift([0.0], [float(scipy.special.logit(rate))], [0.0])


def fit_drift(log: ClickLog) -> Drift:
    """Fit a random walk, seen through noise, to each period's mean rate by maximum likelihood."""
    flat = steady(log)
    if log.items["time"].nunique() < FEWEST_PERIODS:
        return flat
    times, observed, stories = _periods(log, scipy.special.expit(flat.levels[0]))
    elapsed, observed = (times - times[0]) / (times[-1] - times[0]), observed - flat.levels[0]

    def covariances(logs: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, bool]]:
        walk, noise = np.exp(logs)
        signal = 10 + walk * np.minimum.outer(elapsed, elapsed)  # 10: a vague prior on the start
        return signal, scipy.linalg.cho_factor(signal + np.diag(noise / stories))

    def loss(logs: np.ndarray) -> float:
        _, factor = covariances(logs)
        quadratic = observed @ scipy.linalg.cho_solve(factor, observed)
        return quadratic / 2 + np.log(np.diag(factor[0])).sum()

    signal, factor = covariances(scipy.optimize.minimize(loss, [-2, -1], bounds=[(-12, 3)] * 2).x)
    levels = flat.levels[0] + signal @ scipy.linalg.cho_solve(factor, observed)
    last_variance = max(0, signal[-1, -1] - signal[-1] @ scipy.linalg.cho_solve(factor, signal[-1]))
    errors = np.sqrt(last_variance + _changes(times, levels))
    return Drift(times.tolist(), levels.tolist(), errors.tolist())


def _changes(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The mean square change of the level over each length of time, and over one period at least.

    This is measured, since levels revert to their mean and a random walk overstates long changes.
    """
    squares = []
    for lag in np.maximum(times - times[0], np.median(np.diff(times))):
        starts = times <= max(times[0], times[-1] - lag)
        squares.append(np.mean((np.interp(times + lag, times, levels) - levels)[starts] ** 2))
    return np.maximum.accumulate(squares)


def _weights(log: ClickLog) -> np.ndarray:
    """Weights that level off after a few expected clicks, so popular items cannot dominate."""
    expected = log["impressions"] * log["clicks"].sum() / log["impressions"].sum()
    return expected / (expected + 3) + 1e-9


def _periods(log: ClickLog, overall: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each period's last time, the logit of its mean rate, and its number of stories."""
    weights = _weights(log)
    frame = pd.DataFrame({"time": log["time"], "story": log.stories, "weight": weights})
    rank = frame["time"].rank(method="dense")
    number = np.ceil(rank / rank.max() * MOST_PERIODS)
    period = frame.assign(rate=weights * log.rates).groupby(number)
    rates = (period["rate"].sum() + overall / 2) / (period["weight"].sum() + 1 / 2)  # never 0 or 1
    stories = np.minimum(period["story"].nunique(), period["weight"].sum() + 1)
    ends = period["time"].max()
    return ends.to_numpy(), scipy.special.logit(rates.to_numpy()), stories.to_numpy()
