"""Trying a program on made-up rows, to refuse one that would silently give wrong answers."""

import jax
import numpy as np
from jax import Array
from jax.experimental import checkify

from thompsonlab.errors import InputError
from thompsonlab.models.programs.bridge import Bridge, ProgramRows

CHEAP = {"xla_backend_optimization_level": 0}


def require_sound(bridge: Bridge, point: np.ndarray) -> None:
    """Refuse a program that indexes past an array's end, or whose rows affect one another."""
    few, more = bridge.example(bridge.arms + 1), bridge.example(bridge.arms + 3)

    def densities(flat: Array, *both: ProgramRows) -> list[tuple[Array, Array]]:
        return [(bridge.log_prior(flat, rows), bridge.log_likelihood(flat, rows)) for rows in both]

    checked = checkify.checkify(densities, checkify.index_checks)
    error, found = jax.jit(checked, compiler_options=CHEAP)(point, few, more)
    if error.get():
        raise InputError(
            f"The program indexes past an array's end with {bridge.arms} arms and "
            f"{bridge.features} features; size its arrays by arms and by features.shape[1]."
        )
    (prior, likelihood), (other_prior, others) = jax.device_get(found)
    first, second = np.append(likelihood, prior), np.append(others[: len(likelihood)], other_prior)
    if not np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise InputError(
            "The program's rows depend on one another, as through a mean or a sum over them, so "
            "it cannot take data bit by bit; use fixed numbers, and one term for each row."
        )
