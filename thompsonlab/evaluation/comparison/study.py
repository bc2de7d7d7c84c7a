"""A study is a problem and the agents to compare on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from thompsonlab.environments.base import Environment
from thompsonlab.environments.varying import Varying
from thompsonlab.errors import InputError, look_up, require_range, warn
from thompsonlab.evaluation.comparison.scored import Scored
from thompsonlab.evaluation.simulation.delays import Delay
from thompsonlab.evaluation.simulation.plan import Plan, Tasks
from thompsonlab.models.base import Model
from thompsonlab.models.programs.program import as_model
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.contextual import POOL
from thompsonlab.registry.lineup import Lineup
from thompsonlab.registry.models import FAMILIES, default_model
from thompsonlab.registry.problem import BanditProblem
from thompsonlab.reports.page import Section
from thompsonlab.runtime.keys import Generator, root_key
from thompsonlab.runtime.programs import light_program, quick_program

OVER_TIME = "delay", "window", "cycle", "cycle_length", "drift"
# What every study lets its user set to one value, and so to a list of them in a sweep.
STUDY_SETTINGS = "horizon", "batch", "seed", "generator", "prior", "prior_sd", "family", *OVER_TIME
TABLES = "data", "items"  # the options of studies that are a path or a DataFrame
ROUNDS_SEEN = 8  # to tell whether a round's arms ever differ in their features
TASKS_SEEN = 40  # for a sample of the features


@dataclass(frozen=True)
class Appendix:
    """What a study adds to its result: sentences of the finding, sections and summary keys."""

    finding: Sequence[str] = ()
    sections: Sequence[Section] = ()
    summary: Mapping[str, Any] = field(default_factory=dict)

    def __add__(self, other: "Appendix") -> "Appendix":
        return Appendix(
            [*self.finding, *other.finding],
            [*self.sections, *other.sections],
            {**self.summary, **other.summary},
        )


@dataclass(frozen=True, kw_only=True)
class Study:
    """A problem, and the defaults for comparing agents on it.

    Attributes:
        name: What reports call it.
        about: The problem, its data and their credit, in a few sentences.
        environment: Where tasks and rewards come from.
        agents: The agents compared unless others are named.
        model: What the catalogue's model-based agents believe, used as stated. By default, as in
            `live`: a regression for the kind of reward that takes its scales from the data, with
            weights for each arm if a round's arms all have the same features.
        autoscale: Agents on the model are `Standardised`. By default, only if none is stated.
        horizon: Trials in a run.
        runs: Independent runs of each agent.
        batch: Decisions between an agent's updates.
        seed: The root of all randomness.
        unit: What rewards are counted in, for axes and sentences.
        checkpoints: The trials after which coverage is measured. By default, a spread of five.
        headline_coverage: Which checkpoint the summary's coverage is from.
        draws: Posterior draws behind each credible interval.
        audit: Also measure each agent's sampler against its exact posterior, at checkpoints.
        headline: What the report opens with: "regret", or an audit's "sample quality".
        generator: Of the random numbers: "splitmix64", or "philox4x32", which compiles slowly.
        delay: The mean number of trials until a reward comes, which is exponential.
        window: How many trials an agent that has no model of the delay waits for a reward, before
            it counts none. By default, three mean delays.
        cycle: How far all arms' rewards fall together, as a share, in every `cycle_length` trials.
            By default a run has four cycles.
        drift: How far each arm's rewards fall and rise again by themselves, once in a run.
        costs: What a trial of each arm costs. Regret and reward are then net of it.

    Examples:
        >>> class Coins(tl.Environment):
        ...     def init(self, key):
        ...         return jax.random.uniform(key, (2,))
        ...
        ...     def spec(self, task, horizon):
        ...         return self.spec_of(horizon, arms=2, features=0)
        ...
        ...     def round(self, key, task):
        ...         return self.clicks(key, tl.Arms(jax.numpy.zeros((2, 0)), task >= 0), task)
        >>> study = tl.Study(name="coins", environment=Coins(), agents=["random", "uniform-ts"])
        >>> list(tl.compare(study, runs=16, horizon=200).agents)
        ['uniform-ts', 'random']
    """

    name: str
    about: str = ""
    environment: Environment
    agents: Lineup = ()
    model: Model | None = None
    autoscale: bool | None = None
    horizon: int = 1000
    runs: int = 100
    batch: int = 1
    seed: int = 0
    unit: str = "clicks"
    checkpoints: Sequence[int] | None = None
    headline_coverage: Literal["first", "last"] = "last"
    draws: int = 199
    audit: bool = False
    headline: Literal["regret", "sample quality"] = "regret"
    generator: Generator = "splitmix64"
    delay: float = 0.0
    window: float | None = None
    cycle: float = 0.0
    cycle_length: float | None = None
    drift: float = 0.0
    costs: Sequence[float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", as_model(self.model))

    def shape(self) -> dict[str, Any]:
        """The settings that every study lets its user change."""
        names = "runs", "horizon", "batch", "seed", "generator", "audit", "costs", *OVER_TIME
        return {name: getattr(self, name) for name in names}

    def plan(self, purpose: Literal["scoring", "tuning"] = "scoring") -> Plan:
        """The tasks and schedule. Tuning meets other tasks than scoring, and skips coverage."""
        spread = [0, *np.ceil(self.horizon * np.array([0.01, 0.05, 0.25, 1]))]
        wanted = spread if self.checkpoints is None else self.checkpoints
        step = max(self.batch, 1) * self.environment.trials
        steps = sorted({math.ceil(trials / step) for trials in wanted if trials <= self.horizon})
        keys = self._key(f"{purpose} tasks"), self._key(f"{purpose} agents")
        checkpoints = tuple(steps) if purpose == "scoring" else ()
        plan = Plan(self.environment, *keys, self.horizon, self.batch, checkpoints, self.draws)
        return self._over_time(plan).with_costs(self.costs)

    def problem(self) -> BanditProblem:
        """What the catalogue's agents are built from."""
        spec, stated = self.plan().spec, self.model is not None
        autoscale = not stated if self.autoscale is None else self.autoscale
        outcome = "real" if spec.outcome == "category" else spec.outcome  # whose values are unknown
        model = self.model or default_model(outcome, spec.fixed_arms and self._arms_alike())
        return BanditProblem(
            spec=spec,
            model=model,
            stated=stated,
            autoscale=autoscale,
            contexts=lambda: np.asarray(_features_seen(self.plan("tuning").tasks)),
            seed=self.seed,
        )

    def with_family(self, name: str) -> "Study":
        """The study whose agents' regression has the family of this name."""
        model = (problem := self.problem()).regression()
        family = look_up("family", name, FAMILIES).build(getattr(model.family, "values", ()))
        return replace(self, model=replace(model, family=family), autoscale=problem.autoscale)

    def with_prior(self, prior: GaussianPrior) -> "Study":
        """The study whose agents take this prior on the weights as it is stated."""
        model = eqx.tree_at(lambda model: model.prior, self.problem().model, prior)
        return replace(self, model=model, autoscale=False)

    def warn_of_shared_weights(self) -> None:
        """Warn of a stated regression that would score all arms alike."""
        shared = isinstance(self.model, GLM) and not self.model.per_arm
        if shared and (spec := self.plan().spec).arms > 1 and spec.features and self._arms_alike():
            warn(
                "Every arm of a round has the same features, so a model whose weights the arms "
                "share cannot tell them apart; give it per_arm=True."
            )

    def appendix(self, agents: Mapping[str, Scored]) -> Appendix:
        """What this kind of study has to add once the agents have played."""
        return Appendix()

    def scenarios(self) -> Mapping[str, "Study"]:
        """The problems that are played in its place, by name, if it is a suite of them."""
        return {}

    def _over_time(self, plan: Plan) -> Plan:
        """The plan with any cycle, drift and delay."""
        for name, needed in {"window": "delay", "cycle_length": "cycle"}.items():
            if getattr(self, name) is not None and not getattr(self, needed):
                raise InputError(f"{name} has no use without {needed}; give both, or neither.")
        trials = self.environment.trials
        if self.cycle or self.drift:
            length = self.horizon / 4 if self.cycle_length is None else self.cycle_length
            sizes = map(float, (self.cycle, self.drift, length, self.horizon))
            varying = Varying(self.environment, plan.spec.outcome, *sizes, trials=trials)  # type: ignore[misc]
            plan = replace(plan, environment=varying)
        if not self.delay:
            return plan
        window, step = 3 * self.delay if self.window is None else self.window, self.batch * trials
        require_range("delay", self.delay, 0)
        require_range("window", window, 0)
        if self.audit or plan.spec.outcome == "category":
            raise InputError("Neither an audit nor categories allow for a delay; leave it out.")
        delay = Delay(self.delay / step, math.ceil(window / step), plan.spec.outcome)
        return replace(plan, delay=delay)

    def _arms_alike(self) -> bool:
        return not np.asarray(_features_differ(self.plan().tasks))

    def _key(self, purpose: str) -> Array:
        return root_key(self.seed, purpose, self.generator)


@light_program
def _features_seen(tasks: Tasks) -> Array:
    """(POOL, features) Those of one arm in each of many rounds."""

    def one_task(run: Array) -> Array:
        numbers = jnp.arange(POOL // TASKS_SEEN)
        offered = jax.vmap(tasks.round, (None, None, 0))(run, tasks.task(run), numbers).arms
        return offered.features[numbers, (run * len(numbers) + numbers) % len(offered.available[0])]

    return jax.lax.collapse(jax.lax.map(one_task, jnp.arange(TASKS_SEEN)), 0, 2)


@quick_program
def _features_differ(tasks: Tasks) -> Array:
    rounds = jax.vmap(tasks.round, (None, None, 0))(0, tasks.task(0), jnp.arange(ROUNDS_SEEN))
    return (rounds.arms.features != rounds.arms.features[:, :1]).any()
