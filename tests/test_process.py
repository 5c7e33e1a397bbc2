"""The package leaves its process sound, and works however that process is set up."""

import copy
import errno
import os
import pickle
import stat
import subprocess
import sys
import threading
import warnings
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import cloudpickle
import jax
import numpy as np
import pandas as pd
import pytest
from support import DATA, assert_allclose, assert_close

import jaxglmm as jg
from jaxglmm import version
from jaxglmm.atomic import write_atomically
from jaxglmm.design.tables.files import write_csv
from jaxglmm.io.findings import Findings
from jaxglmm.model.messages import warn_caller
from jaxglmm.numerics import settings
from jaxglmm.runtime import Batched, compiler, loaded, run, standard_settings, while_compiling
from jaxglmm.runtime.tasks import Task

TABLE = pd.read_csv(DATA / "glm.csv")
UNUSUAL = {
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_disable_jit": True,
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_transfer_guard_host_to_device": "disallow",
    "jax_default_matmul_precision": "bfloat16",
    "jax_default_prng_impl": "rbg",
    "jax_threefry_partitionable": False,
    "jax_random_seed_offset": 5,
    "jax_legacy_prng_key": "error",
    "jax_debug_key_reuse": True,
    "jax_check_tracer_leaks": True,
}


def python(code, environment=None, **options):
    """Run `code` in a fresh process, and return what it prints."""
    paths = [str(Path(jg.__file__).parents[1]), str(Path(__file__).parent)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | (environment or {})
    options = {"stdout": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-c", code], env=environment, check=True, **options).stdout


# JAX's settings


@contextmanager
def set_for_the_process():
    with ExitStack() as undo:
        for name, value in UNUSUAL.items():
            undo.callback(jax.config.update, name, jax.config.values[name])
            jax.config.update(name, value)
        yield


@contextmanager
def set_for_the_thread():
    with ExitStack() as scopes:
        for name, value in UNUSUAL.items():
            if name != "jax_random_seed_offset":  # which has no context manager
                scopes.enter_context(getattr(jax, name.removeprefix("jax_"))(value))
        yield


def offends_every_setting(seed):
    key = jax.random.PRNGKey(seed.astype(int))
    draws = jax.random.normal(key, (2, 3)) + jax.random.randint(key, (3,), 0, 9)
    return jax.numpy.append(draws @ draws.T, jax.numpy.array([0, 1]) / (0 * seed))


def broadcasting_logit(eta):
    return (jax.nn.sigmoid(eta * np.ones((1, 2))) * np.array([1, 0])).sum()


@pytest.mark.parametrize("unusual", [set_for_the_process, set_for_the_thread])
def test_jax_settings_change_no_kernel_draw_or_link(unusual):
    seeds = Batched(np.arange(4))
    with jax.enable_x64():
        want = jax.jit(jax.vmap(offends_every_setting))(np.arange(4.0))
    with unusual():
        before = jax.config.values
        got = run(lambda seed: offends_every_setting(seed), seeds)  # a new function is traced anew
        mean = jg.Link(broadcasting_logit)([0, np.nan, np.log(3)])
        assert jax.config.values == before
    assert_allclose(got, want, rtol=1e-13, equal_nan=True)  # the kernel divides 0 by 0
    assert_close(mean[[0, 2]], [0.5, 0.75], 1e-15)
    assert np.isnan(mean[1])


def test_every_standard_setting_that_this_jax_has_can_be_switched():
    present = {option for option in jax.config.values if option.removeprefix("jax_") in settings._STANDARD}
    assert present == set(settings._SWITCHES)
    # Only these came after the oldest supported JAX. Any other that is absent has been renamed or withdrawn.
    newer = {"legacy_random_uniform", "random_normal_mode", "accurate_erf_inv", "custom_jvp3"}
    absent = set(settings._STANDARD) - {option.removeprefix("jax_") for option in present}
    assert absent <= (newer if jax.__version_info__ < (0, 12) else set())

    others = {"allow": "warn", "ignore": "raise", "standard": "strict", "threefry2x32": "rbg", "low": "high"}
    for option, (switch, standard) in settings._SWITCHES.items():
        if "transfer_guard" in option:
            other = "log"
        elif isinstance(standard, int):
            other = type(standard)(not standard)
        else:
            other = "bfloat16" if standard is None else others[standard]
        with switch(other):
            assert getattr(jax.config, option) == other, option
            with standard_settings():
                assert getattr(jax.config, option) == standard, option


def test_the_callers_settings_return_after_an_error():
    with set_for_the_thread():
        before = jax.config.values
        with pytest.raises(KeyError), standard_settings():
            assert jax.config.jax_enable_x64 and not jax.config.jax_disable_jit
            raise KeyError
        assert jax.config.values == before


def test_the_callers_mesh_is_set_aside():
    with jax.set_mesh(jax.make_mesh((1,), ("rows",))):
        with standard_settings():
            assert jax.sharding.get_abstract_mesh().empty
        assert jax.sharding.get_abstract_mesh().axis_names == ("rows",)


def figures_of_every_kind():
    data = TABLE.assign(site=TABLE["count"].rank(method="first").astype(int) // 16)
    mixed = jg.glmm("count ~ x + (1 | site)", data, "poisson")
    results = [
        jg.glm("binary ~ x", data, link=broadcasting_logit).coef,
        mixed.predict(data, random="average"),
        mixed.simulate(2, seed=1),
        jg.lasso("binary ~ x + z", data).coef,
        jg.stepwise("binary ~ x + z", data).coef,
        jg.learn_link("binary ~ x + z", data).link([-1, 1]),
        jg.check_link(broadcasting_logit).accurate,
    ]
    return np.concatenate([np.ravel(result) for result in results])


@pytest.mark.slow
def test_jax_settings_in_the_environment_change_no_result():
    environment = {name.upper(): str(value) for name, value in UNUSUAL.items()}
    code = "import sys, test_process; sys.stdout.buffer.write(test_process.figures_of_every_kind().tobytes())"
    np.testing.assert_array_equal(np.frombuffer(python(code, environment)), figures_of_every_kind())


# XLA's options


@pytest.fixture
def offered(monkeypatch):
    """The options of each attempt to compile."""
    attempts = []
    compile_as_usual = jax.stages.Lowered.compile

    def recording(lowered, options):
        attempts.append(options)
        return compile_as_usual(lowered, options)

    monkeypatch.setattr(compiler, "_rejected", set())
    monkeypatch.setattr(jax.stages.Lowered, "compile", recording)
    return attempts


@pytest.mark.parametrize("option", ["xla_withdrawn", "xla_cpu_enable_fast_math"])
def test_a_rejected_xla_option_is_dropped_once_and_the_others_stay(offered, monkeypatch, option):
    monkeypatch.setitem(compiler._CPU_OPTIONS, option, "unknown")
    assert run(lambda a: a + 1, 1.0).tolist() == [2]
    accepted = {name: value for name, value in offered[0].items() if name != option}
    offered.clear()
    assert run(lambda a: a + 2, 1.0).tolist() == [3]
    assert offered == [accepted] and accepted


def test_a_program_that_cannot_compile_costs_no_option(offered):
    class Faulty:
        def compile(self, options):
            raise RuntimeError("out of memory")

    with pytest.raises(RuntimeError, match="out of memory"):
        compiler.compile_with(Faulty(), compiler._CPU_OPTIONS, jax.devices("cpu")[0])
    assert not compiler._rejected


def test_this_jax_accepts_every_xla_option(offered):
    assert run(lambda a: a + 3, 1.0).tolist() == [4]
    assert run(lambda a: a + 3, Batched(np.arange(2))).tolist() == [3, 4]
    assert len(offered) == 2 and all(offered) and not compiler._rejected


# Compiling in the background


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(loaded, "cores", lambda: 2)


@pytest.mark.filterwarnings("error:Compiling")
def test_a_mixed_fit_compiles_its_check_in_the_background_and_uses_it(two_cores, monkeypatch):
    compile_as_usual = loaded._compile
    in_background = {}

    def recording(program, name):
        in_background[program] = threading.current_thread() is not threading.main_thread()
        return compile_as_usual(program, name)

    monkeypatch.setattr(loaded, "_slots", {})
    monkeypatch.setattr(loaded, "_compile", recording)
    rng = np.random.default_rng(0)
    group = np.arange(120) // 12
    counts = rng.poisson(np.exp(2 + 0.5 * rng.normal(size=10)[group]))
    fit = jg.fit_glmm(np.ones((120, 1)), counts, group, family="poisson")
    assert np.isfinite(fit.laplace_error)
    # Were the check in the background not the one that the fit makes, a second would compile here.
    assert [where for program, where in in_background.items() if program.kernel.__name__ == "assess"] == [
        True
    ]


def test_a_failure_in_the_background_warns_unless_the_block_fails_too(two_cores):
    with pytest.warns(UserWarning, match="background.*ZeroDivisionError"), while_compiling(lambda: 1 / 0):
        assert run(lambda a: a + 4, 1.0).tolist() == [5]
    with warnings.catch_warnings(action="error"), pytest.raises(KeyError), while_compiling(lambda: 1 / 0):
        run(lambda a: a + 5, 1.0)
        raise KeyError


# Files


def report(folder):
    return Findings("Title", [], {"table": TABLE[:2]}, {}).write(folder, overwrite=True)


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path, mode):
    target = tmp_path / "target"
    target.write_text("old")
    target.chmod(mode)
    (tmp_path / "link").symlink_to("target")
    with target.open() as reader:
        write_atomically(tmp_path / "link", b"new")
        assert reader.read() == "old"
    assert target.read_text() == "new" and (tmp_path / "link").is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == mode
    with pytest.raises(FileExistsError):
        write_atomically(target, b"newer", overwrite=False)


def test_a_failed_write_leaves_the_old_files_whole(tmp_path, monkeypatch):
    def disk_is_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    files = report(tmp_path)
    for file in files:
        file.write_text("old")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match=r"No space left.*table\.csv"):
        report(tmp_path)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == dict.fromkeys(files, "old")


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
def test_write_csv_replaces_a_file_whole(tmp_path, name):
    (tmp_path / name).write_text("old")
    with (tmp_path / name).open() as reader:
        write_csv(TABLE, tmp_path / name)
        assert reader.read() == "old"
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), TABLE)


