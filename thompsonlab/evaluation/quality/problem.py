"""A posterior to audit samplers on, and draws from it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from thompsonlab.errors import require_range
from thompsonlab.evaluation.quality.mixing import Mixing, mixing
from thompsonlab.evaluation.quality.naming import Naming
from thompsonlab.models.base import Arms, Feedback, Model, Spec
from thompsonlab.models.programs.density import Density
from thompsonlab.runtime.programs import program, quick_program

MOST_PARAMETERS = 10_000
MOST_DENSE = 500  # parameters, for any part of an audit whose memory grows with their square
VIEWED = 500  # draws at a time, so that one program serves any number, in bounded memory


def require_size(parameters: int) -> None:
    """Refuse a posterior that is too large to audit. Call it before anything compiles."""
    require_range("The number of parameters to audit", parameters, 1, MOST_PARAMETERS)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    """A model and its data.

    Attributes:
        name, about: What reports call it, and say of it.
        model, spec, rows: What a sampler is given.
        names: The quantities that are judged: the parameters, unless there is a `view`.
        view: Turns one draw of the parameters into those quantities, such as rates for logits.
        slates: Sets of arms, stacked, among which the parameters imply a choice.
        arms: Failing that, which of the quantities are the mean rewards of arms.
        pymc_model: The user's own, if the problem came from one.
        naming: What a bare density's variables and observations are.
        labels: For the axes of the model's variables.
        samplers: Those to run unless others are named, if not the usual ones.
        exact: From a generator and a count to independent draws of the parameters, if it is known.
    """

    name: str
    about: str = ""
    model: Model
    spec: Spec
    rows: Feedback
    names: Sequence[str]
    view: Callable[[Array], Array] | None = None
    slates: Arms | None = None
    arms: Sequence[int] = ()
    pymc_model: Any = None
    naming: Naming | None = None
    labels: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    samplers: Mapping[str, Any] | None = None
    exact: Callable[[np.random.Generator, int], np.ndarray] | None = None

    def __post_init__(self) -> None:
        require_size(len(self.names))

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        """(blocks, size) The shape of one draw of the parameters."""
        return eqx.filter_eval_shape(self.model.prior_centre, self.spec).shape

    @property
    def large(self) -> bool:
        """Whether a matrix with a row and a column for each parameter is too costly."""
        return self.shape[1] > MOST_DENSE

    @property
    def parameter_names(self) -> Sequence[str]:
        """The quantities' names if there is one for each parameter, and otherwise numbers."""
        size = math.prod(self.shape)
        return self.names if len(self.names) == size else [f"parameter {n}" for n in range(size)]

    def quantities(self, parameters: np.ndarray) -> np.ndarray:
        """(..., quantities) What is judged of these flattened parameters."""
        if self.view is None:
            return parameters
        points = self._points(parameters)
        batches = np.split(points, range(VIEWED, len(points), VIEWED))
        batches[-1] = np.resize(batches[-1], (VIEWED, *self.shape))
        seen = np.concatenate([at_each(self.view, batch) for batch in batches])[: len(points)]
        return seen.reshape(*parameters.shape[:-1], -1)

    def log_density(self, parameters: np.ndarray) -> np.ndarray:
        """(points,) The log posterior, up to a constant, at these flattened parameters."""
        return np.asarray(_log_densities(self.model, self.rows, self._points(parameters)))

    def gradient(self, parameters: np.ndarray) -> np.ndarray:
        """(points, parameters) Its gradient."""
        slopes = _gradients(self.model, self.rows, self._points(parameters))
        return np.asarray(slopes).reshape(len(slopes), -1)

    def _points(self, parameters: np.ndarray) -> np.ndarray:
        return np.reshape(parameters, (-1, *self.shape))


@dataclasses.dataclass(frozen=True, eq=False)
class Draws:
    """A sampler's draws, with their cost and diagnostics.

    Attributes:
        values: (chains, draws, quantities)
        parameters: (chains, draws, parameters) The unconstrained draws behind them, if known.
        diverged: The share of transitions that diverged, for a sampler that can tell.
        seconds: Wall time, with warm-up but without compiling. NaN if unknown.
        compile_seconds: The time spent compiling.
        training_seconds: The time spent training a network, for a sampler that has one.
        thinning: Steps of the sampler from one kept draw to the next.
        diagnostics: How often anything else went wrong.
        statistics: (chains, draws) "diverging" and "energy", for a sampler that has them.
        gradients: How many all chains took, outside their tuning. NaN if unknown.
        several_peaks: The sampler found that the posterior has them.
        acceptance: The target that it was given, if its own let too many transitions diverge.
    """

    values: np.ndarray
    parameters: np.ndarray | None = None
    diverged: float = np.nan
    seconds: float = np.nan
    compile_seconds: float = np.nan
    thinning: int = 1
    diagnostics: Mapping[str, int] = dataclasses.field(default_factory=dict)
    statistics: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    gradients: float = np.nan
    training_seconds: float = np.nan
    several_peaks: bool = False
    acceptance: float | None = None

    @functools.cached_property
    def mixing(self) -> Mixing:
        """The chains' diagnostics."""
        return mixing(self.values)

    @property
    def pooled(self) -> np.ndarray:
        """(chains × draws, quantities)"""
        return self.values.reshape(-1, self.values.shape[-1])


def in_full_precision(components: Any) -> Any:
    """Floats and arrays as JAX arrays of the widest type in force, so that they are traced."""
    widest = jax.dtypes.canonicalize_dtype(float)

    def convert(leaf: Any) -> Any:
        inexact = isinstance(leaf, float) or eqx.is_inexact_array(leaf)
        return jax.device_put(np.asarray(leaf, widest)) if inexact else leaf

    return jax.tree.map(convert, components)


@quick_program
def at_each(function: Callable[[Array], Any], points: Array) -> Any:
    """A cheap function at each of many points."""
    return jax.vmap(function)(points)


def _log_density(model: Model, rows: Feedback, at: Array) -> Array:
    return model.log_prior(at) + model.log_likelihood(at, rows).sum()


def _for_rows(function: Callable[..., Array], model: Model, rows: Feedback, points: Array) -> Array:
    """A function of (model, rows, parameters) at many points, in bounded memory."""
    # A density's rows are hidden in it, and one point at a time needs no new trace.
    batch = None if isinstance(model, Density) else max(1, 2**20 // max(1, len(rows.trials)))
    return jax.lax.map(lambda at: function(model, rows, at), points, batch_size=batch)


@program
def _log_densities(model: Model, rows: Feedback, points: Array) -> Array:
    return _for_rows(_log_density, model, rows, points)


@quick_program
def _gradients(model: Model, rows: Feedback, points: Array) -> Array:
    return _for_rows(jax.grad(_log_density, argnums=2), model, rows, points)
