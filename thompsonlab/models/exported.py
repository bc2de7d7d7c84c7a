"""What samplers export: their beliefs as plain data, from which NumPy alone can draw.

`items` is (arms, any) and `user` (any,), and both end in a 1. A belief has a block for each arm,
or one that all arms share. Each gives (count, arms) draws of mean rewards, and their centres.
"""

from typing import Any, NamedTuple, Self, get_args

import numpy as np

from thompsonlab.models.mixed_belief import Mixed
from thompsonlab.models.numpy_links import INVERSE_LINKS
from thompsonlab.models.rates.logit_normal import SDS, SHARES

Draws = tuple[np.ndarray, np.ndarray]

NONE = np.zeros(0)


class Betas(NamedTuple):
    """(arms, components) A mixture of Betas for each arm."""

    weights: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray

    def draws(
        self, rng: np.random.Generator, items: np.ndarray, user: np.ndarray, count: int
    ) -> Draws:
        edges = self.weights.cumsum(1)[:, :-1]
        picked = np.arange(len(items)), (rng.random((count, len(items), 1)) > edges).sum(2)
        centres = (self.weights * self.alpha / (self.alpha + self.beta)).sum(1)
        return rng.beta(self.alpha[picked], self.beta[picked]), centres


class DrawnAhead(NamedTuple):
    """(any, arms) Joint draws that the sampler made for the export, and its own centres."""

    table: np.ndarray
    centres: np.ndarray

    def draws(
        self, rng: np.random.Generator, items: np.ndarray, user: np.ndarray, count: int
    ) -> Draws:
        return self.table[rng.integers(len(self.table), size=count)], self.centres


class Regression(NamedTuple):
    """A block's weights are `mean + noise @ root`.

    Attributes:
        link: A name in `INVERSE_LINKS`, or (2, any) predictors and their means, to interpolate.
        freedom: (blocks,) The degrees of freedom of Student's t, if the noise's size is unknown.
        outlier_size: (blocks,) For skewed rewards, the size of a rare large one, in their unit.
        noise_variance: (blocks,) Given with that, and in the same unit squared.
        drawn: Each row of `root` is one posterior draw less the mean, and the noise picks a row.
    """

    mean: np.ndarray
    root: np.ndarray
    link: str | np.ndarray
    freedom: np.ndarray = NONE
    outlier_size: np.ndarray = NONE
    noise_variance: np.ndarray = NONE
    drawn: bool = False

    def draws(
        self, rng: np.random.Generator, items: np.ndarray, user: np.ndarray, count: int
    ) -> Draws:
        centres, loadings = _moments(self.mean, self.root, _design(items, user))
        if self.drawn:
            picked = loadings.T[rng.integers(loadings.shape[1], size=count)]
            return self._means(centres + picked), self._means(centres)
        offsets, sd = _offsets(rng, loadings, len(self.mean), count)
        if len(self.freedom):
            widening = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, len(self.mean))))
            bound = np.inf if self.link == "identity" else np.maximum(1, 1 / sd)
            offsets *= np.minimum(widening, bound)
        if self.outlier_size.size:
            outliers = rng.standard_exponential((count, len(self.mean)))
            offsets += self.outlier_size * np.minimum(sd**2 / self.noise_variance, 1) * outliers
        return self._means(centres + offsets), self._means(centres)

    def _means(self, predictor: np.ndarray) -> np.ndarray:
        if isinstance(self.link, str):
            return INVERSE_LINKS[self.link](predictor)
        return np.interp(predictor, self.link[0], self.link[1])


class Softmax(NamedTuple):
    """As `Regression`, with weights for each category but the first; their values and offsets."""

    mean: np.ndarray
    root: np.ndarray
    values: np.ndarray
    offsets: np.ndarray
    drawn: bool = False

    def draws(
        self, rng: np.random.Generator, items: np.ndarray, user: np.ndarray, count: int
    ) -> Draws:
        blocks, rows, _ = self.root.shape
        if self.drawn:
            gaps = self.root[:, rng.integers(rows, size=count)]
        else:
            gaps = rng.standard_normal((blocks, count, rows)) @ self.root
        weights = self.mean[:, None] + np.pad(gaps, [(0, 0), (0, 1), (0, 0)])  # and the centre
        weights = weights.reshape(len(weights), count + 1, len(self.values) - 1, -1)
        logits = (weights @ _design(items, user)[:, None, :, None])[..., 0]
        logits = np.pad(logits, [(0, 0), (0, 0), (1, 0)]) + self.offsets
        odds = np.exp(logits - logits.max(2, keepdims=True))
        means = (odds @ self.values / odds.sum(2)).T
        return means[:-1], means[-1]


