"""A command's keyword arguments, under the names that every command accepts or under its own."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from thompsonlab.data.click_log import Columns
from thompsonlab.errors import InputError, look_up


def renamed(given: Mapping[str, Any], **own: str) -> dict[str, Any]:
    """The arguments that are not None, with each common name replaced by the command's own."""
    found = {name: value for name, value in given.items() if value is not None}
    for common, name in own.items():
        if common in found and name in found and found[common] != found[name]:
            raise InputError(f"{common} and {name} are one argument; give only one of them.")
        if common in found:
            found[name] = found.pop(common)
    return found


def named(given: Mapping[str, Any], known: Collection[str], **own: str) -> dict[str, Any]:
    """The same, refusing an argument that the command does not have."""
    for name in given:
        look_up("argument", name, dict.fromkeys([*known, *own]))
    return renamed(given, **own)


def log_columns(given: Mapping[str, Any]) -> Columns:
    """The columns of a click log."""
    roles = [field.name for field in dataclasses.fields(Columns)]
    return Columns(**named(given, roles, reward="clicks", trials="impressions", arm="item"))
