"""Compiled programs: found again where they should be, and nowhere else."""

import errno
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

import thompsonlab as tl
from thompsonlab.agents.greedy import Random
from thompsonlab.environments.table import FixedRows
from thompsonlab.runtime import executables, fingerprint, program_cache, programs
from thompsonlab.runtime.keys import root_key, split
from thompsonlab.runtime.programs import quick_program
from thompsonlab.runtime.traced import Traced
from thompsonlab.studies.sequence import beta_mixture

# Prints what was compiled, which of the heavy libraries were imported, and the answers.
JOBS = """
import sys, jax, thompsonlab as tl
compiled = []
jax.monitoring.register_event_listener(
    lambda event, **_: event.endswith("cache_misses") and compiled.append(event)
)
agent = tl.live(["red", "green"], seed=0)
agent.reward(agent.choose().id, 1)
early = {*sys.modules} & {"matplotlib", "scipy.special"}
runs, horizon = map(int, sys.argv[1:3])
result = tl.compare("logistic", agents=["laplace-ts"], runs=runs, horizon=horizon)
result.save(sys.argv[3])
print(compiled, early | {*sys.modules} & {"arviz", "dask", "scipy.stats", "sklearn", "xarray"})
print(result.agents["laplace-ts"].played.curves["regret"][:3, 19].tolist(), agent.choose().arm)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, in a process that has compiled nothing and has no cache of JAX's own."""
    theirs = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_compilation_cache_dir", None)
    reset_cache()
    monkeypatch.setenv("THOMPSONLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(programs, "_SLOTS", {})
    monkeypatch.setattr(executables, "LOADED", {})
    yield tmp_path / "programs"
    jax.config.update("jax_compilation_cache_dir", theirs)
    reset_cache()


@pytest.fixture
def work(folder, monkeypatch):
    """Call a program as a new process would, and say what that took: "trace", "compile" or less."""
    done, key = [], root_key(0, "test")
    for entry in folder.iterdir():
        entry.unlink()
    trace = programs._traced
    monkeypatch.setattr(programs, "_traced", lambda *a: done.append("trace") or trace(*a))

    def note(event, **_):
        done.append(event.rpartition("/")[2])

    def call(count=3):
        programs.forget_all()
        done.clear()
        jax.monitoring.register_event_listener(note)
        try:
            found = split(key, count)
        finally:
            jax.monitoring.unregister_event_listener(note)
        right = jax.random.split(key, count)
        np.testing.assert_array_equal(*map(jax.random.key_data, (found, right)))
        return "compile" if "cache_hits" not in done else "trace" if "trace" in done else "load"

    return call


def test_a_second_process_compiles_nothing_even_for_another_horizon(tmp_path):
    settings = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}

    def start(runs, horizon, out):
        command = [sys.executable, "-c", JOBS, str(runs), str(horizon), tmp_path / out]
        own = settings | {"THOMPSONLAB_CACHE": str(tmp_path)}
        return subprocess.Popen(command, env=own, stdout=subprocess.PIPE, text=True)

    at_once = [start(8, 40, out) for out in "ab"]
    first, twin = (process.communicate()[0].splitlines() for process in at_once)
    later = start(7, 55, "c").communicate()[0].splitlines()
    assert "cache_misses" in first[0] + twin[0]
    assert later[0] == "[] set()"
    assert first[1] == twin[1] == later[1]


def test_a_program_is_kept_in_a_private_folder_and_loaded_without_tracing(work, folder):
    assert [work(), work(), work(4)] == ["compile", "load", "compile"]
    assert folder.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + bytes([~b[99] & 255]) + b[100:]]
)
def test_a_damaged_entry_is_replaced(work, folder, damage):
    work()
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [work(), work(), work()] == ["compile", "compile", "load"]


def test_an_entry_under_another_name_is_not_used(folder):
    program_cache.write("one", b"code")
    (folder / "one").rename(folder / "other")
    assert program_cache.read("other") is None


