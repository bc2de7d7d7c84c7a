"""The observation model as a live agent's file holds it: JSON, and arrays for the numbers."""

from typing import Any

import numpy as np

from thompsonlab.models.mixed_belief import Mixed
from thompsonlab.models.observation.delays import Reports
from thompsonlab.models.observation.outliers import UsualRange
from thompsonlab.models.observation.returning import Visitors
from thompsonlab.models.observation.rows import Journal
from thompsonlab.runtime.tensor_file import Arrays
from thompsonlab.samplers.mixed.fitting import Estimates
from thompsonlab.samplers.mixed.ledger import Ledger, Scatter, Structure
from thompsonlab.samplers.mixed.state import MixedState, Posterior
from thompsonlab.serving.learning.observer import Observer

_PARTS = MixedState, Ledger, Structure, Scatter, Reports, UsualRange, Posterior, Estimates, Mixed
PARTS: dict[str, Any] = {kind.__name__: kind for kind in _PARTS}


def stored_observer(observer: Observer, arrays: Arrays) -> dict[str, Any]:
    """The JSON. The numbers are added to `arrays`."""
    arrays["observer.changes"] = np.array(observer.changes.entries, float)
    return {
        "model": _described(observer.model, arrays, "observer"),
        "blocks": list(observer.blocks.items()),
        "visitors": list(observer.visitors.records.items()),
        "fresh": float(observer.fresh),
        "now": observer.now,
    }


def restored_observer(stored: Any, arrays: Arrays) -> Observer:
    """What `stored_observer` was given."""
    visitors, changes = Visitors(), Journal([]).adding(arrays["observer.changes"].tolist())
    visitors.records.update(((user, at), tuple(ids)) for (user, at), ids in stored["visitors"])
    model, blocks = _rebuilt(stored["model"], arrays), dict(stored["blocks"])
    return Observer(model, blocks, visitors, changes, stored["fresh"], stored["now"])


def _described(part: Any, arrays: Arrays, path: str) -> Any:
    if isinstance(part, np.ndarray):
        arrays[path] = part
        return {"numpy": path}
    if isinstance(part, _PARTS):
        fields = {n: _described(p, arrays, f"{path}.{n}") for n, p in part._asdict().items()}
        return {"kind": type(part).__name__, "fields": fields}
    return part.item() if isinstance(part, np.generic) else part


def _rebuilt(description: Any, arrays: Arrays) -> Any:
    match description:
        case {"numpy": path}:
            return arrays[path].copy()
        case {"kind": name, "fields": fields}:
            return PARTS[name](**{name: _rebuilt(part, arrays) for name, part in fields.items()})
    return description
