"""The exception for a user's mistake, and the checks that most often raise it."""

import difflib
import importlib
import inspect
import itertools
import math
import traceback
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """A mistake in a user's data or settings. The message is one line: the cause and the remedy."""


class StoreError(ConnectionError):
    """A store cannot be used. Nothing was acknowledged, and the call may be made again.

    Attributes:
        lasting: It will fail again until someone mends the cause, such as a wrong password.
    """

    def __init__(self, *arguments: object, lasting: bool = False) -> None:
        super().__init__(*arguments)
        self.lasting = lasting


class WrongOutcome(InputError):
    """A model was given a kind of reward that it cannot take."""


def require_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`."""
    if not (_finite(name, value) and low <= value <= high):
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"{name} is {value:,}; it must be {allowed}.")


def require_positive(name: str, value: float) -> None:
    """Refuse a setting that is not a finite number above zero."""
    if not (_finite(name, value) and value > 0):
        raise InputError(f"{name} is {value}; it must be a finite number above 0.")


def _finite(name: str, value: float) -> bool:
    try:
        return math.isfinite(value)
    except OverflowError:
        return False
    except TypeError as error:
        if type(error) is not TypeError:  # JAX's own, for a value that is being traced
            raise
        raise InputError(f"{name} is {value!r}; it must be a number.") from error


def look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    """The entry called `name`, or an error that offers the nearest names."""
    if name in known:
        return known[name]
    near = difflib.get_close_matches(name, known, n=3, cutoff=0.7)
    remedy = f"did you mean {' or '.join(near)}?" if near else f"choose from {', '.join(known)}."
    raise InputError(f"There is no {kind} called {name!r}; {remedy}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which is not installed: pip install 'thompsonlab[{extra}]'."
        ) from error


def warn(message: str) -> None:
    """A warning that points at the user's own line, however deep in the package it arises."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe()))
    own = itertools.takewhile(lambda file: Path(file).is_relative_to(Path(__file__).parent), files)
    warnings.warn(message, stacklevel=1 + len(list(own)))
