"""Output folders: a run stopped in any way loses no finished chunk, and resumes to the same result."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reference import saved_studies, saved_study
from support import DATA

import jaxglmm as jg
from jaxglmm.experiments.simulation.jobs import Job

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")


def run(output=None, **options):
    design = {"x": np.linspace(-2, 2, 60), "z": np.arange(60) % 2}
    settings = {"replicates": 100, "design": design, "coef": {"x": "effect"}, "chunk_size": 10} | options
    return jg.simulation_study("y ~ x + z", {"effect": [0.0, 0.5]}, output=output, **settings)


def saved(folder):
    return sorted(folder.glob("*.parquet"))


@pytest.fixture
def computed(monkeypatch):
    """The sizes of the chunks that are run."""
    sizes, original = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, part: sizes.append(len(part)) or original(job, part))
    return sizes


def assert_resumes(folder, computed, least):
    done = len(saved(folder))
    assert least <= done < 20
    assert jg.read_study(folder).missing == 200 - 10 * done
    computed.clear()
    resumed = run(folder)
    assert sum(computed) == 200 - 10 * done
    for study in (resumed, jg.read_study(folder)):
        pd.testing.assert_frame_equal(study.estimates, run().estimates, check_exact=True)
        pd.testing.assert_frame_equal(study.table, run().table, check_exact=True)


def test_ctrl_c_keeps_every_chunk_that_started(tmp_path, computed, request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, progress=lambda done, total: done == 30 and signal.raise_signal(signal.SIGINT))
    assert len(saved(tmp_path)) == len(computed)
    assert_resumes(tmp_path, computed, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.slow
def test_kill_9_in_the_middle_of_a_write(tmp_path, computed):
    script = """
import itertools, os, signal, sys
from test_long_runs import run
writes = itertools.count()
def die(file):
    if next(writes) == 6:
        os.ftruncate(file, 100)
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = die
run(sys.argv[1])
"""
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {"PYTHONPATH": path, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, timeout=300)
    assert ended.returncode == -signal.SIGKILL
    assert_resumes(tmp_path, computed, 5)


def test_a_full_disk(tmp_path, computed, monkeypatch):
    def sync(file):
        if len(saved(tmp_path)) == 4:
            os.ftruncate(file, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="resume"):
        patch.setattr(os, "fsync", sync)
        run(tmp_path)
    assert len(os.listdir(tmp_path)) == 5
    assert_resumes(tmp_path, computed, 4)


def test_shards_merge_and_a_study_can_grow(tmp_path, computed):
    run(tmp_path / "a", shard=(0, 3))
    run(tmp_path / "a", shard=(2, 3), chunk_size=7)
    run(tmp_path / "b", shard=(1, 3))
    assert sum(computed) == 200
    merged = jg.read_study(tmp_path / "a", tmp_path / "b")
    pd.testing.assert_frame_equal(merged.table, run().table, rtol=1e-9)
    assert len(pd.read_parquet(tmp_path / "b")) == 2 * 33 * 3
    computed.clear()
    grown = run(tmp_path / "b", replicates=120)
    assert sum(computed) == 240 - 66
    pd.testing.assert_frame_equal(grown.table, run(replicates=120).table, rtol=1e-9)
    assert jg.read_study(tmp_path / "b").table.replicates.eq(120).all()


def test_other_studies_formats_and_damage_are_refused(tmp_path):
    run(tmp_path, replicates=10)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    changes = {"seed": 1, "coef": {"x": "effect", "z": 1e-4}, "test": "t", "level": 0.9, "models": "y ~ x"}
    for name, value in changes.items():
        with pytest.raises(ValueError, match="another study"):
            run(tmp_path, **{name: value})
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}
    file = saved(tmp_path)[0]
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"{file.name} is damaged"):
        run(tmp_path)
    description = tmp_path / "_study.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format": 3}))
    with pytest.raises(ValueError, match="format 3"):
        jg.read_study(tmp_path)
    description.unlink()
    with pytest.raises(ValueError, match="needs an empty folder"):
        run(tmp_path)


def test_a_changed_generator_is_another_study(tmp_path):
    def study(share):
        def generator(rng):
            return {"x": np.linspace(-2, 2, 60), "z": np.arange(60) % 2, "y": rng.random(60) < share}

        return jg.simulation_study(generator, None, "y ~ x + z", 4, output=tmp_path)

    assert study(0.5).table.equals(study(0.5).table)
    with pytest.raises(ValueError, match="another study"):
        study(0.500001)


def test_progress_is_shown_on_request_or_in_a_notebook(capsys, monkeypatch):
    run()
    assert tuple(capsys.readouterr()) == ("", "")
    run(progress=True)
    lines = capsys.readouterr().err.split("\r")
    assert "10 of 200, about 0:00:" in lines[1]
    assert "200 of 200, in 0:00:" in lines[-1]
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("jaxglmm.runtime.progress._QUIET", 0)
    run()
    assert "200 of 200" in capsys.readouterr().out


def test_a_folder_of_format_1_opens_whole_and_is_not_extended_with_other_tests(tmp_path):
    shutil.copytree(DATA / "saved" / "study", tmp_path, dirs_exist_ok=True)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    stored = jg.read_study(tmp_path)
    assert stored.missing == 8 and stored.estimates.estimate.notna().all()
    assert len(stored.estimates) == len(pd.read_parquet(tmp_path)) and "4 of 4" in stored.summary()
    with pytest.raises(ValueError, match="an earlier jaxglmm began it"):
        saved_study.run(tmp_path)
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_a_folder_of_format_1_resumes_where_its_results_still_hold(tmp_path):
    shutil.copytree(DATA / "saved" / "glm_study", tmp_path, dirs_exist_ok=True)
    models = {"plain": saved_study.MODELS["plain"]}
    with pytest.raises(ValueError, match="another study"):
        saved_study.run(tmp_path, models, seed=1)
    fresh = saved_study.run(None, models)
    for study in (
        saved_study.run(tmp_path, models),
        saved_study.run(tmp_path, models),
        jg.read_study(tmp_path),
    ):
        pd.testing.assert_frame_equal(study.estimates, fresh.estimates, atol=1e-8)


def test_a_folder_of_format_2_is_read_and_resumed(tmp_path, computed):
    shutil.copytree(DATA / "saved" / "version2" / "study", tmp_path, dirs_exist_ok=True)
    assert jg.read_study(tmp_path).missing == 8
    resumed = saved_study.run(tmp_path)
    assert computed == [4, 4]
    pd.testing.assert_frame_equal(resumed.estimates, saved_study.run().estimates, atol=1e-4)


@pytest.mark.parametrize(
    "name", [pytest.param("counts", marks=pytest.mark.slow), "pilot", "own_link", "selectors"]
)
@pytest.mark.slow
def test_each_kind_of_study_in_format_2_keeps_its_fingerprint(name, tmp_path, computed):
    shutil.copytree(DATA / "saved" / "version2" / "studies" / name, tmp_path, dirs_exist_ok=True)
    stored = jg.read_study(tmp_path)
    assert stored.missing == 4 and stored.estimates.estimate.notna().all()
    assert len(stored.estimates) == len(pd.read_parquet(tmp_path))
    resumed = saved_studies.STUDIES[name](output=tmp_path)
    assert computed == [4]
    pd.testing.assert_frame_equal(resumed.estimates, saved_studies.STUDIES[name]().estimates, atol=1e-6)
