"""What release 3abdfc7 stored in `format_2/`, and what it computed after opening each sample.

Never write a sample, or its entry in `released.json`, again. If a test of this folder fails, files
in use no longer mean what they did: raise the format's number and translate the old one. These
tests use only the public interface, so that they hold however the package is arranged.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SAMPLES = Path(__file__).parents[1] / "format_2"
PINNED = json.loads((SAMPLES / "released.json").read_text())
DRAWS = 2000
# Each figure is pinned with its Monte Carlo error: its sd over 12 seeds, or that of independent
# draws if larger. Under another random stream, one figure in about 100,000 strays so many errors.
# Forgetting drops whole trials by lot, so there all arms take the largest sd over 60 seeds.
ERRORS = 6


def cases(names, usual, thorough=None):
    """The usual samples for `make test`, others for `make thorough`, and any left for `-m slow`."""
    thorough = names if thorough is None else thorough
    assert {*usual, *thorough} <= set(names)
    marks = dict.fromkeys(thorough, pytest.mark.thorough) | dict.fromkeys(usual, ())
    return [pytest.param(name, marks=marks.get(name, pytest.mark.slow)) for name in names]


def copied_store(name, folder):
    store = folder / "shop.db"
    store.write_bytes(gzip.decompress((SAMPLES / "stores" / f"{name}.sqlite.gz").read_bytes()))
    return store


def figures(agent, context, names):
    """By name, a value for each arm: columns of its beliefs, or else its share of traffic."""
    if "share" in names:
        shares = dict(agent.probabilities(context, draws=DRAWS))
        return {"share": [shares[arm] for arm in agent.arms]}
    return agent.beliefs(context, draws=DRAWS).loc[agent.arms, list(names)].to_dict("list")


def assert_as_released(agent, context, pinned):
    for name, found in figures(agent, context, pinned).items():
        values, errors = np.array(pinned[name])
        allowed = ERRORS * errors + 1e-4 * np.abs(values)  # and rounding, on another processor
        assert (np.abs(found - values) <= allowed).all(), (
            f"{name}: {found}, not {values} ± {allowed}"
        )


def learn_more(agent, case):
    """Reward the decisions that were waiting, and record a fixed further batch."""
    agent.reward(*case["waiting"])
    rows = case["further"]
    contexts = {"context": pd.DataFrame(rows["context"])} if "context" in rows else {}
    agent.record(**as_dated(rows, case) | contexts)


def as_dated(arguments, case):
    """JSON holds dates as text."""
    return arguments | {"time": pd.to_datetime(arguments["time"])} if case["dates"] else arguments


def played(agent, case):
    """The arms that it chooses, when an arm pays its rewards of the further batch in turn."""
    rows, chosen = pd.DataFrame({key: case["further"][key] for key in ("arm", "rewards")}), []
    for _ in range(40):
        decision = agent.choose(case["context"])
        pays = rows["rewards"][rows["arm"] == decision.arm].tolist()
        agent.reward(decision, pays[chosen.count(decision.arm) % len(pays)])
        chosen.append(decision.arm)
    return chosen
