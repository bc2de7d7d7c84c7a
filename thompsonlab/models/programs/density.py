"""A posterior known only by its log density, such as one written in NumPyro or PyMC."""

import warnings
from collections.abc import Callable
from typing import Any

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
from thompsonlab.runtime.programs import light_program
from thompsonlab.runtime.traced import Traced

OPTIMISATIONS, COLUMNS = 8, 32
LEVEL = 0.5  # the steepest slope at a peak
NEGLIGIBLE = 12  # nats below the highest peak


class Density(Model):
    """A model whose `log_prior` is the whole log posterior, and whose likelihood is zero.

    Attributes:
        log_density: Of a vector of unconstrained parameters, up to a constant.
        starts: (any, parameters) Scattered points where it is finite, for chains to start from.
        peaks: (any, parameters) Points at or near the modes that were found, the highest first.
        work: Roughly how many numbers a gradient reads.
    """

    log_density: Callable[[Array], Array] = eqx.field(static=True)
    starts: Array
    peaks: Array
    work: float = eqx.field(static=True)

    @classmethod
    def around(cls, log_density: Callable[[Array], Array], centre: Array | np.ndarray) -> "Density":
        """Scatter starts within 2 of `centre`, as Stan does, and find modes from the best."""
        traced = Traced(log_density, np.asarray(centre), twice_differentiated=True)
        compiled = _cost.compiled(traced, np.asarray(centre))

        def cost(at: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = compiled(at)
            return float(np.nan_to_num(value, nan=np.inf, posinf=np.inf)), np.asarray(slope)

        tried = np.asarray(centre) + np.random.default_rng(0).uniform(-2, 2, (64, len(centre)))
        costs = np.array([value + 0 * slope.sum() for value, slope in map(cost, tried)])
        if not np.isfinite(costs).any():
            raise InputError(
                "The model's log density or its gradient is not finite anywhere near its starting "
                "point; check that the observed values are possible under it."
            )
        starts = tried[np.argsort(costs)[: np.isfinite(costs).sum()]]
        peaks = _distinct_peaks(cost, starts[:OPTIMISATIONS])
        starts = starts if len(peaks) == 1 else peaks  # so that chains are likely to meet each
        return cls(traced, jnp.asarray(starts), jnp.asarray(peaks), traced.work(np.asarray(centre)))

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
        # A few columns at a time. All at once, each of the data's rows would need a row of memory.
        slope, product = jax.linearize(jax.grad(self.log_density), parameters[0])
        units = jax.lax.optimization_barrier(jnp.eye(len(slope)))  # or XLA folds them, slowly
        batch = max(size for size in range(1, COLUMNS + 1) if len(slope) % size == 0)
        return slope[None], -jax.lax.map(product, units, batch_size=batch)[None]

    def log_likelihood(self, parameters: Array, rows: Feedback) -> Array:
        return jnp.zeros_like(rows.trials)

    def mean_reward(self, parameters: Array, arms: Arms) -> Array:
        raise InputError("A bare log density has no arms; an agent needs a Model, such as a GLM.")

    def sample_reward(self, key: Array, parameters: Array, rows: Feedback) -> Array:
        raise InputError("A bare log density cannot simulate data; leave out calibrate.")


def recentring(
    log_density: Callable[[Array], Array], structure: ProgramStructure, centre: np.ndarray
) -> tuple[Callable[[Array], Array], Callable[[Array], Array], np.ndarray] | None:
    """A posterior in the coordinates of a centring that is fitted to it, if it is hierarchical.

    Returns:
        The log density in those, the map from (1, size) of them to its own, and its centre.
    """
    structure, as_written = centred(structure)
    if (hierarchy := Hierarchy.find(structure)) is None:
        return None

    def restated(at: Array) -> Array:
        own, log_jacobian = as_written(at)
        return log_density(own) + log_jacobian

    start = centre + 1e-3  # NumPyro has a wrong gradient at a logit of exactly 0
    centring = jax.device_get(_fitted(restated, hierarchy, start))

    @jax.jit
    def placed(white: Array) -> tuple[Array, Array]:
        return jax.tree.map(jnp.asarray, centring).placed(hierarchy, white)

    def recentred(white: Array) -> Array:
        at, log_jacobian = placed(white)
        return restated(at) + log_jacobian

    def own(white: Array) -> Array:
        return as_written(placed(white[0])[0])[0][None]

    return recentred, own, np.where(hierarchy.moved, 0, centring.point)


@light_program
def _fitted(log_density: Callable[[Array], Array], hierarchy: Hierarchy, start: Array) -> Centring:
    return Centring.of_prior(hierarchy, start).fitted(hierarchy, log_density, jnp.zeros_like)


@light_program
def _cost(log_density: Traced, at: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda at: -log_density(at))(at)


def _distinct_peaks(
    cost: Callable[[np.ndarray], tuple[float, Any]], starts: np.ndarray
) -> np.ndarray:
    """Distinct local modes, the highest first. Negligible ones are left out."""
    from scipy import optimize

    # BFGS learns the whole curvature, which a badly scaled posterior needs, at a cubic cost.
    method = "BFGS" if starts.shape[1] <= 100 else "L-BFGS-B"
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        options = {"jac": True, "method": method, "options": {"maxiter": 500}}
        optima = [optimize.minimize(cost, start, **options) for start in starts]
    ends = sorted((each for each in optima if np.isfinite(each.fun)), key=lambda each: each.fun)
    # An end that is still on a slope is no peak: it may be on its way into the neck of a funnel.
    level = [end for end in ends if np.abs(end.jac).max() < LEVEL]
    ends = level if level and level[0] is ends[0] else ends[:1]
    peaks: list[np.ndarray] = []
    for end in ends:
        between = (
            [cost(end.x + share * (peak - end.x))[0] for share in (0.25, 0.5, 0.75)]
            for peak in peaks
        )
        apart = all(not np.max(costs) < end.fun + 1 for costs in between)
        if apart and end.fun < ends[0].fun + NEGLIGIBLE:
            peaks.append(end.x)
    return np.array(peaks or starts[:1])