class Process(NamedTuple):
    """A regression on the functions of `InducingBasis`, of features put through `Quantiles`.

    Attributes:
        constants: The level, the optimism, the sds of the intercept and the kernel, the linear
            share, the size of a rare large reward, and the longest tail in that size.
        spread: (blocks,) Each one's kernel variance over the shared one. Empty for clicks.
        trials: (blocks,) How many each has had. Empty for clicks.
    """

    mean: np.ndarray
    root: np.ndarray
    link: str
    knots: np.ndarray
    relevance: np.ndarray
    centres: np.ndarray
    whitening: np.ndarray
    constants: np.ndarray
    spread: np.ndarray
    trials: np.ndarray

    def draws(
        self, rng: np.random.Generator, items: np.ndarray, user: np.ndarray, count: int
    ) -> Draws:
        level, optimism, intercept, amplitude, linear, outlier, longest = self.constants.tolist()
        own = items[:, :-1] if items.shape[1] > 1 else items[:1, :0]
        raw = np.hstack([own, np.broadcast_to(user[:-1], (len(own), len(user) - 1))])
        points = on_quantiles(raw, self.knots, linear)
        kernel = np.exp(-self.relevance @ np.abs(points[..., None] - self.centres))
        design = np.empty((len(own), self.mean.shape[1]), self.root.dtype)
        design[:, 0], design[:, 1:] = intercept, amplitude * kernel @ self.whitening.T
        centres, loadings = _moments(self.mean, self.root, design)
        centres = np.broadcast_to(level + centres.astype(float), len(items))
        offsets, sd = _offsets(rng, loadings, len(self.mean), count)
        optimistic = centres + optimism * sd
        if not self.trials.size:
            means = (
                INVERSE_LINKS["probit"](optimistic[:, None] / np.hypot(SDS, sd[:, None])) @ SHARES
            )
            return INVERSE_LINKS[self.link](centres + offsets), means
        missed = self.spread * np.maximum(amplitude**2 - (design[:, 1:] ** 2).sum(1), 0)
        drawn = centres + offsets + np.sqrt(missed) * rng.standard_normal((count, len(items)))
        tails = rng.standard_cauchy((count, len(self.trials))) / (self.trials + 1)
        return drawn + outlier * tails.clip(-longest, longest), optimistic


Belief = Betas | DrawnAhead | Regression | Softmax | Process | Mixed
BELIEFS = {kind.__name__: kind for kind in get_args(Belief)}


class Export(NamedTuple):
    """A belief, the units that it is in, and how an agent scores the arms by it.

    Attributes:
        belief: With a block for every arm of the spec, or one for all.
        units: Each is (2, any): centres and widths that the arm's and then the user's raw numbers
            go through in turn. Where a width is 0, a number becomes its sign about the centre.
        zero, unit: A reward is `zero + unit * ` the belief's draw.
        scale: The score is a draw, whose distance from the centre is multiplied by this.
        bonus: If given, the score is a regression's predictor plus so many of its sds.
        scores: (arms,) If given, these are the scores.
    """

    belief: Belief
    units: tuple[np.ndarray, ...] = ()
    zero: float = 0.0
    unit: float = 1.0
    scale: float = 1.0
    bonus: float | None = None
    scores: np.ndarray | None = None

    def converted(self, units: np.ndarray, zero: float, unit: float) -> Self:
        """As seen from outside a wrapper that puts features and rewards in these units."""
        zero, unit = zero + unit * self.zero, unit * self.unit
        return self._replace(units=(units, *self.units), zero=zero, unit=unit)


def upper_bounds(belief: Belief, items: np.ndarray, user: np.ndarray, sds: float) -> np.ndarray:
    """(arms,) The predictor of a Gaussian regression, plus so many of its sds."""
    assert isinstance(belief, Regression | Softmax)
    centres, loadings = _moments(belief.mean, belief.root, _design(items, user))
    return centres + sds * np.linalg.norm(loadings, axis=1)


def on_quantiles(raw: np.ndarray, knots: np.ndarray, linear: float) -> np.ndarray:
    """(rows, features) `Quantiles` in NumPy, with this linear share."""
    gaps, widths = raw[..., None] - knots[:, :-1], np.diff(knots)
    passed = np.divide(gaps, widths, out=(1 + np.sign(gaps)) / 2, where=widths > 0).clip(0, 1)
    span = widths.sum(1)
    size = np.divide(gaps[..., 0], span, out=0 * raw, where=span > 0).clip(-1, 2)
    return np.where(np.isnan(raw), 0.5, (1 - linear) * passed.mean(2) + linear * size)


def of_arms(belief: Belief, kept: np.ndarray, count: int) -> Belief:
    """The belief about some of so many arms."""
    if isinstance(belief, Mixed):
        return belief.of_arms(kept)
    if isinstance(belief, Betas):
        return Betas(*(part[kept] for part in belief))
    if isinstance(belief, DrawnAhead):
        return DrawnAhead(*(part[..., kept] for part in belief))
    if len(belief.mean) != count:  # all arms share one block
        return belief
    own: dict[str, Any] = {"mean": belief.mean[kept], "root": belief.root[kept]}
    for name in ("freedom", "outlier_size", "noise_variance", "spread", "trials"):
        if (part := getattr(belief, name, NONE)).size:
            own[name] = part[..., kept]
    return belief._replace(**own)


def _design(items: np.ndarray, user: np.ndarray) -> np.ndarray:
    return (items[:, :, None] * user).reshape(len(items), -1)


def _moments(mean: np.ndarray, root: np.ndarray, design: np.ndarray) -> Draws:
    """Each arm's predictor, and its loadings on its block's noise."""
    loadings = design @ root[0].T if len(root) == 1 else (root @ design[..., None])[..., 0]
    return (mean * design).sum(1), loadings


def _offsets(rng: np.random.Generator, loadings: np.ndarray, blocks: int, count: int) -> Draws:
    """Draws of the predictors' errors, and their sds."""
    sd = np.sqrt((loadings * loadings).sum(1))
    if blocks == 1:
        return rng.standard_normal((count, loadings.shape[1])) @ loadings.T, sd
    return sd * rng.standard_normal((count, blocks)), sd
