"""The share of each arm's delayed conversions that has arrived so far."""

from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.data.experiments.experiment import ConversionDelays

LONGEST = 3  # the most that a mean delay is taken to be, in ages of the oldest visit


class Maturity(NamedTuple):
    """An exponential delay for each arm.

    Attributes:
        shares: (strata, arms) Of the conversions that will come, those that have.
        arrived: (arms,) The same over all visits.
        means: (arms,) The mean delays.
        errors: (arms,) What estimating them adds to the variance of the log of an arm's total,
            times its conversions. Counting them adds 1.
    """

    shares: np.ndarray
    arrived: np.ndarray
    means: np.ndarray
    errors: np.ndarray


def maturity(delays: ConversionDelays, visitors: np.ndarray) -> Maturity:
    """Fit each arm. A delay is seen only if it is shorter than the visit's age."""
    ages = np.where(visitors > 0, delays.ages, 1e-9)
    parts = zip(ages.T, delays.conversions.T, delays.totals.sum(0), strict=True)
    means = np.array([_mean_delay(*arm) for arm in parts])
    scaled = np.clip(ages / np.maximum(means, 1e-12), 1e-6, 300)
    shares = -np.expm1(-scaled)
    exposure = np.maximum((visitors * shares).sum(0), 1e-300)
    sensitivity = (visitors * scaled * np.exp(-scaled)).sum(0) / exposure
    # The information about the log mean in one delay that is cut off at this age.
    information = 1 - (scaled / 2 / np.sinh(scaled / 2)) ** 2
    each = (delays.conversions * information).sum(0) / np.maximum(delays.conversions.sum(0), 1)
    errors = sensitivity**2 / np.maximum(each, 1e-6)
    return Maturity(shares, exposure / np.maximum(visitors.sum(0), 1e-300), means, errors)


def _mean_delay(ages: np.ndarray, conversions: np.ndarray, total: float) -> float:
    if not total > 0:
        return 0.0

    def negative_log_likelihood(log_mean: float) -> float:
        mean = np.exp(log_mean)
        return total / mean + conversions @ (log_mean + np.log(-np.expm1(-ages / mean)))

    observed = total / conversions.sum()
    bounds = np.log([observed / 2, max(observed, LONGEST * ages.max())])
    return float(np.exp(scipy.optimize.minimize_scalar(negative_log_likelihood, bounds=bounds).x))
