"""The `thompsonlab` command. Commands import the library only when run, so help is quick."""

import gc
import runpy
import sys
from pathlib import Path
from typing import Annotated

import typer

from thompsonlab.cli import audit, clicks, compare, experiments, flags, traffic
from thompsonlab.errors import InputError, StoreError

COLLECT_EVERY = 200_000  # new objects; imports and tracing make millions, and few are garbage
PLUGIN = typer.Option(
    help="A Python file to run first, which registers your own parts.", exists=True, dir_okay=False
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(compare.compare)
app.command()(audit.audit)
app.command()(clicks.pretrain)
app.command()(clicks.backtest)
app.command()(clicks.allocate)
app.command()(traffic.replay)
app.command()(experiments.analyze)
app.command()(experiments.plan)
app.command()(traffic.status)
app.command()(traffic.learn)
app.command("list")(compare.list_names)


@app.command()
def demo(seed: flags.Seed = None, out: flags.Out = None) -> None:
    """Run three small studies, and write one page that links their reports."""
    from thompsonlab.commands.demo import demo

    print(f"\nOpen {demo(out or Path('thompsonlab-results/demo'), seed=seed or 0)}")


@app.callback()
def _start(plugin: Annotated[list[Path] | None, PLUGIN] = None) -> None:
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
