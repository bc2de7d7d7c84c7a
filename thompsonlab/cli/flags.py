"""Kinds of flag, and the flags that several commands share. A flag that is not set is None."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, default: str | None = None) -> Any:
    """A flag. `default` only describes, in the help, what the command's function takes."""
    return typer.Option(help=text, show_default=default or True)


def parse_share(text: str) -> float:
    """A number, or a percentage as a share of 1."""
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def parse_numbers(text: str) -> Any:
    """A number, or a list of them if there are commas."""
    parts = [part.strip() for part in text.split(",")]
    if re.fullmatch(r"\d{1,2}(,\d{3})+|\d+(,\d{3})*,0\d\d(,\d{3})*", text):
        raise typer.BadParameter(
            f"{text} may be one number or several; leave out the commas, or use --sweep."
        )
    try:
        values = [int(p) if re.fullmatch(r"-?\d+", p) else parse_share(p) for p in parts]
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} is not a number, or several with commas.") from error
    return values if len(values) > 1 else values[0]


def numbers(text: str, default: str | None = None) -> Any:
    """A flag that takes a number, or several to sweep over."""
    shown = default or False
    return typer.Option(help=text, show_default=shown, parser=parse_numbers, metavar="N[,N...]")


def column(text: str) -> Any:
    """A flag that names a column of a table."""
    panel = "Columns (the usual names need no flag)"
    return typer.Option(help=text, metavar="COL", rich_help_panel=panel)


def share_option(text: str, default: str) -> Any:
    """A flag that takes 0.05 or 5%."""
    return typer.Option(help=text, show_default=default, parser=parse_share, metavar="SHARE")


Out = Annotated[
    Path | None, option("The folder for the report and results.", "under thompsonlab-results/")
]
Header = Annotated[
    str | None, option("Names for the columns of a file with no header, with commas.")
]
Reward = Annotated[str | None, option("The table's column of rewards.")]
Trials = Annotated[str | None, option("A column of trials, if the reward counts successes.")]
Positive = Annotated[str | None, option("The value in the reward column that pays.")]
PriorSd = Annotated[float | None, option("The prior's sd on each weight.", "1")]
Seed = Annotated[int | None, option("The random seed.", "0")]
Agents = Annotated[str | None, option("Agents' names, separated by commas.")]
Runs = Annotated[int | None, option("Independent runs of each agent.")]
Horizon = Annotated[int | None, option("Trials (impressions) in a run.")]
Family = Annotated[str | None, option("The model's family of rewards, from `list`.")]
Values = Annotated[str | None, option("What each class pays, as in click=0.1,buy=1.")]
Name = Annotated[str | None, option("Which agent, if a store holds several.")]
Workers = Annotated[int | None, option("Play in this many worker processes.")]
Scheduler = Annotated[str | None, option("Play on the Dask cluster at this address.")]
