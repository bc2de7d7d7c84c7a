"""Agents that are made from others: `auto`, and other ways to act on another agent's draws."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.agents.information_directed import InformationDirected
from thompsonlab.agents.top_two import TopTwo
from thompsonlab.errors import InputError, look_up
from thompsonlab.models.base import uncrossed_size
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.defaults import default_agent
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.recipe import Recipe
from thompsonlab.samplers.base import Sampler

# Of gp-ts; docs/results/classes.md has their tuning.
FOR_CLICKS, FOR_OTHERS = {"scale": 0.1}, {"scale": 0.3, "optimism": 2.0}


def picked(problem: BanditProblem) -> dict[str, Any]:
    """The name and settings that `auto` picks: gp-ts on features, and else the default."""
    spec, has_history = problem.spec, problem.learned is not None or problem.trainer is not None
    if isinstance(problem.model, GLM) and uncrossed_size(spec) and not has_history:
        return {"agent": "gp-ts", **(FOR_CLICKS if spec.outcome == "binary" else FOR_OTHERS)}
    default = default_agent(dataclasses.replace(problem, stated=False))
    return {"agent": default if isinstance(default, str) else "dense-nuts-ts"}


def agents_on(catalogue: Mapping[str, Recipe]) -> dict[str, Recipe]:
    """The recipes, which look up the others' when they are built."""

    def auto(problem: BanditProblem) -> AnyAgent:
        settings = picked(problem)
        return catalogue[settings.pop("agent")].build(problem, **settings)

    def sampler(problem: BanditProblem, name: str) -> Sampler:
        agent = look_up("agent", name, catalogue).build(problem)
        if not isinstance(agent, Agent):
            raise InputError(f"{name} runs outside JAX, so its draws cannot be read; name another.")
        if agent.posterior is None:
            raise InputError(f"{name} has no posterior to draw from; name a Thompson agent.")
        return agent.posterior

    def ids(problem: BanditProblem, on: str = "auto", draws: int = 128) -> Agent:
        return InformationDirected(sampler(problem, on), draws)

    def top_two(
        problem: BanditProblem, on: str = "auto", draws: int = 128, leader: float = 0.5
    ) -> Agent:
        return TopTwo(sampler(problem, on), draws, leader)

    return {
        "auto": Recipe(auto, "Our best agent for the problem, untuned.", picks=picked),
        "ids": Recipe(ids, "Information-directed sampling, on the draws of the agent named `on`."),
        "top-two": Recipe(top_two, "Top-two sampling on those draws, to find the best arm soon."),
    }
