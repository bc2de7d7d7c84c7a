"""Checking and playing a sweep: one comparison for each version of the study."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from thompsonlab.errors import InputError, look_up, require_range
from thompsonlab.evaluation.comparison.scoring import MOST_CURVES, check, score, score_suite
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.evaluation.comparison.sweep import Sweep, SweepRow, described
from thompsonlab.evaluation.simulation.runner import Runner
from thompsonlab.registry.lineup import MOST_CANDIDATES, Entry, blaming
from thompsonlab.runtime.progress import notice


class StudyVersion(NamedTuple):
    """A study, the settings that make it again, and the values of those that are swept."""

    study: Study
    settings: dict[str, Any]
    values: dict[str, Any]


class Variant(NamedTuple):
    """An agent's label, the values of its swept settings, and its entry in a line-up with those."""

    agent: str
    values: dict[str, Any]
    given: Any


def play_sweep(
    versions: Sequence[StudyVersion],
    agents: Mapping[str, Variant],
    entries: Mapping[str, Entry],
    tuning_runs: int,
    baseline: str | None,
    runner: Runner,
) -> Sweep:
    """Score every entry in every version. A mistake in any of them is refused before any run."""
    _check(versions, agents, entries, baseline)
    rows: list[SweepRow] = []
    failures = {}
    for place, (study, settings, values) in enumerate(versions, 1):
        if values:
            notice(f"Value {place} of {len(versions)}: {described(values)}.")
        scoring = score_suite if study.scenarios() else score
        try:
            whole = scoring(study, entries, tuning_runs, settings, runner)
        except InputError as error:  # no agent finished here, which spares the other values
            if place == len(versions) and not rows:
                raise
            failures[described(values)] = str(error)
            continue
        for scenario, each in (whole.scenarios or {"": whole}).items():
            for label, (agent, own, _) in agents.items():
                row = SweepRow(agent, label, values, own, scenario, each)
                if label in each.agents:
                    rows.append(row)
                elif label in each.failures:
                    failures[row.name] = each.failures[label]
    recorded = _recorded(versions, agents, entries) | {"tuning_runs": tuning_runs}
    return Sweep(rows, recorded | ({} if baseline is None else {"baseline": baseline}), failures)


def _check(
    versions: Sequence[StudyVersion],
    agents: Mapping[str, Variant],
    entries: Mapping[str, Entry],
    baseline: str | None,
) -> None:
    count = len(versions) * len(entries)
    require_range("The number of rows in the sweep", count, 1, MOST_CANDIDATES)
    require_range("runs", versions[0].study.runs, 1, MOST_CURVES // count)
    if baseline is not None:
        labels = [*(each.agent for each in agents.values()), *agents]
        look_up("baseline", str(baseline), dict.fromkeys(labels))
    for label, values, _ in agents.values():
        if both := [name for name in values if name in versions[0].values]:
            raise InputError(f"{both[0]} is swept for both the study and {label}; choose one.")
    for study, _, values in versions:
        with blaming(described(values)) if values else nullcontext():
            check(study, entries)


def _recorded(
    versions: Sequence[StudyVersion], agents: Mapping[str, Variant], entries: Mapping[str, Entry]
) -> dict[str, Any]:
    """The settings that repeat the sweep. A tuned agent keeps its grid, as its best may vary."""
    sweep, lineup = _grid_of([each.values for each in versions]), {}
    settings = _in_common([each.settings | each.study.shape() for each in versions], sweep)
    settings["options"] = _in_common([each.settings["options"] for each in versions], sweep)
    if "prior" not in sweep and "prior" in versions[0].settings:  # for its mean
        settings["prior"] = versions[0].settings["prior"]
    for label in dict.fromkeys(variant.agent for variant in agents.values()):
        own = {name: variant.values for name, variant in agents.items() if variant.agent == label}
        swept, entry = _grid_of([*own.values()]), entries[next(iter(own))]
        tuned = {k: v for k, v in _grid_of(entry.candidates).items() if len(v) > 1}
        lineup[label] = {"agent": entry.name, **_in_common(entry.candidates, swept)}
        lineup[label] |= {"tune": tuned} if tuned else {}
        sweep |= {f"{label}.{name}": values for name, values in swept.items()}
    return settings | {"agents": lineup, "sweep": sweep}


def _in_common(points: Sequence[Mapping[str, Any]], swept: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are not swept, and have the same value at every point."""
    return {k: v[0] for k, v in _grid_of(points).items() if len(v) == 1 and k not in swept}


def _grid_of(points: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each setting's distinct values, which need not be hashable."""
    return {key: [*{repr(p.get(key)): p.get(key) for p in points}.values()] for key in points[0]}
