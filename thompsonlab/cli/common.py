"""From a command's flags to its function's arguments, and from its result to the terminal."""

import contextlib
import json
from pathlib import Path
from typing import Any

from thompsonlab.cli.flags import parse_share
from thompsonlab.data.stores import is_url
from thompsonlab.errors import InputError


def folder(out: Path | None, command: str, subject: str | Path) -> Path:
    """The output folder: `out`, or one named after the command and its input."""
    subject = "store" if is_url(subject) else subject
    return out or Path("thompsonlab-results") / f"{command}-{Path(subject).name.partition('.')[0]}"


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set, from a command's `locals()`, as its function's keywords."""
    return {name: value for name, value in flags.items() if value is not None}


def comma_list(separated: str | None) -> list[str] | None:
    """Split a flag's comma-separated value."""
    if separated is None:
        return None
    return [name.strip() for name in separated.split(",") if name.strip()]


def comma_values(separated: str) -> list[Any]:
    """A flag's values: numbers, shares such as 5%, true, false, null, texts, or JSON's lists."""

    def value(text: str) -> Any:
        with contextlib.suppress(ValueError):
            return json.loads(text)
        with contextlib.suppress(ValueError):
            return parse_share(text)
        return text

    with contextlib.suppress(ValueError):
        return json.loads(f"[{separated}]")
    return [value(text) for text in comma_list(separated) or ()]


def swept_values(flags: list[str]) -> dict[str, list[Any]]:
    """Each SETTING=VALUES as an entry of `sweep`. A setting may be spelled as its flag is."""
    sweep = {}
    for flag in flags:
        key, equals, values = flag.partition("=")
        label, dot, name = key.strip().rpartition(".")
        key = label + dot + name.replace("-", "_")
        if not equals or key in sweep:
            raise InputError(f"--sweep is {flag!r}; give each setting once, as in steps=1,3,10.")
        sweep[key] = comma_values(values)
    return sweep


def show(result: object, out: Path) -> None:
    """Print a result's table and finding, and where its report is."""
    print(f"\n{result}\n\nReport: {out / 'report.html'}")