def test_a_full_disk_costs_only_a_recompile(work, folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    assert [work(), work()] == ["compile", "compile"]
    assert not list(folder.iterdir())


def test_a_cache_that_cannot_be_made_costs_only_compiling_and_training(work, folder, monkeypatch):
    (file := folder.parent / "file").touch()
    monkeypatch.setenv("THOMPSONLAB_CACHE", str(file / "cache"))
    assert [work(), work()] == ["compile", "compile"]
    study = beta_mixture(past_arms=20, epochs=1)
    study.trainer().trained("beta", tl.BetaBernoulliNN)
    assert len(study.training["beta"].curve) == 2


def test_a_folder_that_others_may_write_to_is_not_read(work, folder):
    work()
    folder.chmod(0o777)
    assert work() == "compile"


def test_it_can_be_turned_off_and_a_wrong_limit_is_named(work, folder, monkeypatch):
    monkeypatch.setenv(program_cache.LIMIT_SETTING, "0")
    assert [work(), work()] == ["compile", "compile"]
    assert not list(folder.iterdir())
    monkeypatch.setenv(program_cache.LIMIT_SETTING, "1GB")
    with pytest.raises(tl.InputError, match="whole number of megabytes"):
        work()


def test_the_entries_unused_for_longest_go_at_the_limit(folder, monkeypatch):
    monkeypatch.setenv(program_cache.LIMIT_SETTING, "1")
    for time, name in enumerate("abc"):
        program_cache.write(name, np.random.default_rng(0).bytes(300_000))
        os.utime(folder / name, (time, time))
    os.utime(folder, (0, 0))
    os.utime(folder / "a")  # as reading it does, at least once a day
    program_cache.with_jax_cache(lambda: program_cache.write("d", bytes(300_000)))
    assert sorted(entry.name for entry in folder.iterdir()) == ["a", "c", "d"]


def test_a_cache_that_the_user_set_up_wins_and_no_setting_changes(work, folder, tmp_path):
    before = jax.config.values
    work()
    assert jax.config.values == before
    kept = sorted(folder.iterdir())
    jax.jit(lambda x: 3 * x)(1.0)  # the user's own code is not kept with ours
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "theirs"))
    assert [work(), work(4)] == ["compile", "compile"]
    assert sorted(folder.iterdir()) == kept


@pytest.mark.parametrize(
    ("name", "changed"), [("_version", lambda _: "99"), ("_IMPORTED_SOURCES", b"edited")]
)
def test_an_export_is_not_reused_after_an_upgrade(work, monkeypatch, name, changed):
    work()
    monkeypatch.setattr(fingerprint, name, changed)
    assert work() != "load"


def test_the_key_covers_flags_and_precision(work, monkeypatch):
    work()
    with jax.enable_x64():
        assert work() != "load"
    monkeypatch.setenv("XLA_FLAGS", os.environ.get("XLA_FLAGS", "") + " --xla_cpu_ftz=true")
    assert work() == "compile"


def test_nothing_is_filed_under_sources_that_changed_after_the_import(work, monkeypatch):
    monkeypatch.setattr(fingerprint, "_sources", lambda: b"upgraded")
    assert [work(), work()] == ["compile", "trace"]


def regret_of(agent):
    environment = FixedRows(np.eye(2), np.array([0.0, 1.0]))
    study = tl.Study(name="", environment=environment, horizon=10, runs=2)
    return tl.compare(study, agents={"": agent}).agents[""].regret.mean()


def test_an_edited_agent_is_never_served_a_stale_program(folder, monkeypatch):
    favourite = [0]

    class Mine(Random):
        def act(self, key, state, arms):
            return jnp.asarray(favourite[0]), state

    assert regret_of(Mine()) == 10
    favourite[0] = 1  # the same class, as after an edit of a function that it calls
    assert regret_of(Mine()) == 0

    assert 0 < regret_of(Random()) < 10
    programs.forget_all()
    monkeypatch.setattr(Random, "act", Mine.act)
    assert regret_of(Random()) == 0


@quick_program
def slope(function, at):
    return jax.grad(function)(at)


def test_a_users_function_is_told_apart_by_its_data_and_its_derivatives():
    at = np.ones(5000, np.float32)

    def traced(last, rule):
        weights, function = np.r_[np.ones(4999), last], jax.custom_jvp(lambda x: x)
        function.defjvp(lambda x, change: (x[0], rule * change[0]))
        return Traced(lambda x: function(x @ weights), at, twice_differentiated=True)

    functions = [traced(*settings) for settings in [(2, 1), (2, 1), (3, 1), (2, 5)]]
    assert [float(slope(each, at)[-1]) for each in functions] == [2, 2, 3, 10]
    assert len({fingerprint.fingerprint(each) for each in functions} - {None}) == 3
    opaque = Traced(lambda x: jax.pure_callback(np.sin, x, x), at)
    assert fingerprint.fingerprint(opaque) is None


def test_jax_can_still_be_told_not_to_compile():
    seen = []
    with jax.disable_jit():
        quick_program(lambda x: seen.append(isinstance(x, jax.core.Tracer)) or x)(np.ones(2))
    assert seen[-1] is False
