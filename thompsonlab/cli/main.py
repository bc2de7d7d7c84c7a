"""The `thompsonlab` command. Commands import the library only when run, so help is quick."""

import gc
import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from thompsonlab.cli.allocate import allocate
from thompsonlab.cli.audit import audit
from thompsonlab.cli.backtest import backtest
from thompsonlab.cli.compare import compare, list_names
from thompsonlab.cli.demo import demo
from thompsonlab.cli.experiments import analyze, plan
from thompsonlab.cli.pretrain import pretrain
from thompsonlab.cli.replay import replay
from thompsonlab.cli.status import status
from thompsonlab.errors import InputError, StoreError

COLLECT_EVERY = 200_000  # new objects; imports and tracing make millions, and few are garbage

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(compare)
app.command()(audit)
app.command()(pretrain)
app.command()(backtest)
app.command()(allocate)
app.command()(replay)
app.command()(analyze)
app.command()(plan)
app.command()(status)
app.command("list")(list_names)
app.command()(demo)


@app.callback()
def _start(
    plugin: Annotated[
        list[Path] | None,
        typer.Option(
            help="A Python file to run first, which registers your own parts.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
) -> None:
    """Thompson sampling you can check."""
    for path in plugin or ():
        runpy.run_path(str(path), run_name=path.stem)


def run() -> None:
    """The entry point: `main`, with garbage collected less often."""
    gc.set_threshold(COLLECT_EVERY)
    try:
        main()
    finally:
        gc.freeze()  # so that the interpreter's exit does not search all objects, several times


def main() -> None:
    """Run a command. A user's mistake prints one line and exits with 2."""
    try:
        sys.exit(app(standalone_mode=False))
    except (InputError, StoreError) as error:
        _refuse(str(error))
    except typer.TyperException as error:
        _refuse(error.format_message())


def _refuse(message: str) -> None:
    if message:  # with no arguments there is none, and the help has been shown
        print("Error:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)
