"""JSON and arrays as one checked safetensors file."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.runtime.tensor_file import read_tensors, write_tensors
from thompsonlab.serving.feedback_rows import SCATTER, UNKNOWN_SCATTER

FORMAT = 2
FORMAT_KEY = "thompsonlab live agent"


def write_archive(path: Path, body: Any, arrays: dict[str, np.ndarray]) -> None:
    """Write the file. An interruption at any moment leaves the earlier one whole."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    arrays["json"] = np.frombuffer(json.dumps(body).encode(), np.uint8)
    header = {FORMAT_KEY: str(FORMAT), "sha256": _digest(arrays)}
    try:
        write_tensors(path, arrays, header)
    except OSError as error:
        raise InputError(f"Cannot write {path} ({error.strerror}); choose another.") from error


def read_archive(path: Path) -> tuple[Any, dict[str, np.ndarray]]:
    """What `write_archive` was given, or would be given today."""
    if not path.is_file():
        raise InputError(f"There is no file {path}; give one that a live agent saved.")
    try:
        arrays, header = read_tensors(path)
        written = int(header[FORMAT_KEY])
    except (OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or is not a saved live agent; restore it from a copy."
        ) from error
    if written > FORMAT:
        raise InputError(
            f"{path} has format {written}, and this version reads {FORMAT}; upgrade thompsonlab."
        )
    if header.get("sha256") != _digest(arrays):
        raise InputError(f"{path} is damaged (its checksum fails); restore it from a copy.")
    body = json.loads(arrays.pop("json").tobytes())
    if written == 1:
        _from_format_1(body, arrays)
    return body, arrays


def _from_format_1(body: Any, arrays: dict[str, np.ndarray]) -> None:
    """Such an agent ran in single precision, on the data's own units, and knew of no scatter."""
    if "ledger" in arrays:
        arrays["ledger"] = np.insert(arrays["ledger"], SCATTER, UNKNOWN_SCATTER, axis=1)
    columns = body["problem"]["context"]["columns"]
    if numbers := sum(len(levels or [None]) for levels in columns.values()):
        arrays["seen"] = np.zeros((2, numbers))
    body["spec"]["context"] = numbers + 1
    body["problem"]["arm_features"] = body["scaling"] = None
    body |= {"double": False, "warnings": {}, "counts": {}}
    body["journal"]["features"] = []


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
