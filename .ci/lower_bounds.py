"""Print constraints that hold each direct dependency at its lower bound, for `make lowest`."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
requirements = project["dependencies"]
for extra in ("pymc", "cluster", "postgres", "text"):
    requirements += project["optional-dependencies"][extra]

for requirement in requirements:
    if not (bound := re.match(r"([\w.-]+)(?:\[\w+\])?>=([\w.]+)", requirement)):
        sys.exit(f"{requirement!r} in pyproject.toml must begin with name>=version.")
    print(f"{bound[1]}=={bound[2]}")
