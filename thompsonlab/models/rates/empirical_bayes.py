"""Fitting a mixture of Betas to past arms' counts, by their marginal likelihood."""

import numpy as np
import scipy

from thompsonlab.errors import require_range
from thompsonlab.models.rates.beta_mixture import BetaMixture
from thompsonlab.models.sequence.past_arms import PastArms

MOST_COMPONENTS = 64


def fit_beta_mixture(past: PastArms, components: int = 1) -> BetaMixture:
    """The prior under which past arms' counts are most probable. Attributes are not used.

    The plain maximum puts spikes on a short history. So each component also has to explain one
    arm's worth of the whole history, and pays log(1 + α + β). Both fade as arms accrue.
    """
    require_range("components", components, 1, MOST_COMPONENTS)
    seen = np.asarray(past.counts, float)[:, np.asarray(past.counts.trials) > 0]
    (successes, trials), arms = seen[..., None], seen.shape[1]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        log_weights, alpha, beta = _unpacked(flat)
        total = alpha + beta
        fits = scipy.special.betaln(alpha + successes, beta + trials - successes)
        fits -= scipy.special.betaln(alpha, beta)
        evidence = scipy.special.logsumexp(log_weights + fits, axis=1, keepdims=True)
        # The last two terms make a uniform prior on each component's mean.
        penalty = np.log(alpha * beta / total**2) - np.log1p(total)
        value = evidence.sum() + (log_weights + fits.mean(0) + penalty).sum()

        shares = np.exp(log_weights + fits - evidence) + 1 / arms
        common = scipy.special.digamma(total) - scipy.special.digamma(total + trials)
        slopes = [shares.sum(0) - np.exp(log_weights) * shares.sum()]
        for shape, count in ((alpha, successes), (beta, trials - successes)):
            own = scipy.special.digamma(shape + count) - scipy.special.digamma(shape) + common
            slopes.append(1 + shape * ((shares * own).sum(0) - 2 / total - 1 / (1 + total)))
        return -value, -np.concatenate(slopes)

    levels = (np.arange(components) + 0.5) / components
    rates = np.quantile((successes + 0.5) / (trials + 1), levels)
    shapes = 2 * components * np.r_[rates, 1 - rates] / np.tile(np.minimum(rates, 1 - rates), 2)
    start = np.r_[np.zeros(components), np.log(shapes)]
    best = scipy.optimize.minimize(objective, start, jac=True, bounds=[(-20, 25)] * len(start))
    log_weights, alpha, beta = _unpacked(best.x)
    return BetaMixture.of(alpha, beta, np.exp(log_weights))


def _unpacked(flat: np.ndarray) -> tuple[np.ndarray, ...]:
    weights, alpha, beta = flat.reshape(3, -1)
    return scipy.special.log_softmax(weights), np.exp(alpha), np.exp(beta)
