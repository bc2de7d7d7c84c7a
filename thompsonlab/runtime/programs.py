"""Functions that are compiled once for each kind of argument, and not once in every process.

Arrays are traced and all else is static, as with `equinox.filter_jit`. A call whose arguments hold
only this package's code finds its machine code by their digest, with no tracing. One that holds a
user's class or function is traced, since that code may have been edited, and finds its machine code
by the traced program's text.
"""

import contextlib
import functools
import itertools
import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from thompsonlab.runtime import executables, program_cache
from thompsonlab.runtime.executables import Executable, Optimisation
from thompsonlab.runtime.fingerprint import fingerprint, sources_are_as_imported

T = TypeVar("T")

ARRAYS = jax.Array, np.ndarray, np.generic
DEBUGGING = "jax_disable_jit", "jax_debug_nans", "jax_debug_infs"  # which only `jax.jit` honours


class Skeleton(NamedTuple):
    """A pytree without its arrays. Each other leaf has its type beside it, as 1 == 1.0 == True."""

    structure: Any
    others: tuple[tuple[type, Any] | None, ...]

    def filled(self, arrays: Any) -> Any:
        """The pytree with these arrays."""
        given = iter(arrays)
        return self.structure.unflatten([o[1] if o else next(given) for o in self.others])


def taken_apart(tree: Any) -> tuple[list[Any], Skeleton]:
    """A pytree's arrays, and the rest of it."""
    leaves, structure = jax.tree.flatten(tree)
    others = tuple(None if isinstance(leaf, ARRAYS) else (type(leaf), leaf) for leaf in leaves)
    return [leaf for leaf in leaves if isinstance(leaf, ARRAYS)], Skeleton(structure, others)


@dataclass(frozen=True)
class Compiled:
    """A program for one kind of argument. `flat` takes just the arguments' arrays, in order."""

    flat: Callable[..., list[jax.Array]]
    result: Skeleton

    def __call__(self, *arguments: Any) -> Any:
        return self.result.filled(self.flat(*taken_apart(arguments)[0]))


@dataclass
class _Slot:
    """Where one thread puts a compiled program, while others that need the same one wait."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    compiled: Compiled | None = None
    users_code: bool = False


_SLOTS: dict[Any, _Slot] = {}
_TRACING = threading.RLock()  # traced code need not be safe for threads, and NumPyro's is not
_THIS_THREAD = threading.local()


@contextlib.contextmanager
def _tracing() -> Iterator[None]:
    """Take the turn to trace. A thread that has it must not wait for a slot, so it inlines."""
    with _TRACING, jax.disable_jit(False):
        _THIS_THREAD.tracing = True
        try:
            yield
        finally:
            _THIS_THREAD.tracing = False


class CachedFunction(Generic[T]):
    """A function of pytrees, given by position. It must stand at the top level of its module."""

    def __init__(self, function: Callable[..., T], level: Optimisation = "full") -> None:
        self.function, self.level = function, level
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> T:
        arrays, skeleton = taken_apart(arguments)
        traced = any(isinstance(array, jax.core.Tracer) for array in arrays)
        if traced or getattr(_THIS_THREAD, "tracing", False):
            return self.function(*arguments)  # as a part of another program
        compiled = self._compiled(arrays, skeleton, self.level)
        return compiled.result.filled(compiled.flat(*arrays))

    def compiled(self, *arguments: Any, level: Optimisation | None = None) -> Compiled:
        """The program for arguments like these."""
        return self._compiled(*taken_apart(arguments), level or self.level)

    def _compiled(self, arrays: list[Any], skeleton: Skeleton, level: Optimisation) -> Compiled:
        settings, device = jax.config.values, _device(arrays)
        if any(settings[name] for name in DEBUGGING):
            return _traced(self.function, arrays, skeleton, lambda _, jitted: jitted)
        types = tuple(map(jax.typeof, arrays))
        shapes = tuple((kind.shape, str(kind.dtype), kind.weak_type) for kind in types)
        name = self.function.__module__, self.function.__qualname__
        call = name, skeleton, shapes, level, str(settings)
        slot = _SLOTS.setdefault((self, call, device), _Slot())
        with slot.lock:
            if slot.compiled is None:
                ours = device is not None and name[0].startswith("thompsonlab.")
                digest = fingerprint(call, executables.machine(device)) if ours else None
                slot.users_code = digest is None
                slot.compiled = _remembered(digest, device) or _traced(
                    self.function,
                    arrays,
                    skeleton,
                    lambda traced, _: executables.executable(traced.lower(), device, level),
                    digest,
                )
            return slot.compiled


def program(function: Callable[..., T]) -> CachedFunction[T]:
    """Compile a function for speed."""
    return CachedFunction(function)


def light_program(function: Callable[..., T]) -> CachedFunction[T]:
    """Compile a function that usually takes less time to run than to compile."""
    return CachedFunction(function, "light")


def quick_program(function: Callable[..., T]) -> CachedFunction[T]:
    """Compile a function that does so little work that the compiler's time is all that counts."""
    return CachedFunction(function, "none")


def forget_users_code() -> None:
    """Trace users' classes and functions again when they are next met, in case they were edited."""
    for key, slot in list(_SLOTS.items()):
        if slot.users_code:
            _SLOTS.pop(key, None)


def forget_all() -> None:
    """Let go of every program. Each is loaded or compiled again when it is needed."""
    _SLOTS.clear()
    executables.LOADED.clear()


def _device(arrays: list[Any]) -> Any:
    """The one device on which a program of these arrays runs. None if it has several."""
    pinned = [array for array in arrays if isinstance(array, jax.Array) and array.committed]
    if devices := {device for array in pinned for device in array.devices()}:
        return devices.pop() if len(devices) == 1 else None
    usual = jax.config.values["jax_default_device"]
    return usual if isinstance(usual, jax.Device) else jax.local_devices(backend=usual)[0]


def _remembered(digest: str | None, device: Any) -> Compiled | None:
    """The program that an earlier process traced for the same call."""
    if digest is None or (entry := program_cache.read(digest)) is None:
        return None
    name, outline = pickle.loads(entry)
    found = executables.stored(name, device)
    return None if found is None else Compiled(found, taken_apart(outline)[1])


def _traced(
    function: Callable[..., Any],
    arrays: list[Any],
    skeleton: Skeleton,
    finish: Callable[[Any, Any], Any],
    digest: str | None = None,
) -> Compiled:
    results = []

    def flat(*given: Any) -> list[Any]:
        outputs, result = taken_apart(function(*skeleton.filled(given)))
        results.append(result)
        return outputs

    flat.__name__ = function.__name__
    jitted = jax.jit(flat, keep_unused=True)  # so that the text tells which argument is which
    with _tracing():
        traced = jitted.trace(*arrays)
    code, result = finish(traced, jitted), results[0]
    if digest and isinstance(code, Executable) and code.name and sources_are_as_imported():
        with contextlib.suppress(pickle.PicklingError, AttributeError):
            outline = result.filled(itertools.repeat(np.zeros(())))  # a structure does not pickle
            program_cache.write(digest, pickle.dumps((code.name, outline)))
    return Compiled(code, result)
