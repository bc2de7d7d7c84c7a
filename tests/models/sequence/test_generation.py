"""Every faster path against the literal loop, and the literal loop against exact arithmetic."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from tests.sequences import FALSE_ALARM, KEY, fit_p_value, many, shaken, two_peaked_history
from thompsonlab.models.rates.counts import Counts
from thompsonlab.models.sequence.base import Prefix, SequenceModel, generate_literally
from thompsonlab.models.sequence.networks import BetaMixtureNN, FlexibleNN
from thompsonlab.models.sequence.past_arms import PastArms

PAST, _ = two_peaked_history(50)
ATTRIBUTES = jnp.array([0.3, 0.8])
NETWORKS = {
    "mixture": lambda: BetaMixtureNN(PAST, width=8),
    "flexible": lambda: FlexibleNN(PAST, width=8),
    "flexible in logits": lambda: FlexibleNN(PAST, width=8, pseudo_counts=False),
    "paper's flexible": lambda: shaken(FlexibleNN(PAST, width=8, depth=1, anchored=False), 0.6, 1),
}


@pytest.fixture(params=NETWORKS, scope="module")
def model(request):
    return shaken(NETWORKS[request.param]())


def exact_distribution(model, prefix, count):
    """Of the clicks among further outcomes, by pushing probability through the lattice."""
    clicks, steps = np.meshgrid(np.arange(count + 1.0), np.arange(count + 0.0))
    counts = Counts(prefix.counts.rewards + np.minimum(clicks, steps), prefix.counts.trials + steps)
    lattice = jax.jit(jax.vmap(jax.vmap(lambda at: model.next_mean(prefix._replace(counts=at)))))
    mass = np.eye(count + 1)[0]
    for row in np.asarray(lattice(counts), float):
        mass = mass * (1 - row) + np.roll(mass * row, 1)
    return mass


def test_fast_and_literal_generation_both_follow_the_exact_distribution(model):
    prefix = Prefix(model.encode(ATTRIBUTES), Counts(jnp.array(1.0), jnp.array(3.0)))
    fast = many(lambda key, model: model.generate(key, prefix, 70), model)
    literal = many(lambda key, model: generate_literally(model, key, prefix, 70), model)
    exact = exact_distribution(model, prefix, 70)
    assert fit_p_value(fast, exact) > FALSE_ALARM
    assert fit_p_value(literal, exact) > FALSE_ALARM
    assert stats.ks_2samp(fast, literal).pvalue > FALSE_ALARM
    without_feeding_back = stats.binom.pmf(np.arange(71), 70, model.next_mean(prefix))
    assert fit_p_value(fast, without_feeding_back) < FALSE_ALARM


@pytest.mark.parametrize("pseudo_counts", [True, False])
def test_a_networks_errors_fade_with_the_outcomes_only_if_they_are_in_pseudo_counts(pseudo_counts):
    model = shaken(FlexibleNN(PAST, width=8, pseudo_counts=pseudo_counts))
    prefix = Prefix(model.encode(ATTRIBUTES), Counts(jnp.array(30_000.0), jnp.array(100_000.0)))
    assert (abs(model.next_mean(prefix) - 0.3) < 1e-3) == pseudo_counts


def test_an_arm_generates_the_same_alone_as_beside_others_of_other_lengths():
    models = [shaken(FlexibleNN(PAST, width=8), seed=seed) for seed in (0, 1)]
    keys, counts = jax.random.split(KEY, 3), jnp.array([0, 7, 120])

    @eqx.filter_jit
    def generate(model, key, count):
        return model.generate(key, model.start(ATTRIBUTES, 0), count)

    alone = [[generate(model, *arm) for arm in zip(keys, counts, strict=True)] for model in models]
    over_arms = jax.vmap(generate, (None, 0, 0))
    assert alone[0][0] == 0
    np.testing.assert_array_equal(over_arms(models[0], keys, counts), alone[0])
    stacked = jax.tree.map(lambda *parts: jnp.stack(parts), *models)
    np.testing.assert_array_equal(
        jax.vmap(over_arms, (0, None, None))(stacked, keys, counts), alone
    )


@pytest.mark.parametrize(("tallies", "length"), [([28, 12], 500), ([280, 120], 40)])
def test_the_loss_from_a_few_positions_has_the_literal_mean(tallies, length):
    given = shaken(FlexibleNN(PAST, width=8)), PastArms(ATTRIBUTES, jnp.array(tallies, float))
    sampled = many(lambda key, model, arm: model.loss(key, arm, length), *given)
    literal = many(lambda key, model, arm: SequenceModel.loss(model, key, arm, 40), *given)
    assert stats.ttest_ind(sampled, literal, equal_var=False).pvalue > FALSE_ALARM
    assert stats.ttest_ind(1.02 * sampled, literal, equal_var=False).pvalue < FALSE_ALARM


def test_the_mixture_loss_from_counts_is_the_loss_of_the_sequence():
    model, outcomes = shaken(BetaMixtureNN(PAST)), jnp.array([1, 0, 0, 1, 0, 0, 0])
    literal = -model.predictions(ATTRIBUTES, outcomes)[jnp.arange(7), outcomes].sum()
    arm = PastArms(ATTRIBUTES, jnp.array([5.0, 2]))
    assert model.loss(KEY, arm, 7) == pytest.approx(float(literal), rel=1e-4)
