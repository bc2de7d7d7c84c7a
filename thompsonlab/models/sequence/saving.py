"""A trained network as one safetensors file, whose header holds its description as JSON."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thompsonlab.data.migration import require_format
from thompsonlab.errors import InputError
from thompsonlab.models.sequence.contextual import ContextualNN
from thompsonlab.models.sequence.graded import GradedNN
from thompsonlab.models.sequence.networks import BetaBernoulliNN, BetaMixtureNN, FlexibleNN
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.regression import RegressionNN
from thompsonlab.models.sequence.transformer import Transformer
from thompsonlab.runtime.tensor_file import by_path, read_tensors, write_tensors

FORMAT = 2
SIZES = {"levels": 2, "features": 0}  # defaults, for networks that lack these attributes
KINDS: dict[str, Any] = {
    "beta-mixture": BetaMixtureNN,
    "beta-bernoulli": BetaBernoulliNN,
    "flexible": FlexibleNN,
    "transformer": Transformer,
    "graded": GradedNN,
    "contextual": ContextualNN,
    "regression": RegressionNN,
}


def save_model(model: Any, path: str | Path) -> None:
    """Write one of the package's networks. An interruption leaves any earlier file whole."""
    kinds = {network: kind for kind, network in KINDS.items()}
    if type(model) not in kinds:
        raise InputError(
            f"{type(model).__name__} is not one of the package's networks; save its weights with "
            "equinox.tree_serialise_leaves."
        )
    description = {
        "kind": kinds[type(model)],
        "attributes": len(model.standardiser.centre.value),
        **{size: getattr(model, size, default) for size, default in SIZES.items()},
        "settings": dict(model.settings),
    }
    write_weights(model, Path(path), description)


def load_model(path: str | Path) -> Any:
    """Read what `save_model` wrote. Nothing in the file is run."""
    description, arrays = read_weights(Path(path))
    try:
        sizes = SIZES | description
        attributes, tallies = np.zeros((1, sizes["attributes"])), np.ones((1, sizes["levels"]))
        users = np.zeros((1, 1, sizes["features"])), np.zeros((1, 1))
        placeholder = PastArms(attributes, tallies, *users)
        kind, settings = description["kind"], description["settings"]
        if kind == "flexible":  # in format 1, every one corrected the logit
            settings = {"pseudo_counts": False} | settings
        return filled(KINDS[kind](placeholder, **settings), arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}); train the model again.") from error


def write_weights(network: Any, path: Path, description: dict[str, Any]) -> None:
    """Write any pytree of arrays, each under its path in the tree."""
    header = {"thompsonlab": json.dumps({"format": FORMAT, **description})}
    write_tensors(path, by_path(network), header)


def read_weights(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A file's description and arrays."""
    try:
        arrays, header = read_tensors(path)
        description = json.loads(header["thompsonlab"])
        written = description["format"]
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read a model from {path} ({error}); give a file that save_model wrote."
        ) from error
    require_format(path, written, FORMAT)
    return description, arrays


def filled(network: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A network of the same shape as this one, holding these arrays."""
    leaves = []
    for name, leaf in by_path(network).items():
        if arrays[name].shape != leaf.shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} is not {leaf.shape} finite numbers")
        leaves.append(jax.device_put(arrays[name]))
    return jax.tree.unflatten(jax.tree.structure(network), leaves)
