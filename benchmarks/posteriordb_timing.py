"""Timing on one core, in processor seconds. Import this before JAX, which counts the processors."""

import os
import time
import types
from unittest import mock

if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax

import thompsonlab as tl
from thompsonlab.evaluation.quality import chains, own_models
from thompsonlab.models.programs import density
from thompsonlab.runtime.executables import OPTIONS

chains.time = types.SimpleNamespace(perf_counter=time.process_time)


def timed(function, *arguments, **options):
    began = time.process_time()
    return jax.block_until_ready(function(*arguments, **options)), time.process_time() - began


def each_way(lowered):
    """A rival's JAX program, compiled as JAX does it and then with the options that ours has."""
    return lowered.compile(), lowered.compile(OPTIONS["looped"])


def timed_audit(model, samplers):
    """The audit, and its recommended sampler's smallest bulk ESS a second.

    The time includes the centring's fit and the Laplace fit, which an audit's samplers share.
    """
    fits = []

    def counted(module, name):
        program = getattr(module, name)

        def compiled(*example, **options):
            ready = program.compiled(*example, **options)

            def run(*given):
                found, seconds = timed(ready, *given)
                fits.append(seconds)
                return found

            return run

        def called(*given):
            return compiled(*given)(*given)

        called.compiled = compiled
        return mock.patch.object(module, name, called)

    with counted(density, "_fitted"), counted(own_models, "_laplace_fit"):
        result = tl.audit(model, samplers=samplers)
    figures = result.figures(result.recommended)
    return result, figures["ess_bulk_min"] / (figures["seconds"] + sum(fits))
