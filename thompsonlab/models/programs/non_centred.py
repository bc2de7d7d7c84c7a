"""A posterior that was written non-centred, restated in its centred variables.

Only then can it be recentred, which it needs as soon as the data say much about some effect.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.models.programs.dependence import dependencies
from thompsonlab.models.programs.hierarchy import LocationScale, ProgramStructure, Values, split_up
from thompsonlab.models.programs.multipliers import multipliers


class Restated(NamedTuple):
    """The structure in centred variables, the map back with its log Jacobian, and the map there."""

    structure: ProgramStructure
    as_written: Callable[[Array], tuple[Array, Array]]
    as_centred: Callable[[Array], Array]


def centred(structure: ProgramStructure, observations: float = math.inf) -> Restated:
    """Each vector of offsets with a fixed prior is replaced by its product with its scale.

    The structure's `others` must hold the whole likelihood. Offsets that outnumber its observations
    are left as written, as in a sparse regression: the data then say little of any one of them,
    though each would look well known if the others were.
    """
    shapes, priors, others, bounded = structure
    blank = {name: np.zeros(shape) for name, shape in shapes.items()}
    reads, sizes = dependencies(priors, blank), {n: math.prod(s) for n, s in shapes.items()}
    real = [name for name in reads if name not in bounded]
    offsets = [n for n in real if not any(reads[n]) and reads[n].factor is None]
    offsets = [name for name in offsets if 1 < sizes[name] <= observations]
    found = multipliers(lambda at: others(at, frozenset()), blank, offsets) if offsets else {}
    # In a product of two effects, as of a skill and a difficulty, neither is the other's scale.
    scales = {
        name: each.size
        for name, each in found.items()
        if not any(sizes[other] > 1 for other in each.reads.intersection(real))
    }
    if not scales:
        return Restated(structure, lambda flat: (flat, jnp.zeros(())), lambda flat: flat)

    def written(values: Values) -> Values:
        return {**values, **{name: values[name] / size(values) for name, size in scales.items()}}

    def centred_priors(values: Values) -> dict[str, LocationScale]:
        stated = dict(priors(written(values)))
        for name, size in scales.items():
            location, scale, _ = stated[name]
            assert scale is not None  # as it has no factor
            stated[name] = LocationScale(location * size(values), scale * size(values))
        return stated

    def as_written(flat: Array) -> tuple[Array, Array]:
        values = split_up(flat, shapes)
        log_jacobian = -sum(
            (jnp.log(size(values)).sum() for size in scales.values()), jnp.zeros(())
        )
        return jnp.concatenate([part.ravel() for part in written(values).values()]), log_jacobian

    def as_centred(flat: Array) -> Array:
        values = split_up(flat, shapes)
        values |= {name: values[name] * size(values) for name, size in scales.items()}
        return jnp.concatenate([part.ravel() for part in values.values()])

    restated = ProgramStructure(
        shapes, centred_priors, lambda at, out: others(written(at), out), bounded
    )
    return Restated(restated, as_written, as_centred)
