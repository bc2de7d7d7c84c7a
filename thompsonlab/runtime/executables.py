"""From a lowered program to machine code: from memory, from the disk, or else from the compiler."""

import functools
import hashlib
import os
import pickle
import platform
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from thompsonlab.runtime import program_cache
from thompsonlab.runtime.fingerprint import installed_version
from thompsonlab.runtime.lapack_guard import guard, may_deadlock

Optimisation = Literal["full", "light", "none"]

# On a CPU, XLA's older code generator takes half as long, but does not vectorise exp and log. With
# no optimisation it is three times sooner again, and the code about four times slower.
_FOR_SMALL_WORK = {
    "xla_cpu_use_fusion_emitters": False,
    # Left to itself, XLA hands sums to a library too, whose overhead is more than a small sum.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
OPTIONS: dict[Optimisation, dict[str, Any]] = {
    "full": {},
    "light": _FOR_SMALL_WORK,
    "none": _FOR_SMALL_WORK
    | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1},
}
PROCESSOR_FACTS = b"vendor_id", b"cpu family", b"model", b"flags", b"Features", b"CPU "


@dataclass(frozen=True)
class Executable:
    """Machine code from a flat list of arrays to another.

    Attributes:
        compiled: JAX's object.
        name: The digest of all that it was compiled from. None if it cannot be kept.
        takes_turns: It could deadlock beside another such program.
    """

    compiled: Any
    name: str | None
    takes_turns: bool

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        with guard(self.takes_turns):
            outputs = self.compiled(*arrays)
            if outputs:
                outputs[0].block_until_ready()
        return outputs


LOADED: dict[tuple[str, Any], Executable] = {}  # by name and device

# JAX's own cache stays in use after its folder is unset. Code that was loaded from it saves without
# an error, but without its machine code too.
_JAX_CACHE_SERVED = threading.Event()


def _notice_hit(event: str, **_: Any) -> None:
    if event == "/jax/compilation_cache/cache_hits":
        _JAX_CACHE_SERVED.set()


jax.monitoring.register_event_listener(_notice_hit)


def executable(lowered: jax.stages.Lowered, device: Any, level: Optimisation) -> Executable:
    """The machine code of a program. It is found by its text, so it is never stale."""
    text = lowered.as_text()
    if "callback" in text or device is None:  # the code would point into this process
        return Executable(lowered.compile(_options(device, level)), None, may_deadlock(text))
    types = [str(leaf) for leaf in jax.tree.leaves((lowered.in_avals, lowered.out_info))]
    name = hashlib.sha256(repr((text, types, OPTIONS[level], machine(device))).encode()).hexdigest()
    if (found := stored(name, device)) is None:
        found = Executable(lowered.compile(_options(device, level)), name, may_deadlock(text))
        LOADED[name, device] = found
        if program_cache.in_use() and not _JAX_CACHE_SERVED.is_set():
            _keep(found, name, uses_lapack="@lapack_" in text)
    return found


def _keep(found: Executable, name: str, uses_lapack: bool) -> None:
    try:
        serialized = serialize(found.compiled)
    except (ValueError, NotImplementedError, jax.errors.JaxRuntimeError):  # not every backend can
        return
    program_cache.write(name, pickle.dumps((serialized, found.takes_turns, uses_lapack)))


def stored(name: str, device: Any) -> Executable | None:
    """The executable of this name, if it has been compiled before and is still there."""
    if (found := LOADED.get((name, device))) or (entry := program_cache.read(name)) is None:
        return found
    try:
        serialized, takes_turns, uses_lapack = pickle.loads(entry)
        compiled = deserialize_and_load(
            *serialized, backend=device.client, execution_devices=[device]
        )  # type: ignore[misc]
    except Exception:  # whatever keeps it from loading, compiling is the remedy
        return None
    if uses_lapack:
        _link_lapack()
    return LOADED.setdefault((name, device), Executable(compiled, name, takes_turns))


def machine(device: Any) -> tuple[Any, ...]:
    """All but the program itself that decides its machine code."""
    settings = jax.config.values
    efforts = [(key, str(settings[key])) for key in sorted(settings) if _sets_compiler(key)]
    hardware = device.client.platform_version, device.device_kind, device.id, _processor()
    versions = installed_version("jax"), installed_version("jaxlib")
    return *hardware, *versions, os.environ.get("XLA_FLAGS"), efforts


def _sets_compiler(setting: str) -> bool:
    return any(word in setting for word in ("optimization", "memory_fitting", "_pass", "xla_"))


@functools.cache
def _processor() -> tuple[Any, ...]:
    """Its model and instructions, and its cores, over which XLA splits large loops."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        first = Path("/proc/cpuinfo").read_bytes().partition(b"\n\n")[0]
    except OSError:  # with no list of instructions, the code stays on the computer that made it
        return cores, platform.machine(), platform.node()
    return cores, *(line for line in first.splitlines() if line.startswith(PROCESSOR_FACTS))


def _options(device: Any, level: Optimisation) -> dict[str, Any] | None:
    """Those that this XLA knows, and that the user has not set."""
    if device is None or device.platform != "cpu":
        return None
    flags = os.environ.get("XLA_FLAGS", "")
    return {k: v for k, v in OPTIONS[level].items() if k not in flags and _is_known(k, v)} or None


@functools.cache
def _is_known(option: str, value: Any) -> bool:
    try:
        jax.jit(lambda: ()).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


@functools.cache
def _link_lapack() -> None:
    """JAX finds LAPACK's routines when it first lowers a call of one. Loaded code skips that."""
    jax.jit(jax.lax.linalg.cholesky).trace(np.eye(2)).lower(lowering_platforms=("cpu",))
