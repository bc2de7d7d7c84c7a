"""Forward draws of the prior of a model with its data bound, for a search to start from.

They are in the model's own units, whatever those are. Factors are ignored.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from thompsonlab.models.programs import numpyro_sites as sites_of
from thompsonlab.models.programs.hierarchy import Shapes
from thompsonlab.runtime.programs import quick_program

COUNT = 256
# What a user's own distribution may raise, as it need only have a density.
CANNOT_DRAW = NotImplementedError, TypeError, ValueError, AssertionError


def numpyro_draws(model: Callable[[], Any]) -> list[np.ndarray]:
    """Unconstrained points. A variable with a flat prior is scattered around zero."""

    def one(key: Array) -> Array:
        return sites_of.unconstrained(sites_of.draw_or_scatter(model, key))

    with contextlib.suppress(*CANNOT_DRAW):
        return list(np.asarray(_drawn(one)))
    return []


@quick_program
def _drawn(one: Callable[[Array], Array]) -> Array:
    return jax.lax.map(one, jax.random.split(jax.random.key(0, impl="threefry2x32"), COUNT))


def pymc_draws(model: Any, shapes: Shapes) -> list[np.ndarray]:
    """Unconstrained points. A variable with a flat prior is scattered around its starting point."""
    from pymc.initial_point import make_initial_point_fn

    flat = {rv for rv in model.free_RVs if type(rv.owner.op).__name__.endswith("FlatRV")}
    drawn: Any = {rv: "prior" for rv in model.free_RVs if rv not in flat}
    draw, points = make_initial_point_fn(model=model, overrides=drawn, jitter_rvs=flat), []
    for seed in range(COUNT):
        with contextlib.suppress(*CANNOT_DRAW), np.errstate(all="ignore"):
            point = draw(seed)
            points.append(np.concatenate([point[name].ravel() for name in shapes]))
    return points
