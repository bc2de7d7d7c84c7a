"""From a live agent's state to plain data."""

import jax
import numpy as np

from thompsonlab.errors import InputError
from thompsonlab.models.base import Arms, with_sized_models
from thompsonlab.models.exported import NONE, Export, of_arms
from thompsonlab.runtime.keys import root_key
from thompsonlab.serving.files.components import own_classes
from thompsonlab.serving.files.saving import Parts
from thompsonlab.serving.learning.learner import precision
from thompsonlab.serving.learning.observed import ObservedState
from thompsonlab.serving.learning.state import LiveState
from thompsonlab.serving.monitoring.findings import caveats, diagnostics, omits_zeros, visibility
from thompsonlab.serving.policy.frozen import Frozen


def exported(parts: Parts) -> Frozen:
    """The agent's policy. Refuses one whose choices NumPy cannot make."""
    state, means = parts.state.current(), None
    ids, slots, _ = state.schema.everyone
    inner = state if isinstance(state, LiveState) else state.relay and state.relay.inner
    if inner is not None:
        export, trials, means = _export(inner), inner.learner.trials, inner.means
    else:
        assert isinstance(state, ObservedState)
        export, trials = Export(state.belief(), (state.posterior.units,)), state.posterior.trials
    parts.monitor.report(state)
    about = state.schema.to_json() | {
        "diagnostics": diagnostics(state) | parts.monitor.counts,
        "trials": trials,
        "clock": state.clock,
        "warnings": list(parts.monitor.warned.values()),
        "caveats": caveats(state),
        "visibility": visibility(state),
        "omits_zeros": bool(omits_zeros(state)),
        "own_classes": own_classes(state.agent),
    }
    return Frozen(
        arms=list(ids),
        items=state.items[slots],
        context=state.options.context,
        means=NONE if means is None else means,
        units=np.array(export.units, float),
        belief=of_arms(export.belief, slots, len(state.items)),
        zero=float(export.zero),
        unit=float(export.unit),
        scale=export.scale,
        explore=state.options.explore,
        draws=state.draws,
        about=about,
        bonus=export.bonus,
        scores=None if export.scores is None else export.scores[slots],
    )


def _export(state: LiveState) -> Export:
    learner, spec, arms = state.learner, state.learner.spec, None
    if spec.features <= 1 or not learner.agent.uses_features:  # so only an intercept matters
        features = np.tile(np.eye(1, spec.features, spec.features - 1), (spec.arms, 1))
        arms = Arms(features, np.ones(spec.arms, bool))  # type: ignore[arg-type]
    with precision(learner.double):
        key = root_key(learner.seed, f"export after {learner.trials} trials")
        agent = with_sized_models(learner.agent, spec)
        export = agent.export(key, jax.device_get(learner.state), spec, arms)
    if export is None:
        on = "" if agent.belief is None else f" on {type(agent.belief).__name__}"
        raise InputError(
            f"{type(agent).__name__}{on} needs JAX to choose, so it cannot be exported or stored; "
            "use a recommended agent, on a regression if there are features."
        )
    return export
