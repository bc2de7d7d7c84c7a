"""Kinds of flag, and the flags that several commands share. A flag that is not set is None."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, default: str | None = None) -> Any:
    """A flag. `default` only describes, in the help, what the command's function takes."""
    return typer.Option(help=text, show_default=default or True)


def _share(text: str) -> float:
    return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def column(text: str) -> Any:
    """A flag that names a column of a table."""
    panel = "Columns (the usual names need no flag)"
    return typer.Option(help=text, metavar="COL", rich_help_panel=panel)


def share_option(text: str, default: str) -> Any:
    """A flag that takes 0.05 or 5%."""
    return typer.Option(help=text, show_default=default, parser=_share, metavar="SHARE")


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
