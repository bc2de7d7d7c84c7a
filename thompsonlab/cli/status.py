"""The `status` command."""

from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli.common import Name, Out, folder, given, show


def status(
    store: Annotated[str, typer.Argument(help="An SQLite file, or a PostgreSQL URL.")],
    name: Name = None,
    out: Out = None,
) -> None:
    """How is my live agent doing?"""
    out = folder(out, "status", store)
    show(thompsonlab.status(**given(locals())), out)
