"""Which of a program's variables depend on which, read from its trace and not by running it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.core import Var


def dependencies(function: Callable[[Any], Any], inputs: Mapping[str, Any]) -> Any:
    """The function's result, with each array replaced by the names of the inputs that it reads.

    The output of a nested program, such as a loop, counts as reading all of that program's inputs.
    """
    traced, result = jax.make_jaxpr(function, return_shape=True)(dict(inputs))
    read_by = inputs_read(traced.jaxpr, sorted(inputs))
    return jax.tree.unflatten(jax.tree.structure(result), map(read_by, traced.jaxpr.outvars))


def inputs_read(program: Any, names: Sequence[str]) -> Callable[[Any], frozenset[str]]:
    """From any value within a traced program to the names of the inputs that it depends on."""
    pairs = zip(program.invars, names, strict=True)
    reads: dict[Any, frozenset[str]] = {variable: frozenset([name]) for variable, name in pairs}

    def read_by(value: Any) -> frozenset[str]:
        return reads.get(value, frozenset()) if isinstance(value, Var) else frozenset()

    for step in program.eqns:
        reads |= dict.fromkeys(step.outvars, frozenset().union(*map(read_by, step.invars)))
    return read_by
