import contextlib
import gc
import os
import random
import secrets
from pathlib import Path
from unittest import mock

import jax
import pytest

from tests.click_logs import tiny_encoder
from tests.figures import has_bars_on_a_logarithmic_axis
from thompsonlab.cli.main import COLLECT_EVERY
from thompsonlab.registry.components import COMPONENTS
from thompsonlab.registry.models import FAMILIES
from thompsonlab.registry.names import AGENTS, SAMPLERS
from thompsonlab.reports.plots import Canvas
from thompsonlab.runtime.executables import OPTIONS
from thompsonlab.runtime.programs import make_room
from thompsonlab.serving.learning.compiled import CompiledAgent

pytest_plugins = ["tests.resuming", "tests.sampling"]

gc.set_threshold(COLLECT_EVERY)
USERS_OPTIONS = dict(OPTIONS)
if jax.config.values["jax_disable_most_optimizations"]:  # as `make test` sets it
    # Unoptimised, a long simulation would lose more time in running than it saved in compiling.
    SLIGHTLY = OPTIONS["light"] | {"xla_backend_optimization_level": 1}
    OPTIONS.update(live=OPTIONS["full"], full=SLIGHTLY, serial=SLIGHTLY)
    # A live agent's steps are short. They compile as in the processes that tests start, whose
    # programs they then share.
    compile_methods = CompiledAgent.__init__
    CompiledAgent.__init__ = lambda self, form, level: compile_methods(
        self, form, "live" if level == "full" else level
    )


def pytest_collection_finish():
    gc.freeze()  # or each full collection would search all that was imported


@pytest.fixture(scope="session")
def data_folder():
    if not (folder := os.environ.get("THOMPSONLAB_DATA")):
        pytest.skip("THOMPSONLAB_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture
def optimised(monkeypatch):
    """Compile the package's programs as a user's process does, for a test that mostly runs them."""
    jax.jit(lambda: ()).lower().compile()  # XLA reads its flags once, and later tests need them
    monkeypatch.delenv("XLA_FLAGS", raising=False)  # or they would win over the options
    usual = {
        "xla_backend_optimization_level": 3,
        "xla_llvm_disable_expensive_passes": False,
        "xla_cpu_use_fusion_emitters": True,
    }
    for level, options in USERS_OPTIONS.items():
        monkeypatch.setitem(OPTIONS, level, usual | options)


@pytest.fixture
def own_names():
    """Take back whatever the test registers."""
    with contextlib.ExitStack() as stack:
        for table in (AGENTS, SAMPLERS, FAMILIES, COMPONENTS):
            stack.enter_context(mock.patch.dict(table))
        yield


@pytest.fixture(autouse=True)
def repeatable_seeds(request):
    """A live agent with no seed takes one from the system. Here it follows from the test's name."""
    stream, process = random.Random(request.node.nodeid), os.getpid()
    system = random.SystemRandom()

    def bits(count):
        return (stream if os.getpid() == process else system).getrandbits(count)

    with mock.patch.object(secrets, "randbits", bits):
        yield


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THOMPSONLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def no_bars_on_a_logarithmic_axis():
    """Check every figure that any test draws. It fails afterwards, as a report catches errors."""
    finish, wrong = Canvas.finish, set()

    def checked(plot, name, *others, **keywords):
        if has_bars_on_a_logarithmic_axis(plot.figure):
            wrong.add(name)
        return finish(plot, name, *others, **keywords)

    with mock.patch.object(Canvas, "finish", checked):
        yield
    assert not wrong, "A bar's length means nothing on a logarithmic axis; use dots"


@pytest.fixture(scope="module", autouse=True)
def room_to_compile():
    """Many tests compile for themselves, and so pass none of the package's own calls of this."""
    make_room()
