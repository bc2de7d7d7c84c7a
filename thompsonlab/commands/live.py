"""Making a live agent from a name in the catalogue, or from a learned prior."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from thompsonlab.agents.base import Agent
from thompsonlab.agents.thompson import Thompson
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import Model
from thompsonlab.models.beta_bernoulli import BetaBernoulli
from thompsonlab.models.families import Bernoulli, Family, Gaussian, Poisson
from thompsonlab.models.glm import GLM
from thompsonlab.models.item_prior import ItemPrior
from thompsonlab.registry.learned_prior import learned_agent
from thompsonlab.registry.real_traffic import named_agent
from thompsonlab.samplers.conjugate_beta import ConjugateBeta
from thompsonlab.serving.agent import USUAL_HORIZON, LiveAgent
from thompsonlab.serving.features import arm_table
from thompsonlab.serving.priors import PriorDescriber

FAMILIES: dict[str, Family] = {
    "binary": Bernoulli(),
    "unit": Gaussian(0.5),
    "count": Poisson(),
    "real": Gaussian(1.0),
}
# The backtest's agents that ignore the prior, and their names in the catalogue.
WITHOUT_PRIOR = {name: name for name in ("even-split", "ab-test", "uniform-ts")}
WITHOUT_PRIOR["uniform-ts-tuned"] = "uniform-ts"


def live(
    arms: Any,
    agent: str | Mapping[str, Any] | Agent | None = None,
    *,
    model: Model | None = None,
    prior: ItemPrior | str | Path | None = None,
    variants: bool = False,
    **options: Any,
) -> LiveAgent:
    """An agent for real traffic, with no data yet.

    Args:
        arms: As for `LiveAgent`. With a prior: texts, a dict from id to text, or a DataFrame
            indexed by id with the columns that the prior was learned from.
        agent: A name from the catalogue, settings such as `{"agent": "pg-ts", "scale": 0.5}`, or
            an `Agent`. By default, Thompson sampling that keeps no data.
        model: What a named agent believes. By default, a regression with a N(0, 1) prior, whose
            weights the arms share if they have features.
        prior: A learned prior, or its folder. The agent is then one of `backtest`'s, with the
            settings tuned there, such as `prior.recommended`. By default it is "ps-ar-mixture".
        variants: With a prior: all the arms are variants of one story.
        **options: As for `LiveAgent`, such as `context`, `outcome`, `horizon` and `seed`.
    """
    if prior is not None:
        describe = PriorDescriber.of(prior)
        assert describe.prior is not None
        if model is not None or isinstance(agent, Mapping):
            raise InputError("A prior brings its own model and settings; name only the agent.")
        if not isinstance(agent, Agent):
            agent = _from_backtest(describe.prior, agent or "ps-ar-mixture", variants)
        return LiveAgent(agent, arms, describe=describe, **options)
    if agent in ("ps-ar-mixture", "ps-ar-mixture-tuned", "ps-ar-story"):
        raise InputError(f"{agent} needs a prior; give prior the folder that pretrain wrote.")
    arms, outcome = arm_table(arms), options.get("outcome") or "binary"
    described = not arms.columns.empty
    if agent is None:
        agent = _usual(model, outcome, featured=described or bool(options.get("context")))
    if not isinstance(agent, Agent):
        believed = model or GLM(look_up("outcome", outcome, FAMILIES), per_arm=not described)
        name = agent if isinstance(agent, str) else agent.get("agent", "agent")
        agent, _ = named_agent(name, agent, believed, options.get("horizon") or USUAL_HORIZON)
    if model is not None and not _rests_on(agent, model):
        raise InputError("This agent would ignore your model; leave out the agent or the model.")
    return LiveAgent(agent, arms, **options)


def _usual(model: Model | None, outcome: str, featured: bool) -> str | Agent:
    if isinstance(model, BetaBernoulli):
        return Thompson(ConjugateBeta(model))
    if model is None and outcome == "real":
        return "linear-ts-unknown-noise"
    plain = model is None and outcome == "binary" and not featured
    return "uniform-ts" if plain else "laplace-ts-stream"


def _rests_on(agent: Agent, model: Model) -> bool:
    """Whether the agent holds the model, or only its prior, as a linear one does."""

    def given(part: Any) -> bool:
        return part is model or part is getattr(model, "prior", model)

    return any(map(given, jax.tree.leaves(agent, is_leaf=given)))


def _from_backtest(prior: ItemPrior, name: str, variants: bool) -> Agent:
    if name.endswith("-tuned") and name not in prior.settings:
        raise InputError(f"This prior holds no settings for {name}; run backtest to tune them.")
    if name not in WITHOUT_PRIOR:
        return learned_agent(prior, name, variants)
    settings = {"agent": WITHOUT_PRIOR[name], **prior.settings.get(name, {})}
    return named_agent(name, settings, GLM(), 1)[0]
