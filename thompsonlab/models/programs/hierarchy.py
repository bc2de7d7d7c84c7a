"""The location-scale structure of a program's prior, whichever library it is written in."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import solve_triangular

from thompsonlab.models.programs.dependence import dependencies

Values = Mapping[str, Array]  # each latent variable, unconstrained
Shapes = Mapping[str, tuple[int, ...]]

MOST_SHARED, ALWAYS_SHARED = 32, 4  # coordinates that are placed jointly
MOST_SHARED_WORK = 2**18  # all coordinates, times the square of the shared ones
MOST_LEVELS = 6  # each takes one more pass through the prior


class LocationScale(NamedTuple):
    """A variable's prior, in unconstrained units. A flat prior has an infinite scale.

    Attributes:
        location: Broadcasts to the variable's shape.
        scale: Likewise; or for a multivariate normal, None.
        factor: For a multivariate normal, the Cholesky factor of its covariance.
    """

    location: Array
    scale: Array | None
    factor: Array | None = None

    @classmethod
    def of_log_gamma(cls, shape: Array, rate: Array | float = 1.0) -> Self:
        """Roughly, of a Gamma variable's logarithm. That serves, as any centring is exact."""
        return cls(jnp.log(shape / rate), jnp.sqrt(1 / shape + 0.5 / shape**2))

    @classmethod
    def of_logit_beta(cls, successes: Array, failures: Array) -> Self:
        """Of a Beta variable's logit, which is the difference of two such logarithms."""
        first, second = cls.of_log_gamma(successes), cls.of_log_gamma(failures)
        return cls(first.location - second.location, jnp.hypot(first.scale, second.scale))  # type: ignore[arg-type]

    def standardised(self, value: Array) -> tuple[Array, Array]:
        """The value's residuals, and the derivative of each by its own coordinate."""
        gap = value - self.location
        if self.factor is None:
            inverse = jnp.broadcast_to(1 / jnp.asarray(self.scale, gap.dtype), gap.shape)
            return gap * inverse, inverse
        unit = jnp.broadcast_to(jnp.eye(gap.shape[-1], dtype=gap.dtype), self.factor.shape)
        inverse = solve_triangular(self.factor.astype(gap.dtype), unit, lower=True)
        diagonal = jnp.diagonal(inverse, axis1=-2, axis2=-1)
        return (inverse * gap[..., None, :]).sum(-1), jnp.broadcast_to(diagonal, gap.shape)


class ProgramStructure(NamedTuple):
    """What a program tells of itself.

    Attributes:
        shapes: Of each latent variable, parents first.
        priors: From all values to the priors of the location-scale variables.
        others: From the values, and some variables' names, to the log density without those
            variables' priors and without the likelihood of a bandit's rows.
        bounded: The location-scale variables with bounds. One whose prior is fixed is most often
            a noise's scale, which the centring must not treat as Gaussian.
    """

    shapes: Shapes
    priors: Callable[[Values], Mapping[str, LocationScale]]
    others: Callable[[Values, frozenset[str]], Array]
    bounded: Collection[str]


