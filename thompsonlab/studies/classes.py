"""The literature's benchmarks of contextual agents: tables of classes, and hard exploration."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from thompsonlab.data.labelled import read_labelled
from thompsonlab.data.table import Source, is_path
from thompsonlab.environments.classes import Classes, Mushrooms
from thompsonlab.environments.exploration import OscillatingRates, Wheel
from thompsonlab.errors import InputError, require_range
from thompsonlab.evaluation.comparison.study import Study
from thompsonlab.models.regression.glm import GLM
from thompsonlab.models.regression.unknown_noise import UnknownNoise
from thompsonlab.registry.catalogue.choosing import FOR_OTHERS
from thompsonlab.registry.lineup import blaming

ROUNDS, RUNS = 10_000, 8
AGENTS = "auto", "neural-linear-ts", "laplace-ts-stream", "random"
EXPLORERS = {
    **{name: name for name in ("auto", "gp-ts", "linear-ts-unknown-noise")},
    "gp-greedy": {"agent": "gp-ts", "scale": 0.0},
}
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".jsonl"}


@dataclass(frozen=True, kw_only=True)
class Tables(Study):
    """Several tables' studies. Each plays the horizon, or all of its rows if those are fewer."""

    tables: Mapping[str, Study]

    def scenarios(self) -> Mapping[str, Study]:
        common = {name: getattr(self, name) for name in (*self.shape(), "model", "autoscale")}
        del common["horizon"]
        return {
            name: dataclasses.replace(own, **common, horizon=min(self.horizon, _rows(own)))
            for name, own in self.tables.items()
        }


def classes(
    data: Source | None = None, reward: str = "class", features: Sequence[str] | None = None
) -> Study:
    """One arm for each class of a table. Needs --data: a file, or a folder of them."""
    if data is None:
        raise InputError("The classes study needs --data, a table or a folder of tables.")
    folder = Path(data).expanduser() if is_path(data) else None  # type: ignore[arg-type]
    files = sorted(folder.rglob("*")) if folder and folder.is_dir() else []
    files = [file for file in files if _is_table(file)]
    if not files:
        return _one_table("Your table", data, reward, features)
    stems, tables = [file.name.partition(".")[0] for file in files], {}
    for stem, file in zip(stems, files, strict=True):
        name = stem if stems.count(stem) == 1 else file.relative_to(data).as_posix()  # type: ignore[arg-type]
        with blaming(name):
            tables[name] = _one_table(file.name, file, reward, features)
    first = vars(next(iter(tables.values())))
    return dataclasses.replace(Tables(**first, tables=tables), horizon=ROUNDS)


def digits() -> Study:
    """Name the handwritten digit, and learn only whether you were right. No download."""
    from sklearn.datasets import load_digits

    credit = "The optical digits of Alpaydin and Kaynak (UCI), as scikit-learn ships them"
    study = _one_table(credit, load_digits(as_frame=True).frame, "target", None)
    return dataclasses.replace(study, name="digits")


def mushroom(data: Source | None = None, reward: str = "class", positive: Any = None) -> Study:
    """Eat it or leave it, where poison costs 35. Needs --data; --positive names the poisonous."""
    if data is None:
        raise InputError("The mushroom study needs --data, the UCI table of mushrooms.")
    rows = read_labelled(data, reward, positive=positive)
    about = (
        "The mushroom bandit of Riquelme, Tucker and Snoek (2018). Leaving one pays 0, and eating "
        "it 5, but half of the poisonous ones cost 35 instead. Each row is shown once."
    )
    environment = Mushrooms(rows.features, rows.rewards.astype(np.int32), 2)
    return _exploring("mushroom", about, environment, min(ROUNDS, len(rows.rewards)), ())


def biopsies() -> Study:
    """The mushroom bandit on a table that needs no download, for the demo."""
    from sklearn.datasets import load_breast_cancer

    study = mushroom(load_breast_cancer(as_frame=True).frame, "target", positive=0)
    about = (
        "The 569 Wisconsin biopsies of Wolberg, Street and Mangasarian (UCI), as scikit-learn "
        "ships them, with the payoffs of the mushroom bandit. Referring a case pays 0, and "
        "clearing it 5, but half of the malignant ones cost 35 instead. A greedy agent that is "
        "unlucky early may never clear another."
    )
    small = {"agent": "gp-ts", "size": 96}  # ample for so few rows, and several times quicker
    agents = {"gp-ts": small | FOR_OTHERS, "gp-greedy": small | {"scale": 0.0}}
    return dataclasses.replace(study, name="biopsies", about=about, agents=agents, runs=4 * RUNS)


def wheel(radius: float = 0.95) -> Study:
    """A safe arm, and four that pay well only for the few users at the wheel's rim."""
    require_range("radius", radius, 0, 1)
    about = f"{' '.join((Wheel.__doc__ or '').split())} The radius is {radius:g}.".replace("`", "")
    return _exploring("wheel", about, Wheel(radius), 2000, None)


def drift(arms: int = 3, period: int = 2000) -> Study:
    """Arms that take turns at being the best, which an agent that never forgets is slow to see."""
    require_range("arms", arms, 1, 1000)
    require_range("period", period, 2)
    return Study(
        name="drift",
        about=f"{OscillatingRates.__doc__} A whole swing takes {period:,} trials.",
        environment=OscillatingRates(arms, float(period)),
        model=GLM(per_arm=True),
        agents=("uniform-ts", "discounted-ts", "greedy", "random"),
        horizon=4000,
    )


def _exploring(name: str, about: str, environment: Any, horizon: int, checkpoints: Any) -> Study:
    return Study(
        name=name,
        about=about,
        environment=environment,
        model=GLM(UnknownNoise(), per_arm=True),
        agents=EXPLORERS,
        horizon=horizon,
        runs=2 * RUNS,
        unit="units of reward",
        checkpoints=checkpoints,
    )


def _one_table(title: str, data: Any, reward: str, features: Sequence[str] | None) -> Study:
    rows = read_labelled(data, reward, features=features, outcome="category")
    count, arms = len(rows.rewards), len(rows.classes)
    if arms < 2:
        raise InputError(f"Every row has the same {reward!r}; name the column of classes.")
    about = (
        f"{title}: {count:,} rows with {len(rows.names) - 1} features, shuffled in each run and "
        f"shown once. Each of the {arms} values of “{reward}” is an arm, and the right one pays 1. "
        "An agent sees only its own arm's reward."
    )
    return Study(
        name="classes",
        about=about,
        environment=Classes(rows.features, rows.rewards.astype(np.int32), arms),
        agents=AGENTS,
        horizon=min(count, ROUNDS),
        runs=RUNS,
        unit="right answers",
        checkpoints=(),
    )


def _is_table(file: Path) -> bool:
    return file.name[0] != "." and any(suffix.lower() in TABLE_SUFFIXES for suffix in file.suffixes)


def _rows(study: Any) -> int:
    return len(study.environment.labels)
