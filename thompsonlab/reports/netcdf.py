"""Labelled arrays, and their NetCDF file.

The file is written with h5netcdf alone. Where Dask is installed, xarray imports it on making its
first dataset, and that takes as long as a small comparison.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thompsonlab.runtime.storage import replacing

if TYPE_CHECKING:
    import xarray as xr

# Each name's dimensions and values. One that is named after its dimension holds the labels.
Variables = Mapping[str, tuple[tuple[str, ...], np.ndarray]]


def dataset(variables: Variables) -> "xr.Dataset":
    """The variables as an xarray dataset."""
    import xarray as xr

    return xr.Dataset(variables)


def write_netcdf(path: Path, variables: Variables, group: str = "", **attributes: Any) -> None:
    """Write what xarray opens as `dataset(variables)` with these attributes."""
    import h5netcdf
    import h5py

    with replacing(path) as scratch, h5netcdf.File(scratch, "w") as file:
        place = file.create_group(group) if group else file
        place.attrs.update(attributes)
        place.dimensions = {
            name: size
            for names, values in variables.values()
            for name, size in zip(names, values.shape, strict=True)
        }
        for name, (dimensions, values) in variables.items():
            kind = h5py.string_dtype() if values.dtype == object else values.dtype
            missing = np.nan if values.dtype.kind == "f" else None
            place.create_variable(name, dimensions, kind, values, fillvalue=missing)
