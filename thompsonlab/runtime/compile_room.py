"""Keeping a long-lived process, such as a notebook's, from compiling until it crashes.

JAX keeps every program that it has compiled, and each takes hundreds of memory maps. Linux usually
allows a process 65,530, which about 18 comparisons would use up, and the next is a segfault.
"""

import gc
import threading
from pathlib import Path

import jax

from thompsonlab.runtime.programs import forget_all

MAPS, MOST_MAPS = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")

_ONE_AT_A_TIME = threading.Lock()


def make_room() -> None:
    """Drop all compiled programs if half the maps are gone. They are reloaded when needed."""
    if not MOST_MAPS.exists():  # other systems have no such limit
        return
    with _ONE_AT_A_TIME:
        if 2 * MAPS.read_bytes().count(b"\n") > int(MOST_MAPS.read_bytes()):
            forget_all()
            jax.clear_caches()
            gc.collect()  # some programs are held in cycles
