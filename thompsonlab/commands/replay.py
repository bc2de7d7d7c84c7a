"""What would each agent have earned on my logged traffic?"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from thompsonlab.agents.base import Agent
from thompsonlab.data.events import Events, read_events
from thompsonlab.data.table import Source, recorded_source
from thompsonlab.errors import require_range
from thompsonlab.evaluation.comparison.study import Lineup
from thompsonlab.evaluation.offline import policies, rejection
from thompsonlab.evaluation.offline.estimators import Weighted, predicted_rewards
from thompsonlab.evaluation.offline.result import Replayed
from thompsonlab.evaluation.offline.valuing import value_learner, value_policy
from thompsonlab.models.base import Model, Spec
from thompsonlab.models.families import Gaussian
from thompsonlab.models.gaussian_prior import GaussianPrior
from thompsonlab.models.glm import GLM
from thompsonlab.registry.lineup import blaming, by_label
from thompsonlab.registry.real_traffic import named_agent
from thompsonlab.reports.result import output_folder
from thompsonlab.runtime.compile_room import make_room
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import forget_users_code
from thompsonlab.runtime.progress import progress_bar

MOST_RUNS = 1000
REFIT_HORIZON = 5000  # beyond this, agents that refit on all data are left out unless named


def replay(
    events: Source,
    *,
    agents: Lineup | None = None,
    items: Source | None = None,
    model: Model | None = None,
    runs: int = 10,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> Replayed:
    """Estimate the mean reward of agents and fixed policies from a log of decisions.

    Args:
        events: A path or DataFrame with a row for each decision, such as a live agent's log.
        agents: As for `compare`, and fixed policies too: "always:ARM"; "column:NAME" for the arm
            that a column of the log names; a Series of each arm's share; or a DataFrame of
            probabilities with a row for each event and a column for each arm.
        items: A table of the arms' features, whose weights the arms then share.
        model: What the agents believe. By default, a logistic or a linear regression.
        runs: Passes through the log for each agent that learns.
        seed: The root of all randomness.
        out: A folder to save the result in.
        **columns: The columns for `arm`, `reward`, `propensity`, `time` and `eligible`, where they
            lack the usual names. The propensity may be "uniform" if arms were drawn evenly at
            random. `context` lists the columns known before each decision: by default, those whose
            names start with "context" or "user_feature".
    """
    require_range("runs", runs, 1, MOST_RUNS)
    forget_users_code()
    key = root_key(seed, "replay")
    lineup = {} if agents is None else by_label(agents)
    fixed = {label: given for label, given in lineup.items() if policies.is_policy(given)}
    log = read_events(events, **columns, items=items, picks=policies.columns_of(fixed))
    stream, spec = rejection.prepare(log)
    others = {label: given for label, given in lineup.items() if label not in fixed}
    built, recorded = _built(others if lineup else _usual(spec), log, spec, model, seed)
    if out is not None:
        output_folder(out)

    predicted, valued, failures = predicted_rewards(log), {}, {}
    for label, policy in fixed.items():
        with blaming(label):
            valued[label] = value_policy(log, policies.probabilities_of(policy, log), predicted)
        recorded[label] = policy if isinstance(policy, str) else None
    for label, (agent, learns) in built.items():
        try:
            if learns:
                passes = _passes(label, agent, stream, spec, jax.random.split(key, runs))
                valued[label] = value_learner(log, passes, agent.uses_features)
            else:
                in_time = rejection.probabilities(agent, stream, spec, key)
                valued[label] = value_policy(log, in_time[np.argsort(log.order)], predicted)
        except FloatingPointError as error:
            failures[label] = str(error)
    sources = {"events": recorded_source(events), "items": recorded_source(items)}
    settings = {**sources, **log.columns, "agents": recorded, "runs": runs, "seed": seed}
    logged = Weighted(log, np.ones(len(predicted))).self_normalised()
    result = Replayed(log, logged, valued, spec.horizon, settings, failures)
    if out is not None:
        result.save(out)
    return result


def _usual(spec: Spec) -> dict[str, str]:
    names = ["random", "laplace-ts-stream"]
    names += ["uniform-ts"] * (spec.outcome == "binary")
    names += ["epsilon-greedy"] * (spec.capacity <= REFIT_HORIZON)
    return {name: name for name in names}


def _built(
    lineup: Mapping[str, Any], log: Events, spec: Spec, model: Model | None, seed: int
) -> tuple[dict[str, tuple[Agent, bool]], dict[str, Any]]:
    """Each agent and whether it learns, and the settings that would make them again."""
    built, recorded, model = {}, {}, model or _usual_model(log)
    for label, given in lineup.items():
        agent, recorded[label] = named_agent(label, given, model, spec.horizon)
        with blaming(label):
            built[label] = agent, rejection.check(agent, spec, root_key(seed, "check"))
    return built, recorded


def _usual_model(log: Events) -> Model:
    per_arm = log.items.shape[1] == 1
    if log.binary:
        return GLM(per_arm=per_arm)
    size = max(float(np.sqrt(np.mean(log.rewards**2))), 1e-6)
    return GLM(Gaussian(float(log.rewards.std()) or size), GaussianPrior(sd=size), per_arm)


def _passes(
    label: str, agent: Agent, stream: rejection.Stream, spec: Spec, keys: jax.Array
) -> np.ndarray:
    make_room()
    passes = []
    with progress_bar(label, len(keys)) as advance:
        for key in keys:
            passes.append(rejection.matches(agent, stream, spec, key))
            advance(1)
    return np.array(passes)
