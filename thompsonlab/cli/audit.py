"""The `audit` command."""

from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli.common import (
    Header,
    Out,
    Positive,
    PriorSd,
    Reward,
    Seed,
    Trials,
    comma_list,
    folder,
    given,
    show,
)


def audit(
    table: Annotated[
        str,
        typer.Argument(
            help="A table, a result's settings.json, or a built-in problem: "
            "well-behaved, rare-clicks, separation, correlated, wide, two-peaked or funnel."
        ),
    ],
    reward: Reward = None,
    trials: Trials = None,
    positive: Positive = None,
    features: Annotated[
        str | None,
        typer.Option(help="Feature columns, separated by commas.", show_default="all others"),
    ] = None,
    names: Header = None,
    family: Annotated[
        str | None,
        typer.Option(
            help="bernoulli, probit, poisson, gaussian or categorical.", show_default="bernoulli"
        ),
    ] = None,
    prior_sd: PriorSd = None,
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
    options = locals() | {"features": comma_list(features), "names": comma_list(names)}
    show(thompsonlab.audit(options.pop("table"), **given(options)), out)
