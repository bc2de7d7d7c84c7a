"""From a user's seed to JAX's random keys."""

import zlib

import jax
from jax import Array

from thompsonlab.errors import require_range


def root_key(seed: int, purpose: str) -> Array:
    """A key for one purpose, independent of the same seed's keys for other purposes.

    Philox is used because on a CPU it is several times faster than JAX's default generator.
    """
    require_range("seed", seed, 0, 2**32 - 1)
    key = jax.random.fold_in(jax.random.key(0, impl="philox4x32"), seed)
    return jax.random.fold_in(key, zlib.crc32(purpose.encode()))
