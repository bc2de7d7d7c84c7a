"""How a name of the catalogue becomes an agent."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from thompsonlab.agents.base import AnyAgent
from thompsonlab.errors import InputError, look_up

SCALES = {"scale": (0.1, 0.25, 0.5, 0.75, 1.0)}

Builder = TypeVar("Builder", bound=Callable[..., AnyAgent])
Need = Literal[
    "categories",
    "real rewards",
    "prior",
    "stories",
    "past arms",
    "sequences",
    "contexts",
    "truth",
    "model",
    "fixed arms",
    "orders",
    "no propensities",
]


@dataclass(frozen=True)
class Recipe:
    """How the catalogue makes an agent.

    Attributes:
        build: Takes a `BanditProblem`, and the agent's settings by keyword, each with a default.
        about: One line for `list` and for reports.
        grid: The values of each setting that tuning tries.
        tuned: It is tuned without being asked, and is refused where nothing can tune it.
        needs: What it cannot work without, for the manual's table of agents and commands.
        picks: For an alias such as `auto`, gives the name and settings that it picks for a problem.
    """

    build: Callable[..., AnyAgent]
    about: str
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    tuned: bool = False
    needs: Need | None = None
    picks: Callable[[Any], Mapping[str, Any]] | None = None

    def settings(self) -> dict[str, inspect.Parameter]:
        """The parameters of `build` that follow the problem."""
        return dict(list(inspect.signature(self.build).parameters.items())[1:])

    def defaults(self) -> dict[str, Any]:
        """Each setting's default."""
        return {name: setting.default for name, setting in self.settings().items()}

    def resolve(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """All the settings, with these in place of the defaults."""
        return with_defaults("setting", self.defaults(), settings)


class Recipes(dict[str, Recipe]):
    """A family's recipes by name, in the order of their definition."""

    def add(
        self,
        name: str,
        grid: Mapping[str, Sequence[Any]] | None = None,
        *,
        tuned: bool = False,
        needs: Need | None = None,
    ) -> Callable[[Builder], Builder]:
        """A decorator that names a builder. Its docstring is the recipe's `about`."""

        def named(build: Builder) -> Builder:
            self[name] = Recipe(build, build.__doc__ or "", grid or {}, tuned, needs)
            return build

        return named


def with_defaults(
    kind: str, defaults: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The defaults with given values in their place. Refuses a wrong name or type of value."""
    resolved = dict(defaults)
    for name, value in given.items():
        if not defaults:
            raise InputError(f"It takes no {kind}s; leave out {name!r}.")
        default = look_up(kind, name, defaults)
        value = value.item() if isinstance(value, np.generic) else value
        value = float(value) if type(default) is float and type(value) is int else value
        value = str(value) if type(default) is str and isinstance(value, Path) else value
        if type(default) in (float, int, bool, str) and type(value) is not type(default):
            raise InputError(f"{name} is {value!r}; it must be a value like {default!r}.")
        resolved[name] = value
    return resolved


def spelled(picked: Mapping[str, Any]) -> str:
    """A name and its settings, as in "gp-ts with scale 0.5"."""
    settings = ", ".join(f"{name} {value}" for name, value in picked.items() if name != "agent")
    return f"{picked['agent']} with {settings}" if settings else picked["agent"]
