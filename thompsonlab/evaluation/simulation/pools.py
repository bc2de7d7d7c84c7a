"""Where blocks run: threads of this process, worker processes, or a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import jax
import loky
from loky.backend import get_context

from thompsonlab.errors import InputError, import_extra
from thompsonlab.runtime.progress import notice

T = TypeVar("T")

CONNECT_SECONDS = 20
IDLE_SECONDS = 30  # after which a worker leaves, as it must if its parent was killed


@contextmanager
def threads(count: int | None = None) -> Iterator[Executor]:
    """Threads, one for each processor by default. Compiled code releases Python's lock."""
    pool = ThreadPoolExecutor(count or loky.cpu_count())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(function: Callable[[Any], T], given: Mapping[str, Any]) -> dict[str, T]:
    """The function of each value, worked out in threads at the caller's precision."""
    double = jax.enable_x64.value

    def call(value: Any) -> T:
        with jax.enable_x64(double):
            return function(value)

    with threads() as pool:
        return dict(zip(given, pool.map(call, given.values()), strict=True))


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Fresh interpreters, since JAX is not safe to fork, each on its share of the processors."""
    started = get_context("loky").SimpleQueue()  # holds the number of workers started so far
    started.put(0)
    pool = loky.ProcessPoolExecutor(
        count, timeout=IDLE_SECONDS, initializer=_pin, initargs=(started, count)
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def cluster(scheduler: Any) -> Iterator[Executor]:
    """A Dask cluster, by its scheduler's address or through a client, which is left open."""
    distributed = import_extra("distributed", "cluster")
    with ExitStack() as stack:
        client = scheduler
        try:
            if isinstance(scheduler, str):
                options = {"timeout": CONNECT_SECONDS, "set_as_default": False}
                client = stack.enter_context(distributed.Client(scheduler, **options))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler}; start one, or correct --scheduler."
            ) from error
        if not client.nthreads():
            notice("The Dask scheduler has no workers yet; waiting for one to join.")
        pool = client.get_executor(pure=False)
        stack.callback(pool.shutdown, wait=False)
        yield pool


def _pin(started: Any, count: int) -> None:
    """JAX ignores limits on threads, but sizes its pool by the processors that it may use."""
    index = started.get()
    started.put(index + 1)
    if hasattr(os, "sched_setaffinity"):  # Linux only
        allowed = sorted(os.sched_getaffinity(0))
        shares = min(count, len(allowed))
        os.sched_setaffinity(0, allowed[index % shares :: shares])
