"""Two repairs to JAX itself. Each changes only a call that JAX would get wrong or refuse.

They need JAX's private interfaces. If a later JAX lacks those, the repair is skipped, and
`tests/runtime/test_jax_workarounds.py` tells whether it is still needed.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array


def convert_arrays_for_each_precision() -> None:
    """Let one NumPy array be used in single and in double precision in the same process.

    JAX 0.10 caches its conversion of a NumPy array by the array's identity alone, for as long as a
    traced program holds it. After a switch of precision it then mixes 32-bit and 64-bit types, in
    our programs or in the user's own. This keeps a separate cache for each precision.
    """
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import dtypes, literals
        from jax._src.lib import weakref_lru_cache

        typed = literals.TypedNdArray

        def convert(array: np.ndarray) -> Any:
            return typed(np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype)))

        caches = [weakref_lru_cache.weak_key_weak_value_cache(convert) for _ in range(2)]
        dtypes.register_canonicalize_value_handler(
            np.ndarray, lambda array: caches[jax.enable_x64.value](array)
        )


def allow_poisson_on_any_key(to_threefry: Callable[[Array], Array]) -> None:
    """Give `jax.random.poisson`, which refuses all but Threefry keys, one derived from its key.

    Our keys reach users' families, models, environments, samplers and agents. Converting them all
    beforehand would change every other draw, and would slow compiling.
    """
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src.random import core

        check = core._check_prng_key

        def checked(name: str, *arguments: Any, **options: Any) -> Any:
            key, wrapped = check(name, *arguments, **options)
            if name == "poisson" and jax.random.key_impl(key) != "threefry2x32":
                key = to_threefry(key)
            return key, wrapped

        core._check_prng_key = checked  # type: ignore[assignment]
