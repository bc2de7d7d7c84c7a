"""An agent as JSON and arrays, and back. Only registered components can be named."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.programs.program import Program
from thompsonlab.registry.components import (
    COMPONENTS,
    FORMER_VALUES,
    RENAMED_FIELDS,
    classes_in,
    fields_of,
    is_built_in,
)


class Foreign(Exception):
    """A part of an agent that is not registered, such as a user's class or function."""


def described(part: Any, arrays: dict[str, np.ndarray], path: str) -> Any:
    """`part` as JSON. Its arrays are put into `arrays`, under their paths."""
    part = part.item() if isinstance(part, np.generic) else part
    if part is None or isinstance(part, bool | int | float | str):
        return part
    if eqx.is_array(part):
        arrays[path] = np.asarray(part)
        return {"jax" if isinstance(part, jax.Array) else "numpy": path}
    if type(part) in (list, tuple):
        items = [described(item, arrays, f"{path}.{place}") for place, item in enumerate(part)]
        return {type(part).__name__: items}
    if isinstance(part, Program):
        return {"program": part.source.mean}
    kind = type(part)
    if COMPONENTS.get(kind.__name__) is not kind:
        raise Foreign(kind.__name__)
    fields = {n: described(getattr(part, n), arrays, f"{path}.{n}") for n in fields_of(kind) or ()}
    return {"kind": kind.__name__, "fields": fields}


def own_classes(agent: Any) -> list[str]:
    """The names of the user's own classes in an agent."""
    return sorted({kind.__name__ for kind in classes_in(agent) if not is_built_in(kind)})


def rebuilt(description: Any, arrays: dict[str, np.ndarray], program: Any = None) -> Any:
    """What `described` was given. A setting newer than the description keeps its former value."""
    match description:
        case {"program": mean}:
            if program is None:
                raise InputError(
                    "its model is your program, and no code is stored; pass it as model."
                )
            return program if isinstance(program, Program) else Program(program, mean)
        case {"jax": path}:
            return jnp.asarray(arrays[path])
        case {"numpy": path}:
            return arrays[path]
        case {"list": items}:
            return [rebuilt(item, arrays, program) for item in items]
        case {"tuple": items}:
            return tuple(rebuilt(item, arrays, program) for item in items)
        case {"kind": name, "fields": fields}:
            kind, renamed = COMPONENTS.get(name), RENAMED_FIELDS.get(name, {})
            fields = {renamed.get(field, field): part for field, part in fields.items()}
            if kind is None or not set(fields) <= set(fields_of(kind) or ()):
                raise InputError(
                    f"it holds a {name}, which is unknown here; register it if it is yours, "
                    "or else upgrade thompsonlab."
                )
            values = {field: rebuilt(part, arrays, program) for field, part in fields.items()}
            return _made(kind, FORMER_VALUES.get(name, {}) | values)
    return description


def _made(kind: Any, values: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**values)
    # A constructor may take other things than the fields, such as a history to start from.
    component = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name not in values and field.default_factory is not dataclasses.MISSING:
            values[field.name] = field.default_factory()
        elif field.name not in values and field.default is not dataclasses.MISSING:
            values[field.name] = field.default
        object.__setattr__(component, field.name, values[field.name])
    for parent in kind.__mro__:
        if "__check_init__" in vars(parent):
            parent.__check_init__(component)
    return component
