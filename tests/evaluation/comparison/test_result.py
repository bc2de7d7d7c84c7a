import dataclasses
import json

import pytest

from thompsonlab.commands.compare import compare
from thompsonlab.evaluation.comparison import checkpoints, report
from thompsonlab.evaluation.comparison.study import Study


def fail(*_):
    raise RuntimeError("out of ideas\nand more")


@pytest.fixture(scope="module")
def played():
    return compare("logistic", agents=["random"], runs=8, horizon=150)


def test_a_failed_appendix_audit_or_figure_is_named_and_loses_no_run(played, monkeypatch, tmp_path):
    assert "omitted" not in played.summary()
    monkeypatch.setattr(Study, "appendix", fail)
    monkeypatch.setattr(checkpoints, "Probe", fail)
    monkeypatch.setattr(report, "sections", fail)
    result = dataclasses.replace(played, study=dataclasses.replace(played.study, audit=True))
    page = result.save(tmp_path).read_text()
    summary = json.loads((tmp_path / "summary.json").read_text())
    why = "RuntimeError: out of ideas"
    assert summary["agents"]["random"]["regret"] == played.figures("random")["regret"]
    assert summary["omitted"] == {"The study's own appendix": why}
    assert summary["not_audited"] == {"random": f"Its audit stopped with {why}"}
    for text in (page, repr(result)):
        for part in ("own appendix", "Drawing the figures"):
            assert f"{part} failed, and is left out: {why}" in text
        assert "random was not audited" in text
