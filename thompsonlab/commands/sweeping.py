"""Finding the settings of a comparison that were given several values, and varying them."""

import inspect
import typing
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any

import numpy as np
import pandas as pd

from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.comparison.study import STUDY_SETTINGS, TABLES
from thompsonlab.evaluation.comparison.sweep import described
from thompsonlab.evaluation.comparison.sweep_scoring import Variant
from thompsonlab.registry.lineup import blaming, combinations, named_settings, recipe_of
from thompsonlab.registry.recipe import Recipe

Grid = dict[str, list[Any]]  # each setting's values
Parameters = Mapping[str, inspect.Parameter]
SCALARS = bool, int, float, str, NoneType
LISTS = list, tuple, range, np.ndarray, pd.Series, pd.Index
NOT_SWEPT = "runs", "tuning_runs", "tune", "audit", "baseline"


def flat_grid(sweep: Any) -> Grid:
    """The `sweep` argument, with {"pg-ts": {"steps": …}} as {"pg-ts.steps": …}."""
    if not isinstance(sweep, Mapping):
        raise InputError('Give sweep as settings and their values, such as {"steps": [1, 10]}.')
    grid: Grid = {}
    for name, given in sweep.items():
        if isinstance(given, Mapping):
            grid |= flat_grid({f"{name}.{setting}": each for setting, each in given.items()})
        else:
            grid[str(name)] = _values(name, given)
    return grid


def split_lists(given: Mapping[str, Any], parameters: Parameters) -> tuple[dict[str, Any], Grid]:
    """The settings that have one value, and those that take one but were given a list."""
    swept = {
        name: _values(name, value)
        for name, value in given.items()
        if isinstance(value, LISTS) and name in parameters and _takes_one_value(parameters[name])
    }
    return {name: value for name, value in given.items() if name not in swept}, swept


def study_grid(chosen: dict[str, Any], options: Parameters) -> tuple[Grid, Grid]:
    """The study's swept settings, which are taken out of `chosen`, and the rest of its `sweep`."""
    rest = chosen.pop("sweep")
    for name in NOT_SWEPT:
        if name in rest or isinstance(chosen.get(name), LISTS):
            raise InputError(f"{name} is the same throughout a sweep; give it one value.")
    chosen["options"], grid = split_lists(chosen["options"], options)
    listed = [name for name in STUDY_SETTINGS if isinstance(chosen.get(name), LISTS)]
    grid |= {name: _values(name, chosen.pop(name)) for name in listed}
    grid |= {
        name: rest.pop(name) for name in [*rest] if name in (*STUDY_SETTINGS, "costs", *options)
    }
    if "prior" in grid and "prior_sd" in (*chosen, *grid):
        raise InputError("prior_sd would replace the sd of every swept prior; give each its own.")
    return grid, rest


def variants(
    lineup: Mapping[str, Any], sweep: Grid, catalogue: Mapping[str, Recipe], of_study: Parameters
) -> dict[str, Variant]:
    """Each agent at each combination of its swept settings, by a label that states them.

    A key of `sweep` is "LABEL.SETTING", or the name of a setting for every agent that has it.
    """
    found, known = [], dict.fromkeys([*STUDY_SETTINGS, *of_study])
    for label, given in lineup.items():
        if (settings := named_settings(label, given)) is None:
            found.append(Variant(label, {}, given))
            continue
        parameters = recipe_of(label, settings["agent"], catalogue).settings()
        keys = {key: name for name in parameters for key in (name, f"{label}.{name}")}
        known |= dict.fromkeys(keys)
        with blaming(label):
            settings, grid = split_lists(settings, parameters)
            grid |= {name: sweep[key] for key, name in keys.items() if key in sweep}
            tuned = settings["tune"] if isinstance(settings.get("tune"), Mapping) else {}
            if both := [name for name in grid if name in tuned]:
                raise InputError(f"{both[0]} is both swept and tuned; choose one.")
        found += [Variant(label, each, settings | each) for each in combinations(grid, "sweep")]
    for key in sweep:
        look_up("setting to sweep", key, known)
    labelled = {", ".join(filter(None, [v.agent, described(v.values)])): v for v in found}
    if len(labelled) < len(found):
        raise InputError("An agent's label is also that of another's swept value; rename it.")
    return labelled


def _takes_one_value(parameter: inspect.Parameter) -> bool:
    """Whether its default or its annotation rules out that a list is one value."""
    if parameter.default is not None:
        return type(parameter.default) in SCALARS
    kind = parameter.annotation
    either = typing.get_origin(kind) in (typing.Union, UnionType)
    return all(each in SCALARS for each in (typing.get_args(kind) if either else [kind]))


def _values(name: str, given: Any) -> list[Any]:
    if not isinstance(given, LISTS) or getattr(given, "ndim", 1) == 0 or not len(given):
        raise InputError(f"{name} is {given!r}; a sweep needs a list of values.")
    values = [_plain(name, value) for value in given]
    if repeated := [value for place, value in enumerate(values) if value in values[:place]]:
        raise InputError(f"{name} has the value {repeated[0]!r} twice; give each once.")
    return values


def _plain(name: str, value: Any) -> Any:
    """A value as JSON holds it, so that the sweep can be repeated from its settings."""
    if isinstance(value, Mapping):
        return {key: _plain(name, part) for key, part in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(name, part) for part in value]
    if name in TABLES and isinstance(value, str | Path):
        return str(Path(value).expanduser().resolve())
    if not isinstance(value, (*SCALARS, Path)):
        raise InputError(
            f"{name} cannot be swept over a {type(value).__name__}; give numbers, texts, or lists "
            "or dicts of them."
        )
    return str(value) if isinstance(value, Path) else value
