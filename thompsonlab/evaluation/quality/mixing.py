"""Effective sample size and R-hat (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

The tests check these against ArviZ's figures. ArviZ itself takes seconds to import, and credits
a constant chain with a full effective sample size.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

TAILS = 0.05, 0.95
HEAVY_TAILS = 10  # a kurtosis above which a mean or an sd may not exist, or rests on a few draws


class Mixing(NamedTuple):
    """Arrays with an entry for each quantity.

    Attributes:
        ess_bulk, ess_tail: Effective sample sizes: of the ranks, and of the 5% and 95% quantiles.
        ess_spread: The same for squared deviations, on which a standard deviation rests. With
            heavy tails, for those of the ranks.
        rhat: Rank-normalised split R-hat.
        mcse: The Monte Carlo standard error of the mean.
        stuck: Whether some chain never changes it.
    """

    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    ess_spread: np.ndarray
    rhat: np.ndarray
    mcse: np.ndarray
    stuck: np.ndarray

    @property
    def ess(self) -> np.ndarray:
        """Each quantity's smallest effective sample size of any kind."""
        return np.min([self.ess_bulk, self.ess_tail, self.ess_spread], axis=0)

    @property
    def least_ess(self) -> float:
        """The smallest effective sample size of any kind."""
        return float(self.ess.min())


def mixing(values: np.ndarray) -> Mixing:
    """The diagnostics of (chains, draws, quantities)."""
    stuck = (np.ptp(values, axis=1) == 0).any(0)
    with np.errstate(all="ignore"):
        *sizes, rhat, mcse = np.transpose([_diagnose(x) for x in np.moveaxis(values, -1, 0)])
    bulk, tail, spread = np.where(stuck, 1.0, np.nan_to_num(sizes, nan=1.0))
    return Mixing(bulk, tail, spread, rhat, mcse, stuck)


def least_bulk_ess(values: np.ndarray) -> float:
    """The smallest effective sample size of the ranks of (chains, draws, quantities)."""
    with np.errstate(all="ignore"):
        sizes = [_ess(_normal_scores(_halves(x))) for x in np.moveaxis(values, -1, 0)]
    return float(np.nan_to_num(sizes, nan=1.0).min())


def ranks(draws: np.ndarray) -> np.ndarray:
    """Each draw's rank among all, from 1. Ties share their mean rank."""
    return pd.Series(draws.ravel()).rank().to_numpy().reshape(draws.shape)


def _diagnose(draws: np.ndarray) -> tuple[float, ...]:
    """One quantity's three effective sample sizes, R-hat and MCSE, from (chains, draws)."""
    halves, sd = _halves(draws), draws.std(ddof=1)
    scores, scaled = _normal_scores(halves), (halves - draws.mean()) / sd
    tail = np.min([_ess(1.0 * (halves <= end)) for end in np.quantile(draws, TAILS)])
    rhat = np.fmax(_rhat(scores), _rhat(_normal_scores(np.abs(halves - np.median(halves)))))
    squares = scores**2 if np.mean(np.square(scaled**2)) > HEAVY_TAILS else scaled**2
    return _ess(scores), tail, _ess(squares), rhat, sd / np.sqrt(_ess(scaled))


def _halves(chains: np.ndarray) -> np.ndarray:
    """Split each chain in two, so that a trend within it shows as disagreement."""
    length = chains.shape[1] // 2
    return np.concatenate([chains[:, :length], chains[:, -length:]])


def _normal_scores(chains: np.ndarray) -> np.ndarray:
    return scipy.special.ndtri((ranks(chains) - 3 / 8) / (chains.size + 1 / 4))


def _variances(chains: np.ndarray) -> tuple[float, float]:
    """The within-chain variance, and the pooled variance, which adds that between chains."""
    return chains.var(1, ddof=1).mean(), chains.var(1).mean() + chains.mean(1).var(ddof=1)


def _rhat(chains: np.ndarray) -> float:
    within, whole = _variances(chains)
    return np.sqrt(whole / within)


def _ess(chains: np.ndarray) -> float:
    """The effective sample size, by Geyer's initial monotone sequence of autocorrelations."""
    length, (within, whole) = chains.shape[1], _variances(chains)
    if whole == 0:  # as for the indicator of a tail that one value fills
        return chains.size
    spectra = np.fft.rfft(chains - chains.mean(1, keepdims=True), 2 * length)
    covariances = np.fft.irfft((np.abs(spectra) ** 2).mean(0))[:length] / length
    correlations = np.r_[1, 1 - (within - covariances[1:]) / whole]
    if not len(pairs := correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(1)):
        return np.nan
    stop = np.argmax(np.r_[pairs[:-1] <= 0, True])
    time = 2 * np.minimum.accumulate(pairs[:stop]).sum() - 1 + np.maximum(correlations[2 * stop], 0)
    return chains.size / np.maximum(time, 1 / np.log10(chains.size))
