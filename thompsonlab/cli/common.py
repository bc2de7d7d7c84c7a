"""The flags that commands share, and how a result is shown."""

from pathlib import Path
from typing import Annotated, Any

import typer

from thompsonlab.data.stores import is_url

Out = Annotated[
    Path | None,
    typer.Option(
        help="The folder for the report and results.", show_default="under thompsonlab-results/"
    ),
]
Header = Annotated[
    str | None,
    typer.Option(help="Names for the columns of a file with no header, with commas."),
]
Reward = Annotated[str | None, typer.Option(help="The table's column of rewards.")]
Trials = Annotated[
    str | None, typer.Option(help="A column of trials, if the reward counts successes.")
]
Positive = Annotated[str | None, typer.Option(help="The value in the reward column that pays.")]
PriorSd = Annotated[
    float | None, typer.Option(help="The prior's sd on each weight.", show_default="1")
]
Seed = Annotated[int | None, typer.Option(help="The random seed.", show_default="0")]
Agents = Annotated[str | None, typer.Option(help="Agents' names, separated by commas.")]
Runs = Annotated[int | None, typer.Option(help="Independent runs of each agent.")]
Horizon = Annotated[int | None, typer.Option(help="Trials (impressions) in a run.")]
Family = Annotated[str | None, typer.Option(help="The model's family of rewards, from `list`.")]
Values = Annotated[str | None, typer.Option(help="What each class pays, as in click=0.1,buy=1.")]
Name = Annotated[str | None, typer.Option(help="Which agent, if a store holds several.")]
Workers = Annotated[int | None, typer.Option(help="Play in this many worker processes.")]
Scheduler = Annotated[str | None, typer.Option(help="Play on the Dask cluster at this address.")]


def folder(out: Path | None, command: str, subject: str | Path) -> Path:
    """The output folder: `out`, or one named after the command and its input."""
    subject = "store" if is_url(subject) else subject
    return out or Path("thompsonlab-results") / f"{command}-{Path(subject).name.partition('.')[0]}"


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set, from a command's `locals()`, as its function's keywords."""
    return {name: value for name, value in flags.items() if value is not None}


def comma_list(separated: str | None) -> list[str] | None:
    """Split a flag's comma-separated value."""
    return (
        None
        if separated is None
        else [name.strip() for name in separated.split(",") if name.strip()]
    )


def show(result: object, out: Path) -> None:
    """Print a result's table and finding, and where its report is."""
    print(f"\n{result}\n\nReport: {out / 'report.html'}")


def _share(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def column(text: str) -> Any:
    """A flag that names a column of a table."""
    panel = "Columns (the usual names need no flag)"
    return typer.Option(help=text, metavar="COL", rich_help_panel=panel)


def share_option(text: str, default: str) -> Any:
    """A flag that takes 0.05 or 5%."""
    return typer.Option(help=text, show_default=default, parser=_share, metavar="SHARE")
