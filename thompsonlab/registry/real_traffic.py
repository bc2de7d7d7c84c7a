"""The one builder of agents for real traffic, live or logged."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from thompsonlab.agents.base import AnyAgent
from thompsonlab.errors import InputError
from thompsonlab.models.base import Model, Spec, parts_of
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.regression.families import Family
from thompsonlab.registry.history import trainer_on
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.lineup import blaming, read_lineup, rests_on
from thompsonlab.registry.models import default_model
from thompsonlab.registry.names import AGENTS
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import spelled
from thompsonlab.runtime.progress import notice


def traffic_problem(
    spec: Spec,
    *,
    model: Model | None = None,
    family: str | None = None,
    values: Sequence[float] = (),
    prior: ItemPrior | None = None,
    variants: bool = False,
    past: Any = None,
    seed: int = 0,
) -> BanditProblem:
    """From the arguments that `live` and `replay` share.

    With no model, arms that have features share their weights, and others have their own.
    """
    if model is not None and (prior is not None or family is not None):
        raise InputError("With a model, prior and family have no use; drop one.")
    if variants and prior is None:
        raise InputError("variants is for a learned prior; give prior, or leave it out.")
    per_arm = spec.features == spec.context
    return BanditProblem(
        spec=spec,
        model=model or default_model(spec.outcome, per_arm, family, values),
        stated=model is not None or family is not None,
        autoscale=model is None,
        learned=None if prior is None else LearnedPrior(prior, variants=variants),
        trainer=None if past is None else trainer_on(past, prior, seed),
    )


def named_agent(label: str, given: Any, problem: BanditProblem) -> tuple[AnyAgent, dict[str, Any]]:
    """The agent for one entry of a line-up, and the settings that would make it again.

    Settings that are not given come from the backtest that made the problem's prior, if one did.
    """
    if isinstance(given, str | Mapping) and problem.learned is not None:
        given = {"agent": given} if isinstance(given, str) else {"agent": label, **given}
        given = {**problem.learned.prior.settings.get(given["agent"], {}), **given}
    entry = read_lineup({label: given}, AGENTS, False)[label]
    with blaming(label):
        settings, *others = entry.candidates
        if others:
            raise InputError(
                "There are no separate tasks to tune on here; fix its settings, or run backtest "
                "and give its prior."
            )
        if entry.recipe.picks is not None:
            notice(f"{label} picked {spelled(entry.recipe.picks(problem))}.")
        return entry.build(problem, settings), {"agent": entry.name, **settings}


def require_used(
    agents: Iterable[AnyAgent], problem: BanditProblem, model: Model | None, family: str | None
) -> None:
    """Refuse a model, a family or past arms that every one of the agents would ignore."""
    agents = list(agents)
    if problem.trainer is not None and not problem.trainer.training:
        raise InputError("No agent here trains on past arms; name one that does, or drop past.")
    if model is not None and not (rests_on(agents, model) or problem.training):
        raise InputError("Every agent here would ignore your model; leave out one of the two.")
    if family is not None:
        wanted = type(problem.regression().family)
        if not any(type(part) is wanted for part in parts_of(agents, Family)):
            raise InputError("Every agent here would ignore the family; leave out one of the two.")
