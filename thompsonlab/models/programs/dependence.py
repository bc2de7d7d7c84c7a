"""Which of a program's variables depend on which, read from its trace and not by running it."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from jax.extend.core import Var


def dependencies(function: Callable[[Any], Any], inputs: Mapping[str, Any]) -> Any:
    """The function's result, with each array replaced by the names of the inputs that it reads.

    The output of a nested program, such as a loop, counts as reading all of that program's inputs.
    """
    traced, result = jax.make_jaxpr(function, return_shape=True)(dict(inputs))
    pairs = zip(traced.jaxpr.invars, sorted(inputs), strict=True)
    reads: dict[Any, frozenset[str]] = {variable: frozenset([name]) for variable, name in pairs}

    def read_by(value: Any) -> frozenset[str]:
        return reads.get(value, frozenset()) if isinstance(value, Var) else frozenset()

    for step in traced.jaxpr.eqns:
        reads |= dict.fromkeys(step.outvars, frozenset().union(*map(read_by, step.invars)))
    return jax.tree.unflatten(jax.tree.structure(result), map(read_by, traced.jaxpr.outvars))
