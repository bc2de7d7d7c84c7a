"""From a lowered program to machine code, at one of five levels of optimisation."""

import functools
import hashlib
import math
import os
import re
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import jax

from thompsonlab.runtime import jax_workarounds, program_cache

Optimisation = Literal["full", "serial", "light", "looped", "none"]

# For many small operations. XLA would share them among threads, and hand sums to a library, and
# either costs more than such an operation.
_SERIAL: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
# On a CPU, XLA's older code generator takes half as long, but does not vectorise exp and log. With
# no optimisation it is three times sooner again, and the code about four times slower.
_LIGHT = _SERIAL | {"xla_cpu_use_fusion_emitters": False}
# LLVM's first level takes a sixth less time than its usual one, and such code runs about as fast.
_FIRST_LEVEL = {"xla_backend_optimization_level": 1}
OPTIONS: dict[Optimisation, dict[str, Any]] = {
    "full": {},
    "serial": _SERIAL,
    "light": _LIGHT | ({} if jax.config.values["jax_disable_most_optimizations"] else _FIRST_LEVEL),
    # XLA's runtime calls each operation of a loop by itself, which takes several times as long as a
    # small operation does. Here any loop with no call to a library becomes one function.
    "looped": _LIGHT
    | _FIRST_LEVEL
    | {
        "xla_backend_extra_options": f"xla_cpu_small_while_loop_byte_threshold={2**30}",
        "xla_cpu_parallel_codegen_split_count": 1,
        # The second would pad each sum and split it, which takes more code and more time.
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    },
    "none": _LIGHT
    | {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1},
}
SPLIT_FROM = 100_000  # operations in one call: half of where jaxlib 0.10 starts to split

_TURN = threading.Lock()

jax_workarounds.allow_extra_compiler_options()


@dataclass(frozen=True)
class Executable:
    """Machine code from a flat list of arrays to another.

    Attributes:
        compiled: JAX's object.
        takes_turns: It could deadlock beside another such program.
    """

    compiled: Any
    takes_turns: bool

    def __call__(self, *arrays: Any) -> list[jax.Array]:
        with _TURN if self.takes_turns else nullcontext():
            outputs = self.compiled(*arrays)
            if outputs:  # the turn lasts until the work is done
                outputs[0].block_until_ready()
        return outputs


LOADED: dict[Any, Executable] = {}  # so that a user's unchanged code is traced again, but no more


def executable(lowered: jax.stages.Lowered, device: Any, level: Optimisation) -> Executable:
    """The machine code of a program. It is found by its text, so it is never stale."""
    text = lowered.as_text()
    if "callback" in text or device is None:  # the text does not tell such programs apart
        return Executable(lowered.compile(_options(device, level)), may_deadlock(text))
    types = [str(leaf) for leaf in jax.tree.leaves((lowered.in_avals, lowered.out_info))]
    key = hashlib.sha256(repr((text, types)).encode()).digest(), level, device
    if (found := LOADED.get(key)) is None:
        compiled = program_cache.with_jax_cache(lambda: lowered.compile(_options(device, level)))
        found = LOADED[key] = Executable(compiled, may_deadlock(text))
    return found


def _options(device: Any, level: Optimisation) -> dict[str, Any] | None:
    """Those that this XLA knows, and that the user has not set."""
    if device is None or device.platform != "cpu":
        return None
    flags = os.environ.get("XLA_FLAGS", "")
    wanted = [option for option in OPTIONS[level].items() if option[0] not in flags]
    return dict(wanted if _are_known(*wanted) else filter(_are_known, wanted)) or None


@functools.cache
def _are_known(*options: tuple[str, Any]) -> bool:
    try:
        if options:
            jax.jit(lambda: ()).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return False
    return True


def may_deadlock(program: str) -> bool:
    """Whether a lowered program's text holds a call that may wait for jaxlib's threads.

    On a CPU, jaxlib splits a large batch of matrix factorisations or solves among its pool of
    threads, and waits for the parts on a thread of that same pool. When every thread is waiting so,
    nothing is left to do the work. Programs with such a batch therefore take turns.
    """
    if "python_cpu_callback" in program:  # which waits for its arguments to be copied
        return True
    for call in re.findall(r"custom_call @lapack_.*", program):
        for shape in re.findall(r"tensor<((?:\d+x){3,})", call):
            *batch, rows, columns = map(int, shape.split("x")[:-1])
            matrices = math.prod(batch)
            if matrices > 1 and matrices * rows * columns * max(rows, columns) >= SPLIT_FROM:
                return True
    return False