def split_up(flat: Array, shapes: Shapes) -> dict[str, Array]:
    """A vector as arrays of these shapes."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = zip(shapes.items(), jnp.split(flat, ends[:-1]), strict=True)
    return {name: part.reshape(shape) for (name, shape), part in parts}


class Hierarchy:
    """The coordinates that can be recentred: those of location-scale variables that set no scale.

    A few are shared, such as an intercept or a group's mean, and are placed jointly. The rest are
    local, such as each arm's effect, and are placed one by one, parents before children.

    Attributes:
        shared: The indices of the shared coordinates.
        levels: (any, size) Masks of the local coordinates, in the order of placing.
        local, moved: (size,) Masks of all local coordinates, and of those and the shared ones.
        groups: (any, size) Masks of local coordinates of one variable and level.
        names: Of the variables that are moved.
        shared_shapes: Of the shared variables, each as a vector.
        depths: The levels of each local variable's elements.
    """

    def __init__(
        self, structure: ProgramStructure, shared: list[str], levels: Mapping[str, np.ndarray]
    ) -> None:
        shapes, priors, others, _ = structure

        def masked(parts: Mapping[str, np.ndarray]) -> np.ndarray:
            pairs = shapes.items()
            return np.concatenate([np.broadcast_to(parts.get(n, 0), s).ravel() for n, s in pairs])

        names, depth = frozenset([*shared, *levels]), masked(levels)
        in_shared = masked(dict.fromkeys(shared, np.ones((), int))) > 0
        self.shared, self.local = np.flatnonzero(in_shared), depth > 0
        self.moved = self.local | in_shared
        self.levels = [depth == level for level in np.unique(depth[self.local])]
        self.groups = [masked({n: at == k}) > 0 for n, at in levels.items() for k in np.unique(at)]

        self.names, self.depths, self._shapes = names, levels, shapes
        self.shared_shapes = {n: (math.prod(s),) for n, s in shapes.items() if n in shared}

        def standardised(vectors: Values) -> tuple[Values, Values]:
            values = {name: vectors[name].reshape(shape) for name, shape in shapes.items()}
            found = priors(values)
            pairs = {n: found[n].standardised(values[n]) for n in shapes if n in names}
            first, second = (
                {n: pair[k].ravel().astype(vectors[n].dtype) for n, pair in pairs.items()}
                for k in (0, 1)
            )
            return first, second

        self.standardised = jax.jit(standardised)
        self.others = jax.jit(lambda flat: others(split_up(flat, shapes), names))

    def apart(self, flat: Any) -> dict[str, Any]:
        """Each variable's part of the last axis."""
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])[:-1]
        split = np.split if isinstance(flat, np.ndarray) else jnp.split
        return dict(zip(self._shapes, split(flat, ends, -1), strict=True))

    def residuals(self, flat: Array) -> tuple[Array, Array]:
        """(size,) The residuals and their inverse scales, with zeros for what is not moved."""
        values = self.apart(flat)
        first, second = (
            jnp.concatenate([found.get(name, 0 * part) for name, part in values.items()])
            for found in self.standardised(values)
        )
        return first, second

    @classmethod
    def find(cls, structure: ProgramStructure) -> Self | None:
        """The hierarchy of a program. None if no variable's scale is itself unknown."""
        shapes, priors, _, bounded = structure
        reads = dependencies(priors, {name: np.zeros(shape) for name, shape in shapes.items()})
        reads = {name: at for name, at in reads.items() if name not in bounded or any(at)}
        scales = {n: (at.factor if at.scale is None else at.scale) for n, at in reads.items()}
        fixed = set().union(*scales.values())
        for name in reversed(list(shapes)):
            if name in fixed and name in reads:
                fixed |= reads[name].location
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        free = [name for name in shapes if name in reads and name not in fixed and sizes[name]]
        if not (scaled := [name for name in free if scales[name]]):
            return None

        univariate = [name for name in scaled if reads[name].factor is None]
        largest = max(univariate, key=sizes.__getitem__, default=None)
        room = min(MOST_SHARED, math.isqrt(MOST_SHARED_WORK // sum(sizes.values())))
        shared, room = list[str](), max(room, ALWAYS_SHARED)
        for name in sorted(free, key=sizes.__getitem__):
            if name != largest and sizes[name] <= room:
                shared, room = [*shared, name], room - sizes[name]
        levels: dict[str, np.ndarray] = {}
        for name in (name for name in free if name not in shared):
            above = max((levels[n].max() for n in reads[name].location if n in levels), default=0)
            # Each component of a multivariate normal is placed given those before it.
            own = above + 1 + np.arange(1 if reads[name].factor is None else shapes[name][-1])
            if own.max() <= MOST_LEVELS:
                levels[name] = own if shapes[name] else own[0]
        found = any(name in shared or name in levels for name in scaled)
        return cls(structure, shared, levels) if found else None
