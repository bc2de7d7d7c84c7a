"""From a command's flags to its function's arguments, and from its result to the terminal."""

from pathlib import Path
from typing import Any

from thompsonlab.data.stores import is_url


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


def show(result: object, out: Path) -> None:
    """Print a result's table and finding, and where its report is."""
    print(f"\n{result}\n\nReport: {out / 'report.html'}")
