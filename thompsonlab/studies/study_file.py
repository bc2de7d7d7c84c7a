"""A comparison's settings, as a TOML study file or a result's `settings.json` holds them."""

import json
import tomllib
from pathlib import Path
from typing import Any, Literal

import pydantic

from thompsonlab.data.migration import migrate_settings, require_format
from thompsonlab.errors import InputError
from thompsonlab.evaluation.comparison.study import STUDY_SETTINGS, TABLES
from thompsonlab.reports.result import SETTINGS_FORMAT
from thompsonlab.runtime.keys import Generator


class _Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True)


class _Prior(_Strict):
    mean: float | list[float] = 0.0
    sd: float | list[float] = 1.0
    covariance: list[list[float]] | None = None


class _StudyFile(_Strict):
    format: Literal[1, 2, 3] = 1
    command: Literal["compare"] = pydantic.Field(default="compare", exclude=True)
    study: str
    options: dict[str, Any] = {}
    agents: list[str] | dict[str, dict[str, Any]] | None = None
    prior: _Prior | None = None
    prior_sd: float | None = None
    family: str | None = None
    not_stored: list[str] | None = None
    runs: int | None = None
    horizon: int | None = None
    batch: int | None = None
    seed: int | None = None
    generator: Generator | None = None
    audit: bool | None = None
    delay: float | None = None
    window: float | None = None
    cycle: float | None = None
    cycle_length: float | None = None
    drift: float | None = None
    costs: list[float] | None = None
    sweep: dict[str, Any] | None = None
    baseline: str | None = None
    tune: bool | None = None
    tuning_runs: int | None = None
    versions: dict[str, str] = pydantic.Field(default={}, exclude=True)


OF_RESULTS = "format", "command", "versions", "not_stored"
PARSERS = {".toml": tomllib.loads, ".json": json.loads}


def read_study_file(path: Path) -> dict[str, Any]:
    """The settings that the file gives. A table's relative path starts at the file's folder."""
    try:
        parsed = PARSERS[path.suffix.lower()](path.read_text(encoding="utf-8-sig"))
        written = parsed.get("format") if isinstance(parsed, dict) else None
        if type(written) is int and written > 0:  # any other is a mistake, found below
            require_format(path, written, SETTINGS_FORMAT)
        parsed = _with_lists_swept(parsed)
        _StudyFile.model_validate(parsed)  # before the migration, which relies on its shape
        checked = _StudyFile.model_validate(migrate_settings(parsed))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        keys = ", ".join(key for key in _StudyFile.model_fields if key not in OF_RESULTS)
        where = ".".join(map(str, first["loc"][:2])).partition("[")[0].removesuffix(".list")
        raise InputError(f"{path}, {where}: {first['msg']}. The keys are {keys}.") from error
    except ValueError as error:
        kind = path.suffix[1:].upper()
        raise InputError(f"{path} is not valid {kind} in UTF-8: {error}.") from error
    settings = checked.model_dump(exclude_none=True, exclude={"format"})
    for name in TABLES:
        if isinstance(table := settings["options"].get(name), str):
            settings["options"][name] = path.parent / Path(table).expanduser()
        if isinstance(tables := settings.get("sweep", {}).get(name), list):
            settings["sweep"][name] = [path.parent / Path(str(t)).expanduser() for t in tables]
    return settings


def _with_lists_swept(parsed: Any) -> Any:
    """The file with `horizon = [100, 1000]` and the like moved to its table `sweep`."""
    if not isinstance(parsed, dict) or not isinstance(sweep := parsed.get("sweep", {}), dict):
        return parsed
    lists = {name: parsed[name] for name in STUDY_SETTINGS if isinstance(parsed.get(name), list)}
    rest = {name: value for name, value in parsed.items() if name not in lists}
    return rest | {"sweep": lists | sweep}
