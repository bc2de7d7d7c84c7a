"""Running any sampler on a problem, for as long as it needs and no longer."""

import copy
import dataclasses
import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.mixing import mixing
from thompsonlab.evaluation.quality.problem import Draws, Problem, in_full_precision
from thompsonlab.models.base import Arms, Feedback, Model, Spec, parts_of
from thompsonlab.models.programs.density import Density
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.thompson import sampler_on
from thompsonlab.runtime.executables import Optimisation
from thompsonlab.runtime.programs import program, quick_program
from thompsonlab.runtime.progress import notice
from thompsonlab.samplers.base import Info, ParameterSampler, Sampler, State
from thompsonlab.samplers.history import History
from thompsonlab.samplers.markov import MarkovSampler
from thompsonlab.samplers.mcmc.self_tuning import DIVERGED, SelfTuningSampler
from thompsonlab.samplers.on_program import SEVERAL_PEAKS

MOST_GROWTH, MOST_KEPT = 32, 4  # the longest chain, and the longest unthinned, in first lengths
MOST_WORK = 5e9  # in a chain: gradients or sweeps, times the numbers that each one reads
PILOT, HOPELESS_RHAT, STALLED_ESS = 40, 1.3, 60
GIVEN_UP = f"chains given up after {PILOT} steps, which were slow and did not mix"
STATISTICS = {"diverged": "diverging", "energy": "energy"}  # of each draw, by ArviZ's names
MOST_DIVERGED = 0.001
ACCEPTANCES = 0.99, 0.999  # for a chain that is run again because it diverged
MOST_REPEATED = 4  # budgets: a costlier run is not repeated, as a higher acceptance costs more
MOST_NUMBERS = 20_000_000  # in draws that are doubled without thinning
LONG_WAIT = 20  # seconds, after which each doubling is announced
ONE_CHUNK = 4096  # rows
OVERHEAD = 5000  # a step over fewer numbers than this takes no less time
WORTH_THREADS = 1e6  # numbers in a step


class Effort(NamedTuple):
    """The number and length of the chains.

    Attributes:
        chains: Independent chains, run side by side.
        length: Draws from each, at first.
        warm_up: Steps thrown away first, on top of any that the sampler takes to tune itself.
        wanted_ess: The run is doubled until it is worth this many.
        groups: The chains are shared evenly among so many threads.
        patient: The run goes on for the quantities that can reach that, though others cannot.
        needed_ess: A run that falls just short of this is doubled once, whatever that costs.
    """

    chains: int = 4
    length: int = 1000
    warm_up: int = 200
    wanted_ess: float = 2000
    groups: int = 1
    patient: bool = False
    needed_ess: float = 0


def one_step(kind: type[Sampler], model: Model) -> Sampler:
    """A sampler of this kind whose every transition is a draw."""
    return sampler_on(model, kind, **{"steps": 1} if issubclass(kind, MarkovSampler) else {})


def judges_means(problem: Problem) -> bool:
    """Whether the quantities that the problem judges are just the arms' mean rewards."""
    return len(problem.arms) == len(problem.names) == problem.spec.arms


def require_fit(sampler: Sampler, problem: Problem) -> None:
    """Refuse a sampler that cannot draw what the problem judges, without running it."""
    # A density is slow to trace, and a program's result is known to the next process.
    outline = _shape_drawn if isinstance(problem.model, Density) else _shape_drawn.function
    shape = outline(sampler, problem.spec)
    if isinstance(sampler, ParameterSampler):
        if shape != problem.shape:
            raise InputError(
                f"Its parameters have the shape {shape}, but the problem's have {problem.shape}; "
                "give it the same kind of model."
            )
    elif not judges_means(problem):
        raise InputError("It draws mean rewards, not parameters; try it on two-peaked.")


@quick_program
def _shape_drawn(sampler: Sampler, spec: Spec) -> tuple[int, ...] | None:
    """That of its parameters, if it has any."""
    state = eqx.filter_eval_shape(lambda: sampler.init(jax.random.key(0), spec))
    if not isinstance(sampler, ParameterSampler):
        return None
    return eqx.filter_eval_shape(sampler.centre, state).shape


