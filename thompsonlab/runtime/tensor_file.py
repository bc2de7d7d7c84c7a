"""Named arrays and a header of texts, as one safetensors file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from thompsonlab.runtime.storage import replacing

Arrays = dict[str, np.ndarray]


def write_tensors(path: Path, arrays: Mapping[str, Any], header: dict[str, str]) -> None:
    """Write the file. An interruption leaves any earlier one whole."""
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(packed, header))


def read_tensors(path: Path) -> tuple[Arrays, dict[str, str]]:
    """The arrays and the header. Raises OSError if the file is absent or damaged."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names}, file.metadata() or {}
    except (safetensors.SafetensorError, TypeError) as error:  # the latter for a foreign dtype
        raise OSError(error) from error


def by_path(tree: Any, prefix: str = "") -> dict[str, Any]:
    """A pytree's leaves, each under its path in the tree."""
    return {
        prefix + jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
