"""How an agent would split the traffic among items that compete."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.gittins import USUAL_ROUND, gittins_index
from thompsonlab.agents.horizon_aware import index
from thompsonlab.data.click_log import ClickLog
from thompsonlab.errors import InputError
from thompsonlab.evaluation.clicks.beliefs import Belief, horizon_shares, probability_best
from thompsonlab.models.base import Spec
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.registry.learned_prior import LearnedPrior
from thompsonlab.registry.real_traffic import named_agent, traffic_problem
from thompsonlab.serving.agent import USUAL_HORIZON, LiveAgent

Splitter = Callable[[Belief, np.ndarray], np.ndarray]  # to the shares of the items in these rows

# These agents' shares come straight from the posterior draws that `allocate` reports.
FROM_DRAWS = "ps-ar-mixture", "ps-ar-mixture-tuned", "ps-ar-story", "ps-ar-mixture-no-text"


def chosen_agent(name: str | None, prior: ItemPrior) -> str | None:
    """The agent's name, with the prior's choice for "recommended"."""
    if name == "recommended" and prior.recommended is None:
        raise InputError("This prior recommends no agent; run backtest to choose one.")
    return prior.recommended if name == "recommended" else name


def splitter(
    name: str | None,
    prior: ItemPrior,
    items: ClickLog,
    horizon: int | None,
    batch: int | None,
    seed: int,
) -> Splitter:
    """The named agent's split. By default, the horizon-aware one's or Thompson sampling's."""
    if name is None and horizon is None:
        return lambda belief, _: probability_best(belief.draws)
    if name in (None, "horizon-aware") and horizon is not None and batch is not None:
        aware = functools.partial(index, **prior.settings.get("horizon-aware", {}))
        return lambda belief, _: horizon_shares(belief, horizon, batch, aware)
    if name == "gittins" and horizon is not None and batch is not None:
        rounds = prior.settings.get(name, {}).get("scale", USUAL_ROUND)
        own = functools.partial(gittins_index, scale=rounds)
        return lambda belief, _: horizon_shares(_without_common_factor(belief), horizon, batch, own)
    planned = horizon or USUAL_HORIZON
    problem = traffic_problem(Spec(len(items), 1, planned, planned, context=1))
    problem = dataclasses.replace(problem, learned=LearnedPrior(prior, items["time"]))
    agent, settings = named_agent(str(name), name, problem)
    if not isinstance(agent, Agent):
        raise InputError(f"{name} is a plain class, which gives no shares; subclass Agent.")
    if agent.needs_horizon != (horizon is not None):
        remedy = "needs the impressions left; give" if horizon is None else "has no use for"
        raise InputError(f"{name} {remedy} --horizon.")
    if name in FROM_DRAWS:
        scale = settings["scale"]
        return lambda belief, _: probability_best(scale * belief.draws + (1 - scale) * belief.mean)
    attributes = prior.attributes(items)

    def served(_: Belief, rows: np.ndarray) -> np.ndarray:
        clicks, impressions = items["clicks"][rows], items["impressions"][rows]
        live = LiveAgent(
            agent,
            range(len(rows)),
            outcome="binary",
            horizon=horizon and horizon + int(impressions.sum()),
            describe=lambda _: attributes[rows],
            seed=seed,
        )
        live.record(live.arms, clicks, impressions)
        return live.probabilities().to_numpy()

    return served


def _without_common_factor(belief: Belief) -> Belief:
    """The posterior with the variation that all items share divided out."""
    relative = belief.draws / belief.mean
    count = max(relative.shape[1] - 1, 1)
    deviations = (relative / relative.mean(1, keepdims=True) - 1) * (1 + 1 / count) ** 0.5
    return belief._replace(draws=belief.mean * (1 + deviations))
