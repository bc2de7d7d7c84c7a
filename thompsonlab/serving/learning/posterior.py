"""A live agent's draws, as ArviZ takes them."""

from typing import Any

import jax
import numpy as np
from jax import Array

from thompsonlab.models.base import Arms, Model, Spec, crossed
from thompsonlab.runtime.programs import quick_program
from thompsonlab.runtime.versions import draws_dataset, inference_data
from thompsonlab.samplers.base import ParameterSampler
from thompsonlab.serving.learning.compiled import request
from thompsonlab.serving.learning.learner import precision
from thompsonlab.serving.learning.observed import AnyState, ObservedState
from thompsonlab.serving.learning.state import LiveState, affordable

CHAINS = 4  # which all go on from the agent's own state


def posterior_of(state: AnyState, context: np.ndarray, draws: int) -> Any:
    """So many draws in each chain. A model in standard units gives only its mean rewards."""
    if isinstance(state, ObservedState) and state.relay:
        state = state.relay.inner
    offer, draws = state.schema.offer(None, None), affordable(draws, len(state.items))
    dimensions: dict[str, tuple[str, ...]] = {"mean_reward": ("arm",)}
    labels = {"arm": list(offer.ids), "arms": list(offer.ids)}
    if isinstance(state, LiveState) and isinstance(state.agent.belief, ParameterSampler):
        learner, (_, user, available) = state.learner, state.asking(offer, context)
        turns = range(learner.turn, learner.turn + CHAINS)
        with precision(learner.double):
            model = state.agent.belief.model.sized(learner.spec)
            given, walk = (learner.settings, learner.leaves), learner.compiled.walk
            chains = [walk(*given, request(learner.key, turn), draws=draws)[0] for turn in turns]
            arms = Arms(crossed(offer.items, np.append(user, 1)), np.asarray(available, bool))  # type: ignore[arg-type]
            found = jax.device_get(_variables(model, learner.spec, arms, np.stack(chains)))
        dimensions |= model.dimensions
        labels = {**getattr(model, "labels", {}), **labels}
        for name, axes in dimensions.items():
            for place in (2 + at for at, axis in enumerate(axes) if axis in ("arm", "arms")):
                found[name] = np.take(found[name], offer.slots, place)
    else:
        chains = [state.drawn(offer, context, draws, chain) for chain in range(CHAINS)]
        found = {"mean_reward": np.stack(chains)}
    return inference_data({"posterior": draws_dataset(found, dimensions, labels)})


@quick_program
def _variables(model: Model, spec: Spec, arms: Arms, chains: Array) -> dict[str, Array]:
    def named(parameters: Array) -> dict[str, Array]:
        means = model.mean_reward(parameters, arms)
        return model.variables(parameters, spec) | {"mean_reward": means}

    return jax.vmap(jax.vmap(named))(chains)
