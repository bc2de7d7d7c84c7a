"""What tells a stored agent's model, prior or components from changed ones."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np


def identities(given: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON, for those arguments of `live` that have one. A prior's folder needs no JAX."""
    found = {key: _of_component(given.get(key)) for key in ("agent", "model")}
    found["prior"] = _of_prior(given.get("prior"))
    return {key: value for key, value in found.items() if value is not None}


def differ(old: Any, new: Any) -> bool:
    """A field that only one has does not count, as a later version may add some."""
    if isinstance(old, dict) and isinstance(new, dict):
        return any(differ(old[key], new[key]) for key in old.keys() & new.keys())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) != len(new) or any(map(differ, old, new))
    return bool(old != new) and old == old  # NaN is the same as NaN


def _of_component(part: Any) -> Any:
    if isinstance(part, Mapping):
        return {key: _of_component(value) for key, value in part.items()}
    if not hasattr(part, "__dataclass_fields__"):
        return None
    from thompsonlab.serving.files import components  # whoever has a component has JAX

    arrays: dict[str, np.ndarray] = {}
    with suppress(components.Foreign):
        fields = components.described(part, arrays, "")
        return {"fields": fields, "arrays": {path: _digest([a]) for path, a in arrays.items()}}
    return None


def _of_prior(prior: Any) -> str | None:
    """A digest of its head's weights. None if its folder has gone, as workers can do without."""
    if prior is None:
        return None
    if not isinstance(prior, str | os.PathLike):
        import jax

        return _digest(jax.tree.leaves(getattr(prior, "head", None)))
    from thompsonlab.runtime.tensor_file import unpacked

    for folder in (given := Path(prior).expanduser(), given / "prior"):
        with suppress(OSError, ValueError, KeyError):
            weights = Path(json.loads((folder / "prior.json").read_bytes())["weights"]).name
            return _digest(
                unpacked((folder / weights / "head.safetensors").read_bytes())[0].values()
            )
    return None


def _digest(arrays: Any) -> str:
    numbers = sorted(np.asarray(array, np.float32).tobytes() for array in arrays)
    return hashlib.sha256(b"".join(numbers)).hexdigest()[:16]
