"""Building a live agent from a name in the catalogue, or from a learned prior."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thompsonlab.agents.base import Agent
from thompsonlab.commands.past import learning_agent, require_past_used, with_history
from thompsonlab.data.table import Source
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import Spec
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.programs.program import as_model
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.registry.defaults import needs_scaling, rests_on, uses_family, usual_agent
from thompsonlab.registry.models import default_model, outcome_of
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.real_traffic import named_agent
from thompsonlab.runtime.forks import refuse_if_forked
from thompsonlab.serving.agent import USUAL_HORIZON, LiveAgent
from thompsonlab.serving.inputs.contexts import declared
from thompsonlab.serving.inputs.priors import PriorDescriber
from thompsonlab.serving.inputs.tables import arm_table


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
        agent_name, with_past = agent, describe is not None or past is not None
        learned = None if describe is None else describe.prior
        problem = with_history(problem, learned, past, variants, options.get("seed", 0))
        fixed = model is not None or family is not None or options.get("autoscale") is False
        plain = model is None and family is None and outcome == "binary" and size == 1
        default = "uniform-ts" if plain else usual_agent(problem.model, fixed)
        given = agent or learning_agent(problem) or default
        agent = _built(given, problem)
        if getattr(agent.belief, "takes_missing", False):  # as those that take any reward do
            options["outcome"] = outcome
        options.setdefault("autoscale", model is None and needs_scaling(agent, given, problem))
        require_past_used(problem)
        usual = agent_name in (None, "auto") and not fixed and not with_past
        options.setdefault("period_effect", usual and size == 1 and outcome != "category")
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
