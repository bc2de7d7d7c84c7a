"""Recording a command's arguments, and running it again from its `settings.json`."""

import functools
import inspect
import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from thompsonlab.data.migration import migrate_settings, require_format
from thompsonlab.data.table import recorded_source
from thompsonlab.errors import InputError
from thompsonlab.reports.result import SETTINGS_FORMAT, Result, Settings

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=Result)

MAX_SETTINGS_BYTES = 10_000_000  # a larger JSON file is a table


def stored(**given: Any) -> Settings:
    """Settings that record paths. An object in memory is listed under `not_stored` instead."""
    paths = {n: recorded_source(v) for n, v in given.items() if isinstance(v, str | PathLike)}
    settings = Settings(dict.fromkeys(given) | paths)
    settings.not_stored = tuple(n for n, v in given.items() if v is not None and n not in paths)
    return settings


def saved(result: R, out: str | Path | None) -> R:
    """The result, after saving it if a folder was given."""
    if out is not None:
        result.save(out)
    return result


def repeatable(command: Callable[P, T]) -> Callable[P, T]:
    """Let a command take a result's `settings.json` first. Its other arguments then override it."""
    signature = inspect.signature(command)
    first = next(iter(signature.parameters))

    @functools.wraps(command)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        given: dict[str, Any] = dict(zip(signature.parameters, arguments, strict=False)) | options
        if (settings := read_settings(given.get(first), command.__name__)) is None:
            return command(*arguments, **options)
        path, missing = given.pop(first), settings.pop("not_stored", [])
        if settings.get(first) is None:
            raise InputError(
                f"The run of {path} took its {first} from memory; give that in place of the file."
            )
        agents = settings.get("agents") or {}
        missing += ["agents"] * any(map(_was_in_memory, agents.values()))
        for name in missing:
            if name not in given:
                raise InputError(f"The run of {path} took its {name} from memory; give it again.")
        kept = {name: value for name, value in settings.items() if value is not None}
        repeated: Any = command
        return repeated(**kept | given)

    return run


def read_settings(given: Any, command: str) -> dict[str, Any] | None:
    """The command's arguments in this file, or None if it is not a result's settings."""
    if not isinstance(given, str | PathLike) or Path(given).suffix.lower() != ".json":
        return None
    path = Path(given).expanduser()
    try:
        if path.stat().st_size >= MAX_SETTINGS_BYTES:
            return None
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        if path.name.lower() == "settings.json":
            raise InputError(f"Cannot read {path} ({error}); give a result's own file.") from error
        return None
    if not (isinstance(settings, dict) and {"format", "versions"} <= settings.keys()):
        return None
    require_format(path, settings["format"], SETTINGS_FORMAT)
    settings = migrate_settings(settings)
    del settings["format"], settings["versions"]
    if (writer := settings.pop("command", command)) != command:
        raise InputError(f"{path} holds the settings of {writer}; give it to that command.")
    return settings


def _was_in_memory(agent: Any) -> bool:
    """Whether a recorded agent was an object in memory, and not a name of the catalogue."""
    return agent is None or (isinstance(agent, dict) and agent.get("agent") is None)
