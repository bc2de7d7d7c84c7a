import pickle

import jax
import numpy as np
import pytest
from scipy import stats

from thompsonlab.runtime.keys import root_key
from thompsonlab.runtime.splitmix import SPLITMIX

FALSE_ALARM = 1e-6
# The reference implementation's first outputs from the state 1234567.
PUBLISHED = [
    6457827717110365317,
    3203168211198807973,
    9817491932198370423,
    4593380528125082431,
    16408922859458223821,
]


def test_a_key_gives_the_published_sequence():
    key = jax.random.wrap_key_data(np.array([1234567, 0], np.uint32), impl=SPLITMIX)
    assert jax.random.bits(key, (5,)).tolist() == [number >> 32 for number in PUBLISHED]
    with jax.enable_x64():
        assert jax.random.bits(key, (5,), np.uint64).tolist() == PUBLISHED


@pytest.fixture(scope="module")
def numbers():
    """(runs, rounds, parts, draws) As a simulation makes them, from neighbouring counters."""

    def one(run, turn):
        key = jax.random.fold_in(jax.random.fold_in(root, run), turn)
        return jax.vmap(lambda key: jax.random.bits(key, (4,)))(jax.random.split(key, 4))

    root, counters = root_key(0, "test"), np.arange(256)
    return np.asarray(jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(counters, counters))


@pytest.mark.parametrize("shift", [0, 27])
@pytest.mark.parametrize("axis", range(4))
def test_neighbouring_runs_rounds_parts_and_draws_are_independent(numbers, axis, shift):
    digits = np.moveaxis(numbers >> shift & 31, axis, 0)
    counts = np.bincount((32 * digits[0::2] + digits[1::2]).ravel(), minlength=1024)
    assert FALSE_ALARM < stats.chisquare(counts).pvalue < 1 - FALSE_ALARM


def test_numbers_repeat_no_more_than_by_chance(numbers):
    repeats, expected = numbers.size - len(np.unique(numbers)), numbers.size**2 / 2**33
    assert repeats <= stats.poisson.isf(FALSE_ALARM, expected)


def test_split_and_fold_in_give_other_keys_even_with_the_same_number():
    @jax.jit
    def children(key):
        folded = jax.vmap(jax.random.fold_in, (None, 0))(key, np.arange(100))
        return [jax.random.key_data(keys) for keys in (folded, jax.random.split(key, 100))]

    assert len(np.unique(np.concatenate(children(root_key(0, "test"))), axis=0)) == 200


def test_a_key_that_is_sent_to_a_worker_keeps_its_type():
    key = jax.random.key(0, impl=SPLITMIX)
    assert pickle.loads(pickle.dumps(key)).dtype == key.dtype
