"""Giving a user's own sampler, agent or family of rewards a name in every command."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from thompsonlab.agents.base import AnyAgent
from thompsonlab.errors import InputError
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.regression.families import Family
from thompsonlab.registry.components import COMPONENTS, classes_in
from thompsonlab.registry.models import FAMILIES, NamedFamily, outcome_of
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.registry.recipe import Recipe
from thompsonlab.registry.thompson import thompson_recipe
from thompsonlab.samplers.base import Sampler

_BUILT_IN = {"agent": set(AGENTS), "sampler": set(SAMPLERS), "family": set(FAMILIES)}
_BUILT_IN_CLASSES = dict(COMPONENTS)


def register_sampler(name: str, sampler: type[Sampler]) -> None:
    """Name a sampler for `audit`, and its Thompson sampling "NAME-ts" for the other commands.

    Saved agents and stores can then hold it, and open wherever it is registered again.

    Args:
        name: Letters, digits and hyphens. Your own earlier entry of this name is replaced.
        sampler: A class whose first field is `model`. Its fields that default to a number, a
            truth value or a text are the agent's settings.

    Raises:
        InputError: If the name is a built-in one, or the class is not a `Sampler`.

    Examples:
        >>> class MyLaplace(tl.Laplace):
        ...     pass
        >>> tl.register_sampler("mine", MyLaplace)
        >>> tl.live(["a", "b"], "mine-ts").choose().arm in ("a", "b")
        True
    """
    if not (isinstance(sampler, type) and issubclass(sampler, Sampler)):
        raise InputError("Give the class of a Sampler, and not an object of it.")
    _require_free("sampler", name)
    _require_free("agent", f"{name}-ts")
    _make_storable(sampler)
    settings = {
        field.name: field.default
        for field in dataclasses.fields(sampler)
        if type(field.default) in (int, float, bool, str) and field.name != "scale"
    }
    SAMPLERS[name] = sampler
    AGENTS[f"{name}-ts"] = thompson_recipe(sampler, f"with your sampler {name}", settings)


def register_agent(
    name: str, build: Callable[..., AnyAgent], tune: Mapping[str, Sequence[Any]] | None = None
) -> None:
    """Name an agent for `compare`, `backtest`, `live` and `replay`.

    Args:
        name: Letters, digits and hyphens. Your own earlier entry of this name is replaced.
        build: Takes the problem, which has a `spec` and a `model`, and then the agent's settings,
            each with a default. It gives an `Agent`, or the class of a `PlainAgent`.
        tune: The values of each setting that tuning tries.

    Raises:
        InputError: If the name is a built-in one, or a setting has no default.

    Examples:
        >>> def timid(problem, scale=0.5):
        ...     return tl.Thompson(tl.Laplace(problem.model), scale)
        >>> tl.register_agent("timid", timid, tune={"scale": [0.25, 0.5]})
        >>> "timid" in tl.catalogue()["name"].tolist()
        True
    """
    _require_free("agent", name)
    if not callable(build) or not inspect.signature(build).parameters:
        raise InputError("Give a function that takes the problem, and returns the agent.")
    about = (inspect.getdoc(build) or "Your own agent.").partition("\n")[0]
    recipe = Recipe(build, about, dict(tune or {}))
    for setting, default in recipe.defaults().items():
        if default is inspect.Parameter.empty:
            raise InputError(f"The setting {setting!r} has no default; give it one.")
    for setting, values in recipe.grid.items():
        for value in values:
            recipe.resolve({setting: value})
    AGENTS[name] = recipe


def register_family(name: str, family: Family, outcome: Outcome) -> None:
    """Name a family of rewards, for `family` in `compare`, `audit`, `live` and `replay`.

    Args:
        name: Letters, digits and hyphens. Your own earlier entry of this name is replaced.
        family: The family, with its settings.
        outcome: The kind of reward that it is for.

    Raises:
        InputError: If the name is a built-in one, or there is no such kind of reward.

    Examples:
        >>> tl.register_family("soft-counts", tl.Poisson(tl.Softplus()), "count")
        >>> tl.live(["a", "b"], family="soft-counts").record("a", 7)
    """
    if not isinstance(family, Family):
        raise InputError("Give an object of a Family, such as Poisson(), and not its class.")
    _require_free("family", name)
    kind = outcome_of(str(outcome), None)
    assert kind is not None
    for part in classes_in(family):
        _make_storable(part)
    FAMILIES[name] = NamedFamily(kind, lambda _: family)


def _require_free(kind: str, name: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
        raise InputError(f"The name {name!r} must be made of letters, digits and hyphens.")
    if name in _BUILT_IN[kind]:
        raise InputError(f"There is a built-in {kind} called {name!r}; choose another name.")


def _make_storable(kind: type) -> None:
    if _BUILT_IN_CLASSES.get(kind.__name__, kind) is not kind:
        raise InputError(f"A built-in class is called {kind.__name__} too; rename yours.")
    COMPONENTS[kind.__name__] = kind
