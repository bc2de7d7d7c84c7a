"""Three repairs to JAX itself. Each changes only a call that JAX would get wrong or refuse.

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


def allow_extra_compiler_options() -> None:
    """Let one program be compiled with `xla_backend_extra_options`, as "name=value,name=value".

    XLA takes that text from XLA_FLAGS, for every program of the process, but refuses it among a
    program's own options. They are a protocol buffer, so appending a field's bytes sets it.
    """
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import compiler

        usual = compiler.get_compile_options

        def with_extras(*arguments: Any, **named: Any) -> Any:
            own = dict(named.get("env_options_overrides") or {})
            if not (extras := own.pop("xla_backend_extra_options", None)):
                return usual(*arguments, **named)
            named["env_options_overrides"] = own
            options = usual(*arguments, **named)
            pairs = (extra.encode().split(b"=") for extra in extras.split(","))
            entries = b"".join(_field(500, _field(1, k) + _field(2, v)) for k, v in pairs)
            added = _field(3, _field(3, entries))  # executable_build_options.debug_options
            return options.ParseFromString(options.SerializeAsString() + added)

        compiler.get_compile_options = with_extras


def _field(number: int, content: bytes) -> bytes:
    """A text or a message as the field of this number in a protocol buffer."""

    def varint(value: int) -> bytes:
        return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)

    return varint(8 * number + 2) + varint(len(content)) + content
