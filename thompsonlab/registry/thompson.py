"""Thompson sampling on any sampler that is made from a model."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError
from thompsonlab.models.base import Model
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import SCALES, Recipe
from thompsonlab.samplers.base import Sampler


def thompson_recipe(
    kind: type[Sampler], how: str, settings: Mapping[str, Any], **fixed: Any
) -> Recipe:
    """Its settings are `scale`, and these of the sampler's, which come with their defaults."""

    def build(problem: BanditProblem, scale: float = 1.0, **chosen: Any) -> Agent:
        return Thompson(sampler_on(problem.model, kind, **{**settings, **chosen, **fixed}), scale)

    *first, _ = inspect.signature(build).parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [inspect.Parameter(name, keyword, default=value) for name, value in settings.items()]
    build.__signature__ = inspect.Signature([*first, *own])  # type: ignore[attr-defined]
    return Recipe(build, f"Thompson sampling {how}.", SCALES)


def sampler_on(model: Model, kind: type[Sampler], **settings: Any) -> Sampler:
    """A sampler of this kind, unless the type of its field `model` rules the model out."""
    made: Any = kind
    needed = {field.name: field.type for field in dataclasses.fields(made)}.get("model")
    if needed is None or (isinstance(needed, type) and not isinstance(model, needed)):
        raise InputError(
            f"It does not take a {type(model).__name__} model; choose another sampler or problem."
        )
    return made(model, **settings)
