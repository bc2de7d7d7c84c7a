import numpy as np
import pytest

from thompsonlab.commands.compare import compare
from thompsonlab.runtime import programs

pytestmark = pytest.mark.skipif(not programs.MOST_MAPS.exists(), reason="only Linux limits maps")


def maps():
    return len(programs.MAPS.read_bytes().splitlines())


def regrets(arms):
    result = compare("logistic", agents=["greedy", "linear-ts"], runs=4, horizon=20, arms=arms)
    return [agent.regret for agent in result.agents.values()]


@pytest.mark.thorough
def test_a_comparison_frees_old_programs_only_when_maps_run_short(monkeypatch, tmp_path):
    limit = tmp_path / "limit"
    monkeypatch.setattr(programs, "MOST_MAPS", limit)
    limit.write_text("0")
    programs.make_room()  # so that nothing left by other tests is freed on the way
    limit.write_text("1000000")
    first, before = regrets(21), maps()
    regrets(22), regrets(23)
    crowded = maps()
    assert crowded > before

    limit.write_text(str(2 * before))
    np.testing.assert_array_equal(regrets(21), first)
    assert maps() < (before + crowded) / 2
