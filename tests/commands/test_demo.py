import re

import pytest

from thompsonlab.commands.compare import compare
from thompsonlab.commands.demo import front_page
from thompsonlab.studies.classes import biopsies


def test_the_front_page_gives_a_results_finding_and_links_its_report():
    result = compare("logistic", agents=["random"], runs=8, horizon=150)
    page = front_page({"agents": result}).html()
    assert result.finding()[0] in page
    assert re.findall(r'href="(?!data:)([^"]+)', page) == ["agents/report.html"]


@pytest.mark.thorough
def test_exploring_clearly_pays_in_the_first_study():
    assert "gp-greedy clearly lost more" in " ".join(compare(biopsies()).finding())
