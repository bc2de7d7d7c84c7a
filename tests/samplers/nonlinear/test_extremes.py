import jax
import numpy as np

from thompsonlab.samplers.nonlinear.extremes import Extremes


def test_extremes_are_those_of_a_sort_whether_found_at_once_or_one_by_one():
    values = np.array([3, 9, np.nan, -4, 9, 1, 5, 1e6], np.float32)  # the last is past the count

    def add(extremes, value):
        return extremes.adding(value, value == value), None

    at_once = jax.jit(Extremes.of)(values[:, None], 7)
    one_by_one, _ = jax.lax.scan(add, Extremes.none(), values[:7])
    assert np.ravel(at_once).tolist() == np.ravel(one_by_one).tolist() == [-4, 1, 9, 9]


def test_the_first_value_that_differs_has_no_limit():
    limits = jax.jit(lambda *values: Extremes(*values).limits(1, 2))
    assert np.ravel(limits(0.0, 0.0, 0.0, 50.0)).tolist() == [-np.inf, np.inf]
    assert np.ravel(limits(0.0, 0.0, 50.0, 1e6)).tolist() == [-50, 150]
