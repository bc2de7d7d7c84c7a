"""How often each position of a list is seen, from what the same arms earn in each.

Good arms tend to be put first, so raw means make the lower positions look worse than they are.
Each position is therefore compared with the one above it, within arms and periods (Mantel and
Haenszel 1959), and with rows weighted so that both positions had the same users.
"""

import numpy as np
import pandas as pd

from thompsonlab.data.event_log import Events
from thompsonlab.evaluation.offline.intervals import effective_units, quantile
from thompsonlab.evaluation.offline.traffic import periods

MOST_PERIODS, EVENTS_A_CELL = 10, 100  # a cell is one arm, in one position and one period
FEWEST_REWARDS = 5  # that count in effect, in each of two positions, for an interval


def visibilities(events: Events) -> pd.DataFrame:
    """A row for each position: its events, their mean reward, and how often it is seen for the
    first's once, with a 95% interval. NaN where the log cannot tell."""
    log = events.whole or events
    assert log.positions is not None
    places, codes = np.unique(log.positions, return_inverse=True)
    count = np.clip(len(codes) // (EVENTS_A_CELL * len(log.arms) * len(places)), 1, MOST_PERIODS)
    strata = periods(log, int(count)) * len(log.arms) + log.played
    # What is not seen pays nothing, so visibility scales the size of the reward as it was logged.
    flipped = log.reading.direction == "lower" and log.rewards.min() >= 0
    sizes, inverse = np.abs(flipped - log.rewards), 1 / log.propensities
    # If an arm moves down only when it was passed over, the rows above stand for those users.
    passed_over = inverse - (events.whole is not None)
    seen, errors, fewest = [(1.0, 1.0, 1.0)], np.zeros(len(codes)), np.inf
    for code in range(1, len(places)):
        weights = passed_over * (codes == code - 1), inverse * (codes == code)
        ratio, own, rewards = _ratio(log, strata, sizes, weights)
        value, errors, fewest = seen[-1][0] * ratio, errors + own, min(fewest, rewards)
        reach = np.nan
        if fewest >= FEWEST_REWARDS:
            reach = np.exp(quantile(fewest) * np.linalg.norm(log.by_unit(errors)))
        seen.append((value, value / reach, value * reach))
    shown = np.bincount(codes)
    earned = {"position": places, "events": shown, "mean": np.bincount(codes, log.rewards) / shown}
    return pd.DataFrame(earned).join(pd.DataFrame(seen, columns=["visibility", "low", "high"]))


def _ratio(
    log: Events, strata: np.ndarray, sizes: np.ndarray, weights: tuple[np.ndarray, np.ndarray]
) -> tuple[float, np.ndarray, float]:
    """The mean under the second weights over that under the first; each event's part in the error
    of its logarithm; and the smaller of the two effective numbers of rewards."""

    def within(terms: np.ndarray) -> np.ndarray:
        return np.bincount(strata, terms)[strata]

    shares = np.array([each / np.maximum(within(each), 1e-300) for each in weights])
    effective = np.array([within(each) / np.maximum(within(each**2), 1e-300) for each in shares])
    precision = effective.prod(0) / np.maximum(effective.sum(0), 1)
    totals = (precision * shares) @ sizes
    if not totals.all():
        return (0.0 if totals[0] else np.nan), 0 * sizes, 0
    scales = (totals / totals[0])[:, None]
    both = within((effective * shares).sum(0) * sizes)
    fitted = scales * both / np.maximum((scales * effective).sum(0), 1e-300)
    above, below = precision * shares * (sizes - fitted) / totals[:, None]
    rewards = min(effective_units(log, precision * each * sizes) for each in shares)
    return float(scales[1, 0]), below - above, rewards
