import re
import runpy
from pathlib import Path

import thompsonlab as tl
from thompsonlab.registry.groups import RECOMMENDED
from thompsonlab.registry.names import AGENTS

DOCS = Path(__file__).parents[2] / "docs"


def test_the_catalogue_has_each_agent_once_and_leads_with_the_recommended():
    names = tl.catalogue()
    assert sorted(names[names["kind"] == "agent"]["name"]) == sorted(AGENTS)
    assert tuple(names["name"][: len(RECOMMENDED)]) == RECOMMENDED


def test_the_guide_recommends_the_same_agents_and_a_store_serves_them():
    guide = (DOCS / "guide" / "choosing.md").read_text(encoding="utf-8")
    table = guide.partition("## Which agent?")[2].partition("##")[0]
    assert tuple(re.findall(r"\| `([\w-]+)` \|", table)) == RECOMMENDED
    stored = runpy.run_path(DOCS / "make_agents.py")["stored"]
    assert {stored(name) for name in RECOMMENDED} == {"yes"}


def test_every_agent_has_a_measured_result():
    pages = "".join(page.read_text(encoding="utf-8") for page in (DOCS / "results").glob("*.md"))
    assert [name for name in AGENTS if f"`{name}`" not in pages] == []