class Chains:
    """A sampler's chains on one problem. They are compiled when this is constructed."""

    def __init__(self, sampler: Sampler, problem: Problem, key: Array, effort: Effort) -> None:
        self.sampler, self.problem, self.effort = in_full_precision(sampler), problem, effort
        self.half, self._key, self._calls = -(-effort.length // 2), key, itertools.count(1)
        to_start, to_advance = _levels(sampler, problem)
        large = problem.large and not isinstance(problem.model, GLM)
        self._count, self._in_turn = effort.chains // effort.groups, large or to_advance == "looped"
        with Stopwatch() as compiling:
            given: tuple[Any, ...] = self._given(0, 0), problem.spec, problem.rows
            self._start = _start.compiled(*given, level=to_start)
            counts = np.asarray(0), np.asarray(1)
            given = self._given(0, 0), self._start(*given), problem.spec, self.half, *counts
            self._advance = _advance.compiled(*given, level=to_advance)
            self._advance(*given)  # the first call of a program has costs of its own
        self.compile_seconds = compiling.seconds

    def at(self, acceptance: float) -> "Chains":
        """The same compiled chains, tuned to this acceptance."""
        changed, target = copy.copy(self), in_full_precision(acceptance)
        changed.sampler = eqx.tree_at(
            lambda sampler: parts_of(sampler, SelfTuningSampler)[0].acceptance, self.sampler, target
        )
        return changed

    def start(self) -> list[State]:
        """Each group's states, with all the data seen."""
        data, groups = (self.problem.spec, self.problem.rows), range(self.effort.groups)
        return [self._start(self._given(0, group), *data) for group in groups]

    def advance(
        self, states: list[State], steps: int, thinning: int
    ) -> tuple[list[State], Any, Any]:
        """The states after so many steps; each chain's kept draws and summed diagnostics."""
        call, double = next(self._calls), jax.enable_x64.value
        counts = self.problem.spec, np.asarray(steps), np.asarray(thinning)

        def one(group: int) -> Any:
            with jax.enable_x64(double):
                return self._advance(self._given(call, group), states[group], *counts)

        if len(states) == 1:
            state, kept, totals = one(0)
            return [state], jax.tree.map(np.asarray, kept), jax.tree.map(np.asarray, totals)
        with ThreadPoolExecutor(len(states)) as pool:
            moved = list(pool.map(one, range(len(states))))
        kept, totals = jax.tree.map(lambda *parts: np.concatenate(parts), *(m[1:] for m in moved))
        return [each[0] for each in moved], kept, totals

    def _given(self, call: int, group: int) -> "_Group":
        number = np.asarray(call * self.effort.groups + group)
        return _Group(self.sampler, self._key, number, self._count, self._in_turn)


def run_chains(sampler: Sampler, problem: Problem, key: Array, effort: Effort) -> Draws:
    """Compile the chains and run them."""
    return sample(Chains(sampler, problem, key, effort))


def sample_with_care(chains: Chains) -> Draws:
    """Sample; and while too many transitions diverge, again at a higher acceptance, if cheap."""
    draws = sample(chains)
    for acceptance in ACCEPTANCES if has_acceptance(chains.sampler) else ():
        if not draws.diverged > MOST_DIVERGED or GIVEN_UP in draws.diagnostics:
            break
        each_step = draws.gradients / (draws.values[..., 0].size * draws.thinning)
        if _first_cost(chains, each_step) > MOST_REPEATED:
            break
        if GIVEN_UP in (again := sample(chains.at(acceptance))).diagnostics:
            break
        draws = dataclasses.replace(again, acceptance=acceptance)
    return draws


def has_acceptance(sampler: Sampler) -> bool:
    """Whether it tunes its step size to a target acceptance."""
    return bool(parts_of(sampler, SelfTuningSampler))


def sample(chains: Chains) -> Draws:
    """Warm up, then double the chains' length until they reach the wanted ESS or cannot."""
    problem, effort, half = chains.problem, chains.effort, chains.half
    clock, pilot = Stopwatch(), min(PILOT, effort.warm_up, half)
    with clock:
        states, kept, totals = chains.advance(chains.start(), pilot, 1)
    if pilot == PILOT and _hopeless(kept[0][:, :pilot], totals, chains):
        kept = jax.tree.map(lambda part: part[:, :pilot], kept)
        draws = _as_draws(chains, states, kept, totals, pilot, clock.seconds)
        return dataclasses.replace(draws, diagnostics={GIVEN_UP: effort.chains})
    with clock:
        states = chains.advance(states, effort.warm_up - pilot, 1)[0]
        states, kept, totals = chains.advance(states, half, 1)
    thinning, ess = 1, np.zeros(())
    while True:
        blocks = [kept]
        for _ in range(kept[0].shape[1] // half):
            with clock:
                states, more, added = chains.advance(states, half * thinning, thinning)
            blocks.append(more)
            totals = {name: np.add(totals[name], added[name]) for name in totals}
        kept = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *blocks)
        steps = kept[0].shape[1] * thinning
        draws = _as_draws(chains, states, kept, totals, steps, clock.seconds)
        work = np.mean(totals.get("gradients", steps)) * numbers_read(problem)
        room = min(MOST_GROWTH * 2 * half / steps, _most_work(problem) / work)
        if not effort.wanted_ess or not np.isfinite(draws.values).all():
            return draws
        before, ess = ess, draws.mixing.ess if effort.patient else draws.mixing.ess.min()
        just_short = (effort.needed_ess / 2 < ess) & (ess < effort.needed_ess)
        if steps == 2 * half and just_short.any():
            room = max(room, 2)
        if room < 2:
            return draws
        stalled = ess < np.minimum(STALLED_ESS, 1.2 * before)  # doubling hardly raised the ESS
        short = ~stalled & (effort.wanted_ess / (10 * room) < ess) & (ess < effort.wanted_ess)
        if not short.any():
            return draws
        if clock.seconds > LONG_WAIT:
            notice(f"{steps:,} steps gave an ESS of {ess.min():,.0f}; running as many again.")
        if kept[0].shape[1] >= MOST_KEPT * effort.length or kept[0].size > MOST_NUMBERS:
            kept, thinning = jax.tree.map(lambda part: part[:, 1::2], kept), 2 * thinning


def _hopeless(drawn: np.ndarray, totals: Info, chains: Chains) -> bool:
    """Whether the pilot steps were so costly, and mixed so badly, that the run should stop."""
    cost = _first_cost(chains, np.mean(totals.get("gradients", 0)) / drawn.shape[1])
    # Of thousands of quantities some are always far off, and the rest may yet be judged.
    overall = np.median if chains.problem.large else np.max
    return bool(cost > 1 and not overall(mixing(drawn).rhat) < HOPELESS_RHAT)


def _first_cost(chains: Chains, gradients: float) -> float:
    """The budgets that a chain spends before any doubling, at so many gradients a step."""
    steps, problem = chains.effort.warm_up + chains.effort.length, chains.problem
    return steps * gradients * numbers_read(problem) / _most_work(problem)


def _as_draws(
    chains: Chains, states: list[State], kept: Any, totals: Info, steps: int, seconds: float
) -> Draws:
    (drawn, statistics), of_parameters = kept, isinstance(chains.sampler, ParameterSampler)
    counted = [jax.device_get(chains.sampler.diagnostics(each)) for each in states]
    diagnostics = {name: int(sum(np.sum(each[name]) for each in counted)) for name in counted[0]}
    several_peaks = bool(diagnostics.pop(SEVERAL_PEAKS, 0))  # the reference tells if it kept to one
    measured = {STATISTICS[n]: part for n, part in statistics.items() if not np.isnan(part).all()}
    return Draws(
        chains.problem.quantities(drawn) if of_parameters else drawn,
        parameters=drawn if of_parameters else None,
        diverged=float(np.mean(totals.get("diverged", np.nan)) / steps),
        seconds=seconds,
        compile_seconds=chains.compile_seconds,
        thinning=steps // drawn.shape[1],
        diagnostics={name: n for name, n in diagnostics.items() if n and name != DIVERGED},
        statistics=measured,
        several_peaks=several_peaks,
        gradients=float(np.sum(totals.get("gradients", np.nan))),
    )


class Stopwatch:
    """Adds up the wall time spent inside its `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> "Stopwatch":
        self.seconds -= time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter()


def walk(
    sampler: Sampler, key: Array, state: State, spec: Spec, size: int, steps: Any, thinning: Any
) -> tuple[State, tuple[Array, Info], Info]:
    """Step one chain. Gives its state, every `thinning`th draw with statistics, and their sums."""

    def step(key: Array, state: State) -> tuple[State, Array, Info]:
        step_key, draw_key = jax.random.split(key)
        state, info = sampler.step(step_key, state)
        if isinstance(sampler, ParameterSampler):
            draw = sampler.parameters(draw_key, state)
        else:
            arms = Arms(jnp.zeros((spec.arms, spec.features)), jnp.ones(spec.arms, bool))
            draw = sampler.draw(draw_key, state, arms)
        return state, draw.ravel(), {name: jnp.sum(info[name], dtype=float) for name in info}

    def to_keep(draw: Any, info: Any) -> Any:
        return draw, {name: info[name] for name in STATISTICS if name in info}

    def move(index: Array, carried: tuple[State, Any, Info]) -> tuple[State, Any, Info]:
        def put(every: Array, one: Array) -> Array:
            return every.at[index // thinning].set(one, mode="drop")

        state, kept, totals = carried
        state, draw, info = step(jax.random.fold_in(key, index), state)
        kept = jax.tree.map(put, kept, to_keep(draw, info))
        return state, kept, jax.tree.map(jnp.add, totals, info)

    _, draw, info = jax.eval_shape(step, key, state)
    room = jax.tree.map(lambda part: jnp.zeros((size, *part.shape)), to_keep(draw, info))
    start = state, room, jax.tree.map(jnp.zeros_like, info)
    return jax.lax.fori_loop(0, steps, move, start)


class _Group(NamedTuple):
    """Chains that move in one program, and the number of the call that moves them.

    Side by side they share XLA's cost for each operation, and a regression's matrix products. But
    each waits for the longest trajectory, and copies its whole state at every step of that. So
    large ones move `in_turn`, as do those whose loops are compiled whole.
    """

    sampler: Sampler
    key: Array
    call: Any
    chains: int
    in_turn: bool

    def keys(self) -> Array:
        return jax.random.split(jax.random.fold_in(self.key, self.call), self.chains)


@program
def _start(group: _Group, spec: Spec, rows: Feedback) -> State:
    sampler, keys = group.sampler, group.keys()

    def one(key: Array) -> State:
        return sampler.observe(sampler.init(key, spec), rows)

    def shared(part: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[0], part) if _is_history(part) else part

    if group.in_turn:
        states = jax.tree.map(shared, jax.lax.map(one, keys), is_leaf=_is_history)
    else:
        axes = _chain_axes(jax.eval_shape(lambda key: sampler.init(key, spec), keys[0]))
        states = jax.vmap(one, out_axes=axes)(keys)
    joined = jax.tree.map(_in_one_chunk, states, is_leaf=_is_history)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), joined)  # drops weak types


@program
def _advance(
    group: _Group, states: State, spec: Spec, size: int, *counts: Any
) -> tuple[State, Any, Info]:
    def one(key: Array, state: State) -> tuple[State, Any, Info]:
        return walk(group.sampler, key, state, spec, size, *counts)

    if not group.in_turn:
        axes = _chain_axes(states)
        return jax.vmap(one, (0, axes), (axes, 0, 0))(group.keys(), states)
    data, own = eqx.partition(states, _is_history, is_leaf=_is_history)

    def alone(given: tuple[Array, State]) -> tuple[State, Any, Info]:
        state, kept, totals = one(given[0], eqx.combine(given[1], data, is_leaf=_is_history))
        return eqx.filter(state, _is_history, inverse=True, is_leaf=_is_history), kept, totals

    own, kept, totals = jax.lax.map(alone, (group.keys(), own))
    return eqx.combine(own, data, is_leaf=_is_history), kept, totals


def _chain_axes(state: State) -> Any:
    """Chains share one copy of the data, so that one matrix product serves them all."""
    return jax.tree.map(lambda part: None if _is_history(part) else 0, state, is_leaf=_is_history)


def _is_history(part: Any) -> bool:
    return isinstance(part, History)


def _in_one_chunk(part: Any) -> Any:
    """Merge a history's chunks, which help a growing history but only slow a fixed one."""
    if not _is_history(part) or part.trials.size > ONE_CHUNK:
        return part
    rows = part.rows()
    joined = rows.arm[None], rows.features.T[None], rows.rewards[None], rows.trials[None]
    return eqx.tree_at(lambda at: (at.arm, at.columns, at.rewards, at.trials), part, joined)


def numbers_read(problem: Problem) -> float:
    """Roughly how many numbers one gradient of the log density reads."""
    own = problem.model.work if isinstance(problem.model, Density) else 0
    return max(OVERHEAD, own, len(problem.rows.trials) * math.prod(problem.shape))


def _levels(sampler: Sampler, problem: Problem) -> tuple[Optimisation, Optimisation]:
    """How hard to optimise the chains' start and their steps, so that compiling is repaid."""
    numbers, model = numbers_read(problem), problem.model
    small, bare = numbers < 10 * OVERHEAD, isinstance(model, Density)
    start: Optimisation = "full" if isinstance(model, GLM) and not small else "light"
    start = "none" if numbers == OVERHEAD or (small and bare) else start
    if small and (bare or has_acceptance(sampler)):  # their time goes on loops of cheap gradients
        return start, "looped"
    if numbers == OVERHEAD:
        return start, "light"
    return start, "serial" if isinstance(model, GLM) and numbers < WORTH_THREADS else "full"


def _most_work(problem: Problem) -> float:
    """A chain's budget. A GLM's is larger, as matrix products are faster than other work."""
    return MOST_WORK if isinstance(problem.model, GLM) else MOST_WORK / 4
