"""Every call to ArviZ or PyMC's JAX bridge, written to work alike on ArviZ 0.23 and 1.x."""

import functools
import importlib
import os
import warnings
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import jax

if TYPE_CHECKING:
    import xarray as xr


@functools.cache
def _arviz() -> ModuleType:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.0 once a day
        return importlib.import_module("arviz")


def inference_data(groups: Mapping[str, "xr.Dataset"]) -> Any:
    """What the installed ArviZ works on: an InferenceData before 1.0, and a DataTree since."""
    import xarray as xr

    if _arviz().__version__.startswith("0."):
        return _arviz().InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


def draws_dataset(
    variables: Mapping[str, Any], dimensions: Mapping[str, Sequence[str]], labels: Mapping[str, Any]
) -> "xr.Dataset":
    """Arrays whose first axes are chains and draws. An axis without labels is numbered."""
    import pandas as pd
    import xarray as xr

    def axes(name: str, shape: Sequence[int]) -> list[str]:
        usual = [f"{name}_dim_{axis}" for axis in range(len(shape) - 2)]
        return ["chain", "draw", *dimensions.get(name, usual)]

    data = xr.Dataset({name: (axes(name, part.shape), part) for name, part in variables.items()})
    given = {
        name: pd.Index(list(part), tupleize_cols=False)  # xarray reads a tuple as (axes, values)
        for name, part in labels.items()
        if len(part) == data.sizes.get(name)
    }
    return data.assign_coords({name: range(size) for name, size in data.sizes.items()} | given)


def group(draws: Any, name: str) -> "xr.Dataset | None":
    """One group of an InferenceData or a DataTree, if it is there."""
    import xarray as xr

    found = getattr(draws, name, None)
    return found.to_dataset() if isinstance(found, xr.DataTree) else found


def pymc_jax() -> ModuleType:
    """`pymc.sampling.jax`, without the changes to JAX's global settings that its import makes."""
    double, flags = jax.enable_x64.get_global(), os.environ.get("XLA_FLAGS")
    try:
        return importlib.import_module("pymc.sampling.jax")
    finally:
        jax.config.update("jax_enable_x64", double)
        os.environ.pop("XLA_FLAGS", None)
        os.environ.update({} if flags is None else {"XLA_FLAGS": flags})
