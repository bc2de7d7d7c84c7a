"""Effective sample size and R-hat (Vehtari, Gelman, Simpson, Carpenter and Bürkner 2021).

The tests check these against ArviZ's figures. ArviZ itself takes seconds to import, and credits
a constant chain with a full effective sample size.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from thompsonlab.evaluation.simulation import pools

TAILS = 0.05, 0.95
BLOCK = 50_000  # numbers that are worked on together, which fit in a processor's cache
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
    *sizes, rhat, mcse = _in_blocks(_diagnose, values)
    bulk, tail, spread = np.where(stuck, 1.0, np.nan_to_num(sizes, nan=1.0))
    return Mixing(bulk, tail, spread, rhat, mcse, stuck)


def least_bulk_ess(values: np.ndarray) -> float:
    """The smallest effective sample size of the ranks of (chains, draws, quantities)."""
    sizes = _in_blocks(lambda block: _ess(_normal_scores(_halves(block))), values)
    return float(np.nan_to_num(sizes, nan=1.0).min())


def _in_blocks(measure: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Measure a few quantities at a time, as (quantities, chains, draws), on all processors."""
    width = max(1, BLOCK // values[..., 0].size)

    def one(first: int) -> np.ndarray:
        block = np.moveaxis(values[..., first : first + width], -1, 0)
        with np.errstate(all="ignore"):
            return measure(np.ascontiguousarray(block, float))

    if values.shape[-1] <= width:
        return one(0)
    with pools.threads() as pool:
        return np.hstack(list(pool.map(one, range(0, values.shape[-1], width))))


def _diagnose(draws: np.ndarray) -> np.ndarray:
    """(5, quantities) The three effective sample sizes, R-hat and MCSE."""
    halves, sd = _halves(draws), draws.std((1, 2), ddof=1, keepdims=True)
    scores, scaled = _normal_scores(halves), (halves - draws.mean((1, 2), keepdims=True)) / sd
    ends = np.quantile(draws, TAILS, (1, 2), keepdims=True)
    tail = np.min([_ess(1.0 * (halves <= end)) for end in ends], axis=0)
    folded = np.abs(halves - np.median(halves, (1, 2), keepdims=True))
    rhat = np.fmax(_rhat(scores), _rhat(_normal_scores(folded)))
    heavy = np.square(scaled**2).mean((1, 2), keepdims=True) > HEAVY_TAILS
    spread = _ess(np.where(heavy, scores, scaled) ** 2)
    return np.array([_ess(scores), tail, spread, rhat, sd.ravel() / np.sqrt(_ess(scaled))])


def _halves(chains: np.ndarray) -> np.ndarray:
    """Split each chain in two, so that a trend within it shows as disagreement."""
    length = chains.shape[-1] // 2
    return np.concatenate([chains[..., :length], chains[..., -length:]], axis=1)


def _normal_scores(chains: np.ndarray) -> np.ndarray:
    scores = _scores_by_rank(chains[0].size)[(2 * np.array([*map(ranks, chains)])).astype(int)]
    return np.where(np.isnan(chains), np.nan, scores)


@functools.lru_cache(4)
def _scores_by_rank(count: int) -> np.ndarray:
    """The normal score of each rank among so many draws, indexed by twice the rank."""
    return scipy.special.ndtri((np.arange(2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def ranks(draws: np.ndarray) -> np.ndarray:
    """Each draw's rank among all, from 1. Ties share their mean rank.

    This is SciPy's `rankdata`, whose module would add 0.4 seconds of importing to every audit.
    """
    order = np.argsort(flat := draws.ravel())
    ordered, found = flat[order], np.empty(draws.size)
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    found[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return found.reshape(draws.shape)


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The within-chain variance, and the pooled variance, which adds that between chains."""
    spread, length = chains.var(2).mean(1), chains.shape[2]
    return spread * length / (length - 1), spread + chains.mean(2).var(1, ddof=1)


def _rhat(chains: np.ndarray) -> np.ndarray:
    within, whole = _variances(chains)
    return np.sqrt(whole / within)


def _ess(chains: np.ndarray) -> np.ndarray:
    """The effective sample size, by Geyer's initial monotone sequence of autocorrelations."""
    length, size, (within, whole) = chains.shape[2], chains[0].size, _variances(chains)
    if length < 3:
        return np.where(whole == 0, size, np.nan)
    spectra = scipy.fft.rfft(chains - chains.mean(2, keepdims=True), 2 * length)
    covariances = scipy.fft.irfft((spectra.real**2 + spectra.imag**2).mean(1))[:, :length] / length
    correlations = 1 - (within[:, None] - covariances) / whole[:, None]
    correlations[:, 0] = 1
    pairs = correlations[:, : (length - 1) // 2 * 2].reshape(len(chains), -1, 2).sum(2)
    stop = np.cumprod(~(pairs[:, :-1] <= 0), axis=1).sum(1)
    kept = np.where(np.arange(pairs.shape[1]) < stop[:, None], np.minimum.accumulate(pairs, 1), 0)
    time = 2 * kept.sum(1) - 1 + np.maximum(correlations[np.arange(len(chains)), 2 * stop], 0)
    # There is no variance in the indicator of a tail that one value fills.
    return np.where(whole == 0, size, size / np.maximum(time, 1 / np.log10(size)))
