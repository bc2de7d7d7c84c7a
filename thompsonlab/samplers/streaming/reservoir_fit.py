"""A Laplace fit to a stream of rows, in bounded memory.

The log likelihood is that of a reservoir's rows, plus a remainder for all that have left it. When
the reservoir is full, equal rows are merged, and the most informative half is kept.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import largest_in_batch, only_if
from thompsonlab.models.regression.categorical import Categorical
from thompsonlab.models.regression.families import Family, Gaussian
from thompsonlab.models.regression.glm import weighted_sums
from thompsonlab.samplers.gaussian import covariance_root, factorise
from thompsonlab.samplers.newton import Expansion, newton
from thompsonlab.samplers.streaming.remainder import Remainder, exponential_parts
from thompsonlab.samplers.streaming.reservoir import Reservoir

FAR_PREDICTOR = 50.0
TOLERANCE = 2e-3  # looser than usual, as the next refit makes up for what is left
PROBES = 8  # directions in which each row's curvature is tried


class Normal(NamedTuple):
    """A prior on one block's parameters."""

    mean: Array
    precision: Array


class BlockFit(NamedTuple):
    """One block's data and posterior. A sampler's state stacks these.

    Attributes:
        rows: The reservoir.
        remainder: The other rows' log likelihood, centred on the mode.
        mode, root: The posterior is `mode + root @ noise`.
        dropped: Sums of the squares and cubes of the Pearson residuals of the rows that left.
        residuals: The same sums for all rows, and the number of parameters that the data fixed.
        failures: How many fits did not converge.
    """

    rows: Reservoir
    remainder: Remainder
    mode: Array
    root: Array
    dropped: Array
    residuals: Array
    failures: Array

    @classmethod
    def start(cls, family: Family, prior: Normal, blocks: int, features: int, rows: int) -> Self:
        """So many blocks with no data. With 0 rows, the room follows the number of features."""
        rows = rows or (32 if features == 1 else 256)
        data = Reservoir.empty(features, rows), Remainder.none(family, features)
        root = covariance_root(factorise(prior.precision))
        sums = jnp.zeros(2), jnp.zeros(3), jnp.int32(0)
        one = cls(*data, prior.mean, root, *sums)
        return jax.tree.map(lambda part: jnp.broadcast_to(part, (blocks, *part.shape)), one)

    @property
    def summary(self) -> tuple[Array, Array, Array]:
        """The small arrays in which a NaN anywhere in the fit would show."""
        return self.mode, self.root, self.residuals


