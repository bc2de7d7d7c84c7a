"""The posterior of any bandit's model, on a table or on rows that it simulates itself."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from thompsonlab.data.arm_rows import ArmRows, read_arm_rows
from thompsonlab.errors import InputError
from thompsonlab.evaluation.quality.own_models import judged_elements, shown_variables
from thompsonlab.evaluation.quality.problem import Problem, in_full_precision, require_size
from thompsonlab.models.base import Arms, Feedback, Model, Spec, widest_outcome
from thompsonlab.models.outcomes import OUTCOMES
from thompsonlab.models.programs.program import Program, SizedProgram, as_model
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import quick_program

SLATES = 40


def on_table(
    source: Any,
    model: Any,
    arm: str | None = None,
    reward: str | None = None,
    trials: str | None = None,
    features: Sequence[str] | None = None,
    var_names: Sequence[str] | None = None,
) -> Problem:
    """The arms to choose among are the table's own, for some of its users."""
    table = read_arm_rows(source, arm, reward, trials, features)
    problem = _posed(as_model(model), table, "your model", var_names)
    _, _, paid, counts = table.columns
    outcome = problem.spec.outcome
    wrong = (outcome in ("binary", "count")) & ((paid < 0) | (paid % 1 > 0))
    wrong |= (outcome == "binary") & (paid > counts)
    if wrong.any():
        raise InputError(
            f"Row {wrong.argmax() + 1} pays {paid[wrong.argmax()]:g}, but this model's rewards are "
            f"{OUTCOMES[outcome][0]}; correct it, or name the column of trials."
        )
    if not np.isfinite(problem.log_density(np.asarray(_centre(problem.model, problem.spec)))).all():
        raise InputError("The model rules out some of these rewards; check its distribution.")
    return problem


def simulated(model: Any, arms: int, features: int, rows: int, seed: int) -> Problem:
    """Single trials of each arm in turn, with standard normal features and then a 1."""
    numbers = np.random.default_rng(seed).normal(size=(rows, features))
    design, names = np.column_stack([numbers, np.ones(rows)]), [f"x{n}" for n in range(features)]
    columns = np.arange(rows) % arms, design, np.zeros(rows), np.ones(rows)
    table = ArmRows([str(arm) for arm in range(arms)], [*names, "intercept"], columns)
    problem = _posed(as_model(model), table, "simulated data")
    rewarded = _rewarded(problem.model, problem.spec, problem.rows, root_key(seed, "rewards"))
    return dataclasses.replace(problem, rows=rewarded)


def _posed(
    model: Model, table: ArmRows, name: str, var_names: Sequence[str] | None = None
) -> Problem:
    _, design, _, counts = table.columns
    arms, single, (rows, features) = len(table.arms), bool((counts <= 1).all()), design.shape
    spec = Spec(arms, features, rows, rows, single=single, context=features)
    if isinstance(model, Program):
        require_size(model.parameter_count(spec))
    model = in_full_precision(model.sized(spec))
    spec = widest_outcome(model, spec)
    require_size(eqx.filter_eval_shape(model.prior_centre, spec).size)
    centre, rng = np.asarray(_centre(model, spec)), np.random.default_rng(0)
    every = eqx.filter_eval_shape(model.variables, centre, spec)
    latent = model.bridge.latent if isinstance(model, SizedProgram) else list(every)
    shown = shown_variables(latent, list(every), var_names)
    points = centre + rng.uniform(-1, 1, (8, *centre.shape))
    names, view = judged_elements(lambda at: model.variables(at, spec), shown, points)
    users = np.repeat(design[rng.integers(rows, size=SLATES), None], arms, axis=1)
    return Problem(
        name=name,
        about=f"{rows:,} rows of {arms} arm(s), with {features} feature(s).",
        model=model,
        spec=spec,
        rows=Feedback(*jax.device_put(table.columns), single=single),  # type: ignore[misc]
        names=names,
        view=view,
        slates=Arms(*jax.device_put((users, np.ones(users.shape[:2], bool)))) if arms > 1 else None,
        labels=_labels(model, table),
    )


def _labels(model: Model, table: ArmRows) -> dict[str, Sequence[Any]]:
    """The table's names for its arms, unless they are mere numbers, and the program's labels."""
    stated, arms = getattr(model, "labels", {}), {"arm": table.arms, "arms": table.arms}
    numbered = [str(arm) for arm in table.arms] == [str(n) for n in range(len(table.arms))]
    return {"feature": table.names, **arms, **stated, **({} if numbered else arms)}


@quick_program
def _centre(model: Model, spec: Spec) -> jax.Array:
    return model.prior_centre(spec)


@quick_program
def _rewarded(model: Model, spec: Spec, rows: Feedback, key: jax.Array) -> Feedback:
    truth_key, reward_key = jax.random.split(key)
    rewards = model.sample_reward(reward_key, model.sample_prior(truth_key, spec), rows)
    return dataclasses.replace(rows, rewards=rewards)
