import jax
import jax.numpy as jnp
import numpy as np

from thompsonlab.models.elementwise import in_one_loop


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
