"""Traced programs, stored by `jax.export` so that a later process need not trace them again."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax

from thompsonlab.runtime.splitmix import SPLITMIX


def exported(jitted: Callable[..., Any], arrays: Sequence[Any], outline: Any) -> bytes | None:
    """A function from a list of arrays to another, with a pytree that outlines its result.

    None if it cannot be exported, as when it calls back into Python.
    """
    outputs: list[Any] = []

    def on_key_data(*given: Any) -> list[Any]:
        outputs[:] = jitted(*_as_keys(given, map(_generator, arrays)))
        return _as_key_data(outputs)

    try:
        program = jax.export.export(jax.jit(on_key_data))(*_as_key_data(arrays))
        if any(output.weak_type for output in program.out_avals):  # which would come back strong
            return None
        # JAX serialises only the pytree classes that are registered with it, so pickle does that.
        return pickle.dumps((program.serialize(), [*map(_generator, outputs)], outline))
    except Exception:  # whatever keeps it from being exported, tracing is the remedy
        return None


def imported(entry: bytes) -> tuple[Callable[..., list[Any]], Any]:
    """The function and the outline again."""
    program, generators, outline = pickle.loads(entry)
    call = jax.export.deserialize(program).call
    return lambda *arrays: _as_keys(call(*_as_key_data(arrays)), generators), outline


def _generator(array: Any) -> str | None:
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return str(jax.random.key_impl(array)) if is_key else None


def _as_key_data(arrays: Sequence[Any]) -> list[Any]:
    """An exported program cannot take or return keys of our generator."""
    return [jax.random.key_data(array) if _generator(array) else array for array in arrays]


def _as_keys(arrays: Sequence[Any], generators: Iterable[str | None]) -> list[Any]:
    own: dict[str, Any] = {str(SPLITMIX): SPLITMIX}
    return [
        jax.random.wrap_key_data(array, impl=own.get(name, name)) if name else array
        for array, name in zip(arrays, generators, strict=True)
    ]
