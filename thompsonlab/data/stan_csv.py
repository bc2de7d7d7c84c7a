"""The files of draws that CmdStan writes, one to a chain."""

import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.errors import InputError


def read_stan_csv(given: Any) -> pd.DataFrame | None:
    """The draws after warm-up, with a column `chain`, from a file, a list or a folder of them.

    None if that is not what is given.
    """
    paths = list(given) if isinstance(given, list | tuple) else [given]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        return None
    paths = [Path(path).expanduser() for path in paths]
    paths = sorted(paths[0].glob("*.csv")) if len(paths) == 1 and paths[0].is_dir() else paths
    if not paths or not all(map(_is_from_stan, paths)):
        return None
    return pd.concat([_draws(path).assign(chain=chain) for chain, path in enumerate(paths)])


def _is_from_stan(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(20_000).removeprefix(b"\xef\xbb\xbf")
    return start.startswith(b"#") and b"\nlp__," in start


def _draws(path: Path) -> pd.DataFrame:
    try:
        draws = pd.read_csv(path, comment="#", encoding_errors="replace")
    except ValueError as error:
        raise InputError(f"{path} cannot be read ({str(error).strip()}); copy it again.") from error
    with path.open(errors="replace") as file:
        settings = dict(re.findall(r"#\s*(\w+)\s*=\s*(\w+)", file.read(20_000)))
    if settings.get("save_warmup") not in ("1", "true"):
        return draws
    warmup = math.ceil(int(settings.get("num_warmup", 1000)) / int(settings.get("thin", 1)))
    return draws.iloc[warmup:]
