"""What would each agent have earned on my logged traffic?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from thompsonlab.agents.base import Agent, AnyAgent
from thompsonlab.commands.keywords import column_arguments
from thompsonlab.commands.repeating import repeatable, saved, stored
from thompsonlab.commands.stored_log import table_or_log
from thompsonlab.data.class_values import Values
from thompsonlab.data.click_log import Columns
from thompsonlab.data.event_log import Events
from thompsonlab.data.events import USUAL_NAMES, item_features, item_rows, read_events
from thompsonlab.data.table import Source, open_table
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.offline import policies, rejection
from thompsonlab.evaluation.offline.result import Replayed
from thompsonlab.evaluation.offline.valuing import Valued, value_learner, value_policy
from thompsonlab.evaluation.offline.verdict import judge
from thompsonlab.models.base import Spec
from thompsonlab.models.items.item_prior import ItemPrior
from thompsonlab.models.outcomes import Outcome
from thompsonlab.models.programs.program import as_model
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.registry.defaults import default_agent
from thompsonlab.registry.lineup import Lineup, blaming, by_label
from thompsonlab.registry.models import outcome_of
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.registry.real_traffic import named_agent, require_used, traffic_problem
from thompsonlab.reports.result import output_folder
from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.programs import forget_users_code, make_room
from thompsonlab.runtime.progress import notice, progress_bar
from thompsonlab.serving.inputs.priors import PriorDescriber
from thompsonlab.serving.learning.learner import precision

MOST_RUNS = 1000
EVENT_COLUMNS = *USUAL_NAMES, "features"
REFIT_HORIZON = 5000  # beyond this, agents that refit on all data are left out unless named
MOST_PLAIN_STEPS = 200_000  # events times runs; so is the live default, which is not compiled


@repeatable
def replay(
    events: Source,
    *,
    agents: Lineup | None = None,
    items: Source | None = None,
    model: Any = None,
    prior: ItemPrior | str | Path | None = None,
    variants: bool = False,
    past: PastArms | Source | None = None,
    outcome: Outcome | None = None,
    family: str | None = None,
    values: Values | Sequence[float] | None = None,
    direction: str | None = None,
    name: str | None = None,
    runs: int = 10,
    seed: int = 0,
    out: str | Path | None = None,
    **columns: Any,
) -> Replayed:
    """Estimate the mean reward of agents and fixed policies from a log of decisions.

    Args:
        events: A path or DataFrame with a row for each decision, such as a live agent's log; a
            store; or the `settings.json` of a run to repeat.
        agents: As for `compare`, and fixed policies too: "always:ARM"; "column:NAME" for the arm
            that a column of the log names; a Series of each arm's share; a DataFrame of
            probabilities with a row for each event, matched by index, and a column for each arm;
            or a scikit-learn estimator, which is cross-fitted to each arm's rewards.
        items: A table of the arms' features, whose weights the arms then share. With a prior or
            past arms, it describes the arms for those instead.
        model, prior, variants, past, family: As for `live`.
        outcome: The kind of reward. By default, the narrowest that fits the log.
        values: For rewards that are categories, what each pays, as in "click=0.1,buy=1"; or a
            list of the amounts, as for `live`.
        direction: "higher" (the default) or "lower" is better. If lower, an event earns 1 less a
            reward from 0 to 1, and minus any other.
        name: Which agent of a store.
        runs: Passes through the log for each agent that learns.
        seed: The root of all randomness.
        out: A folder to save the result in.
        **columns: The columns for `arm`, `reward`, `propensity`, `time`, `eligible`, `user`,
            `converted_at` and `position`, where they lack the usual names; "none" leaves one of
            the last five out. The propensity may be "uniform" if arms were drawn evenly at
            random. `features` lists the columns known before each decision: by default, those
            whose names start with "context" or "user_feature".

    Returns:
        Each agent's estimated value, with its 95% interval unless the log cannot support one;
        and the `winner`, or the reasons why a verdict is `withheld`. For top lists that were
        filled from the top, values are for the first position.

    Raises:
        InputError: If the log lacks arms, rewards or propensities, or an agent does not fit it.

    Examples:
        >>> log = pd.DataFrame({"arm": ["a", "b"] * 200, "reward": [0, 1] * 200, "propensity": 0.5})
        >>> result = tl.replay(log, agents=["always:b"])
        >>> round(result.summary()["agents"]["always:b"]["value"], 2)
        1.0
    """
    model = as_model(model)
    require_range("runs", runs, 1, MOST_RUNS)
    forget_users_code()
    key = root_key(seed, "replay")
    lineup = {} if agents is None else by_label(agents)
    fixed = {label: given for label, given in lineup.items() if policies.is_policy(given)}
    outcome, described = outcome_of(outcome, family, values), prior is not None or past is not None
    learned = prior if prior is None or isinstance(prior, ItemPrior) else ItemPrior.load(prior)
    table = table_or_log(events, name)
    log = read_events(
        table,
        **column_arguments(columns, EVENT_COLUMNS),
        items=None if described else items,
        picks=policies.columns_of(fixed),
        outcome=outcome,
        values=values,
        direction=direction,
    )
    spec = rejection.problem_spec(log, outcome)
    if learned is not None or (past is not None and items is not None):
        spec = replace(spec, attributes=jax.device_put(_attributes(log, items, learned)))
    history: Any = {"prior": learned, "variants": variants, "past": past, "seed": seed}
    problem = traffic_problem(spec, model=model, family=family, values=log.values, **history)
    others = {label: given for label, given in lineup.items() if label not in fixed}
    if lineup and not others and any(part is not None for part in (model, family, prior)):
        raise InputError("Fixed policies take no model, family or prior; add an agent, or drop it.")
    built, recorded = _built(
        others if lineup else _usual(problem, len(log.rewards) * runs), problem, seed
    )
    require_used([agent for agent, _ in built.values()], problem, model, family)
    if out is not None:
        output_folder(out)

    valued, failures = {}, {}
    for label, policy in fixed.items():
        with blaming(label):
            chances = policies.probabilities_of(policies.aligned(policy, table), log, seed)
            valued[label] = value_policy(log, chances)
        recorded[label] = policy if isinstance(policy, str) else None
    for label, (agent, learns) in built.items():
        try:
            with precision(isinstance(agent, Agent) and agent.double_precision):
                served = rejection.as_served(agent, log, spec)
                if learns:
                    passes = _passes(label, *served, jax.random.split(key, runs))
                    uses_features = getattr(agent, "uses_features", True)
                    valued[label] = value_learner(log, passes, uses_features)
                else:
                    assert isinstance(agent, Agent)  # a plain class always counts as learning
                    valued[label] = _value_stateless(log, agent, *served[1:], key)
        except FloatingPointError as error:
            failures[label] = str(error)
    stated = {"variants": variants, "outcome": outcome, "family": family, "values": values}
    settings = stored(events=events, items=items, prior=prior, past=past, model=model)
    settings |= {**log.columns, **stated, "direction": direction}
    settings |= {"agents": recorded, "name": name, "runs": runs, "seed": seed}
    verdict = vars(judge(log, valued))
    return saved(
        Replayed(**verdict, horizon=spec.horizon, settings=settings, failures=failures), out
    )


def _usual(problem: BanditProblem, steps: int) -> dict[str, str]:
    """The live default, both with and without any learned prior, beside simple rivals."""
    unlearned = replace(problem, learned=None, trainer=None)
    plain, live = default_agent(unlearned), default_agent(unlearned, live=True)
    names: list[Any] = ["random", *["laplace-ts-stream"] * (plain != "dense-nuts-ts"), plain]
    if steps <= MOST_PLAIN_STEPS:
        names.append(live)
    elif live != plain:
        notice(f"The live default is slow on so long a log; to replay it, name {live} in --agents.")
    names += ["uniform-ts"] * (problem.spec.outcome == "binary")
    names += ["epsilon-greedy"] * (problem.spec.capacity <= REFIT_HORIZON)
    return {name: name for name in [*names, default_agent(problem)] if isinstance(name, str)}


def _built(
    lineup: Mapping[str, Any], problem: BanditProblem, seed: int
) -> tuple[dict[str, tuple[AnyAgent, bool]], dict[str, Any]]:
    """Each agent and whether it learns, and the settings that would make them again."""
    built, recorded, key = {}, {}, root_key(seed, "check")
    for label, given in lineup.items():
        agent, recorded[label] = named_agent(label, given, problem)
        with blaming(label):
            learns = not isinstance(agent, Agent) or rejection.check(agent, problem.spec, key)
        built[label] = agent, learns
    return built, recorded


def _value_stateless(
    log: Events, agent: Agent, stream: rejection.Stream, spec: Spec, key: jax.Array
) -> Valued:
    in_time = np.argsort(log.order)
    return value_policy(
        log, lambda rows: rejection.probabilities(agent, stream, spec, key, in_time[rows])
    )


def _passes(
    label: str, agent: AnyAgent, stream: rejection.Stream, spec: Spec, keys: jax.Array
) -> np.ndarray:
    make_room()
    matches: Any = rejection.matches if isinstance(agent, Agent) else rejection.plain_matches
    passes = []
    with blaming(label), progress_bar(label, len(keys)) as advance:
        for key in keys:
            passes.append(matches(agent, stream, spec, key))
            advance(1)
    return np.array(passes)


def _attributes(log: Events, items: Source | None, prior: ItemPrior | None) -> np.ndarray:
    """The arms described for a learned prior, or else as past arms are."""
    arm = str(log.columns["arm"])
    if prior is None:
        assert items is not None
        return item_features(items, arm, log.arms)[:, :-1]
    if items is None:
        if prior.features.kinds:
            raise InputError("This prior reads the arms' features; give their table as --items.")
        return PriorDescriber.of(prior)(pd.DataFrame(index=list(log.arms)))
    with open_table(items) as table:
        column, _ = item_rows(table, arm, log.arms)
    read = prior.read(items, Columns(arm=column))
    return prior.attributes(read.take(pd.Index(read["item"]).get_indexer(log.arms)))
