"""From the agents that a user names to their recipes, and the settings to tune over."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import jax

from thompsonlab.agents.always import Always
from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.agents.standardised import Standardised
from thompsonlab.agents.ucb import UCB
from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.models.base import Model
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import Recipe

MOST_CANDIDATES = 1000
ALWAYS = "always:"

# Names from the catalogue; or labels, each with an agent or with {"agent": name, setting: value}.
Lineup = Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """One agent of a comparison.

    Attributes:
        recipe: How it is made.
        name: Its name in the catalogue, unless it is the user's own.
        candidates: The full settings to choose among: just one, unless it is to be tuned.
    """

    recipe: Recipe
    name: str | None = None
    candidates: Sequence[dict[str, Any]] = field(default_factory=lambda: [{}])

    def build(self, problem: BanditProblem, settings: Mapping[str, Any]) -> AnyAgent:
        """The agent with these settings. Every command makes its agents here."""
        agent = self.recipe.build(problem, **settings)
        if self.name is None or not isinstance(agent, Agent):
            return agent
        on_model, spec = rests_on(agent, problem.model), problem.spec
        if problem.autoscale and not settings.get("noise_sd"):  # which is in the data's own units
            unbounded = isinstance(agent, UCB) and spec.outcome in ("real", "count")
            return Standardised(agent) if on_model or unbounded else agent
        if on_model and isinstance(problem.model, GLM) and not spec.features:
            raise InputError(
                "A stated regression adds no intercept, and these arms have no features; give each "
                "the feature 1, or state no model."
            )
        return agent


def rests_on(agent: Any, model: Model) -> bool:
    """Whether the agent holds the model, or only its prior, as a linear one does."""

    def given(part: Any) -> bool:
        return part is model or part is getattr(model, "prior", model)

    return any(map(given, jax.tree.leaves(agent, is_leaf=given)))


@contextmanager
def blaming(label: str) -> Iterator[None]:
    """Put an agent's label in front of any refusal raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from error


def by_label(given: Lineup, kind: str = "agent") -> dict[str, Any]:
    """Agents or samplers as a dict. A name is its own label, and anything else needs one."""
    if isinstance(given, Mapping):
        return dict(given)
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",") if name.strip()]
    names = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f'Give {kind}s as a list of names, or as {{"a label": your_{kind}}}.')
    return {name: name for name in names}


def read_lineup(agents: Lineup, catalogue: Mapping[str, Recipe], tune: bool) -> dict[str, Entry]:
    """Check every name and setting. With `tune`, settings left open take their recipe's grid."""
    if not (labelled := by_label(agents)):
        raise InputError("No agent is named; `thompsonlab list` shows them.")
    return {label: _entry(label, given, catalogue, tune) for label, given in labelled.items()}


def with_fixed_policies(catalogue: Mapping[str, Recipe], agents: Lineup) -> dict[str, Recipe]:
    """The catalogue, and a recipe for each "always:ARM" that the line-up names."""

    def always(name: str) -> Recipe:
        if not (arm := name.removeprefix(ALWAYS)).isdecimal():
            raise InputError(f"{name}: a study's arms are numbered from 0, as in {ALWAYS}0.")
        return Recipe(lambda _: Always(int(arm)), f"Always plays arm {arm}.")

    given = (named_settings(*each) or {} for each in by_label(agents).items())
    names = (str(settings.get("agent")) for settings in given)
    return {**catalogue, **{name: always(name) for name in names if name.startswith(ALWAYS)}}


def named_settings(label: str, given: Any) -> dict[str, Any] | None:
    """An entry of a line-up as its settings and its "agent". None for the user's own object."""
    if isinstance(given, Agent) or callable(given):
        return None
    if not isinstance(given, str | Mapping):
        raise InputError(
            f"{label}: give a name, a dict of settings, an Agent, or a class made with (spec, rng)."
        )
    return {"agent": given} if isinstance(given, str) else {"agent": label, **given}


def recipe_of(label: str, agent: Any, catalogue: Mapping[str, Recipe]) -> Recipe:
    """The recipe that an entry's "agent" names, or is."""
    if agent is None:
        raise InputError(f"{label} was an agent in memory, and is not stored; give agents again.")
    return agent if isinstance(agent, Recipe) else look_up("agent", str(agent), catalogue)


def combinations(grid: Mapping[str, Sequence[Any]], purpose: str) -> list[dict[str, Any]]:
    """Every way to give each setting one of its values, in order to tune or to sweep."""
    points = list(itertools.islice(itertools.product(*grid.values()), MOST_CANDIDATES + 1))
    require_range(f"The number of settings to {purpose} over", len(points), 1, MOST_CANDIDATES)
    return [dict(zip(grid, point, strict=True)) for point in points]


def _entry(label: str, given: Any, catalogue: Mapping[str, Recipe], tune: bool) -> Entry:
    if (settings := named_settings(label, given)) is None:
        return Entry(Recipe(lambda _: given, "Your own agent."))
    recipe = recipe_of(label, chosen := settings.pop("agent"), catalogue)
    grid = settings.pop("tune", tune or recipe.tuned)
    if isinstance(grid, bool):
        grid = {key: values for key, values in recipe.grid.items() if grid and key not in settings}
    with blaming(label):
        if not isinstance(grid, Mapping) or not all(
            isinstance(v, list | tuple) for v in grid.values()
        ):
            raise InputError("tune must be true, false, or a list of values for each setting.")
        candidates = [recipe.resolve(settings | point) for point in combinations(grid, "tune")]
        return Entry(recipe, None if chosen is recipe else chosen, candidates)
