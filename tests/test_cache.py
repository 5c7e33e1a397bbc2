"""The cache of compiled code is private, capped, and leaves the user's own setting alone."""

import atexit
import errno
import operator
import os
import stat
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache import compilation_cache

import jaxglmm as jg
from jaxglmm.runtime import executables, loaded, run
from jaxglmm.runtime.programs import Program

SETTINGS = {
    "jax_compilation_cache_dir": None,
    "jax_enable_compilation_cache": True,
    "jax_persistent_cache_min_compile_time_secs": 1.0,
}


@pytest.fixture(autouse=True)
def at_exit(monkeypatch, tmp_path):
    """JAX's own defaults and an empty home. Yields what was left to run at exit."""
    before, calls = {name: jax.config.values[name] for name in SETTINGS}, []
    for name in ("JAXGLMM_CACHE_DIR", "XDG_CACHE_HOME", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(atexit, "register", lambda *call: calls.append(call))
    for name, value in SETTINGS.items():
        jax.config.update(name, value)
    yield calls
    for name, value in before.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def test_code_is_kept_privately_even_after_earlier_compiling(tmp_path):
    jax.jit(lambda x: x * 3)(np.ones(3))
    folder = jg.enable_cache()
    assert folder == tmp_path / ".cache" / "jaxglmm" / "compiled" == jg.enable_cache()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    jax.jit(lambda x: x * 5)(np.ones(3))
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(("name", "below"), [("JAXGLMM_CACHE_DIR", ""), ("XDG_CACHE_HOME", "jaxglmm")])
def test_the_environment_moves_it(tmp_path, monkeypatch, name, below):
    monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    assert jg.enable_cache() == tmp_path / "elsewhere" / below / "compiled"


def test_the_users_own_setting_stands(tmp_path, at_exit):
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "own"))
    assert jg.enable_cache() == tmp_path / "own"
    assert jax.config.jax_persistent_cache_min_compile_time_secs == 1
    jax.config.update("jax_enable_compilation_cache", False)
    assert jg.enable_cache() is None
    assert not at_exit and not list(tmp_path.iterdir())


def test_the_code_used_longest_ago_is_dropped(tmp_path, at_exit):
    folder = tmp_path / "compiled"
    folder.mkdir(0o700)
    for name, (size, used) in {"a": (100, 30), "b": (100, 10), "c": (100, 20), "empty": (0, 40)}.items():
        (folder / f"{name}-cache").write_bytes(bytes(size))
        os.utime(folder / f"{name}-cache", (used, 1))
    (folder / "notes.txt").write_bytes(bytes(1000))
    jg.enable_cache(tmp_path, max_bytes=250)
    assert {path.name for path in folder.iterdir()} == {"a-cache", "c-cache", "notes.txt"}
    (folder / "new-cache").write_bytes(bytes(200))
    [(trim, *arguments)] = at_exit
    trim(*arguments)
    assert {path.name for path in folder.iterdir()} == {"new-cache", "notes.txt"}


@pytest.mark.parametrize("exposed", ["cache", "cache/compiled"])
def test_a_folder_that_others_can_write_is_not_used(tmp_path, exposed):
    (tmp_path / "cache" / "compiled").mkdir(0o700, parents=True)
    (tmp_path / exposed).chmod(0o777)
    with pytest.warns(UserWarning, match="open to other users"):
        assert jg.enable_cache(tmp_path / "cache") is None
    assert jax.config.jax_compilation_cache_dir is None


