"""What the assertions on samplers share: a problem to try one on, and the false-alarm rate."""

from collections.abc import Mapping
from typing import Any

from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.quality.problem import Problem
from thompsonlab.models.base import Model
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.studies.given_problem import pose
from thompsonlab.studies.model_problem import simulated

FALSE_ALARM = 1e-3


def require_rate(false_alarm: float) -> None:
    """Refuse a false-alarm rate that is out of range."""
    require_range("false_alarm", false_alarm, 1e-12, 0.5)


def problem_for(sampler: Any, problem: Any, options: Mapping[str, Any], seed: int) -> Problem:
    """The problem as `audit` reads it; or with none, rows simulated from the sampler's model."""
    forget_users_code()
    if problem is not None:
        return pose(problem, {name: v for name, v in options.items() if v is not None})
    given: dict[str, Any] = {"arms": 3, "features": 1, "rows": 12}
    given["model"] = getattr(sampler, "model", None)
    if unknown := options.keys() - given.keys():
        raise InputError(f"With no problem, {min(unknown)} has no use; give {', '.join(given)}.")
    given |= options
    if not (isinstance(given["model"], Model) or "model" in options):
        raise InputError("This sampler holds no model to simulate from; give a problem or a model.")
    return simulated(**given, seed=seed)
