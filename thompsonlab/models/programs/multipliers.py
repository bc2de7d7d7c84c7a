"""The scale in a hierarchy that was written non-centred, as `scale * offsets`, from its trace."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Var, jaxpr_as_fun

from thompsonlab.models.programs.dependence import inputs_read

# These only move, repeat or pick elements of their first argument.
COPYING = "gather", "broadcast_in_dim", "reshape", "transpose", "squeeze", "convert_element_type"


class Multiplier(NamedTuple):
    """What a variable is multiplied by: the variables that this reads, and its size given those.

    The size has the variable's shape, and is known up to a constant for each element.
    """

    reads: frozenset[str]
    size: Callable[[Mapping[str, Array]], Array]


def multipliers(
    function: Callable[[Any], Any], inputs: Mapping[str, Any], names: Collection[str]
) -> dict[str, Multiplier]:
    """For those of the named inputs that the function multiplies by something of the others."""
    traced, order, found = jax.make_jaxpr(function)(dict(inputs)), sorted(inputs), {}
    program, read_by = traced.jaxpr, inputs_read(traced.jaxpr, order)
    for name in names:
        multiples = {program.invars[order.index(name)]}
        for number, step in enumerate(program.eqns):
            own = [isinstance(part, Var) and part in multiples for part in step.invars]
            rest = [
                read_by(part) for part, is_own in zip(step.invars, own, strict=True) if not is_own
            ]
            kind, reads = step.primitive.name, frozenset().union(*rest)
            scales = (kind == "mul" and sum(own) == 1) or (kind == "div" and own == [True, False])
            if name in reads or not (scales or (kind in COPYING and own[0])):
                continue
            multiples.update(step.outvars)
            if scales and reads:
                start = program.replace(
                    eqns=program.eqns[: number + 1],
                    outvars=step.outvars,
                    debug_info=program.debug_info._replace(result_paths=("",)),
                )
                product = jaxpr_as_fun(traced.replace(jaxpr=start))
                size = functools.partial(_size, product, name)
                found[name] = Multiplier(read_by(step.outvars[0]) - {name}, size)
    return found


def _size(product: Callable[..., list[Array]], name: str, values: Mapping[str, Array]) -> Array:
    """The root of the sum of squares of what multiplies each element, or 1 if nothing does."""

    def of(own: Array) -> Array:
        return product(*(own if each == name else values[each] for each in sorted(values)))[0]

    factors, backward = jax.vjp(of, jnp.ones(values[name].shape))
    (squares,) = backward(factors)
    return jnp.sqrt(jnp.where(squares > 0, squares, 1))
