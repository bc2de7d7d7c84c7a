import jax
import numpy as np
import pytest

from thompsonlab.environments.outcomes import UserOutcomes
from thompsonlab.errors import InputError


def test_each_user_comes_once_with_their_own_cells_and_an_available_item():
    rng = np.random.default_rng(0)
    rewards = np.where(rng.random((80, 6)) < 0.7, np.nan, rng.random((80, 6))).astype(np.float32)
    contexts = np.column_stack([np.arange(80.0), np.ones(80)])
    world = UserOutcomes.of(rewards, contexts, np.arange(6.0)[:, None], 2, "unit")
    known = ~np.isnan(rewards)
    longest = int(min((known[:, a] | known[:, b]).sum() for a in range(6) for b in range(a)))
    assert world.longest == longest

    @jax.jit
    @jax.vmap
    def run(key):
        task = world.init(key)
        rounds = jax.vmap(world.round_at, (None, None, 0))(key, task, np.arange(longest + 9))
        return world.spec(task, longest).attributes[:, 0], rounds

    slates, rounds = jax.device_get(run(jax.random.split(jax.random.key(0), 20)))
    slates, users = slates.astype(int), rounds.arms.features[..., 0, 0].astype(int)
    cells = rewards[users[:, :, None], slates[:, None]]
    np.testing.assert_array_equal(np.where(rounds.arms.available, rounds.rewards, np.nan), cells)
    assert rounds.arms.available.any(-1).all()
    assert all(len(set(own[:longest])) == longest for own in users)
    assert (slates[:, 0] != slates[:, 1]).all()
    assert len(set(users[:, 0])) > 1
    with pytest.raises(InputError, match=f"only {longest} new users"):
        world.spec(world.init(jax.random.key(0)), longest + 1)
