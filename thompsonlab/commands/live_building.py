"""Building a live agent from a name in the catalogue, or from a learned prior."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.agents.base import Agent
from thompsonlab.agents.mixed import MixedEffects
from thompsonlab.agents.standardised import Standardised
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import Spec
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.programs.program import as_model
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.registry.defaults import default_agent
from thompsonlab.registry.models import outcome_of
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.real_traffic import named_agent, require_used, traffic_problem
from thompsonlab.runtime.forks import refuse_if_forked
from thompsonlab.serving.agent import USUAL_HORIZON, LiveAgent
from thompsonlab.serving.inputs.contexts import declared
from thompsonlab.serving.inputs.priors import PriorDescriber
from thompsonlab.serving.inputs.tables import arm_table
from thompsonlab.serving.learning.starting import can_observe


def built(
    arms: Any,
    agent: str | Mapping[str, Any] | Agent | None,
    *,
    model: Any,
    prior: ItemPrior | str | Path | None,
    variants: bool,
    past: PastArms | Source | None,
    family: str | None,
    values: Sequence[float] | None,
    **options: Any,
) -> LiveAgent:
    """As `live` describes it, with no store."""
    refuse_if_forked()
    for name in options:
        look_up("argument", name, inspect.signature(LiveAgent).parameters)
    model, arms = as_model(model), arm_table(arms)
    describe = None if prior is None else PriorDescriber.of(prior)
    options["outcome"] = outcome_of(options.get("outcome"), family, values)
    if describe is not None:
        options["describe"] = describe
    if model is not None and values is not None:
        raise InputError("With a model, values have no use; drop one.")
    if isinstance(agent, Agent | MixedEffects) and not (
        past is None and family is None and values is None
    ):
        raise InputError("past, family and values build a named agent; with yours, drop them.")
    problem = traffic_problem(
        _spec(arms, describe is None and past is None, options),
        model=model,
        family=family,
        values=() if values is None else values,
        prior=None if describe is None else describe.prior,
        variants=variants,
        past=past,
        seed=options.get("seed") or 0,
    )
    if options.get("autoscale") is False:
        stated = problem.stated or default_agent(problem) != "uniform-ts"
        problem = dataclasses.replace(problem, stated=stated, autoscale=False)
    made: Any = agent
    if not isinstance(made, Agent | MixedEffects):
        live = family is None and options.get("exposure") is not False
        default = default_agent(problem, live)
        featureless = agent == "auto" and default == "mixed-ts" and problem.spec.features == 1
        made = _built(default if agent is None or featureless else agent, problem)
        if made.takes_missing and not isinstance(made, Standardised):  # it takes any reward
            options["outcome"] = problem.spec.outcome
        if agent in (None, "auto") and isinstance(made, Agent) and options.get("exposure") is None:
            options["exposure"] = can_observe(made, problem.spec.outcome) or None
    require_used([made], problem, model, family)
    _require_prior_fits(agent, made, problem)
    return LiveAgent(made, arms, **options)


def _require_prior_fits(given: Any, made: Agent, problem: BanditProblem) -> None:
    """Refuse to drop a learned prior or a context. Baselines that read neither may be named."""
    if problem.learned is None or isinstance(given, Agent):
        return
    if given is None and problem.spec.features > 1 and not made.uses_features:
        raise InputError(
            "An agent on a learned prior would ignore the context; leave out one of the two, or "
            "name ps-ar-mixture to have the context only logged."
        )
    recommended = given == problem.learned.prior.recommended
    if made.uses_features and not made.uses_attributes and not recommended:
        raise InputError("This agent would ignore the prior; leave out one of the two.")


def _spec(arms: pd.DataFrame, as_features: bool, options: Mapping[str, Any]) -> Spec:
    """The problem's shape as a recipe needs it. Categories count as one feature each."""
    horizon = options.get("horizon") or USUAL_HORIZON
    outcome: Outcome = options["outcome"] or "binary"
    users = 1 + len(declared(options.get("context", 0)).columns)
    size = users * (1 + as_features * len(arms.columns))
    return Spec(len(arms), size, horizon, horizon, None, outcome, True, context=users)


def _built(given: Any, problem: BanditProblem) -> Agent | MixedEffects:
    label = given.get("agent", "agent") if isinstance(given, Mapping) else given
    label = label if isinstance(label, str) else "agent"
    agent, _ = named_agent(label, given, problem)
    if not isinstance(agent, Agent | MixedEffects):
        raise InputError(
            f"{label}: A plain class gives no propensities, and cannot be saved; to go live, "
            "subclass Agent."
        )
    return agent
