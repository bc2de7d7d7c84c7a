"""From the arguments of `compare` to the study that is played, and its record."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.data.layout import with_names
from thompsonlab.data.table import is_path
from thompsonlab.errors import InputError, look_up, require_positive
from thompsonlab.evaluation.comparison.study import TABLES, Study
from thompsonlab.evaluation.comparison.sweep_scoring import StudyVersion
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.models.regression.glm import GLM
from thompsonlab.registry.lineup import blaming
from thompsonlab.registry.recipe import with_defaults
from thompsonlab.studies.names import STUDIES

GENERIC_AGENTS = "dense-nuts-ts", "laplace-ts", "random"  # for a model that is not a regression


def study_options(study: str | Path | Study) -> Mapping[str, inspect.Parameter]:
    """The options of the study of this name. A `Study` has none."""
    return inspect.signature(_builder(study)).parameters


def version_of(chosen: Mapping[str, Any], values: dict[str, Any], model: Any) -> StudyVersion:
    """The study with the chosen settings, and with these values of any that are swept."""
    study = chosen["study"]
    own = {name: value for name, value in values.items() if name in study_options(study)}
    options = chosen["options"] | own
    chosen = {**chosen, **{name: value for name, value in values.items() if name not in own}}
    built = _build(study, _with_names(**options))
    shape = {key: chosen[key] for key in built.shape() if key in chosen}
    built = dataclasses.replace(built, **with_defaults("setting", built.shape(), shape))
    settings: dict[str, Any] = {"study": built.name}
    if model is not None:
        built = dataclasses.replace(built, model=model, autoscale=None)
        if not isinstance(built.model, GLM) and not isinstance(study, Study):
            built = dataclasses.replace(built, agents=GENERIC_AGENTS)
        settings["not_stored"] = ["model"]
    if isinstance(study, Study):
        built.warn_of_shared_weights()
    settings["options"] = {name: _recorded(name, value) for name, value in options.items()}
    if (family := chosen.get("family")) is not None:
        built, settings["family"] = built.with_family(str(family)), family
    if chosen.get("prior") is not None or chosen.get("prior_sd") is not None:
        prior = _prior(built, chosen.get("prior"), chosen.get("prior_sd"))
        built, settings["prior"] = built.with_prior(prior), prior.arguments()
    return StudyVersion(built, settings, values)


def _with_names(names: Any = None, **options: Any) -> dict[str, Any]:
    if names is not None:
        options["data"] = with_names(options.get("data"), names)
    return options


def _builder(study: str | Path | Study) -> Callable[..., Study]:
    return (lambda: study) if isinstance(study, Study) else look_up("study", str(study), STUDIES)


def _build(study: str | Path | Study, options: Mapping[str, Any]) -> Study:
    defaults = {name: part.default for name, part in study_options(study).items()}
    with blaming(study.name if isinstance(study, Study) else str(study)):
        options = with_defaults("option", defaults, options)
    return _builder(study)(**options)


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
    if sd is None:
        return prior
    require_positive("prior_sd", sd)
    return GaussianPrior(prior.location, sd)


def _recorded(name: str, option: Any) -> Any:
    """An option as `settings.json` holds it. A DataFrame has to be given again."""
    if isinstance(option, pd.DataFrame) or (name in TABLES and not is_path(option)):
        return None
    return Path(option).expanduser().resolve() if name in TABLES else option
