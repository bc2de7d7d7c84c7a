"""Named arrays and a header of texts, as one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from thompsonlab.runtime.storage import replacing

Arrays = dict[str, np.ndarray]


def write_tensors(path: Path, arrays: Mapping[str, Any], header: dict[str, str]) -> None:
    """Write the file. An interruption leaves any earlier one whole."""
    with replacing(path) as scratch:
        scratch.write_bytes(packed(arrays, header))


def packed(arrays: Mapping[str, Any], header: dict[str, str]) -> bytes:
    """The bytes of that file."""
    return safetensors.numpy.save({n: np.asarray(a, order="C") for n, a in arrays.items()}, header)


def unpacked(data: bytes) -> tuple[Arrays, dict[str, str]]:
    """As `read_tensors`, from a file's bytes."""
    try:
        arrays = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError) as error:  # the latter for a foreign dtype
        raise OSError(error) from error
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return arrays, header.get("__metadata__", {})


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
    import jax  # which an exported policy's file does without

    return {
        prefix + jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
