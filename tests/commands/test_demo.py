import re

import pytest

from thompsonlab.commands.compare import compare
from thompsonlab.commands.demo import demo, front_page


@pytest.fixture(scope="module")
def result():
    return compare("logistic", agents=["random"], runs=8, horizon=150)


def test_the_front_page_gives_a_results_finding_and_links_its_report(result):
    page = front_page({"agents": result}).html()
    assert result.finding()[0] in page
    assert re.findall(r'href="(?!data:)([^"]+)', page) == ["agents/report.html"]


def test_a_report_is_shown_before_the_next_study_starts(result, tmp_path, monkeypatch, capsys):
    def interrupted(*_, **__):
        raise InterruptedError

    monkeypatch.setattr("thompsonlab.commands.demo.compare", lambda *_, **__: result)
    monkeypatch.setattr("thompsonlab.commands.demo.audit", interrupted)
    with pytest.raises(InterruptedError):
        demo(tmp_path)
    assert f"Report: {tmp_path / 'agents' / 'report.html'}" in capsys.readouterr().err
    assert "agents/report.html" in (tmp_path / "index.html").read_text(encoding="utf-8")
