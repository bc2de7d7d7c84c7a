"""Functions that are compiled once for each kind of argument, and not once in every process.

Arrays are traced and all else is static, as with `equinox.filter_jit`. JAX's persistent cache keeps
the machine code. A call whose arguments hold only this package's code is exported too, and is found
again by their digest with no tracing. A user's class or function is always traced, since it may
have been edited.
"""

import contextlib
import functools
import gc
import itertools
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np

from thompsonlab.runtime import executables, exports, program_cache
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.fingerprint import fingerprint, sources_are_as_imported

T = TypeVar("T")

ARRAYS = jax.Array, np.ndarray, np.generic
DEBUGGING = "jax_disable_jit", "jax_debug_nans", "jax_debug_infs"  # which only `jax.jit` honours
MAPS, MOST_MAPS = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")

_MAKING_ROOM = threading.Lock()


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
    """Hold the tracing lock. Its holder must not wait for a slot, so it inlines programs."""
    with _TRACING, jax.disable_jit(False):
        _THIS_THREAD.tracing = True
        try:
            yield
        finally:
            _THIS_THREAD.tracing = False


class CachedFunction(Generic[T]):
    """A function of pytrees, given by position. It must be at its module's top level."""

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
            jitted, _, result = _traced(self.function, arrays, skeleton)
            return Compiled(jitted, result)
        types = tuple(map(jax.typeof, arrays))
        shapes = tuple((kind.shape, str(kind.dtype), kind.weak_type) for kind in types)
        name = self.function.__module__, self.function.__qualname__
        call = name, skeleton, shapes, str([s for s in settings.items() if "cache" not in s[0]])
        slot = _SLOTS.setdefault((self, call, level, device), _Slot())
        with slot.lock:
            if slot.compiled is None:
                platform = None if device is None else device.platform
                exportable = platform == jax.export.default_export_platform()
                ours = exportable and name[0].startswith("thompsonlab.")
                digest = fingerprint(call, platform) if ours else None
                slot.users_code = digest is None
                lowered, result = _lowered(self.function, arrays, skeleton, digest)
                slot.compiled = Compiled(executables.executable(lowered, device, level), result)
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


def _lowered(
    function: Callable[..., Any], arrays: list[Any], skeleton: Skeleton, digest: str | None
) -> tuple[jax.stages.Lowered, Skeleton]:
    """The program and its result's structure: from the export with this digest, or by tracing."""
    if (entry := program_cache.read(digest) if digest else None) is None:
        jitted, traced, result = _traced(function, arrays, skeleton)
        if digest and program_cache.in_use() and sources_are_as_imported():
            outline = result.filled(itertools.repeat(np.zeros(())))  # a structure does not pickle
            with _tracing():
                entry = exports.exported(jitted, arrays, outline)
        if not (digest and entry):
            return traced.lower(), result
        program_cache.write(digest, entry)
    # Even the first process compiles the export, so that the next finds the same machine code.
    call, outline = exports.imported(entry)
    call.__name__ = function.__name__
    return jax.jit(call, keep_unused=True).lower(*arrays), taken_apart(outline)[1]


def _traced(
    function: Callable[..., Any], arrays: list[Any], skeleton: Skeleton
) -> tuple[Any, jax.stages.Traced, Skeleton]:
    results = []

    def flat(*given: Any) -> list[Any]:
        outputs, result = taken_apart(function(*skeleton.filled(given)))
        results.append(result)
        return outputs

    flat.__name__ = function.__name__
    jitted = jax.jit(flat, keep_unused=True)  # so that the text tells which argument is which
    with _tracing():
        return jitted, jitted.trace(*arrays), results[0]


def make_room() -> None:
    """Drop all compiled programs if half of the process's memory maps are in use.

    JAX keeps every program that it has compiled, and each takes hundreds of maps. Linux usually
    allows 65,530, which about 18 comparisons would use up, and the next is a segfault.
    """
    if not MOST_MAPS.exists():  # other systems have no such limit
        return
    with _MAKING_ROOM:
        if 2 * MAPS.read_bytes().count(b"\n") > int(MOST_MAPS.read_bytes()):
            forget_all()
            jax.clear_caches()
            gc.collect()  # some programs are held in cycles
