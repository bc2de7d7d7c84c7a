"""A posterior known only by its log density, such as one written in NumPyro or PyMC."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.centring import Centring
from thompsonlab.models.programs.hierarchy import Hierarchy, ProgramStructure
from thompsonlab.models.programs.non_centred import centred
from thompsonlab.models.programs.peak_search import (
    best_first,
    climbed,
    distinct_peaks,
    peaks_from,
)
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.fingerprint import fingerprint
from thompsonlab.runtime.programs import program, quick_program
from thompsonlab.runtime.traced import Traced

OPTIMISATIONS = 8
FROM_PRIOR, MOST_SIZE, MOST_WORK = 32, 30, 5000  # optimisations, for a model within these


class Density(Model):
    """A model whose `log_prior` is the whole log posterior, and whose likelihood is zero.

    Attributes:
        log_density: Of a vector of unconstrained parameters, up to a constant.
        starts: (any, parameters) Scattered points where it is finite, for chains to start from.
        peaks: (any, parameters) Points at or near the modes that were found, the highest first.
        work: Roughly how many numbers a gradient reads.
        fit: Newton's from the highest peak, if it was made. No data can change it, so samplers
            share it, and are spared compiling the Hessian.
    """

    log_density: Callable[[Array], Array] = eqx.field(static=True)
    starts: Array
    peaks: Array
    work: float = eqx.field(static=True)
    fit: Any = None

    @classmethod
    def around(cls, traced: Traced, centre: np.ndarray, draws: Sequence[np.ndarray]) -> "Density":
        """Seek modes from within 2 of `centre`, as Stan does, and from these draws of the prior."""
        size, work = len(centre), traced.work(np.asarray(centre))
        compiled = _cost.compiled(traced, np.zeros(size), level=level_for(work))

        def cost(at: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = map(np.asarray, compiled.flat(at))
            return math.inf if np.isnan(value) else float(value), slope

        starts = best_first(cost, centre + np.random.default_rng(0).uniform(-2, 2, (64, size)))
        drawn = np.reshape(draws, (-1, size))
        drawn = np.where(np.isfinite(drawn), drawn, centre)  # a vague prior's draws can overflow
        near = [climbed(cost, start, np.ones(size)) for start in starts[:OPTIMISATIONS]]
        small = size <= MOST_SIZE and work <= MOST_WORK
        far = peaks_from(cost, drawn, FROM_PRIOR if small else OPTIMISATIONS)
        if not (near or far):
            raise InputError(
                "The model's log density or its gradient is not finite anywhere near its starting "
                "point; check that the observed values are possible under it."
            )
        peaks = distinct_peaks(cost, near + far)
        peaks = peaks if len(peaks) else starts[:1]
        missed = not any(end.cost < cost(peaks[0])[0] + 1 for end in near)
        starts = peaks if len(peaks) > 1 or missed else starts  # so that chains meet each peak
        return cls(traced, jax.device_put(starts), jax.device_put(peaks), work)

    @property
    def peak(self) -> Array:
        """(parameters,) The highest mode."""
        return self.peaks[0]

    def prior_centre(self, spec: Spec) -> Array:
        return self.peak[None]

    def sample_prior(self, key: Array, spec: Spec) -> Array:
        return jax.random.choice(key, self.starts)[None]

    def log_prior(self, parameters: Array) -> Array:
        return self.log_density(parameters[0])

    def prior_curvature(self, parameters: Array) -> tuple[Array, Array]:
        # A column at a time. All at once, each of the data's rows would need a row of memory.
        def column(place: Array) -> tuple[Array, Array]:
            unit = jax.nn.one_hot(place, parameters.shape[1], dtype=parameters.dtype)
            return jax.jvp(jax.grad(self.log_density), (parameters[0],), (unit,))

        slopes, hessian = jax.lax.map(column, jnp.arange(parameters.shape[1]))
        return slopes[:1], -hessian[None]

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return jnp.zeros_like(rows.trials)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        raise InputError("A bare log density has no arms; an agent needs a Model, such as a GLM.")

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        raise InputError("A bare log density cannot simulate data; leave out calibrate.")


class Recentring(NamedTuple):
    """A posterior in the coordinates of a centring.

    Attributes:
        log_density, centre: In those coordinates.
        own: From (1, size) of them to the model's own.
        white: From (any, size) of the model's own to them.
    """

    log_density: Traced
    own: Callable[[Array], Array]
    centre: np.ndarray
    white: Callable[[np.ndarray], Array]


def recentring(
    log_density: Callable[[Array], Array],
    structure: ProgramStructure,
    centre: np.ndarray,
    observations: float = np.inf,
) -> Recentring | None:
    """A posterior in the coordinates of a centring that is fitted to it, if it is hierarchical.

    If the density is `Traced`, a later process finds these programs without tracing them.
    """
    structure, as_written, as_centred = centred(structure, observations)
    if (hierarchy := Hierarchy.find(structure)) is None:
        return None

    def restated(at: Array) -> Array:
        own, log_jacobian = as_written(at)
        return log_density(own) + log_jacobian

    def fit(start: Array) -> Centring:
        return Centring.of_prior(hierarchy, start).fitted(hierarchy, restated, jnp.zeros_like)

    # All that follows is this package's own code around these functions and masks.
    functions = as_written, as_centred, hierarchy.residuals, hierarchy.others
    parts = Traced(lambda at: [each(at) for each in functions], centre)
    masks = hierarchy.shared, hierarchy.levels, hierarchy.groups

    def known(function: Callable[[Array], Any], *more: Any) -> Traced:
        return Traced.known_by(
            fingerprint(function.__name__, log_density, parts, masks, more), function
        )

    start = centre + 1e-3  # NumPyro has a wrong gradient at a logit of exactly 0
    given, small = (known(fit), start), parts.work(centre) <= 10 * MOST_WORK
    centring = jax.device_get(_fitted.compiled(*given, level="none" if small else "light")(*given))

    @jax.jit
    def placed(white: Array) -> tuple[Array, Array]:
        return centring.placed(hierarchy, white)

    def recentred(white: Array) -> Array:
        at, log_jacobian = placed(white)
        return restated(at) + log_jacobian

    def own(white: Array) -> Array:
        return as_written(placed(white[0])[0])[0][None]

    def white(at: Array) -> Array:
        return centring.white(hierarchy, as_centred(at))

    each_white = functools.partial(_one_by_one, known(white, centring))
    middle = np.where(hierarchy.moved, 0, centring.point)
    return Recentring(known(recentred, centring), own, middle, each_white)


def level_for(work: float) -> Optimisation:
    """How hard to optimise a program that takes some hundreds of gradients of this much work."""
    return "none" if work <= MOST_WORK else "looped"


@quick_program
def _one_by_one(function: Traced, points: Array) -> Array:
    return jax.lax.map(function, points)


@program
def _fitted(fit: Traced, start: Array) -> Centring:
    return fit(start)


@program
def _cost(log_density: Traced, at: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda at: -log_density(at))(at)