@pytest.mark.skipif(os.name != "posix", reason="needs pipes with names")
def test_pipes_and_standard_output_are_written_in_place(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"through")
        assert reader.read() == b"through"
    code = "import jaxglmm; jaxglmm.atomic.write_atomically('/dev/stdout', b'2'); print(3)"
    with (tmp_path / "log").open("wb", buffering=0) as log:
        log.write(b"1")
        python(code, stdout=log)
    assert (tmp_path / "log").read_text() == "123\n"


# Pickles


class Tripwire:
    """Stands for foreign bytecode: loading it fails the test."""

    def __reduce__(self):
        return pytest.fail, ("Loaded before the versions were checked.",)


@pytest.fixture(scope="module")
def fit():
    return jg.glm("binary ~ x + z", TABLE)


@pytest.mark.parametrize("other", [(version, "__version__", "9.9"), (sys, "version_info", (3, 99))])
def test_a_pickle_of_other_versions_is_refused_before_its_contents_load(fit, monkeypatch, other):
    link = jg.links.resolve(lambda eta: 0.123 * eta)
    monkeypatch.setattr(link.inverse, "_source", pickle.dumps(Tripwire()))
    things = [
        jg.Fit(replace(fit._estimates, robust=Tripwire())),
        Findings("Title", [], {}, {"plot": Tripwire()}),
        link,
        link.inverse,
        jg.links.logit,
    ]
    with monkeypatch.context() as patch:
        patch.setattr(*other)
        pickles = [pickle.dumps(thing) for thing in things]
        task = pickle.dumps(Task(Tripwire()))
    for content in pickles:
        with pytest.raises(pickle.UnpicklingError, match=r"written by .*(9\.9|3\.99).*save"):
            pickle.loads(content)
    call = pickle.loads(task)  # an error here would break a process pool, and not only the task
    with pytest.raises(pickle.UnpicklingError, match="same versions"):
        call()


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, replace, lambda fit: pickle.loads(cloudpickle.dumps(fit))]
)
def test_results_still_copy(fit, duplicate):
    twin = duplicate(fit)
    assert twin is not fit and type(twin) is jg.Fit
    pd.testing.assert_series_equal(twin.predict(TABLE), fit.predict(TABLE))


