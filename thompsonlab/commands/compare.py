"""Which agent loses least?"""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.commands.repeating import read_settings, saved
from thompsonlab.data.layout import with_names
from thompsonlab.data.table import is_path
from thompsonlab.errors import InputError, look_up
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scoring import score, score_suite
from thompsonlab.evaluation.comparison.study import OVER_TIME, Study
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.lineup import Lineup, blaming, read_lineup
from thompsonlab.registry.names import AGENTS
from thompsonlab.registry.recipe import with_defaults
from thompsonlab.reports.result import output_folder
from thompsonlab.studies.names import STUDIES

GENERIC_AGENTS = "dense-nuts-ts", "laplace-ts", "random"  # for a model that is not a regression
TABLES = "data", "items"  # the options that are a path or a DataFrame
IN_STUDY_FILES = (
    *("agents", "prior", "family", "tune", "tuning_runs"),
    *("runs", "horizon", "batch", "seed", "audit", *OVER_TIME),
)


def compare(
    study: str | Path | Study,
    *,
    agents: Lineup | None = None,
    runs: int | None = None,
    horizon: int | None = None,
    batch: int | None = None,
    model: Any = None,
    prior: Mapping[str, Any] | GaussianPrior | None = None,
    prior_sd: float | None = None,
    family: str | None = None,
    tune: bool | None = None,
    tuning_runs: int | None = None,
    audit: bool | None = None,
    delay: float | None = None,
    window: float | None = None,
    cycle: float | None = None,
    cycle_length: float | None = None,
    drift: float | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Comparison:
    """Play agents on the same tasks, and rank them by regret.

    An argument left out takes its value from the study file, and failing that from the study.

    Args:
        study: A built-in study's name, a TOML study file, a result's `settings.json`, or a `Study`.
        agents: Names from the catalogue, or a dict from labels to any of: a name; settings, as in
            `{"agent": "pg-ts", "scale": 0.5}`, where `"tune": {"scale": [0.5, 1]}` gives a grid;
            an `Agent`; the class of a `PlainAgent`.
        runs: Independent runs of each agent.
        horizon: Trials in a run.
        batch: Decisions between an agent's updates.
        model: What named agents believe, in place of the study's own: a `Model`, a NumPyro
            function or a PyMC model.
        prior: The agents' prior on the weights: a `GaussianPrior`, or a dict of its arguments.
            It is used as stated, so the agents see no standard units.
        prior_sd: Sets that prior's sd on each weight, and keeps its mean.
        family: The family of rewards of the agents' regression, by its name in the catalogue.
        tune: Choose each agent's open settings from its grid first, on separate seeds.
        tuning_runs: Runs for each point of a grid. By default, half of `runs`.
        audit: Also measure each agent's sampler against its exact posterior, at checkpoints.
        delay, window, cycle, cycle_length, drift: Late rewards and moving ones, as for `Study`.
        seed: The root of all randomness.
        out: A folder to save the result in. A stopped run goes on from what it finished there.
        workers: Play in this many worker processes.
        scheduler: Play on a Dask cluster: its scheduler's address, or a client.
        **options: The study's own, such as `data` (a path or DataFrame) and `reward`, its column.
            `names` names the columns of a text file that has no header.

    Returns:
        The agents, ranked by their regret, with their curves and the coverage of their intervals.

    Raises:
        InputError: If a name or setting is unknown, or an agent does not fit the study.

    Examples:
        >>> result = tl.compare("logistic", agents=["linear-ts", "random"], runs=8, horizon=150)
        >>> list(result.agents)
        ['linear-ts', 'random']
    """
    given = {name: value for name, value in locals().items() if name in IN_STUDY_FILES}
    chosen: dict[str, Any] = {"study": study, "options": {}}
    if not isinstance(study, Study) and Path(study).suffix.lower() in (".toml", ".json"):
        from thompsonlab.studies.study_file import read_study_file  # which loads pydantic

        read_settings(study, "compare")  # refuses another command's
        chosen = read_study_file(Path(study))
    chosen |= {key: value for key, value in given.items() if value is not None}
    layers = chosen["options"], options
    options = {name: value for each in layers for name, value in each.items() if value is not None}
    if "items" in chosen["options"] and "items" not in options:
        raise InputError(f"The run of {study} took its items from memory; give them again.")

    built = _build(chosen["study"], _with_names(**options))
    shape = {key: chosen[key] for key in built.shape() if key in chosen}
    built = dataclasses.replace(built, **with_defaults("setting", built.shape(), shape))
    if model is not None:
        built = dataclasses.replace(built, model=model, autoscale=None)
        if not isinstance(built.model, GLM) and not isinstance(study, Study):
            built = dataclasses.replace(built, agents=GENERIC_AGENTS)
    elif "model" in chosen.get("not_stored", ()):
        raise InputError(f"The run of {study} took its model from memory; give it again.")
    if isinstance(study, Study):
        built.warn_of_shared_weights()
    settings: dict[str, Any] = {"study": built.name}
    if model is not None:
        settings["not_stored"] = ["model"]
    settings["options"] = {name: _recorded(name, value) for name, value in options.items()}
    if "family" in chosen:
        built, settings["family"] = built.with_family(chosen["family"]), chosen["family"]
    if "prior" in chosen or prior_sd is not None:
        prior = _prior(built, chosen.get("prior"), prior_sd)
        built, settings["prior"] = built.with_prior(prior), prior.arguments()
    entries = read_lineup(chosen.get("agents", built.agents), AGENTS, chosen.get("tune", False))
    if out is not None:
        output_folder(out)
    tuning_runs = chosen.get("tuning_runs", -(-built.runs // 2))
    with Runner(workers, scheduler, out) as runner:
        scoring = score_suite if built.scenarios() else score
        return saved(scoring(built, entries, tuning_runs, settings, runner), out)


def _with_names(names: Any = None, **options: Any) -> dict[str, Any]:
    if names is not None:
        options["data"] = with_names(options.get("data"), names)
    return options


def _build(study: str | Path | Study, options: Mapping[str, Any]) -> Study:
    builder = (lambda: study) if isinstance(study, Study) else look_up("study", str(study), STUDIES)
    defaults = {name: part.default for name, part in inspect.signature(builder).parameters.items()}
    with blaming(study.name if isinstance(study, Study) else str(study)):
        options = with_defaults("option", defaults, options)
    return builder(**options)


def _prior(study: Study, given: Any, sd: float | None) -> GaussianPrior:
    """The prior that was given, or else the study's, with this sd if there is one."""
    if not isinstance(own := getattr(study.problem().model, "prior", None), GaussianPrior):
        raise InputError(f"The model of {study.name} has no Gaussian prior to set; leave it out.")
    if isinstance(given, Mapping):
        for name in given:
            look_up("setting of a prior", name, inspect.signature(GaussianPrior).parameters)
        given = GaussianPrior(**given)
    if not isinstance(prior := own if given is None else given, GaussianPrior):
        raise InputError(
            "Here prior is on a regression's weights; give a GaussianPrior or a dict of its "
            "arguments. A prior learned from a log is for allocate and live."
        )
    return prior if sd is None else GaussianPrior(prior.location, sd)


def _recorded(name: str, option: Any) -> Any:
    """An option as `settings.json` holds it. A DataFrame has to be given again."""
    if isinstance(option, pd.DataFrame) or (name in TABLES and not is_path(option)):
        return None
    return Path(option).expanduser().resolve() if name in TABLES else option