class Fitter(NamedTuple):
    """What the blocks are fitted under.

    Attributes:
        family: One whose rows add up, or `Categorical`.
        prior: The same for every block.
        dispersions: (blocks,) Each block's log likelihood is divided by its own.
        variance: A reward's variance as a function of its mean, if residuals are wanted.
    """

    family: Family
    prior: Normal
    dispersions: Array
    variance: Callable[[Array], Array] | None = None

    def absorbed(self, fits: BlockFit, rows: Feedback, stale: Array) -> BlockFit:
        """The fits with these rows, whose `arm` is their block. Stale blocks are refitted too."""
        arriving = Reservoir.of(rows)

        def refit_one(carried: tuple[BlockFit, Array, Array]) -> tuple[BlockFit, Array, Array]:
            fits, waiting, stale = carried
            block = stale.argmax()
            before, wanted = jax.tree.map(lambda part: part[block], fits), rows.arm == block
            reservoir, taken = before.rows.adding(arriving, waiting & wanted)
            fit = self._refitted(before._replace(rows=reservoir), self.dispersions[block])
            fit = only_if(reservoir.used == len(reservoir.trials), self._halved, fit)
            fit = jax.tree.map(functools.partial(jnp.where, stale[block]), fit, before)
            fits = jax.tree.map(lambda every, one: every.at[block].set(one), fits, fit)
            waiting &= ~taken
            return fits, waiting, stale.at[block].set((waiting & wanted).any())

        start = fits, rows.trials > 0, stale.at[rows.arm].max(rows.trials > 0)
        return jax.lax.while_loop(lambda at: largest_in_batch(at[2].any()), refit_one, start)[0]

    def _refitted(self, fit: BlockFit, dispersion: Array) -> BlockFit:
        def expand(blocks: Array) -> Expansion:
            (at,), (mean, precision) = blocks, self.prior
            pull = precision @ (mean - at)
            own = self._expanded(fit.rows, at), fit.remainder.expanded(self.family, at - fit.mode)
            terms = *own, (pull @ (at - mean) / 2, pull, precision)
            value, *slopes = ((a + b) / dispersion + c for a, b, c in zip(*terms, strict=True))
            return value, slopes[0][None], slopes[1][None]

        def better(mode: Array) -> Array:
            there, afresh = (expand(at[None])[0] for at in (mode, self.prior.mean))
            return jnp.where(there >= afresh, mode, self.prior.mean)

        start = fit.mode
        if not isinstance(self.family, Gaussian):  # a far row can overflow at the old mode
            reach = jnp.abs(self.family.predictor(start[None], fit.rows.columns.T)).max()
            start = only_if(reach > FAR_PREDICTOR, better, start)
        found = newton(expand, start[None], TOLERANCE)
        finite = jnp.isfinite(found.factor).all()
        mode = jnp.where(finite, found.mode[0], fit.mode)
        root = jnp.where(finite, covariance_root(found.factor[0]), fit.root)
        gained, remainder = fit.remainder.centred(self.family, mode - fit.mode)
        fit = fit._replace(remainder=remainder, mode=mode, root=root)
        fit = fit._replace(failures=fit.failures + ~found.converged)
        if self.variance is None:
            return fit
        if isinstance(self.family, Gaussian):  # whose remainder is exactly the squares that left
            fit = fit._replace(dropped=fit.dropped.at[0].add(-2 * gained))
        sums = fit.dropped + self._residuals(fit.rows, mode).sum(-1)
        fixed = len(mode) - jnp.vdot(root, self.prior.precision @ root)
        return fit._replace(residuals=jnp.append(sums, fixed))

    def _halved(self, fit: BlockFit) -> BlockFit:
        size, room = len(fit.mode), len(fit.rows.trials)
        probes = np.random.default_rng(0).standard_normal((PROBES, size)) @ fit.root.T
        along = self.family.predictor((fit.mode + probes[0])[None], fit.rows.columns.T)
        by_reward = isinstance(self.family, Categorical)
        keys = [fit.rows.means] * by_reward + [along.reshape(-1, room).sum(0)]
        merged = fit.rows.merged(jnp.lexsort(keys), by_reward)

        # Keep the rows whose log likelihood has the most curvature across the posterior.
        points = fit.mode + jnp.vstack([jnp.zeros(size), probes, -probes])
        values = jax.vmap(self._log_likelihoods, (None, 0))(merged, points)
        bends = jnp.clip(jnp.nan_to_num(values[0] - values[1:].mean(0), nan=1e12), 0, 1e12)
        kept, left = merged.split(bends)

        predictor = self.family.predictor(fit.mode[None], left.columns.T)
        parts = left.trials * exponential_parts(self.family, predictor, left.singly())
        slopes = self._expanded(left, fit.mode)
        return fit._replace(
            rows=kept,
            remainder=fit.remainder.adding(self.family, slopes, left.columns, parts),
            dropped=fit.dropped + self._residuals(left, fit.mode).sum(-1),
        )

    def _log_likelihoods(self, rows: Reservoir, at: Array) -> Array:
        predictor = self.family.predictor(at[None], rows.columns.T)
        logistic = getattr(self.family, "logistic", False)
        if logistic and at.dtype == np.float64:  # the plain formula is a third of the work
            return rows.trials * (rows.means * predictor - jax.nn.softplus(predictor))
        return rows.trials * self.family.log_likelihood(predictor, rows.singly())

    def _expanded(self, rows: Reservoir, at: Array) -> Expansion:
        def sums(singly: Feedback, first: Array, second: Array) -> tuple[Array, Array]:
            return weighted_sums(singly, rows.trials * first, rows.trials * second, 1)

        predictor = self.family.predictor(at[None], rows.columns.T)
        gradient, precision = self.family.curvature(predictor, rows.singly(), sums)
        return self._log_likelihoods(rows, at).sum(), gradient[0], precision[0]

    def _residuals(self, rows: Reservoir, at: Array) -> Array:
        """(2, rows) The squares and the cubes."""
        if self.variance is None:
            return jnp.zeros((2, len(rows.trials)))
        means = self.family.mean(at @ rows.columns)
        (squares, cubes), variance = rows.powers(means), self.variance(means)
        return jnp.stack([squares / variance, cubes / variance / jnp.sqrt(variance)])
