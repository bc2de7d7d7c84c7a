"""Which agent loses least?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thompsonlab.commands.repeating import read_settings, saved
from thompsonlab.commands.study_versions import study_options, version_of
from thompsonlab.commands.sweeping import flat_grid, study_grid, variants
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.result import Comparison
from thompsonlab.evaluation.comparison.scoring import score, score_suite
from thompsonlab.evaluation.comparison.study import STUDY_SETTINGS, Study
from thompsonlab.evaluation.comparison.sweep import Sweep
from thompsonlab.evaluation.comparison.sweep_scoring import play_sweep
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.models.regression.gaussian_prior import GaussianPrior
from thompsonlab.registry.lineup import (
    Lineup,
    by_label,
    combinations,
    read_lineup,
    with_fixed_policies,
)
from thompsonlab.registry.names import AGENTS
from thompsonlab.reports.result import output_folder

IN_STUDY_FILES = (
    "agents",
    "runs",
    "tune",
    "tuning_runs",
    "audit",
    "costs",
    "baseline",
    *STUDY_SETTINGS,
)


def compare(
    study: str | Path | Study,
    *,
    agents: Lineup | None = None,
    runs: int | None = None,
    horizon: int | Sequence[int] | None = None,
    batch: int | Sequence[int] | None = None,
    model: Any = None,
    prior: Mapping[str, Any] | GaussianPrior | Sequence[Mapping[str, Any]] | None = None,
    prior_sd: float | Sequence[float] | None = None,
    family: str | Sequence[str] | None = None,
    tune: bool | None = None,
    tuning_runs: int | None = None,
    audit: bool | None = None,
    delay: float | Sequence[float] | None = None,
    window: float | Sequence[float] | None = None,
    cycle: float | Sequence[float] | None = None,
    cycle_length: float | Sequence[float] | None = None,
    drift: float | Sequence[float] | None = None,
    costs: Sequence[float] | None = None,
    sweep: Mapping[str, Any] | None = None,
    baseline: str | None = None,
    seed: int | Sequence[int] | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Comparison | Sweep:
    """Play agents on the same tasks, and rank them by regret.

    An argument left out takes its value from the study file, and failing that from the study.
    A list for any setting of the study or of an agent that takes one value makes it a sweep.

    Args:
        study: A built-in study's name, a TOML study file, a result's `settings.json`, or a `Study`.
        agents: Names from the catalogue, or a dict from labels to any of: a name; settings, as in
            `{"agent": "pg-ts", "scale": 0.5}`, where `"tune": {"scale": [0.5, 1]}` gives a grid;
            an `Agent`; the class of a `PlainAgent`. "always:2" plays that arm, counting from 0.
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
        costs: What a trial of each arm costs. Regret and reward are net of it, and agents choose
            on their draws less it.
        sweep: More settings and their values: the study's, every agent's that has one of that
            name, or one agent's as "LABEL.SETTING". It can also vary those that are lists.
        baseline: The agent that a sweep's differences are from, in place of the best.
        seed: The root of all randomness.
        out: A folder to save the result in. A stopped run goes on from what it finished there.
        workers: Play in this many worker processes.
        scheduler: Play on a Dask cluster: its scheduler's address, or a client.
        **options: The study's own, such as `data` (a path or DataFrame) and `reward`, its column.
            `names` names the columns of a text file that has no header.

    Returns:
        The agents, ranked by their regret, with their curves and the coverage of their intervals.
        For a sweep, a row for each agent and value.

    Raises:
        InputError: If a name or setting is unknown, or an agent does not fit the study.

    Examples:
        >>> result = tl.compare("logistic", agents=["linear-ts", "random"], runs=8, horizon=150)
        >>> list(result.agents)
        ['linear-ts', 'random']
    """
    given = {name: value for name, value in locals().items() if name in IN_STUDY_FILES}
    chosen = _chosen(study, given, options, sweep)
    if model is None and "model" in chosen.get("not_stored", ()):
        raise InputError(f"The run of {study} took its model from memory; give it again.")
    parameters = study_options(chosen["study"])
    grid, of_agents = study_grid(chosen, parameters)
    versions = [version_of(chosen, values, model) for values in combinations(grid, "sweep")]
    built, settings, _ = versions[0]

    lineup = by_label(chosen.get("agents", built.agents))
    catalogue = with_fixed_policies(AGENTS, lineup)
    varied = variants(lineup, of_agents, catalogue, parameters)
    lineup = {label: variant.given for label, variant in varied.items()}
    entries = read_lineup(lineup, catalogue, chosen.get("tune", False))
    swept = bool(grid) or any(variant.values for variant in varied.values())
    if baseline is not None and not swept:
        raise InputError("baseline has no use without a sweep; give a setting a list, or drop it.")
    if out is not None:
        output_folder(out)
    tuning_runs = chosen.get("tuning_runs", -(-built.runs // 2))
    with Runner(workers, scheduler, out) as runner:
        if swept:
            baseline = chosen.get("baseline")
            return saved(play_sweep(versions, varied, entries, tuning_runs, baseline, runner), out)
        scoring = score_suite if built.scenarios() else score
        return saved(scoring(built, entries, tuning_runs, settings, runner), out)


def _chosen(
    study: str | Path | Study, given: dict[str, Any], options: dict[str, Any], sweep: Any
) -> dict[str, Any]:
    """The settings of the study file, if there is one, with the arguments in their place."""
    chosen: dict[str, Any] = {"study": study, "options": {}}
    if not isinstance(study, Study) and Path(study).suffix.lower() in (".toml", ".json"):
        from thompsonlab.studies.study_file import read_study_file  # which loads pydantic

        read_settings(study, "compare")  # refuses another command's
        chosen = read_study_file(Path(study))
    given, options, of_file = (
        {name: value for name, value in each.items() if value is not None}
        for each in (given, options, chosen["options"])
    )
    sweep = flat_grid({} if sweep is None else sweep)
    if twice := [name for name in sweep if name in given or name in options]:
        raise InputError(f"{twice[0]} is given both by itself and in sweep; give it once.")
    if "items" in chosen["options"] and "items" not in of_file | options:
        raise InputError(f"The run of {study} took its items from memory; give them again.")
    kept = flat_grid(chosen.get("sweep", {}))
    for key in list(kept):
        label, _, name = key.rpartition(".")
        if label and "agents" in given:
            own = by_label(given["agents"]).get(label)
            replaced = own is None or (isinstance(own, Mapping) and name in own)
        else:
            replaced = key in given | options
        if replaced or name in sweep:
            del kept[key]
    return chosen | given | {"options": of_file | options, "sweep": kept | sweep}
