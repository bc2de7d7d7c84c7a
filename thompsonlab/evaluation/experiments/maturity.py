"""The share of each period's delayed conversions that has arrived so far."""

import numpy as np
import scipy

from thompsonlab.data.experiment import Experiment


def maturity(experiment: Experiment) -> tuple[np.ndarray, float | None]:
    """(periods,) That share under an exponential delay, and the delay's fitted mean.

    A delay is seen only if it is shorter than the visit's age, which the likelihood allows for.
    """
    times, converted = experiment.times, experiment.metric.totals.sum(1)
    if experiment.delays is None or not experiment.delays.sum() > 0:
        return np.ones(len(times)), None
    ends = np.append(times[1:], min(experiment.now, times[-1] + np.diff(times).max(initial=0)))
    ages, total = np.maximum(experiment.now - (times + ends) / 2, 1e-9), experiment.delays.sum()

    def negative_log_likelihood(log_mean: float) -> float:
        mean = np.exp(log_mean)
        return total / mean + converted @ (log_mean + np.log(-np.expm1(-ages / mean)))

    bounds = np.log([total / converted.sum() / 2, max(total / converted.sum(), 3 * ages.max())])
    mean = float(np.exp(scipy.optimize.minimize_scalar(negative_log_likelihood, bounds=bounds).x))
    return -np.expm1(-ages / mean), mean
