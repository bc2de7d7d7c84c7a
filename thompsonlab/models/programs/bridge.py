"""What a probabilistic program must be able to do, whichever library it is written in."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from thompsonlab.errors import InputError
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.programs.hierarchy import Hierarchy


class ProgramRows(NamedTuple):
    """What a program is given, under the names by which it asks for them."""

    arm: Any
    features: Any
    reward: Any
    trials: Any

    @classmethod
    def example(cls, count: int, arms: int, features: int, reward: float = 1.0) -> "ProgramRows":
        """Made-up rows of every arm in turn. A shorter example is a prefix of a longer one."""
        numbers = np.random.default_rng(0).uniform(0.1, 0.9, (count, features))
        numbers[:, -1:] = 1
        parts = np.arange(count) % arms, numbers, np.full(count, reward), np.ones(count)
        return cls(*map(jnp.asarray, parts))


UNOPTIMISED = {"xla_backend_optimization_level": 0}


class Bridge(abc.ABC):
    """A program for so many arms and features. Its parameters are one unconstrained vector.

    Attributes:
        latent: The names of its unobserved variables.
        shapes: Of each latent variable's part of that vector.
        outcome: The widest kind of reward that it takes.
        takes_trials: Its rewards are totals over `trials`.
        weighted: A factor, or an observation that is no row, changes its prior.
        hierarchy: Its location-scale structure, if some scale is unknown.
        dimensions: The names of its variables' axes.
        labels: The coordinates that it states along those axes.
    """

    latent: list[str]
    shapes: Mapping[str, tuple[int, ...]]
    outcome: Outcome
    takes_trials: bool
    weighted: bool
    hierarchy: Hierarchy | None
    dimensions: Mapping[str, tuple[str, ...]]

    def __init__(self, arms: int, features: int) -> None:
        self.arms, self.features = arms, features
        self.labels: Mapping[str, Sequence[Any]] = {}

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(int(np.prod(shape)) for shape in self.shapes.values())

    def example(self, count: int = 1) -> ProgramRows:
        """Rows whose rewards the program allows."""
        reward = 0.5 if getattr(self, "outcome", None) in ("real", "unit") else 1.0
        return ProgramRows.example(count, self.arms, self.features, reward)

    @abc.abstractmethod
    def log_prior(self, flat: Array, rows: ProgramRows) -> Array:
        """The log prior with its Jacobian terms. The rows only let the program run."""

    @abc.abstractmethod
    def log_likelihood(self, flat: Array, rows: ProgramRows) -> Array:
        """(rows,) NaN for a reward that the program rules out."""

    @abc.abstractmethod
    def mean(self, flat: Array, rows: ProgramRows) -> Array:
        """(rows,) The mean reward, for rows of one trial that hold each arm in turn."""

    @abc.abstractmethod
    def simulate(self, key: Array, flat: Array, rows: ProgramRows) -> Array:
        """(rows,) New rewards."""

    @abc.abstractmethod
    def variables(self, flat: Array) -> dict[str, Array]:
        """The latent and deterministic variables that do not belong to rows."""

    @abc.abstractmethod
    def prior_draws(self) -> np.ndarray:
        """(any, size) Raises `NotImplementedError` if some prior is flat."""

    def draw_prior(self, key: Array) -> Array | None:
        """(size,) A fresh draw, if the library can make one inside a compiled program."""
        return None


def require_latent(latent: Any) -> None:
    """Refuse a program with nothing that has a gradient to follow."""
    if not latent:
        raise InputError(
            "The model has no continuous unobserved variable, so there is nothing to sample."
        )


def require_indices_within(function: Callable[[Array], Any], point: np.ndarray) -> None:
    """Refuse a model that indexes past an array's end, where JAX would take the last element."""

    def only_traced(at: Array) -> None:  # with no result, only the indices are compiled
        function(at)

    try:
        found = _index_checked(only_traced, point)[0]
    except ValueError as refusal:
        if "checkify-of-vmap-of-while" in str(refusal):  # a loop that JAX cannot check
            return
        raise
    if found:
        raise InputError(
            f"The model indexes past an array's end ({found.strip(' .')}); number its groups from "
            "0, and size its arrays to hold them all."
        )


def _index_checked(function: Callable[..., Any], *arguments: Any) -> tuple[str | None, Any]:
    """The first index that is out of bounds, if any, and the function's result."""

    def run(function: Callable[..., Any]) -> Any:
        checked = checkify.checkify(function, checkify.index_checks)
        return jax.jit(checked, compiler_options=UNOPTIMISED)(*arguments)

    def with_constants_folded(*given: Any) -> Any:
        with jax.ensure_compile_time_eval():
            return function(*given)

    error, result = run(function)
    # JAX itself writes out of bounds on purpose, as in the `tril_indices` that an LKJ prior needs.
    if error.get() and error.get_exception().prim.startswith("scatter"):
        error, result = run(with_constants_folded)
    return error.get(), result


def require_sound(bridge: Bridge, point: np.ndarray) -> None:
    """Refuse a program that indexes past an array's end, or whose rows affect one another."""
    few, more = bridge.example(bridge.arms + 1), bridge.example(bridge.arms + 3)
    more = ProgramRows(*(part[::-1] for part in more))  # so that each row is in another place

    def densities(flat: Array, *both: ProgramRows) -> list[tuple[Array, Array]]:
        return [(bridge.log_prior(flat, rows), bridge.log_likelihood(flat, rows)) for rows in both]

    error, found = _index_checked(densities, point, few, more)
    if error:
        raise InputError(
            f"The program indexes past an array's end with {bridge.arms} arms and "
            f"{bridge.features} features; size its arrays by arms and by features.shape[1]."
        )
    (prior, likelihood), (other_prior, others) = jax.device_get(found)
    first = np.append(likelihood, prior)
    second = np.append(others[::-1][: len(likelihood)], other_prior)
    if not np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True):
        raise InputError(
            "The program's rows depend on one another or on their order, as through a mean over "
            "them or a row's number, so it cannot take data bit by bit; use fixed numbers, give "
            "time as a feature, and have one term for each row."
        )
