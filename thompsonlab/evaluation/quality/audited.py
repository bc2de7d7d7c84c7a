"""The samplers of an audit, whether named, objects, functions or finished draws."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.quality import chains, pymc_sampler
from thompsonlab.evaluation.quality.chains import Chains, Effort, Stopwatch
from thompsonlab.evaluation.quality.generative import ParameterReading, contexts_of
from thompsonlab.evaluation.quality.own_draws import read_draws
from thompsonlab.evaluation.quality.problem import Draws, Problem
from thompsonlab.evaluation.quality.reference import suits_smc
from thompsonlab.models.base import with_sized_models
from thompsonlab.models.programs.density import Density
from thompsonlab.models.programs.program import SizedProgram
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.training import Trained
from thompsonlab.registry.lineup import blaming, by_label
from thompsonlab.registry.names import SAMPLERS
from thompsonlab.registry.prior_training import PriorTraining
from thompsonlab.runtime.keys import root_key
from thompsonlab.samplers.base import Sampler
from thompsonlab.samplers.generative.ps_ar import PSAR
from thompsonlab.samplers.generative.regression_ps_ar import RegressionPSAR

# Names from the catalogue; or labels, each with a name, a Sampler, its class, or a function.
Samplers = Sequence[str] | Mapping[str, Any]
OWN = "Your own sampler."
GENERATIVE = PSAR, RegressionPSAR
# In an audit the data come at once, the prior is given and no effect is shared. A pass would say
# nothing of what sets these apart from `laplace` and `conjugate-beta`.
ONLY_BY_NAME = (
    "streaming-laplace",
    "reservoir-laplace",
    "autoscaled",
    "assumed-density",
    "shared-effect",
)
NEED_A_MATRIX = "laplace", "laplace-hmc", "dense-nuts", "langevin", "svgd", "smc", "mclmc", "advi"
FOR_REGRESSIONS = "pg-gibbs", "conjugate-linear", "conjugate-noise"  # which need one too
MOST_IF_NAMED = 2000  # parameters, for one of those


class AuditedSampler(NamedTuple):
    """One line on what it is, how to get its draws, and its `Sampler` if it is one.

    `prepare` does ahead of `run` the work that is not timed.
    """

    about: str
    run: Callable[[], Draws]
    sampler: Sampler | None = None
    prepare: Callable[[], object] = lambda: None


def read_samplers(
    samplers: Samplers | None, problem: Problem, seed: int, effort: Effort
) -> dict[str, AuditedSampler]:
    """Check each against the problem. By default, those of the catalogue that fit it."""
    chosen = problem.samplers or _usual(problem) if samplers is None else samplers
    lineup = {}
    for label, given in look_up_samplers(chosen).items():
        try:
            with blaming(label):
                lineup[label] = _audited(label, given, problem, seed, effort)
        except InputError:
            if samplers is not None:
                raise
    return lineup


def look_up_samplers(samplers: Samplers) -> dict[str, Any]:
    """The samplers by label, with each name of the catalogue replaced by its class."""
    labelled = by_label(samplers, "sampler")
    for label, given in labelled.items():
        if not isinstance(label, str) or label == "reference":
            raise InputError(f'A sampler cannot be labelled {label!r}; use text, not "reference".')
        if isinstance(given, str):
            labelled[label] = look_up("sampler", given, {**SAMPLERS, "pymc": "pymc"})
    return labelled


def _usual(problem: Problem) -> list[str]:
    """The default samplers. Those for hard posteriors skip a GLM, and SMC skips large ones."""
    left_out = {*ONLY_BY_NAME, "mclmc", "pathfinder", "advi"}
    if not isinstance(problem.model, SequenceModel):
        left_out.add("ps-ar")  # which would have to be trained first
    if isinstance(problem.model, GLM):
        left_out |= {"dense-nuts", "smc"}
    if isinstance(problem.model, Density):
        left_out |= set() if len(problem.model.peaks) > 1 and suits_smc(problem) else {"smc"}
    elif chains.numbers_read(problem) > chains.OVERHEAD:
        left_out.add("smc")
    return [name for name in SAMPLERS if name not in {*left_out, *too_costly(problem)}]


def too_costly(problem: Problem) -> list[str]:
    """The samplers that a large problem leaves out, as they keep or factorise a square matrix."""
    names = NEED_A_MATRIX + (FOR_REGRESSIONS if isinstance(problem.model, GLM) else ())
    return list(names) if problem.large else []


def finished(draws: Any, problem: Problem) -> AuditedSampler:
    """Draws made elsewhere. They are read at once, so that a mistake in them stops no long run."""
    read = read_draws(draws, problem)
    return AuditedSampler("Your own draws.", lambda: read)


def _audited(label: str, given: Any, problem: Problem, seed: int, effort: Effort) -> AuditedSampler:
    if isinstance(given, str):
        stated = pymc_sampler.pymc_model(problem)
        in_pymc = functools.partial(pymc_sampler.run_pymc, stated, problem, seed, effort)
        return AuditedSampler(pymc_sampler.ABOUT, in_pymc)
    if given is PSAR and not isinstance(problem.model, SequenceModel):
        return _trained_on_prior(label, problem, seed, effort)
    if isinstance(given, GENERATIVE) and not chains.judges_means(problem):
        return _generative(label, given, ParameterReading.of(problem), problem, seed, effort)
    if isinstance(given, type) and issubclass(given, Sampler):
        if problem.shape[1] > MOST_IF_NAMED and given in map(SAMPLERS.get, too_costly(problem)):
            raise InputError(
                f"Its memory grows with the square of the {problem.shape[1]:,} parameters, so it "
                f"takes at most {MOST_IF_NAMED:,}; use nuts."
            )
        given = chains.one_step(given, problem.model)
    if isinstance(given, Sampler):
        about = (type(given).__doc__ or OWN).strip().partition("\n")[0]
        chains.require_fit(given := with_sized_models(given, problem.spec), problem)
        # On a user's program no one target acceptance suits, so the audit finds one that does.
        careful = isinstance(problem.model, Density | SizedProgram) and chains.has_acceptance(given)
        sample = chains.sample_with_care if careful else chains.sample
        effort = effort._replace(patient=careful)
        key = root_key(seed, f"audit of {label}")
        compiled = functools.cache(lambda: Chains(given, problem, key, effort))
        return AuditedSampler(about, lambda: sample(compiled()), given, compiled)
    if not callable(given):
        return finished(given, problem)

    def run() -> Draws:
        rng = np.random.default_rng([seed, zlib.crc32(label.encode())])
        with Stopwatch() as clock:
            made = given(problem, rng)
        return dataclasses.replace(read_draws(made, problem), seconds=clock.seconds)

    return AuditedSampler(OWN, run)


def _trained_on_prior(label: str, problem: Problem, seed: int, effort: Effort) -> AuditedSampler:
    """PS-AR on draws of the problem's prior. It is checked now, and trained when its turn comes."""
    prior = PriorTraining.of(problem.model, problem.spec, contexts_of(problem), seed)
    reading = ParameterReading.of(problem)

    def run() -> Draws:
        training: dict[str, Trained] = {}
        sampler = prior.sampler(training=training)
        draws = _generative(label, sampler, reading, problem, seed, effort).run()
        return dataclasses.replace(draws, training_seconds=next(iter(training.values())).seconds)

    return AuditedSampler("PS-AR, trained on draws from the model's prior.", run)


def _generative(
    label: str,
    given: Sampler,
    reading: ParameterReading,
    problem: Problem,
    seed: int,
    effort: Effort,
) -> AuditedSampler:
    audited = _audited(label, reading.sampler(given, problem), problem, seed, effort)
    if reading.whole:
        return audited
    return audited._replace(run=lambda: dataclasses.replace(audited.run(), parameters=None))
