"""The promise that programs keep working.

Each line of `surface.txt` is one thing that a program may rely on, and is dropped only with its
step in the upgrade notes. `python tests/test_surface.py` prints the lines.
"""

import inspect
import runpy
from pathlib import Path

import typer

import thompsonlab as tl
from thompsonlab import testing
from thompsonlab.cli.main import app
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.studies.names import STUDIES

API = runpy.run_path(Path(__file__).parents[1] / "docs" / "make_api.py")


def arguments(name, thing):
    yield name
    if thing in (tl.InputError, tl.StoreError, tl.PlainAgent):
        return
    for place, part in enumerate(inspect.signature(thing).parameters.values()):
        named = part.kind in (part.KEYWORD_ONLY, part.VAR_KEYWORD)
        yield f"{name} {part.name}" + ("" if named else f" at {place}")


def surface():
    for name in tl.__all__:
        yield from arguments(f"tl.{name}", getattr(tl, name))
    for name in testing.__all__:
        yield from arguments(f"testing.{name}", getattr(testing, name))
    live = tl.LiveAgent, tl.StoredAgent, tl.Policy
    for kind in (*live, tl.Agent, tl.Sampler, tl.Model, tl.SequenceModel, tl.Environment):
        for name in dir(kind) if kind in live else vars(kind):
            if inspect.isroutine(method := getattr(kind, name, None)) and name[0] != "_":
                yield from arguments(f"tl.{kind.__name__}.{name}", method)
    for kind, (_, names) in API["RECORDS"].items():
        assert set(names.split()) <= {*dir(kind), *inspect.signature(kind).parameters}
        yield from (f"record {kind.__name__} {name}" for name in names.split())
    for kind in API["KEYWORDS"]:
        yield from (
            f"keyword {kind.__name__} {name}" for name in inspect.signature(kind).parameters
        )
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        for part in command.params:
            yield from (f"command {name} {flag}" for flag in (*part.opts, *part.secondary_opts))
    for name, recipe in AGENTS.items():
        yield from (f"agent {name} {setting}".strip() for setting in ("", *recipe.defaults()))
    for name, build in STUDIES.items():
        options = inspect.signature(build).parameters
        yield from (f"study {name} {option}".strip() for option in ("", *options))
    yield from (f"sampler {name}" for name in SAMPLERS)


def test_the_public_names_arguments_and_flags_are_those_pinned():
    pinned, found = (
        set(Path(__file__).with_name("surface.txt").read_text().splitlines()),
        set(surface()),
    )
    assert not pinned - found, "These were promised, and are gone; give each its upgrade step"
    assert not found - pinned, "These are new; pin them if they are meant to stay"


if __name__ == "__main__":
    print(*surface(), sep="\n")
