"""A live agent's draws, as ArviZ takes them."""

from typing import Any

import jax
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, Model, Spec, crossed
from thompsonlab.runtime.programs import quick_program
from thompsonlab.runtime.versions import draws_dataset, inference_data
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.serving.learning.compiled import request
from thompsonlab.serving.learning.learner import precision
from thompsonlab.serving.learning.state import LiveState

CHAINS = 4  # which all go on from the agent's own state
NO_POSTERIOR = "This agent has no posterior; read its probabilities() instead."


def posterior_of(state: LiveState, context: np.ndarray, draws: int) -> Any:
    """So many draws in each chain. A model in standard units gives only its mean rewards."""
    learner, sampler = state.learner, state.learner.agent.belief
    if sampler is None:
        raise InputError(NO_POSTERIOR)
    offer, draws = state.schema.offer(None, None), state.affordable(draws)
    _, user, available = asked = state.asking(offer, context)
    turns = range(learner.turn, learner.turn + CHAINS)
    dimensions: dict[str, tuple[str, ...]] = {"mean_reward": ("arm",)}
    labels = {"arm": list(offer.ids), "arms": list(offer.ids)}
    if isinstance(sampler, ParameterSampler):
        with precision(learner.double):
            given, model = (learner.settings, learner.leaves), sampler.model.sized(learner.spec)
            walk, key = learner.compiled.walk, learner.key
            chains = [walk(*given, request(key, turn), draws=draws)[0] for turn in turns]
            arms = Arms(crossed(offer.items, np.append(user, 1)), np.asarray(available, bool))  # type: ignore[arg-type]
            found = jax.device_get(_variables(model, learner.spec, arms, np.stack(chains)))
        dimensions |= model.dimensions
        labels = {**getattr(model, "labels", {}), **labels}
    else:
        chains = [learner._replace(turn=turn).drawn(*asked, draws=draws) for turn in turns]
        found = {"mean_reward": np.stack(chains)}
    for name, axes in dimensions.items():
        for place in (2 + place for place, axis in enumerate(axes) if axis in ("arm", "arms")):
            found[name] = np.take(found[name], offer.slots, place)
    return inference_data({"posterior": draws_dataset(found, dimensions, labels)})


@quick_program
def _variables(model: Model, spec: Spec, arms: Arms, chains: Array) -> dict[str, Array]:
    def named(parameters: Array) -> dict[str, Array]:
        means = model.mean_reward(parameters, arms)
        return model.variables(parameters, spec) | {"mean_reward": means}

    return jax.vmap(jax.vmap(named))(chains)
