"""Which studies, agents and samplers exist?"""

import inspect

import pandas as pd

from thompsonlab.evaluation.quality import pymc_sampler
from thompsonlab.models.outcomes import OUTCOMES
from thompsonlab.registry.groups import grouped
from thompsonlab.registry.models import FAMILIES
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.studies.names import STUDIES
from thompsonlab.studies.problems import PROBLEMS


def catalogue() -> pd.DataFrame:
    """A row for each name: its kind, what it is, and its options or settings.

    The recommended agents come first.

    Returns:
        A table with the columns kind, name, about, settings, and for an agent its group:
        recommended, method, baseline or deliberately wrong.

    Examples:
        >>> names = tl.catalogue()
        >>> names[names["name"] == "pg-ts"]["settings"].item()
        'scale, steps, source'
    """

    def first_line(thing: object) -> str:
        return (inspect.getdoc(thing) or "").partition("\n")[0]

    rows = [
        ("agent", name, AGENTS[name].about, ", ".join(AGENTS[name].defaults()), group)
        for group, names in grouped(AGENTS).items()
        for name in names
    ]
    for name, build in STUDIES.items():
        options = ", ".join(inspect.signature(build).parameters)
        rows.append(("study", name, first_line(build), options, ""))
    rows += [("sampler", name, first_line(kind), "", "") for name, kind in SAMPLERS.items()]
    rows.append(("sampler", "pymc", pymc_sampler.ABOUT, "", ""))
    for name, each in FAMILIES.items():
        rows.append(("family", name, f"For rewards that are {OUTCOMES[each.outcome][0]}.", "", ""))
    rows += [("problem to audit", name, first_line(p), "", "") for name, p in PROBLEMS.items()]
    return pd.DataFrame(rows, columns=["kind", "name", "about", "settings", "group"])
