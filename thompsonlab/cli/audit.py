"""The `audit` command."""

from pathlib import Path
from typing import Annotated

import typer

import thompsonlab
from thompsonlab.cli import flags
from thompsonlab.cli.common import comma_list, folder, given, show
from thompsonlab.cli.flags import option


def audit(
    table: Annotated[
        str,
        typer.Argument(
            help="A table, a result's settings.json, or a built-in problem: "
            "well-behaved, rare-clicks, separation, correlated, wide, two-peaked or funnel."
        ),
    ],
    reward: flags.Reward = None,
    trials: flags.Trials = None,
    positive: flags.Positive = None,
    features: Annotated[
        str | None, option("Feature columns, separated by commas.", "all others")
    ] = None,
    names: flags.Header = None,
    family: Annotated[
        str | None, option("bernoulli, probit, poisson, gaussian or categorical.", "bernoulli")
    ] = None,
    prior_sd: flags.PriorSd = None,
    standardize: Annotated[
        bool | None, option("Give numeric features mean 0 and sd 1.", "standardize")
    ] = None,
    basis: Annotated[str | None, option("linear, or gp for a Gaussian process.", "linear")] = None,
    var_names: Annotated[
        str | None, option("The parameters to judge and show, separated by commas.", "all")
    ] = None,
    samplers: Annotated[
        str | None, option("Names from `list`, separated by commas.", "those that fit")
    ] = None,
    draws: Annotated[
        Path | None, option("Your own draws to judge: a NetCDF file, or a table.")
    ] = None,
    reference: Annotated[
        Path | None, option("Your own draws to take for the truth, in the same forms.")
    ] = None,
    calibrate: Annotated[bool | None, option("Add simulation-based calibration.")] = None,
    chains: Annotated[int | None, option("Chains for each sampler.", "4")] = None,
    length: Annotated[int | None, option("Draws from each chain, at first.", "1000")] = None,
    seed: flags.Seed = None,
    out: flags.Out = None,
) -> None:
    """Which sampler can I trust on this posterior, and what does it cost?"""
    out = folder(out, "audit", table)
    options = locals() | {"features": comma_list(features), "names": comma_list(names)}
    options["var_names"] = comma_list(var_names)
    show(thompsonlab.audit(options.pop("table"), **given(options)), out)
