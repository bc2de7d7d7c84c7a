"""How far draws are from a reference, each measure beside what chance alone would give.

Noise is worked out from the reference and the smallest effective sample sizes, never from the
spread of the draws under test, so wild draws cannot widen their own limits.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import scipy

from thompsonlab.evaluation.quality.mixing import HEAVY_TAILS
from thompsonlab.evaluation.quality.problem import MOST_DENSE

FALSE_ALARM = 0.01  # the most often that exact draws fail
TESTS = 8  # Bonferroni divisor: the six errors here, the choices, and R-hat
MEAN_TOLERANCE = 0.1  # in reference standard deviations
SD_TOLERANCE = 0.1
CORRELATION_TOLERANCE = 0.15
DISTRIBUTION_TOLERANCE = 0.05
SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
JOINED = 100  # of a large posterior's quantities, in its joint errors


class Gap(NamedTuple):
    """The largest error of one kind.

    Attributes:
        error: Its size, with its sign where it has one.
        noise_floor: The size that exact draws, as many and as well mixed, would typically show.
        limit: The tolerance, or the most that chance could explain if that is more.
        where: The quantity that has it.
    """

    error: float
    noise_floor: float
    limit: float
    where: str = ""

    @property
    def exceeded(self) -> bool:
        """Whether the error is past its limit, or is not a number."""
        return not abs(self.error) <= self.limit


class Noise(NamedTuple):
    """√(1/ESS + 1/the reference's ESS), and how often exact draws may fail any of the tests."""

    size: float
    false_alarm: float = FALSE_ALARM


class Standardising:
    """Gives each quantity the reference's mean 0 and sd 1.

    One with heavy tails, which may have neither, is first put on the scale of the reference's
    normal scores, so that it is judged by its ranks.
    """

    def __init__(self, reference: np.ndarray) -> None:
        squares = (reference - reference.mean(0)) ** 2
        with np.errstate(all="ignore"):
            light = (squares**2).mean(0) <= HEAVY_TAILS * squares.mean(0) ** 2
        self._sorted = {at: np.sort(reference[:, at]) for at in np.flatnonzero(~light)}
        self.ranked = ~light
        scores = self._scores(reference)
        self._mean, self._sd = scores.mean(0), scores.std(0)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (self._scores(values) - self._mean) / self._sd

    def _scores(self, values: np.ndarray) -> np.ndarray:
        scores = np.array(values, float) if self._sorted else values
        for at, known in self._sorted.items():
            below = sum(known.searchsorted(values[..., at], side) for side in SIDES)
            scores[..., at] = scipy.special.ndtri((below + 1) / (2 * len(known) + 2))
        return scores


class Whitening:
    """Standardises draws by the reference: marginally, and jointly by its Cholesky factor.

    The second shows the narrow directions of a correlated posterior, which no marginal does. Of a
    large posterior it takes the scalars, and an even spread of the rest.
    """

    def __init__(self, reference: np.ndarray, names: Sequence[str]) -> None:
        self.names, self.marginally, count = list(names), Standardising(reference), len(names)
        self.true_marginal, self._joined = self.marginally(reference), np.arange(count)
        if count > MOST_DENSE:
            scalars = [at for at, name in enumerate(names) if "[" not in name][:JOINED]
            spread = np.linspace(0, count - 1, JOINED)
            self._joined = np.union1d(scalars, spread.round()).astype(int)
        marginal, unit = self.true_marginal[:, self._joined], np.eye(len(self._joined))
        factor = np.linalg.cholesky(marginal.T @ marginal / len(marginal) + 1e-13 * unit)
        inverse = scipy.linalg.solve_triangular(factor, unit, lower=True)
        free = (marginal @ inverse.T).std(0) > 0.5  # a simplex's last share has no freedom left
        self._projection = inverse[free].T
        self._residually = Standardising(marginal @ self._projection)
        self.true_joint = self._residually(marginal @ self._projection)
        self.joint_names = [names[at] for at in self._joined[free]]

    @functools.cached_property
    def in_order(self) -> np.ndarray:
        """(quantities, draws) The standardised reference, with each quantity sorted."""
        return np.sort(self.true_marginal.T.copy())

    def jointly(self, values: np.ndarray) -> np.ndarray:
        """Each quantity's residual given those before it, in standard deviations."""
        return self._residually(self.marginally(values)[..., self._joined] @ self._projection)


def gaps(values: np.ndarray, whitening: Whitening, noise: Noise) -> dict[str, Gap]:
    """The largest error of each kind in (draws, quantities)."""
    marginal, true_marginal = whitening.marginally(values), whitening.true_marginal
    joint, true_joint = whitening.jointly(values), whitening.true_joint
    return {
        "mean": _means(marginal, whitening.names, noise),
        "sd": _sds(marginal, true_marginal, whitening.names, noise),
        "joint_mean": _means(joint, whitening.joint_names, noise),
        "joint_sd": _sds(joint, true_joint, whitening.joint_names, noise),
        "correlation": _correlations(joint, true_joint, whitening.joint_names, noise),
        "distribution": _distributions(marginal, whitening.in_order, whitening.names, noise),
    }


def _means(drawn: np.ndarray, names: Sequence[str], noise: Noise) -> Gap:
    return _worst(drawn.mean(0), np.ones(len(names)), noise, MEAN_TOLERANCE, names)


def _sds(drawn: np.ndarray, true: np.ndarray, names: Sequence[str], noise: Noise) -> Gap:
    return _worst(drawn.std(0) - 1, (true**2).std(0) / 2, noise, SD_TOLERANCE, names)


def _correlations(drawn: np.ndarray, true: np.ndarray, names: Sequence[str], noise: Noise) -> Gap:
    first, second = np.triu_indices(len(names), 1)
    if not len(first):
        return Gap(0.0, 0.0, CORRELATION_TOLERANCE)
    centred = drawn - drawn.mean(0)
    scaled = centred / np.maximum(centred.std(0), 1e-300)
    errors = scaled.T @ scaled / len(scaled) - true.T @ true / len(true)
    spread = np.sqrt((true**2).T @ true**2 / len(true))
    pairs = [f"{one} and {two}" for one, two in itertools.combinations(names, 2)]
    return _worst(errors[first, second], spread[first, second], noise, CORRELATION_TOLERANCE, pairs)


def _distributions(drawn: np.ndarray, true: np.ndarray, names: Sequence[str], noise: Noise) -> Gap:
    """The largest Kolmogorov-Smirnov distance, with the Dvoretzky-Kiefer-Wolfowitz bound."""
    distances = np.array([_ks_statistic(*pair) for pair in zip(drawn.T, true, strict=True)])

    def reached(chance: float) -> float:
        return noise.size * math.sqrt(math.log(2 * len(names) / chance) / 2)

    limit = max(DISTRIBUTION_TOLERANCE, reached(noise.false_alarm / TESTS))
    return Gap(float(distances.max()), reached(0.6), limit, names[int(distances.argmax())])


def _ks_statistic(drawn: np.ndarray, in_order: np.ndarray) -> float:
    """The two-sample Kolmogorov-Smirnov statistic. SciPy's is slow to import."""
    drawn, steps = np.sort(drawn), np.linspace(0, 1, len(drawn) + 1)
    below, up_to = (in_order.searchsorted(drawn, side) / len(in_order) for side in SIDES)
    return max((below - steps[:-1]).max(), (steps[1:] - up_to).max())


def _worst(
    errors: np.ndarray, spreads: np.ndarray, noise: Noise, tolerance: float, names: Sequence[str]
) -> Gap:
    """The largest error among those past their limits, or else among all."""
    count, standard_errors = len(errors), noise.size * spreads
    quantile = -scipy.special.ndtri(noise.false_alarm / TESTS / count / 2)
    limits = np.maximum(tolerance, quantile * standard_errors)
    past = ~(np.abs(errors) <= limits)
    at = int(np.argmax(np.abs(errors) * past if past.any() else np.abs(errors)))
    floor = scipy.special.ndtri((1 + 0.5 ** (1 / count)) / 2) * standard_errors.mean()
    return Gap(float(errors[at]), float(floor), float(limits[at]), names[at])
