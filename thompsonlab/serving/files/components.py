"""An agent as JSON and arrays, and back. Only registered components can be named."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.programs.program import Program
from thompsonlab.registry.components import COMPONENTS, RENAMED_FIELDS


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
    fields = {n: described(getattr(part, n), arrays, f"{path}.{n}") for n in _fields(kind) or ()}
    return {"kind": kind.__name__, "fields": fields}


def is_built_in(agent: Any) -> bool:
    """Whether a process that has run none of the user's code could make it again."""
    parts = [agent]
    while parts:
        if isinstance(part := parts.pop(), Program) or (callable(part) and not _fields(type(part))):
            return False
        if (fields := _fields(type(part))) is not None:
            if not type(part).__module__.startswith("thompsonlab."):
                return False
            parts += [getattr(part, field) for field in fields]
        elif isinstance(part, list | tuple):
            parts += part
    return True


def rebuilt(description: Any, arrays: dict[str, np.ndarray], program: Any = None) -> Any:
    """What `described` was given. A setting newer than the description takes its default."""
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
            if kind is None or not set(fields) <= set(_fields(kind) or ()):
                raise InputError(
                    f"it holds a {name}, which is unknown here; register it if it is yours, "
                    "or else upgrade thompsonlab."
                )
            return _made(
                kind, {field: rebuilt(part, arrays, program) for field, part in fields.items()}
            )
    return description


def _fields(kind: Any) -> list[str] | None:
    if not isinstance(kind, type):
        return None
    if issubclass(kind, eqx.Module):
        return [field.name for field in dataclasses.fields(kind)]
    return list(kind._fields) if issubclass(kind, tuple) and hasattr(kind, "_fields") else None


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