def test_a_folder_of_another_user_is_not_used(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(UserWarning, match="open to other users"):
        assert jg.enable_cache() is None


def test_an_unusable_home_only_warns(tmp_path):
    (tmp_path / ".cache").touch()
    with pytest.warns(UserWarning, match="JAXGLMM_CACHE_DIR"):
        assert jg.enable_cache() is None


@pytest.mark.parametrize("size", [0, -1, "1 GB"])
def test_a_bad_cap_is_refused(size):
    with pytest.raises(ValueError, match="max_bytes"):
        jg.enable_cache(max_bytes=size)


@pytest.fixture
def compiles_afresh(monkeypatch):
    """Runs a kernel with the cache on, as a new process would, and says whether that compiled anything."""
    compile_as_usual = loaded._compile
    compiled = []
    monkeypatch.setattr(loaded, "_compile", lambda *args: compiled.append(args) or compile_as_usual(*args))
    monkeypatch.setattr(executables, "_warned", set())

    def call():
        compiled.clear()
        monkeypatch.setattr(loaded, "_slots", {})
        assert run(operator.mul, 2.0, 3.0).tolist() == [6]
        return bool(compiled)

    jg.enable_cache()
    return call


@pytest.mark.filterwarnings("error")
def test_ready_code_is_loaded_and_a_damaged_file_is_quietly_replaced(compiles_afresh):
    assert compiles_afresh() and not compiles_afresh()
    [file] = jg.enable_cache().iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-100], whole[:200] + bytes(50) + whole[250:]):
        file.write_bytes(damaged)
        assert compiles_afresh() and not compiles_afresh()


@pytest.mark.filterwarnings("error")
def test_a_full_disk_is_passed_over(compiles_afresh, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", disk_is_full)
    assert compiles_afresh() and compiles_afresh()


@pytest.mark.parametrize(
    ("step", "module", "remaining"),
    [
        ("named", "xla_client", {}),
        ("saved", "serialize_executable", {}),
        ("loaded", "serialize_executable", {"serialize": executables.serialize_executable.serialize}),
    ],
)
def test_a_jax_that_cannot_keep_code_warns_once(compiles_afresh, monkeypatch, step, module, remaining):
    monkeypatch.setattr(executables, module, SimpleNamespace(**remaining))
    with pytest.warns(UserWarning, match=f"cannot be {step}.*AttributeError") as warned:
        assert [compiles_afresh() for _ in range(3)] == [True] * 3
    assert len(warned) == 1


# Firth's fit calls LAPACK, and the link's `scale` is all that tells two of its programs apart.
PROCESS = """
import sys, jax, numpy as np, jaxglmm as jg
jg.enable_cache(sys.argv[1])
traces = []
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **about: traces.append(str(about)))
X, y, scale = np.vander(np.arange(9.0), 2), np.arange(9) % 3 > 0, float(sys.argv[2])
own = jg.fit_glm(X, y, firth=True).coef[0]
print(any("kernel" in trace for trace in traces), own)
print(jg.fit_glm(X, y, link=lambda eta: 1 / (1 + jax.numpy.exp(-scale * eta))).coef[0] if scale else 0)
"""


@pytest.mark.slow
def test_a_later_process_traces_nothing_and_a_users_link_is_never_stale(tmp_path):
    def process(scale=0):
        environment = {name: v for name, v in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        command = [sys.executable, "-W", "error:Compil", "-c", PROCESS, tmp_path, str(scale)]
        traced, own, custom = subprocess.check_output(command, env=environment, text=True).split()
        return traced == "True", own, float(custom)

    first, second = process(1), process(2)
    assert first[0] and not second[0] and first[1] == second[1]
    assert first[2] == pytest.approx(2 * second[2])
    for file in tmp_path.glob("compiled/ready-*"):
        file.write_bytes(file.read_bytes()[:-100])
    assert [process()[:2] for _ in range(2)] == [first[:2], second[:2]]


def test_what_code_depends_on_is_in_its_name(monkeypatch):
    def name(option):
        nothing = jax.tree.structure(())
        program = Program(operator.neg, (("option", option),), nothing, (), 1, 1, jax.devices("cpu")[0])
        return executables._path(program)

    assert name(jg.links.logit) is None
    jg.enable_cache()
    trees = [jax.tree.structure(link) for link in (jg.links.logit, jg.links.probit, jg.links.richards())]
    names = [*map(name, trees), name(jax.tree.structure(jg.links.richards(2))), name(1), name(True)]
    with jax.threefry_partitionable(False):
        names.append(name(1))
    assert len(set(names) - {None}) == len(names) and name(trees[0]) == names[0]
    assert name(jax.tree.structure(jg.links.resolve(lambda eta: eta))) is None
    monkeypatch.setattr(executables, "_source", executables._source.__wrapped__)
    monkeypatch.setattr(executables, "IMPORTED_AT", 0)
    assert name(1) is None
