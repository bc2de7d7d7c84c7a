"""Keeping compiled programs that run side by side from deadlocking in jaxlib.

On a CPU, jaxlib splits a large batch of matrix factorisations or solves among its pool of threads,
and waits for the parts on a thread of that same pool. When every thread is waiting so, nothing is
left to do the work. Programs with such a batch therefore take turns.
"""

import math
import re
import threading
from contextlib import AbstractContextManager, nullcontext

SPLIT_FROM = 100_000  # operations in one call: half of where jaxlib 0.10 starts to split

_TURN = threading.Lock()


def may_deadlock(program: str) -> bool:
    """Whether a lowered program's text holds a call that may wait for the pool."""
    if "python_cpu_callback" in program:  # which waits for its arguments to be copied
        return True
    for call in re.findall(r"custom_call @lapack_.*", program):
        for shape in re.findall(r"tensor<((?:\d+x){3,})", call):
            *batch, rows, columns = map(int, shape.split("x")[:-1])
            matrices = math.prod(batch)
            if matrices > 1 and matrices * rows * columns * max(rows, columns) >= SPLIT_FROM:
                return True
    return False


def guard(needed: bool) -> AbstractContextManager[object]:
    """Take a turn, if needed. Wait for the program's results before leaving the block."""
    return _TURN if needed else nullcontext()
