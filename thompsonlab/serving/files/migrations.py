"""Opening a live agent's file of an earlier format."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.agents.standardised import KEPT_ROWS, Standardised
from thompsonlab.models.base import Spec, parts_of
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.runtime.tensor_file import Arrays, by_path
from thompsonlab.serving.learning.feedback_rows import FEATURES, SCATTER, UNKNOWN_SCATTER
from thompsonlab.serving.learning.learner import Learner, precision

# The fields of states that formats 1 and 2 stored under other names.
EARLIER_NAMES = {"observations": "looks", "outlier_size": "jump"}


def rename_state(arrays: Arrays, paths: Iterable[str]) -> None:
    """Move to these paths the arrays that the file holds under their earlier names."""
    for path in paths:
        parent, _, field = path.rpartition(".")
        earlier = f"{parent}.{EARLIER_NAMES.get(field, field)}"
        if path not in arrays and earlier in arrays:
            arrays[path] = arrays.pop(earlier)


def from_format_1(body: Any, arrays: Arrays) -> None:
    """Such an agent ran in single precision, on the data's own units, with no scatter or times."""
    if "ledger" in arrays:
        added = [UNKNOWN_SCATTER, 1, np.nan, np.nan]
        places = [SCATTER] * (FEATURES.start - SCATTER)
        arrays["ledger"] = np.insert(arrays["ledger"], places, added, axis=1)
    columns = body["problem"]["context"]["columns"]
    if numbers := sum(len(levels or [None]) for levels in columns.values()):
        arrays["seen"] = np.zeros((2, numbers))
    body["spec"]["context"] = numbers + 1
    body["problem"]["arm_features"] = body["scaling"] = None
    body |= {"double": False, "warnings": {}, "counts": {}}
    body["journal"] |= {"first": 0, "features": [], "marks": [], "users": [], "unlogged": 0}


def standardised(agent: Agent, spec: Spec, forgets: bool, body: Any, arrays: Arrays) -> Learner:
    """From format 2, which stored an agent's units beside it, and not in a `Standardised` state.

    The units and the agent's state stay as they were saved. The rows that later units are learned
    from are those of the file, which holds none once there have been 4,096.
    """
    stored, rows = body["learner"], arrays.get("ledger")
    blank = Learner.start(Standardised(agent), spec, stored["seed"], True, forgets)
    learner = blank if rows is None else blank.rebuilt(spec, rows)
    *sides, ((level,), (unit,), (reach,)), trials = body["scaling"]
    centres, widths, reaches = np.hstack(sides)
    state, zero = learner.state, level if unit else 0.0
    units = state.units._replace(centres=centres, widths=widths, zero=zero, unit=unit or 1.0)
    for prior in parts_of(agent, GaussianPrior):
        if prior.location.ndim:  # and so it was saved with the file
            units = units._replace(intercept=prior.location[-1], intercept_sd=prior.spread[-1])
    evidence = state.evidence
    if rows is None:
        seen = np.arange(len(evidence.starts)) == 0
        ends = np.where(seen, level - reach, np.inf), np.where(seen, level + reach, -np.inf)
        rewards = evidence.rewards._make([seen * trials, seen * level, 0 * seen, *ends])
        evidence = evidence._replace(rewards=rewards, observations=trials, size=KEPT_ROWS)
    paths = by_path(state.inner, "state.")
    rename_state(arrays, paths)
    inner = [arrays[path] for path in paths]
    saved = state._replace(
        inner=jax.tree.unflatten(jax.tree.structure(state.inner), inner),
        units=units,
        evidence=evidence,
        reaches=np.append(reaches, reach if unit else 0),
        trials=trials,
    )
    pairs = zip(jax.tree.leaves(saved), jax.tree.leaves(state), strict=True)
    with precision(True):
        leaves = learner.compiled.arrays_of([np.asarray(new, old.dtype) for new, old in pairs])
    feedback = None if blank.feedback is None else learner.feedback
    return learner._replace(**stored, leaves=leaves, feedback=feedback, fitted=())
