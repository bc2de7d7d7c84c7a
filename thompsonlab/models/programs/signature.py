"""A few numbers that tell one program from another, since a file holds no code.

They are the gradients of the log prior and log likelihood, and the mean rewards, at a fixed point
and on fixed rows. So an edit that leaves the model as it was, such as a new name, is no change.
Saved agents hold these numbers, so the point and the rows must never change.
"""

import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.errors import InputError
from thompsonlab.models.base import Spec, parts_of, with_sized_models
from thompsonlab.models.programs.bridge import Bridge, ProgramRows
from thompsonlab.models.programs.program import SizedProgram
from thompsonlab.runtime.programs import quick_program

_KNOWN: weakref.WeakKeyDictionary[Bridge, np.ndarray] = weakref.WeakKeyDictionary()


def signature(agent: Any, spec: Spec) -> np.ndarray:
    """Of the programs in an agent. Empty if it has none."""
    bridges = [model.bridge for model in parts_of(with_sized_models(agent, spec), SizedProgram)]
    for bridge in bridges:
        if bridge not in _KNOWN:
            with jax.enable_x64():
                _KNOWN[bridge] = np.asarray(_probed(bridge), float)
    return np.concatenate([np.zeros(0), *(_KNOWN[bridge] for bridge in dict.fromkeys(bridges))])


def require_same_program(agent: Any, spec: Spec, stored: np.ndarray) -> None:
    """Refuse an agent whose programs do not have the stored signature."""
    found = signature(agent, spec)
    if found.shape != stored.shape or not np.allclose(found, stored, 1e-3, 1e-12, equal_nan=True):
        raise InputError(
            "this program is not the one that it was saved with: its variables, prior, likelihood "
            "or mean differ. Pass that one, or make a new agent and record the old one's rewards."
        )


@quick_program
def _probed(bridge: Bridge) -> Array:
    point, numbers = 0.5 * np.sin(1.0 + np.arange(bridge.size)), np.arange(bridge.arms + 3)
    features = 0.5 + 0.4 * np.sin(np.outer(1 + numbers, 1 + np.arange(bridge.features)))
    features[:, -1:] = 1
    rewards = 0.3 + 0.4 * (numbers % 2) if bridge.outcome in ("real", "unit") else numbers % 2.0
    parts = numbers % bridge.arms, features, rewards, 1 + bridge.takes_trials * (numbers % 3.0)
    rows = ProgramRows(*map(jnp.asarray, parts))
    arms = ProgramRows(*(part[: bridge.arms] for part in rows))._replace(
        trials=jnp.ones(bridge.arms)
    )
    prior = jax.grad(bridge.log_prior)(point, rows)
    likelihood = jax.grad(lambda at: bridge.log_likelihood(at, rows).sum())(point)
    return jnp.concatenate([prior, likelihood, bridge.mean(jnp.asarray(point), arms)])
