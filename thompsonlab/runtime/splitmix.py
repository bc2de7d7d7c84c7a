"""SplitMix64 (Steele, Lea and Flood 2014), as a generator for JAX's keys.

XLA writes a generator's arithmetic out wherever a key is split or used. Philox's ten rounds then
make up two thirds of an agent's program, and of the time to compile it. This has eight operations.

A key is a 64-bit state s, and its i-th number is mix(s + i γ), as in the published generator. Keys
made from it are mix(s − i γ), so they never repeat a number that it gave.
"""

import math
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl

GAMMA = np.uint64(0x9E3779B97F4A7C15)  # the odd number nearest to 2⁶⁴ over the golden ratio
FIRST_FOLDED = np.uint64(2**62)  # the counters of `fold_in` start far past those of `split`


def _mix(state: Array) -> Array:
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def _state(key: Array) -> Array:
    return key[0].astype(np.uint64) | (key[1].astype(np.uint64) << np.uint64(32))


def _key(state: Array) -> Array:
    """JAX holds keys as 32-bit words. The low one comes first."""
    return (state[..., None] >> (np.uint64(32) * jax.lax.iota(np.uint64, 2))).astype(np.uint32)


def _counters(shape: Any) -> Array:
    return jax.lax.iota(np.uint64, math.prod(shape)).reshape(shape) + np.uint64(1)


def _seed(seed: Array) -> Array:
    with jax.enable_x64():
        return _key(_mix(seed.astype(np.uint64) + GAMMA))


def _split(key: Array, shape: Any) -> Array:
    with jax.enable_x64():
        return _key(_mix(_state(key) - GAMMA * _counters(shape)))


def _fold_in(key: Array, number: Any) -> Array:
    with jax.enable_x64():
        return _key(_mix(_state(key) - GAMMA * (FIRST_FOLDED + number.astype(np.uint64))))


def _bits(key: Array, width: int, shape: Any) -> Array:
    with jax.enable_x64():
        numbers = _mix(_state(key) + GAMMA * _counters(shape))
        return (numbers >> np.uint64(64 - width)).astype(f"uint{width}")


# Under `jit` each is traced once for a shape, and not again in every program that uses it. A key is
# pickled with its generator's functions, and only plain ones come back as the very same.
_JITTED = {
    "split": jax.jit(_split, static_argnums=1, inline=True),
    "bits": jax.jit(_bits, static_argnums=(1, 2), inline=True),
    "fold_in": jax.jit(_fold_in, inline=True),
}


def _jitted_split(key: Array, shape: Any) -> Array:
    return _JITTED["split"](key, shape)


def _jitted_bits(key: Array, width: int, shape: Any) -> Array:
    return _JITTED["bits"](key, width, shape)


def _jitted_fold_in(key: Array, number: Any) -> Array:
    return _JITTED["fold_in"](key, number)


SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=_seed,
    split=_jitted_split,
    random_bits=_jitted_bits,
    fold_in=_jitted_fold_in,
    name="splitmix64",
    tag="splitmix",
)
