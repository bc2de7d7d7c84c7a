"""Translating settings, study files and priors of earlier formats. No other file knows old names.

Format 2 of the settings added `command` and a comparison's `generator`, and that of a prior its
wording. Format 3 of both gave each kind of column one name.
"""

from collections.abc import Mapping
from typing import Any

from thompsonlab.errors import InputError
from thompsonlab.runtime.keys import PHILOX

TABLE_NAMES = {"label": "reward", "columns": "features"}
CLICK_LOG_NAMES = {"clicks": "reward", "impressions": "trials", "item": "arm"}
NEW_NAMES = {
    "audit": TABLE_NAMES,
    "replay": {"context": "features"},
    **dict.fromkeys(("pretrain", "backtest", "allocate"), CLICK_LOG_NAMES),
}
CONVERSIONS = [
    "conversions",
    "orders",
    "converted",
    "conversion",
    "purchases",
    "clicks",
    "click",
    "clicked",
]
FIRST_ARGUMENTS = {"study": "compare", "problem": "audit", "today": "allocate", "events": "replay"}


def require_format(what: object, written: object, newest: int) -> None:
    """Refuse a file whose format this version does not know."""
    if written not in range(1, newest + 1):
        raise InputError(
            f"{what} has format {written}, and this version reads {newest}; upgrade thompsonlab."
        )


def migrate_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A `settings.json` or study file in today's names. One that states no format has format 1."""
    written = settings.get("format", 1)
    if written not in (1, 2):
        return dict(settings)
    command = settings.get("command") or _command_of(settings)
    settings = _rename(settings, NEW_NAMES.get(command, {})) | {"command": command}
    if isinstance(options := settings.get("options"), dict):
        if "data" in options and isinstance(options.get("features"), int):  # it was ignored
            options = {name: value for name, value in options.items() if name != "features"}
        settings["options"] = _rename(options, TABLE_NAMES)
    if isinstance(agents := settings.get("agents"), dict):
        settings["agents"] = agents = _migrate_agents(agents)
        if "versions" in settings:  # a result's
            settings["agents"] = agents = _with_log_bonus(agents)
    if command == "analyze" and str(settings.get("reward", "orders")).lower() not in CONVERSIONS:
        settings.setdefault("binary", False)  # only these names were read as conversions
    if "versions" in settings and isinstance(agents, dict):  # a result's, and not a study file
        for agent in agents.values():
            if isinstance(agent, dict) and agent.get("agent") == "ps-ar-contextual":
                agent.setdefault("anchored", False)  # the only form that it had
    if written == 1 and command == "compare" and "versions" in settings:  # a result's
        settings.setdefault("generator", PHILOX)
        for agent in agents.values() if isinstance(agents, dict) else ():
            if agent.get("agent") == "ps-ar-mixture" and agent.get("generated") is None:
                agent["generated"] = "horizon"  # its default in `compare` at that time
    return settings


def migrate_prior(saved: Mapping[str, Any]) -> dict[str, Any]:
    """The contents of a `prior.json` in today's layout."""
    saved = dict(saved)
    if saved["format"] == 1:
        saved |= {"prefix": "", "wording": None}
    if saved["format"] in (1, 2):
        saved["columns"] = _rename(saved["columns"], CLICK_LOG_NAMES)
        saved["settings"] = _with_log_bonus(_migrate_agents(saved["settings"]))
    return saved


def _command_of(settings: Mapping[str, Any]) -> str:
    """Early files do not name their command, but its first argument tells it."""
    usual = "backtest" if "agents" in settings else "pretrain"
    return next((name for key, name in FIRST_ARGUMENTS.items() if key in settings), usual)


def _migrate_agents(agents: Mapping[str, Any]) -> dict[str, Any]:
    """The `leaps` of `hmc-ts` overrode `leapfrog_steps`, unless it was null."""
    migrated = dict(agents)
    for label, agent in agents.items():
        if isinstance(agent, dict) and agent.get("agent", label) == "hmc-ts":
            migrated[label] = agent = dict(agent)
            if (steps := agent.pop("leaps", None)) is not None:
                agent["leapfrog_steps"] = steps
            if isinstance(agent.get("tune"), dict):
                agent["tune"] = _rename(agent["tune"], {"leaps": "leapfrog_steps"})
    return migrated


def _with_log_bonus(agents: Mapping[str, Any]) -> dict[str, Any]:
    """`horizon-aware` had only this bonus, for which its stored scale was chosen."""
    return {
        label: {"bonus": "log"} | agent
        if isinstance(agent, dict) and agent.get("agent", label) == "horizon-aware"
        else agent
        for label, agent in agents.items()
    }


def _rename(values: Mapping[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    """An old name beside its new one is left as it is, to be refused as unknown."""
    free = {old: new for old, new in new_names.items() if new not in values}
    return {free.get(name, name): value for name, value in values.items()}
