"""The files of draws that CmdStan writes, one to a chain."""

import io
import math
import re
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.data.layout import SEPARATORS
from thompsonlab.errors import InputError

PREAMBLE = 20_000  # characters, which hold the run's settings and the start of the header

_COMMENT = re.compile(r'(?m)^"?#.*\n?')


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
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(PREAMBLE)
    return bool(_COMMENT.search(start) and re.search(r"(?i)\blp__", start))


def _draws(path: Path) -> pd.DataFrame:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    rows = _COMMENT.sub("", text).strip()
    separator = max(SEPARATORS, key=rows.partition("\n")[0].count)
    try:
        draws = pd.read_csv(
            io.StringIO(rows),
            sep=separator,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except ValueError as error:
        raise InputError(f"{path} cannot be read ({str(error).strip()}); copy it again.") from error
    draws = draws.dropna(how="all").rename(columns=str.strip)
    settings = dict(re.findall(r"#\s*(\w+)\s*=\s*(\w+)", text[:PREAMBLE]))
    if settings.get("save_warmup") not in ("1", "true"):
        return draws
    warmup = math.ceil(int(settings.get("num_warmup", 1000)) / int(settings.get("thin", 1)))
    return draws.iloc[warmup:]
