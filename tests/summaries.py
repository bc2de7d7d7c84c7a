"""The promise that `summary.json` keeps its keys. Add to `summary_keys.txt`; never drop a line."""

from pathlib import Path

PINNED = Path(__file__).with_name("summary_keys.txt")


def paths(part, labels, above):
    """Every key's path, with * for an agent's or a sampler's label and for a list's items."""
    if isinstance(part, list):
        part, labels = {"*": part[0]} if part else {}, {*labels, "*"}
    for key, value in part.items() if isinstance(part, dict) else ():
        path = f"{above}/{'*' if key in labels else key}"
        yield path
        yield from paths(value, labels, path)


def assert_keys_are_kept(command, summary):
    labels = {
        label for key in ("agents", "samplers", "arms", "methods") for label in summary.get(key, ())
    }
    found = set(paths(summary, labels, command))
    pinned = {line for line in PINNED.read_text().splitlines() if line.startswith(f"{command}/")}
    assert pinned
    assert not pinned - found, "These keys were promised, and are gone"
