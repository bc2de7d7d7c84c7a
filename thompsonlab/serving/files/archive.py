"""JSON and arrays as one checked safetensors file: a live agent's, or a policy's."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.runtime.storage import replacing
from thompsonlab.runtime.tensor_file import Arrays, packed, unpacked

Kind = Literal["live agent", "policy"]

FORMATS: dict[Kind, int] = {"live agent": 3, "policy": 3}
LARGEST = 2**33  # bytes; no state is as large


def archived(kind: Kind, body: Any, arrays: Arrays) -> bytes:
    """The file's bytes."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays["json"] = np.frombuffer(json.dumps(body).encode(), np.uint8)
    return packed(arrays, {f"thompsonlab {kind}": str(FORMATS[kind]), "sha256": _digest(arrays)})


def opened(kind: Kind, data: bytes, name: object) -> tuple[int, Any, Arrays]:
    """The format's number, and what `archived` was given. `name` is for messages."""
    try:
        arrays, header = unpacked(data)
        written = int(header[f"thompsonlab {kind}"])
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{name} is damaged, or is not a saved {kind}; restore it from a copy."
        ) from error
    if written > (newest := FORMATS[kind]):
        raise InputError(
            f"{name} has format {written}, and this version reads {newest}; upgrade thompsonlab."
        )
    if header.get("sha256") != _digest(arrays):
        raise InputError(f"{name} is damaged (its checksum fails); restore it from a copy.")
    return written, json.loads(arrays.pop("json").tobytes()), arrays


def write_archive(path: Path, data: bytes) -> None:
    """Write the file. An interruption at any moment leaves the earlier one whole."""
    try:
        with replacing(path) as scratch:
            scratch.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}); choose another.") from error


def read_archive(kind: Kind, path: Path) -> bytes:
    """The file's bytes."""
    if not path.is_file():
        raise InputError(f"There is no file {path}; give one that a {kind} saved.")
    try:
        return path.read_bytes() if path.stat().st_size < LARGEST else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _digest(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
