import re

import pytest

from thompsonlab.commands.compare import compare
from thompsonlab.commands.demo import demo, front_page


def test_the_front_page_gives_a_results_finding_and_links_its_report():
    result = compare("logistic", agents=["random"], runs=8, horizon=150)
    page = front_page({"agents": result}).html()
    assert result.finding()[0] in page
    assert re.findall(r'href="(?!data:)([^"]+)', page) == ["agents/report.html"]


@pytest.mark.slow
def test_the_demo_writes_the_three_reports_that_it_links(tmp_path):
    links = re.findall(r'href="(?!data:)([^"]+)', demo(tmp_path).read_text(encoding="utf-8"))
    assert [(tmp_path / link).is_file() for link in links] == [True] * 3
