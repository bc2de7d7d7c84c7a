"""Splitting an agent's runs into blocks, playing one block, and joining the results."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import equinox as eqx
import jax
import numpy as np

from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.agents.costs import require_takes_costs
from thompsonlab.errors import InputError
from thompsonlab.evaluation.simulation.compiled_loop import Simulator, fastest_level, start
from thompsonlab.evaluation.simulation.plan import Plan, PlayedBlock
from thompsonlab.evaluation.simulation.python_loop import PythonLoop
from thompsonlab.models.base import with_sized_models
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.programs import make_room

CACHED_BYTES = 2**20  # of a block that stays in a processor's cache
BLOCK_RUNS = 16, 128  # fewer runs waste time on overhead; more gain nothing
SHORT_ROUNDS = 256  # up to here, padding a block to a power of two costs less than compiling anew
FEW_DECISIONS = 25_000  # in all runs; below this, faster code would not repay its compiling
MOST_PADDING = 0.05  # of longer runs
MOST_BYTES = 2**29  # of a block's state and rounds; its working memory is a few times that


@dataclass(frozen=True)
class Played:
    """All of one agent's runs. `curves` and `diagnostics` are as in `PlayedBlock`."""

    curves: dict[str, np.ndarray]
    diagnostics: dict[str, int]
    seconds_per_run: float
    compile_seconds: float


class Job:
    """One agent's runs, in equal blocks whose size does not depend on who will play them.

    Making it refuses an agent that does not fit the problem, or the memory.
    """

    def __init__(self, agent: AnyAgent, plan: Plan, runs: int) -> None:
        if plan.costs is not None:
            require_takes_costs(agent)
        agent = with_sized_models(agent, plan.spec)
        self.agent, self.plan, self.runs = agent, plan, runs
        self.size = _block_size(agent, plan, runs) if isinstance(agent, Agent) else BLOCK_RUNS[0]
        self.optimisation: Optimisation = "light"
        if isinstance(agent, Agent) and runs * plan.rounds >= FEW_DECISIONS:
            self.optimisation = fastest_level(agent, plan.spec)
        self.firsts = range(0, runs, self.size)
        self._simulator: Simulator | PythonLoop | None = None
        self._compiling = 0.0
        self._double = jax.enable_x64.value  # which neither a thread nor a worker inherits

    def compile(self) -> Simulator | PythonLoop:
        """What plays the blocks, made at first use in the process that needs it."""
        if self._simulator is None:
            make_room()
            began = time.perf_counter()
            with jax.enable_x64(self._double):
                if isinstance(self.agent, Agent):
                    self._simulator = Simulator(self.agent, self.plan, self.size, self.optimisation)
                else:
                    self._simulator = PythonLoop(self.agent, self.plan)
            self._compiling = time.perf_counter() - began
        return self._simulator

    def play(self, first: int, progress: Callable[[float], None] = lambda _: None) -> PlayedBlock:
        """Play the block that starts at this run. A compiled last block is padded to size."""
        simulator, numbers = self.compile(), first + np.arange(self.size)
        with jax.enable_x64(self._double):
            if isinstance(simulator, PythonLoop):
                block = simulator.play(numbers[: self.runs - first], progress)
            else:
                block = simulator.play(numbers, self.runs - first, progress)
        return block._replace(compiling=self._compiling)


def join(blocks: Sequence[PlayedBlock], runs: int) -> Played:
    """The first `runs` runs of the blocks, and the wall time that a run took."""
    curves = {name: np.concatenate([b.curves[name] for b in blocks]) for name in blocks[0].curves}
    busy, reached = 0.0, -math.inf  # the time during which any block was running
    for block in sorted(blocks, key=lambda block: block.began):
        busy += max(0.0, block.ended - max(block.began, reached))
        reached = max(reached, block.ended)
    playing = sum(b.playing for b in blocks) / sum(b.ended - b.began for b in blocks)
    return Played(
        curves={name: values[:runs] for name, values in curves.items()},
        diagnostics=dict(sum((Counter(block.diagnostics) for block in blocks), Counter())),
        seconds_per_run=busy * playing / len(curves["regret"]),
        compile_seconds=max(block.compiling for block in blocks),
    )


def _block_size(agent: Agent, plan: Plan, runs: int) -> int:
    shapes, spec = eqx.filter_eval_shape(start, agent, plan, np.arange(1)), plan.spec
    state = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
    size = state + 4 * (spec.arms * plan.draws + (spec.arms + plan.batch) * spec.features)
    if size > MOST_BYTES:
        raise InputError(
            f"One run would need {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES / 2**30} "
            "GiB; lower the horizon, the arms or the features."
        )
    if agent.belief is not None and not agent.belief.side_by_side:
        return 1
    if jax.default_backend() != "cpu":
        return math.ceil(runs / math.ceil(runs / (MOST_BYTES // size)))
    largest = min(int(np.clip(CACHED_BYTES // state, *BLOCK_RUNS)), MOST_BYTES // size)
    return _shared_size(runs, largest, plan.rounds <= SHORT_ROUNDS, MOST_BYTES // size)


def _shared_size(runs: int, largest: int, short: bool, most: int) -> int:
    """The size of an even number of equal blocks.

    It is a power of two, and so shares its programs with other numbers of runs, if the runs are
    short or that leaves little padding.
    """
    equal = math.ceil(runs / (2 * math.ceil(runs / largest / 2)))
    above = 2 ** (equal - 1).bit_length()
    if short:
        return min(max(above, 4), most)
    for size in (above, above // 2):
        if 0 < size <= most and 2 * size * math.ceil(runs / size / 2) <= (1 + MOST_PADDING) * runs:
            return size
    return equal
