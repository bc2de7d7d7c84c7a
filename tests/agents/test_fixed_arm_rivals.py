import jax.numpy as jnp
import numpy as np

from tests.posteriors import feedback
from tests.sequences import FALSE_ALARM, KEY, fit_p_value, many, two_peaked_history
from thompsonlab.agents.dpt import DPT, train_dpt
from thompsonlab.agents.squarecb import SquareCB
from thompsonlab.agents.ucb import UCB
from thompsonlab.models.base import Arms, Spec
from thompsonlab.models.sequence.networks import FlexibleNN
from thompsonlab.samplers.conjugate.beta import ConjugateBeta

SPEC = Spec(4, 0, 100, 4, attributes=jnp.full((4, 2), 0.5))
ARMS = Arms(jnp.zeros((4, 0)), jnp.array([True, True, True, False]))
ROWS = feedback(np.zeros((3, 0)), [1, 7, 8], [8, 8, 8], arm=[0, 1, 3])


def test_ucb_follows_its_formula_and_tries_an_unplayed_arm_first():
    agent = UCB()
    state = agent.update(agent.init(KEY, SPEC), ROWS)
    bonus = 0.5 * np.sqrt(9 / 64 * (1 + 2 * np.log(4 * 3 / 0.1)))
    np.testing.assert_allclose(agent.bounds(state), np.array([1, 7, np.inf, 8]) / 8 + bonus, 1e-5)
    assert agent.act(KEY, state, ARMS)[0] == 2


def test_squarecb_plays_each_available_arm_as_often_as_its_formula_says():
    agent = SquareCB(ConjugateBeta(), gamma=2.0, power=0.5)
    state = agent.update(agent.init(KEY, SPEC), ROWS)
    first, third = 1 / (3 + 2 * 5 * np.array([0.8 - 0.2, 0.8 - 0.5]))
    chosen = many(lambda key: agent.act(key, state, ARMS)[0])
    assert fit_p_value(chosen, [first, 1 - first - third, third]) > FALSE_ALARM


def test_dpt_learns_to_prefer_the_arm_that_has_paid():
    past, _ = two_peaked_history(200)
    network = FlexibleNN(past, width=8, depth=1, anchored=False)
    agent = DPT(train_dpt(network, past, past, 4, 100, epochs=150, learning_rate=0.01).model)
    shares, _ = agent.probabilities(KEY, agent.update(agent.init(KEY, SPEC), ROWS), ARMS, 0)
    assert shares[1] > shares[2] > shares[0] > shares[3] == 0
    assert shares[1] > 0.6
