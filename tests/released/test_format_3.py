"""Live agents and policies of format 3 open, and believe what they did when they were written.

Never write a sample, or its entry in `served.json`, again: raise the format, and translate.
"""

import json

import pytest

import thompsonlab as tl
from tests.released.pinned import SAMPLES, assert_as_released

FOLDER = SAMPLES.with_name("format_3")
PINNED = json.loads((FOLDER / "served.json").read_text())


@pytest.mark.parametrize("name", PINNED)
def test_a_file_of_the_third_format_still_opens(name):
    kind = tl.LiveAgent if name.startswith("live-") else tl.Policy
    opened = kind.load(FOLDER / f"{name}.safetensors")
    assert_as_released(opened, PINNED[name]["context"], PINNED[name]["figures"])
