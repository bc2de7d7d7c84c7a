"""Opening an agent in a store, or making it there first."""

import dataclasses
import multiprocessing
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from thompsonlab.commands.live_identity import differ, identities
from thompsonlab.data.features import as_pandas
from thompsonlab.errors import InputError, warn
from thompsonlab.serving.inputs.contexts import declared
from thompsonlab.serving.inputs.tables import arm_table
from thompsonlab.serving.store.agent import StoredAgent
from thompsonlab.serving.store.database import Database
from thompsonlab.serving.store.rows import from_text, to_text
from thompsonlab.serving.store.schema import AGENTS

OF_A_PROCESS = "explore", "seed"  # which may differ from one opening to the next


def in_store(
    store: str | Path, name: str, arms: Any, given: Mapping[str, Any], build: Callable[[], Any]
) -> StoredAgent:
    """`build` makes the agent from `arms` and the other arguments, if the store lacks it."""
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= 100):
        raise InputError("name must be a text of 1 to 100 printable characters.")
    if unused := {"keep_waiting", "keep_log"} & given.keys():
        raise InputError(f"A store keeps all decisions until you prune; leave out {unused.pop()}.")
    settings = {k: _described(k, v) for k, v in given.items() if k not in OF_A_PROCESS}
    settings = {key: value for key, value in from_text(to_text(settings)).items() if value}
    database, moved = Database(store), hasattr(arms, "_parts")
    if moved and settings:
        raise InputError(
            f"An agent that is moved keeps its own {next(iter(settings))}; leave it out."
        )
    table = None if moved else arm_table(arms)
    wanted = {"settings": settings, "arms": [] if table is None else table.index, "moved": moved}
    wanted["identities"], made = identities(given), False

    def make() -> bool:
        parts = (arms if moved else build())._parts
        from thompsonlab.serving.store.creating import create

        return create(database, name, parts, wanted)

    if name not in database.agents():
        made = _apart_from_uwsgi(make)
    agent = StoredAgent(store, name, explore=given.get("explore"))
    if not made and table is None:
        raise InputError(
            f"{database.name} has an agent {name!r} already; move this under another name."
        )
    with database, agent._database:  # which closes both, since a server may fork this process next
        if not made:
            _reconcile(agent, database, name, table, wanted)
    return agent


def _apart_from_uwsgi(make: Callable[[], bool]) -> bool:
    """uWSGI ends Python after C++ libraries have been torn down, and JAX and DuckDB then crash.

    So there, a child process loads them, unless JAX is here already and would not survive the fork.
    """
    if "uwsgi" not in sys.modules or "jax" in sys.modules:
        return make()
    taken = 3  # the exit code if another process has made the agent first
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(taken * (not make()))
    )
    child.start()
    child.join()
    if child.exitcode in (0, taken):
        return not child.exitcode
    return make()  # which raises the child's error here


def _reconcile(
    agent: StoredAgent, database: Database, name: str, table: pd.DataFrame, wanted: Any
) -> None:
    """Refuse other settings than the stored agent's, and add arms that were never declared."""
    row = database.agent(name)
    stored, settings = from_text(row.declared), wanted["settings"]
    for key in () if stored["moved"] else sorted(settings.keys() | stored["settings"].keys()):
        old, given = stored["settings"].get(key), settings.get(key)
        if _unspaced(old) != _unspaced(given) if key == "context" else old != given:
            raise InputError(
                f"The agent {name!r} in {database.name} was made with {key}={old!r}; give the "
                "same, or another name for a new agent."
            )
    known = stored.get("identities", {})  # schema 1 had none, so it takes those of its next start
    for key, identity in () if stored["moved"] else wanted["identities"].items():
        if differ(known.get(key, identity), identity):
            raise InputError(
                f"The agent {name!r} in {database.name} was made with another {key}; give the "
                "same, or another name for a new agent."
            )
    present = agent._worker.policy.schema.slots
    if dropped := [arm for arm in stored["arms"] if arm in present and arm not in table.index]:
        warn(f"The stored agent still offers {dropped[0]!r}; to drop an arm, call retire.")
    new = [arm for arm in table.index if arm not in stored["arms"]]
    if missing := [arm for arm in new if arm not in present]:
        agent._add(table.loc[missing], only_new=True)
    if new or wanted["identities"].keys() - known.keys():
        changed = to_text(
            stored | {"arms": stored["arms"] + new, "identities": wanted["identities"] | known}
        )
        database.rows(AGENTS.update().where(AGENTS.c.id == row.id).values(declared=changed))


def _unspaced(names: list[str] | None) -> list[str]:
    """A context's names. An older store may list one category twice, with and without spaces."""
    return list(dict.fromkeys("".join(name.split()) for name in names or ()))


def _described(key: str, value: Any) -> Any:
    """An argument in a form that is the same at every start of the same program."""
    if key == "context":
        sample = isinstance(as_pandas(value), pd.DataFrame)
        return list(map(str, value.columns)) if sample else list(declared(value).names) or None
    if key in ("prior", "past", "describe") or isinstance(value, os.PathLike):
        return None if value is None else "given"
    if dataclasses.is_dataclass(value) or callable(value):
        return type(value).__name__
    return value