# Imports and warnings

FRESH = """
import sys, jaxglmm as jg
assert not {"jax", "numpy", "pandas"} & set(sys.modules)
for package in (jg, jg.core, jg.plots):
    assert not any(hasattr(package, name) for name in ("nothing", "__main__", "a.b", ""))
print(jg.core.glm.fit.__name__, jg.plots.links.curves.__name__, jg.plots.lasso_cv.__name__)
print(jg.design.build.__name__, jg.families.Likelihood.__name__)
assert callable(jg.studies.datasets.wisconsin) and callable(jg.core.glm.fit)
"""


def test_submodules_resolve_in_a_fresh_process():
    assert python(FRESH).split() == [b"fit", b"curves", b"lasso_cv", b"build", b"Likelihood"]


@pytest.mark.parametrize(
    ("study", "first_step"), [("wisconsin", "grid"), ("richards", "_analysis"), ("lasso", "resplit")]
)
def test_a_worked_study_is_quiet_without_warning_filters(study, first_step, monkeypatch, recwarn):
    def look(*args, **keywords):
        assert warnings.filters == before
        warn_caller("A fit is singular.")
        raise InterruptedError

    module = jg.lazy.submodule("jaxglmm.studies", study)
    monkeypatch.setattr(module, first_step, look)
    before = list(warnings.filters)
    with pytest.raises(InterruptedError):
        module.run()
    assert not [each for each in recwarn if each.category is jg.FitWarning]
