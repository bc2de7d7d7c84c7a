"""The classes that a saved agent may name: the package's components, and those registered."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any

import equinox as eqx

from thompsonlab import agents, models, samplers
from thompsonlab.models.rates.beta_mixture import BetaMixture


def fields_of(kind: type) -> list[str] | None:
    """The fields of a component's class, or None for another class."""
    if issubclass(kind, eqx.Module):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


def classes_in(part: Any) -> Iterator[type]:
    """The class of a component, and of every one inside it."""
    if (fields := fields_of(type(part))) is not None:
        yield type(part)
        part = [getattr(part, field) for field in fields]
    for inner in part if isinstance(part, list | tuple) else ():
        yield from classes_in(inner)


def is_built_in(kind: type) -> bool:
    """Whether a process that has run none of the user's code has this class."""
    return kind.__module__.startswith("thompsonlab.")


def _built_in() -> Iterator[type]:
    for package in (agents, samplers, models):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for name, kind in vars(importlib.import_module(module.name)).items():
                defined = isinstance(kind, type) and kind.__module__ == module.name
                if defined and issubclass(kind, eqx.Module) and not name.startswith("_"):
                    yield kind


# By bare names, so that a class may move. A file can make nothing that is not here.
COMPONENTS = {kind.__name__: kind for kind in (*_built_in(), BetaMixture)}
# The present names of fields that stored files hold under earlier ones.
RENAMED_FIELDS = {"HMC": {"leaps": "leapfrog_steps"}}
# What a field was in files from before it existed, where that is not its default.
FORMER_VALUES: dict[str, dict[str, Any]] = {
    "HorizonAware": {"bonus": "log"},
    "GaussianProcess": {"robust": False, "restarts": False},
}
