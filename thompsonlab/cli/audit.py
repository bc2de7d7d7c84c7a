"""The `audit` command."""

from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli.common import Header, Out, Seed, folder, given, names, show


def audit(
    table: Annotated[
        str,
        typer.Argument(
            help="A table, a result's settings.json, or a built-in problem: "
            "well-behaved, rare-clicks, separation, correlated, wide, two-peaked or funnel."
        ),
    ],
    label: Annotated[
        str | None, typer.Option("--reward", "--label", help="The table's reward column.")
    ] = None,
    trials: Annotated[
        str | None, typer.Option(help="A column of trials, if the label counts successes.")
    ] = None,
    positive: Annotated[str | None, typer.Option(help="The label's value that pays.")] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            "--features",
            "--columns",
            help="Feature columns, separated by commas.",
            show_default="all others",
        ),
    ] = None,
    header: Header = None,
    family: Annotated[
        str | None,
        typer.Option(
            help="bernoulli, probit, poisson, gaussian or categorical.", show_default="bernoulli"
        ),
    ] = None,
    prior_sd: Annotated[
        float | None, typer.Option(help="The prior's sd on each weight.", show_default="1")
    ] = None,
    standardize: Annotated[
        bool | None,
        typer.Option(help="Give numeric features mean 0 and sd 1.", show_default="standardize"),
    ] = None,
    basis: Annotated[
        str | None,
        typer.Option(help="linear, or gp for a Gaussian process.", show_default="linear"),
    ] = None,
    samplers: Annotated[
        str | None,
        typer.Option(help="Names from `list`, separated by commas.", show_default="those that fit"),
    ] = None,
    draws: Annotated[
        Path | None, typer.Option(help="Your own draws to judge: a NetCDF file, or a table.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="Your own draws to take for the truth, in the same forms.")
    ] = None,
    calibrate: Annotated[
        bool | None, typer.Option(help="Add simulation-based calibration.")
    ] = None,
    chains: Annotated[
        int | None, typer.Option(help="Chains for each sampler.", show_default="4")
    ] = None,
    length: Annotated[
        int | None, typer.Option(help="Draws from each chain, at first.", show_default="1000")
    ] = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """Which sampler can I trust on this posterior, and what does it cost?"""
    out = folder(out, "audit", table)
    options = given(
        locals()
        | {"table": None, "columns": names(columns), "header": None, "names": names(header)}
    )
    show(thompsonlab.audit(table, **options), out)
