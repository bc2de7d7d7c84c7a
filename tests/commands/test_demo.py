import re

from thompsonlab.commands.compare import compare
from thompsonlab.commands.demo import front_page


def test_the_front_page_gives_a_results_finding_and_links_its_report():
    result = compare("logistic", agents=["random"], runs=8, horizon=150)
    page = front_page({"agents": result}).html()
    assert result.finding()[0] in page
    assert re.findall(r'href="(?!data:)([^"]+)', page) == ["agents/report.html"]
