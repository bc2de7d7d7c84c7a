import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from tests.sequences import KEY, many, shaken, two_peaked_history
from thompsonlab.errors import InputError
from thompsonlab.models.sequence.base import SequenceModel
from thompsonlab.models.sequence.networks import BetaBernoulliNN, BetaMixtureNN, FlexibleNN
from thompsonlab.models.sequence.past_arms import PastArms
from thompsonlab.models.sequence.saving import KINDS, load_model, save_model
from thompsonlab.models.sequence.training import sequence_loss, train

PAST, _ = two_peaked_history(40)


def test_training_recovers_the_true_beta_prior():
    rng = np.random.default_rng(0)
    z = rng.uniform(size=25_000)
    clicks = rng.binomial(500, rng.beta(1 + 5 * z, 1 + 5 * (1 - z)))
    past = PastArms.from_counts(clicks, np.full(len(z), 500), z)
    model = train(BetaBernoulliNN(past), past, epochs=40).model
    grid = np.linspace(0.05, 0.95, 19)[:, None]
    learned = jax.vmap(model.encode)(grid)
    errors = np.abs([learned.alpha / (1 + 5 * grid) - 1, learned.beta / (6 - 5 * grid) - 1])
    print(f"α and β: mean error {errors.mean():.1%}, largest {errors.max():.1%}")
    assert errors.max() < 0.12  # a tenth of the arms gives a shape to about 3%


@pytest.mark.parametrize(
    "network", [BetaMixtureNN, pytest.param(FlexibleNN, marks=pytest.mark.slow)]
)
@pytest.mark.thorough
def test_a_prior_trained_on_25_arms_stays_wide(network):
    new, rates = two_peaked_history(200, seed=99)

    def draw(key, model):
        keys = jax.random.split(key, new.arms)
        return jax.vmap(lambda k, z: model.generate(k, model.start(z, 0), 200))(
            keys, new.attributes
        )

    covered = []
    for seed in range(8):
        past, _ = two_peaked_history(25, seed=seed)
        draws = many(draw, train(network(past, width=16), past).model, count=99) / 200
        low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
        covered.append(np.mean((low <= rates) & (rates <= high)))
    print(f"90% intervals cover {np.round(covered, 2)}")
    assert np.mean(covered) > 0.85
    assert min(covered) > 0.7


class Sticky(SequenceModel):
    """A user's model, with a memory of the last outcome."""

    weights: jax.Array

    def blank(self, encoding, length):
        return jnp.zeros(())

    def remember(self, prefix, reward):
        return reward

    def logits(self, prefix):
        return jnp.array([0, self.weights[0] + self.weights[1] * prefix.memory])


def test_a_users_model_trains_and_the_best_epoch_is_kept():
    past = PastArms.from_counts([4, 2] * 100, [20, 10] * 100)
    trained = train(Sticky(jnp.ones(2)), past, past, learning_rate=0.05, patience=20)
    np.testing.assert_allclose(trained.model.weights, [np.log(0.2 / 0.8), 0], atol=0.25)
    assert trained.epoch == trained.curve.validation.idxmin() == len(trained.curve) - 21


def test_constant_attributes_and_unplayed_arms_leave_the_loss_and_its_gradient_finite():
    past = PastArms.from_counts([3, 0, 9], [10, 0, 10], [[1, 0.1], [2, 0.1], [3, 0.1]])
    for model in shaken(BetaMixtureNN(past, depth=0)), shaken(FlexibleNN(past, depth=0)):

        def total(attributes, model=model):
            losses = sequence_loss(model, past._replace(attributes=attributes), KEY)
            return losses.sum(), losses

        slopes, losses = jax.jit(jax.grad(total, has_aux=True))(past.attributes)
        assert losses[1] == pytest.approx(0, abs=1e-4)
        assert np.isfinite(slopes).all()
        assert slopes[0, 0] != 0
        assert (slopes[:, 1] == 0).all()


def test_mistakes_in_training_are_refused():
    model = BetaBernoulliNN(PAST)
    with pytest.raises(InputError, match="at least two"):
        train(model, PAST.rows(slice(1)))
    with pytest.raises(InputError, match="epochs"):
        train(model, PAST, epochs=0)
    with pytest.raises(InputError, match="2 attributes, but these have 1"):
        train(model, PAST._replace(attributes=PAST.attributes[:, :1]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_comes_back_the_same(kind, tmp_path):
    past = PAST._replace(contexts=np.ones((PAST.arms, 1, 3)), outcomes=np.ones((PAST.arms, 1)))
    model = shaken(KINDS[kind](past, width=8, depth=1))
    save_model(model, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    np.testing.assert_equal(*(jax.tree.map(np.array, jax.tree.leaves(m)) for m in (loaded, model)))


def test_a_missing_damaged_foreign_or_newer_file_is_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match="Cannot read"):
        load_model(path)
    save_model(FlexibleNN(PAST), path)
    whole = path.read_bytes()
    for contents, message in [
        (whole[:-10], "Cannot read"),
        (safetensors.numpy.save({"weights": np.ones(2)}), "Cannot read"),
        (whole.replace(rb"format\": 2", rb"format\": 3"), "format 3"),
        (whole.replace(rb"width\": 50", rb"width\": 51"), "damaged"),
        (whole[:-4] + np.float32("nan").tobytes(), "damaged"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(InputError, match=message):
            load_model(path)
