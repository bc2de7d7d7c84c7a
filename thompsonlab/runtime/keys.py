"""From a user's seed to JAX's random keys."""

import zlib
from typing import Any, Literal

import jax
import numpy as np
from jax import Array

from thompsonlab.errors import look_up, require_range
from thompsonlab.runtime import jax_workarounds
from thompsonlab.runtime.programs import quick_program
from thompsonlab.runtime.splitmix import SPLITMIX

Generator = Literal["splitmix64", "philox4x32"]

PHILOX: Generator = "philox4x32"
GENERATORS: dict[str, Any] = {"splitmix64": SPLITMIX, PHILOX: PHILOX}


def root_key(seed: int, purpose: str, generator: Generator = "splitmix64") -> Array:
    """A key for one purpose, independent of the same seed's keys for other purposes."""
    require_range("seed", seed, 0, 2**32 - 1)
    look_up("generator", generator, GENERATORS)
    return _folded(np.array([seed, zlib.crc32(purpose.encode())], np.uint32), generator)


@quick_program
def split(key: Array, shape: int | tuple[int, ...]) -> Array:
    """`jax.random.split` outside a program, where JAX would compile it in every process."""
    return jax.random.split(key, shape)


@quick_program
def _folded(words: Array, generator: str) -> Array:
    key = jax.random.fold_in(jax.random.key(0, impl=GENERATORS[generator]), words[0])
    return jax.random.fold_in(key, words[1])


def threefry_key(key: Array) -> Array:
    """A key of JAX's default generator, which alone can draw from some distributions."""
    return jax.random.wrap_key_data(jax.random.bits(key, (2,), "uint32"), impl="threefry2x32")


jax_workarounds.convert_arrays_for_each_precision()
jax_workarounds.allow_poisson_on_any_key(threefry_key)
