"""`mixed-ts` in simulations and replays."""

import copy

import numpy as np
import pytest

import thompsonlab as tl
from thompsonlab.agents.mixed import MixedPlayer
from thompsonlab.models.base import Arms, Feedback, Spec

ARMS = Arms(np.ones((2, 1)), np.ones(2, bool))


def player(outcome):
    spec = Spec(2, 1, 1000, 1000, outcome=outcome, context=1)
    return MixedPlayer(spec, np.random.default_rng(0))


def share_of_second(agent):
    return np.mean([agent.act(ARMS) for _ in range(400)])


def test_a_copy_learns_and_draws_by_itself():
    agent = player("binary")
    twin, other = copy.deepcopy(agent), copy.deepcopy(agent)
    twin.update(Feedback(np.arange(2), ARMS.features, np.array([10.0, 90]), np.full(2, 100.0)))
    assert share_of_second(twin) == 1
    assert 0.35 < share_of_second(agent) == share_of_second(other) < 0.65


@pytest.mark.parametrize(("sd", "least", "most"), [(0.1, 0.99, 1), (100, 0.35, 0.7)])
def test_a_rows_scatter_tells_the_noise(sd, least, most):
    agent, trials = player("real"), np.full(2, 100.0)
    totals = np.array([1000.0, 1100])
    agent.update(Feedback(np.arange(2), ARMS.features, totals, trials, scatter=trials * sd**2))
    assert least <= share_of_second(agent) <= most


def test_hearing_of_rewards_as_they_come_beats_waiting_out_a_window():
    class Windowed(MixedPlayer):
        takes_times = False

    result = tl.compare("checkout", agents={"timed": "mixed-ts", "late": Windowed}, runs=8)
    assert result.agents["timed"].regret.mean() < 0.75 * result.agents["late"].regret.mean()


@pytest.mark.parametrize(
    ("study", "options", "reason"),
    [
        ("categorical", {"agents": ["random", "mixed-ts"]}, "categories"),
        ("checkout", {"agents": ["mixed-ts"], "costs": [0, 0, 0, 0.01]}, "outside JAX"),
        ("checkout", {"agents": {"top-two": {"on": "mixed-ts"}}}, "outside JAX"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_reason(study, options, reason):
    with pytest.raises(tl.InputError, match=reason):
        tl.compare(study, runs=2, **options)
