import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from thompsonlab.models.base import Feedback
from thompsonlab.models.elementwise import in_one_loop, softplus
from thompsonlab.models.regression.glm import weighted_sums


def test_one_loop_keeps_every_axis_of_nested_maps_in_its_place():
    rng = np.random.default_rng(0)
    by_run, by_draw, shared = rng.random((4, 3, 1)), rng.random((5, 2)), rng.random((3, 2))

    def one(first, second):
        return in_one_loop(lambda a, b, c: (a * b + c, a > b), first, second, shared)

    sums, above = jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(by_run, by_draw)
    first, second = by_run[:, None], by_draw[:, None]
    np.testing.assert_allclose(sums, first * second + shared, rtol=1e-6)
    np.testing.assert_array_equal(above, first > second)


def test_it_can_be_differentiated_under_a_map():
    def total(factors):
        return jax.vmap(lambda factor: in_one_loop(jnp.multiply, factor, factor))(factors).sum()

    factors = np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(jax.jit(jax.grad(total))(factors), 2 * factors)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_softplus_and_its_derivatives_are_right_to_rounding(kind):
    sizes = np.geomspace(1e-9, 80, 2000)
    points = np.r_[-sizes, 0, sizes].astype(kind)
    exact, close = points.astype(np.longdouble), {"rtol": 4 * np.finfo(kind).eps}
    with jax.enable_x64(kind is np.float64):
        np.testing.assert_allclose(softplus(points), np.logaddexp(exact, 0), **close)
        np.testing.assert_allclose(jax.vmap(jax.grad(softplus))(points), expit(exact), **close)
        assert jax.grad(jax.grad(softplus))(kind(0)) == 0.25
        ends = softplus(np.array([-np.inf, -1e30, 1e30, np.inf, np.nan], kind))
    np.testing.assert_array_equal(ends, np.array([0, 0, 1e30, np.inf, np.nan], kind))


@pytest.mark.parametrize(("rows", "blocks"), [(64, 1), (72, 3), (256, 2), (100, 2), (264, 1)])
def test_weighted_sums_are_the_same_by_lanes_as_by_a_matrix_product(rows, blocks):
    rng = np.random.default_rng(rows)
    arm, features = rng.integers(blocks, size=rows), rng.normal(size=(rows, 5))
    first, second = rng.normal(size=(2, 4, rows))
    given = Feedback(arm, features, np.zeros(rows), np.ones(rows))
    sums = jax.jit(jax.vmap(lambda *own: weighted_sums(given, *own, blocks)))(first, second)
    own = np.eye(blocks)[arm]
    np.testing.assert_allclose(sums[0], np.einsum("rn,nb,ni->rbi", first, own, features), 0, 1e-4)
    outer = np.einsum("rn,nb,ni,nj->rbij", second, own, features, features)
    np.testing.assert_allclose(sums[1], outer, 0, 1e-4)
