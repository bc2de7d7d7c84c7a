"""Playing jobs block by block, here or on workers, and keeping what is finished."""

import threading
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from thompsonlab.agents.base import Agent
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.simulation import pools
from thompsonlab.evaluation.simulation.blocks import AnyAgent, Job, Played, join
from thompsonlab.evaluation.simulation.kept_blocks import KeptBlocks, read_block, write_block
from thompsonlab.evaluation.simulation.plan import Plan, PlayedBlock
from thompsonlab.runtime.progress import notice, progress_bar

MOST_WORKERS = 1024
ATTEMPTS = 3  # for a job whose workers die


class _Work:
    """A job and the blocks of it that are done."""

    def __init__(self, job: Job, paths: Mapping[int, Path]) -> None:
        self.job, self.paths = job, paths
        self.done = {first: block for first, path in paths.items() if (block := read_block(path))}
        self.error: Exception | None = None

    def missing(self) -> list[int]:
        return [] if self.error else [first for first in self.job.firsts if first not in self.done]

    def receive(self, first: int, future: Future[PlayedBlock]) -> None:
        try:
            self.done[first] = future.result()
        except Exception as error:
            self.error = self.error or error
        else:
            if first in self.paths:
                write_block(self.paths[first], self.done[first])

    def outcome(self) -> Played | Exception:
        return self.error or join([self.done[first] for first in self.job.firsts], self.job.runs)


class Runner:
    """Plays jobs, inside a `with` block. The results do not depend on where they are played.

    Args:
        workers: A number of worker processes on this machine. By default, this process plays.
        scheduler: A Dask scheduler's address, or a client.
        out: The result's folder, in whose `blocks` finished blocks are kept.
    """

    def __init__(
        self, workers: int | None = None, scheduler: Any = None, out: str | Path | None = None
    ) -> None:
        if workers is not None:
            require_range("workers", workers, 1, MOST_WORKERS)
            if scheduler is not None:
                raise InputError("Give --workers or --scheduler, not both.")
        self._workers, self._scheduler = workers, scheduler
        self._kept = KeptBlocks(None if out is None else Path(out).expanduser() / "blocks")
        self._stack = ExitStack()
        self._pool: Executor | None = None

    def __enter__(self) -> Self:
        if self._scheduler is not None:
            self._pool = self._stack.enter_context(pools.cluster(self._scheduler))
        elif self._workers is not None:
            self._pool = self._stack.enter_context(pools.processes(self._workers))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if kind is None:
            self._kept.prune()

    def play(self, jobs: Mapping[str, Job]) -> dict[str, Played | Exception]:
        """Each job's runs, or the error that stopped it."""
        works = {label: _Work(job, self._kept.paths(job)) for label, job in jobs.items()}
        if (kept := sum(len(work.done) for work in works.values())) and self._kept.earlier:
            notice(f"Going on from {kept} finished block(s) in {self._kept.folder}.")
        waiting = {label: work for label, work in works.items() if work.missing()}
        if waiting and self._pool is None:
            _compile(list(waiting.values()))
            for label, work in waiting.items():
                _play_here(label, work)
        elif waiting:
            self._play_away("playing", list(waiting.values()))
            for label, work in waiting.items():
                self._retry(label, work)
        return {label: work.outcome() for label, work in works.items()}

    def _play_away(self, label: str, works: list[_Work]) -> None:
        assert self._pool is not None
        blocks = [(work, first) for work in works for first in work.missing()]
        with progress_bar(label, len(blocks)) as advance:
            futures = {
                _submit(self._pool, work.job, first): (work, first) for work, first in blocks
            }
            for future in as_completed(futures):
                work, first = futures[future]
                work.receive(first, future)
                advance(1)

    def _retry(self, label: str, work: _Work) -> None:
        """A dead worker breaks a local pool. Each job is tried alone, in case it was the cause."""
        for _ in range(ATTEMPTS):
            if isinstance(work.error, BrokenExecutor):
                self._stack.close()
                self.__enter__()
                work.error = None
                self._play_away(f"{label}, after a worker died", [work])


def play(agent: AnyAgent, plan: Plan, runs: int, label: str) -> Played:
    """Play one agent's runs in this process, and raise any error."""
    outcome = Runner().play({label: Job(agent, plan, runs)})[label]
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _submit(pool: Executor, job: Job, first: int) -> Future[PlayedBlock]:
    try:
        return pool.submit(job.play, first)
    except BrokenExecutor as error:  # a worker died before this block was handed out
        failed: Future[PlayedBlock] = Future()
        failed.set_exception(error)
        return failed


def _compile(works: list[_Work]) -> None:
    """Compile side by side. An error shows again when its job is played."""
    with progress_bar("compiling", len(works)) as advance, pools.threads() as pool:
        futures = [pool.submit(work.job.compile) for work in works]
        for future in futures:
            future.add_done_callback(lambda _: advance(1))
        wait(futures)


def _play_here(label: str, work: _Work) -> None:
    """One job at a time, so that its time is its own. Plain agents get a single thread."""
    blocks, abandoned = work.missing(), threading.Event()
    count = None if isinstance(work.job.agent, Agent) else 1
    with progress_bar(label, len(blocks)) as advance, pools.threads(count) as pool:

        def progress(share: float) -> None:
            if abandoned.is_set():
                raise InterruptedError
            advance(share)

        try:
            futures = {pool.submit(work.job.play, first, progress): first for first in blocks}
            for future in as_completed(futures):
                work.receive(futures[future], future)
                if work.error:
                    break
        finally:
            abandoned.set()  # after an error or Ctrl-C, running blocks stop at their next pause
