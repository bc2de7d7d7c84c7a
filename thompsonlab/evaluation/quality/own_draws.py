"""Finished draws, in any usual form, as (chains, draws, quantities)."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from thompsonlab.data.features import as_pandas
from thompsonlab.data.stan_csv import read_stan_csv
from thompsonlab.data.table import Source, open_table
from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.own_models import element_names
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.runtime.versions import group

if TYPE_CHECKING:
    import xarray as xr

SHORTEST_CHAIN = 8


def read_draws(given: Any, problem: Problem) -> Draws:
    """From an array, a dict of arrays, an ArviZ object, a DataFrame, or a NetCDF or table file."""
    import xarray as xr

    given = as_pandas(given)
    if isinstance(given, str | Path) and Path(given).suffix.lower() == ".nc":
        given = _read_netcdf(Path(given).expanduser())
    elif (chains := read_stan_csv(given)) is not None:
        given = chains
    if isinstance(given, xr.DataArray):
        given = given.to_dataset(name="value" if given.name is None else given.name)
    diverged, unnamed_axes = np.nan, not isinstance(given, str | Path | pd.DataFrame)
    if isinstance(given, str | Path | pd.DataFrame):
        given, diverged = _from_table(given, problem.names)
    elif (posterior := group(given, "posterior")) is not None:
        statistics = group(given, "sample_stats")
        if statistics is not None and "diverging" in statistics:
            diverged = float(statistics["diverging"].mean())
        given = posterior
    if isinstance(given, xr.Dataset | xr.DataTree):
        given, unnamed_axes = _variables(given), False
    values = _from_named(given, problem.names) if isinstance(given, Mapping) else _numbers(given)
    values = _as_chains(values, len(problem.names), unnamed_axes)
    return Draws(values, values if problem.view is None else None, diverged)


def _read_netcdf(path: Path) -> "xr.DataTree":
    import xarray as xr

    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            return tree.load()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as NetCDF; give a file that ArviZ saved.") from error


def _from_table(source: Source, names: Sequence[str]) -> tuple[np.ndarray, float]:
    """The draws, and the share of them that diverged if the table tells."""
    with open_table(source) as table:
        spellings = [names, *([_as_in_stan(n, dots) for n in names] for dots in (True, False))]
        columns = next((each for each in spellings if all(map(table.find, each))), names)
        values = np.column_stack([table.values(table.require(c), "number") for c in columns])
        flags = next((c for c in table.columns if c.lower() == "divergent__"), None)
        diverged = np.nan if flags is None else float(table.values(flags, "binary").mean())
        if (column := table.find("chain", "chain__")) is None or column in names:
            return values, diverged
        chains, _ = pd.factorize(table.values(column, "category"))
    if len(set(np.bincount(chains))) > 1:
        raise InputError("The chains differ in length; cut them all to the shortest.")
    in_order = values[np.argsort(chains, kind="stable")]
    return in_order.reshape(chains.max() + 1, -1, len(names)), diverged


def _as_in_stan(name: str, dots: bool) -> str:
    """For rate[0], CmdStan's rate.1, or the rate[1] of its interfaces."""
    stem, *places = re.split(r"\[(?=[\d, ]+\]$)|,\s*(?=[\d, ]+\]$)", name)
    places = [str(int(place.rstrip("]")) + 1) for place in places]
    return ".".join([stem, *places]) if dots or not places else f"{stem}[{','.join(places)}]"


def _variables(dataset: Any) -> dict[str, np.ndarray]:
    """Each variable with its chains and draws first. An audit's own are split by name."""
    named: dict[str, np.ndarray] = {}
    for name, variable in dataset.data_vars.items():
        if not {"chain", "draw"} <= set(variable.dims):
            raise InputError(f"{name!r} has no chain and draw dimensions; give ArviZ's layout.")
        variable = variable.transpose("chain", "draw", ...)
        if variable.dims[2:] == ("parameter",) and "parameter" in variable.coords:
            labels = map(str, variable["parameter"].to_numpy())
            named |= dict(zip(labels, np.moveaxis(variable.to_numpy(), 2, 0), strict=True))
        else:
            named[name] = variable.to_numpy()
    return named


def _from_named(given: Mapping[str, Any], names: Sequence[str]) -> np.ndarray:
    arrays = {name: _numbers(part) for name, part in given.items()}
    for leading in (2, 1):  # chains and draws, or draws alone
        columns = {
            element: part.reshape(*part.shape[:leading], -1)[..., place]
            for name, part in arrays.items()
            for place, element in enumerate(element_names(name, part.shape[leading:]))
            if part.ndim >= leading
        }
        if set(names) <= set(columns) and len({columns[name].shape for name in names}) == 1:
            return np.stack([columns[name] for name in names], axis=-1)
    if len(arrays) == 1 and (only := next(iter(arrays.values()))).shape[-1:] == (len(names),):
        return only
    raise InputError(
        f"The draws hold {', '.join(list(arrays)[:8]) or 'nothing'}, but the problem needs equally "
        f"many of {', '.join(names[:8])}{', ...' * (len(names) > 8)}; rename them, or give "
        "one array."
    )


def _numbers(given: Any) -> np.ndarray:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError("The draws are not an array of numbers; give them as one.") from error


def _as_chains(values: np.ndarray, size: int, unnamed_axes: bool) -> np.ndarray:
    if size == 1 and values.ndim in (1, 2) and values.shape[-1] > 1:
        values = values[..., None]
    if values.ndim not in (2, 3) or values.shape[-1] != size:
        raise InputError(
            f"The draws have the shape {values.shape}; give (chains, draws, {size}) or "
            f"(draws, {size})."
        )
    if unnamed_axes and values.ndim == 3 and len(values) > values.shape[1]:
        raise InputError(
            f"The shape {values.shape} would be more chains than draws; put the chains first, or "
            'name the axes "chain" and "draw" in an xarray object.'
        )
    if values.ndim == 2 or len(values) == 1:  # R-hat needs two chains to compare
        half = values.shape[-2] // 2
        values = values.reshape(-1, size)[: 2 * half].reshape(2, half, size)
    if values.shape[1] < SHORTEST_CHAIN or not len(values):
        raise InputError("There are too few draws to judge; give 1,000 or more.")
    return values
