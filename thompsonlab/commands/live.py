"""Making a live agent from a name in the catalogue, or from a learned prior."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thompsonlab.agents.base import Agent
from thompsonlab.commands.past import learning_agent, require_past_used, with_history
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import Outcome, Spec
from thompsonlab.models.item_prior import ItemPrior
from thompsonlab.models.programs.program import as_model
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.registry.defaults import needs_scaling, rests_on, uses_family, usual_agent
from thompsonlab.registry.models import default_model, outcome_of
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.real_traffic import named_agent
from thompsonlab.serving.agent import USUAL_HORIZON, LiveAgent
from thompsonlab.serving.compiled import sampler_of
from thompsonlab.serving.contexts import declared
from thompsonlab.serving.features import arm_table
from thompsonlab.serving.priors import PriorDescriber


def live(
    arms: Any,
    agent: str | Mapping[str, Any] | Agent | None = None,
    *,
    model: Any = None,
    prior: ItemPrior | str | Path | None = None,
    variants: bool = False,
    past: PastArms | Source | None = None,
    family: str | None = None,
    values: Sequence[float] | None = None,
    **options: Any,
) -> LiveAgent:
    """An agent for real traffic, with no data yet.

    Args:
        arms: As for `LiveAgent`. With a prior: texts, a dict from id to text, or a DataFrame
            indexed by id with the columns that the prior was learned from.
        agent: A name from the catalogue, settings such as `{"agent": "pg-ts", "scale": 0.5}`, or
            an `Agent`. By default, Thompson sampling in bounded memory.
        model: What a named agent believes, used as stated: a `Model`, a NumPyro function or a PyMC
            model. By default, a regression that takes its scales from the data, and whose weights
            the arms share if they have features.
        prior: A learned prior, or its folder. Agents then take the settings that its backtest
            tuned. The default one is "ps-ar-mixture"; another choice is `prior.recommended`.
        variants: With a prior: all the arms are variants of one story.
        past: Past arms to train the agent's network on: `PastArms` with the same attributes as
            `arms`, or with a prior a log like its own.
        family: The default model's family of rewards, by its name in the catalogue.
        values: For rewards that are categories, what each pays.
        **options: As for `LiveAgent`, such as `context`, `outcome`, `horizon` and `seed`.

    Returns:
        The agent, ready to choose.

    Raises:
        InputError: If the agent does not fit the rewards, lacks a prior, past arms or a horizon
            that it needs, or would ignore an argument.

    Examples:
        >>> agent = tl.live(["red", "green"])
        >>> agent.record(["red", "green"], [10, 90], trials=[1000, 1000])
        >>> agent.choose().arm
        'green'
    """
    for name in options:
        look_up("argument", name, inspect.signature(LiveAgent).parameters)
    model = as_model(model)
    describe = None if prior is None else PriorDescriber.of(prior)
    if model is not None and (prior is not None or family is not None or values is not None):
        raise InputError("With a model, prior, family and values have no use; drop one.")
    arms = arm_table(arms)
    options["outcome"] = outcome_of(options.get("outcome"), family, values)
    outcome: Outcome = options["outcome"] or "binary"
    horizon = options.get("horizon") or USUAL_HORIZON
    shared = not arms.columns.empty and describe is None and past is None
    categories = () if values is None else values
    if not isinstance(agent, Agent):
        users = 1 + len(declared(options.get("context", 0)).columns)
        size = users * (1 + shared * len(arms.columns))  # short of any indicators
        problem = BanditProblem(
            spec=Spec(len(arms), size, horizon, horizon, None, outcome, True, context=users),
            model=model or default_model(outcome, not shared, family, categories),
        )
        learned = None if describe is None else describe.prior
        problem = with_history(problem, learned, past, variants, options.get("seed", 0))
        fixed = model is not None or family is not None or options.get("autoscale") is False
        plain = model is None and family is None and outcome == "binary" and size == 1
        given = agent or learning_agent(problem) or ("uniform-ts" if plain else None)
        agent = _built(given or usual_agent(problem.model, fixed), problem)
        if getattr(sampler_of(agent), "takes_missing", False):  # as those that take any reward do
            options["outcome"] = outcome
        options.setdefault("autoscale", model is None and needs_scaling(agent, given, problem))
        require_past_used(problem)
        if family is not None and not uses_family(agent, problem.model):
            raise InputError("This agent would ignore the family; leave out one of the two.")
    elif past is not None or family is not None or values is not None:
        raise InputError("past, family and values build a named agent; with yours, drop them.")
    if model is not None and not rests_on(agent, model):
        raise InputError("This agent would ignore your model; leave out the agent or the model.")
    return LiveAgent(
        agent, arms, **options if describe is None else options | {"describe": describe}
    )


def _built(given: Any, problem: BanditProblem) -> Agent:
    label = given.get("agent", "agent") if isinstance(given, Mapping) else given
    label = label if isinstance(label, str) else "agent"
    agent, _ = named_agent(label, given, problem)
    if not isinstance(agent, Agent):
        raise InputError(
            f"{label}: A plain class gives no propensities, and cannot be saved; to go live, "
            "subclass Agent."
        )
    return agent
