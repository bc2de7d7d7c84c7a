"""The `compare` and `list` commands."""

from pathlib import Path
from typing import Annotated

import rich
import rich.table
import typer

import thompsonlab
from thompsonlab.cli.common import (
    Agents,
    Family,
    Header,
    Horizon,
    Out,
    Positive,
    PriorSd,
    Reward,
    Runs,
    Scheduler,
    Seed,
    Trials,
    Values,
    Workers,
    comma_list,
    folder,
    given,
    share_option,
    show,
)


def compare(
    study: Annotated[
        str,
        typer.Argument(help="A name from `list`, a TOML study file, or a result's settings.json."),
    ],
    data: Annotated[Path | None, typer.Option(help="A CSV, Parquet or JSON Lines table.")] = None,
    reward: Reward = None,
    positive: Positive = None,
    trials: Trials = None,
    features: Annotated[
        str | None,
        typer.Option(
            help="Feature columns, separated by commas; or how many, in a synthetic study.",
            show_default="all others",
        ),
    ] = None,
    names: Header = None,
    values: Values = None,
    scenarios: Annotated[
        str | None, typer.Option(help="For robustness: some of its scenarios, with commas.")
    ] = None,
    family: Family = None,
    agents: Agents = None,
    runs: Runs = None,
    horizon: Horizon = None,
    batch: Annotated[int | None, typer.Option(help="Decisions between an agent's updates.")] = None,
    prior_sd: PriorSd = None,
    tune: Annotated[
        bool | None, typer.Option(help="Tune each agent first, on separate seeds.")
    ] = None,
    audit: Annotated[
        bool | None,
        typer.Option(help="Also measure each agent's sampler against the exact posterior."),
    ] = None,
    delay: Annotated[float | None, typer.Option(help="Mean trials until a reward comes.")] = None,
    window: Annotated[
        float | None,
        typer.Option(help="Trials that an agent waits for a reward.", show_default="three delays"),
    ] = None,
    cycle: Annotated[
        float | None, share_option("How far all rewards fall in a cycle.", "0")
    ] = None,
    cycle_length: Annotated[
        float | None,
        typer.Option(help="A cycle's trials.", show_default="a quarter of the horizon"),
    ] = None,
    drift: Annotated[float | None, share_option("How far each arm drifts by itself.", "0")] = None,
    seed: Seed = None,
    out: Out = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Which agent loses least?"""
    out = folder(out, "compare", study)
    options = locals() | {"features": comma_list(features), "names": comma_list(names)}
    if data is None and features is not None and features.isdecimal():
        options["features"] = int(features)
    show(thompsonlab.compare(**given(options)), out)


def list_names() -> None:
    """Which studies, agents and samplers exist?"""
    from thompsonlab.commands.catalogue import catalogue

    for (kind, group), rows in catalogue().groupby(["kind", "group"], sort=False):
        title = f"{kind} ({group})" if group else str(kind)
        table = rich.table.Table(rich.table.Column(title, no_wrap=True), "", "settings", box=None)
        for row in rows.itertuples():
            table.add_row(row.name, row.about, row.settings)
        rich.print(table, "")
