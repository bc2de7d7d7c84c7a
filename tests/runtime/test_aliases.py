import jax.numpy as jnp
import pytest

import thompsonlab as tl


class Released(tl.ConjugateBeta):
    def troubles(self, state):
        return super().troubles(state) | {"slips": jnp.asarray(2)}


class Present(tl.ConjugateBeta):
    def diagnostics(self, state):
        return super().diagnostics(state) | {"slips": jnp.asarray(2)}


@pytest.mark.parametrize("kind", [Released, Present])
def test_diagnostics_may_be_defined_and_read_under_either_name(kind):
    agent = tl.live(["a", "b"], tl.Thompson(kind()))
    assert agent.diagnostics() == agent.troubles() == {"slips": 2}
    assert tl.Thompson(kind()).troubles(None) == {"slips": 2}
