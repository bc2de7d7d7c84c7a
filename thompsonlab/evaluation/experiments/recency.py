"""Late conversions, as far as they show in how an arm's rate falls towards the latest visits."""

import numpy as np
import scipy

from thompsonlab.data.experiments.experiment import Experiment
from thompsonlab.evaluation.experiments.comparison import Ratios

DELAYS = 60  # on the grid of mean delays
LEAST_SHORTFALL = 0.2  # of the latest visits' conversions, below which nothing is taken to be late


def lead_by_age(
    experiment: Experiment, compared: Ratios, ahead: int, behind: int
) -> tuple[float, float]:
    """The z of there being delays at all, and that of the lead once all conversions have come.

    Each arm has a steady rate and an exponential delay, fitted by quasi-Poisson likelihood. A rate
    that falls for another reason looks the same, so this can doubt a lead but not correct it.
    """
    pair, segment = [ahead, behind], np.unique(experiment.segments, return_inverse=True)[1]
    sizes, sums = (np.bincount(segment, p.sum(1)) for p in (compared.visitors, compared.totals))
    levels = (sums / np.maximum(sizes, 1e-300))[segment, None]
    times, exposures = experiment.by_period(levels * compared.visitors[:, pair])
    totals = experiment.by_period(compared.totals[:, pair] / compared.spreads[pair].max())[1]
    if len(times) < 2 or not np.isfinite(totals).all() or totals.min() < 0 or not totals.any():
        return 0.0, 0.0
    ages = times[-1] - times + np.median(np.diff(times)) / 2
    delays = np.geomspace(ages[-1] / 100, 3 * ages[0], DELAYS)
    arrived = -np.expm1(-ages / delays[:, None])  # (delays, periods)
    expected, shape, counts = arrived @ exposures + 1e-300, np.log(arrived) @ totals, totals.sum(0)

    apart = scipy.special.xlogy(counts, counts / expected) + shape  # (delays, arms)
    both = expected[:, :1] + expected[:, 1]
    level = counts.sum() * np.log(counts.sum() / both) + shape[:, :1] + shape[:, 1]
    best = apart.argmax(0)
    if arrived[best, -1].min() > 1 - LEAST_SHORTFALL:
        return 0.0, 0.0
    rates = counts / expected[best, [0, 1]]
    lag, lead = (np.sqrt(2 * max(apart.max(0).sum() - x, 0)) for x in (apart[0].sum(), level.max()))
    return float(lag), float(lead * np.sign(rates[0] - rates[1]))
