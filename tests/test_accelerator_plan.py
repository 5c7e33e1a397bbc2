"""The accelerator's plan, run on two forced CPU devices, gives the answers of the CPU's plan.

That plan vectorises whole chunks, sends bytes unwidened, spreads chunks over devices and sizes the lasso's
blocks for itself. The count of devices is fixed when JAX starts, so each plan runs this file as a script.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
import warnings
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import jax
import numpy as np
import pytest
from scipy.special import expit
from support import assert_allclose

import jaxglmm as jg
from jaxglmm.runtime import batch, devices

pytestmark = pytest.mark.slow

ROWS = 120
FEW = 5  # members, which leave most of a chunk's lanes idle
MANY = 101  # members, which fill one device's chunk and part of another's
NARROWEST = 64  # of an accelerator's chunks
SECONDS_A_CASE = 240
GROUP = np.arange(ROWS) // 10
INNER = np.arange(ROWS) // 5
PAIR = np.arange(ROWS) // 2
ACROSS = np.arange(ROWS) % 5


def simulated(size, family="binomial", groups=(), slope=False, own=False, columns=3):
    """A design and a batch of responses, with an effect of each grouping. Discrete responses are bytes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size, ROWS, columns) if own else (ROWS, columns))
    X[..., 0] = 1
    eta = X[..., :3] @ [0.5, 0.6, -0.4] + np.zeros((size, ROWS))
    for group in groups:
        eta += 0.6 * rng.normal(size=(size, ROWS))[:, group]
    if slope:
        eta += 0.5 * rng.normal(size=(size, ROWS))[:, GROUP] * X[:, 1]
    if family == "binomial":
        return X, rng.random(eta.shape) < expit(eta)
    if family == "poisson":
        return X, rng.poisson(np.exp(eta)).clip(max=255).astype(np.uint8)
    return X, eta + rng.normal(size=eta.shape)


def estimates(fits):
    return {"status": fits.status, "coef": fits.coef, "se": fits.se, "loglik": fits.loglik}


def mixed(family, groups, slope=False, **options):
    X, y = simulated(FEW, family, groups, slope=slope)
    Z = [X[:, :2]] if slope else None
    fits = jg.fit_glmm(X, y, groups, Z, family=family, **{"test": "z"} | options)
    return estimates(fits) | {"method": fits.method, "re_sd": fits.re_sd, "pvalues": fits.pvalues}


def glm_shared_design():
    X, y = simulated(MANY)
    y[3] = X[:, 1] > 0  # separated, so that its lane runs on after the others
    return estimates(jg.fit_glm(X, y))


def glm_own_designs():
    return estimates(jg.fit_glm(*simulated(FEW, "poisson", own=True), family="poisson"))


def glm_many_starts():
    return estimates(jg.fit_glm(*simulated(FEW), link="cauchit"))


def firth():
    return estimates(jg.fit_glm(*simulated(FEW), firth=True))


def random_intercept():
    return mixed("binomial", [GROUP], n_agq=1)


def random_slope():
    return mixed("poisson", [GROUP], slope=True, n_agq=1)


def nested():
    return mixed("poisson", [GROUP, INNER], n_agq=1)


def crossed():
    return mixed("poisson", [GROUP, ACROSS], n_agq=1)


def quadrature():
    return mixed("binomial", [PAIR], n_agq=7)


def quadrature_check():
    X, y = simulated(FEW, groups=[PAIR] * 10)  # effects so large that some members go on to quadrature
    fits = jg.fit_glmm(X, y, PAIR, test="z")
    assert set(fits.method) == {"laplace", "quadrature"}
    return estimates(fits) | {"method": fits.method, "laplace_error": fits.laplace_error}


def small_sample_adjustment():
    return mixed("binomial", [GROUP], n_agq=1, test="t")


def linear_mixed():
    return mixed("gaussian", [GROUP])


def reml():
    return mixed("gaussian", [GROUP], reml=True, test="t")


def profile():
    X, y = simulated(1)
    return {"limits": jg.fit_glm(X, y[0]).confint(method="profile")}


def mixed_profile():
    X, y = simulated(1, "gaussian", [GROUP])
    return {"limits": jg.fit_glmm(X, y[0], GROUP, family="gaussian", test="z").confint(method="profile")}


def simulate():
    X, y = simulated(1, "gaussian", [GROUP])
    return {"draws": jg.fit_glmm(X, y[0], GROUP, family="gaussian", test="z").simulate(MANY, seed=1)}


def predict():
    X, y = simulated(FEW, groups=[GROUP])
    fits = jg.fit_glmm(X, y, GROUP, n_agq=1, test="z")
    return {"means": fits.predict(X, groups=GROUP), "residuals": fits.residuals()}


def metrics():
    X, y = simulated(FEW)
    fits = jg.fit_glm(X, y)
    return {"auc": jg.metrics.auc(y, fits.fitted), "cutoff": jg.metrics.best_cutoff(y, fits.fitted)}


def lasso(columns=8):
    X, y = simulated(1, columns=columns)
    splits = jg.draw_splits(ROWS, 6, folds=3, seed=1)
    fits = jg.fit_lasso(X[:, 1:], y[0], folds=splits, lambdas=np.geomspace(0.2, 0.05, 8), tolerance=1e-9)
    return {"status": fits.status, "coef": fits.coef, "means": fits.predict(X[:, 1:])}


def wide_lasso():
    return lasso(columns=150)


def stepwise():
    found = jg.fit_stepwise(*simulated(FEW, columns=5))
    return {"selected": found.selected, "coef": found.coef, "aic": found.aic}


def scan(refit=False):
    X, y = simulated(1)
    if not refit:
        X[0, 1] = 1000 if y[0, 0] else -1000  # beyond the link's table, so that a kernel scores the rows
    data = {"y": y[0], "a": X[:, 1], "b": X[:, 2]}
    found = jg.scan_link("y ~ a + b", data, grid={"m": [1.5, 2, 2.5]}, splits=FEW, refit=refit)
    return dict(found.table.select_dtypes("number").items())


def scan_with_refits():
    return scan(refit=True)


def simulation_study():
    design = {"x": np.linspace(-1, 1, ROWS)}
    study = jg.simulation_study("y ~ x", design=design, coef={"(Intercept)": 0, "x": 1}, replicates=FEW)
    return {name: study.table[name] for name in ("bias", "coverage")}


# Each case, and the kernel that it is there to run.
CASES = {
    glm_shared_design: "glm.fit",
    glm_own_designs: "glm.fit",
    glm_many_starts: "glm.fit",
    firth: "glm.fit",
    random_intercept: "glmm.fit",
    random_slope: "glmm.fit",
    nested: "glmm.fit",
    crossed: "glmm.fit",
    quadrature: "glmm.fit",
    quadrature_check: "assess",
    small_sample_adjustment: "of_working_model",
    linear_mixed: "glmm.fit",
    reml: "of_reml",
    profile: "of_glm",
    mixed_profile: "of_glmm",
    simulate: "draw",
    predict: "mean",
    metrics: "glm.fit",  # the metrics themselves are NumPy's work
    lasso: "fit_null",
    wide_lasso: "fit_null",
    stepwise: "step",
    scan: "frozen",
    scan_with_refits: "refitted",
    simulation_study: "draw",
}


class Call(NamedTuple):
    """One chunk's run."""

    kernel: str
    lanes: int
    capacity: int
    device: int
    sends_bytes: bool
    axes: set[int]


def record(plan, folder):
    """Run every case under a plan, and leave its results and its calls in a file of its name."""
    warnings.simplefilter("ignore", jg.FitWarning)
    devices.is_accelerator = lambda device: plan == "accelerator"
    find = batch.executable
    calls = []
    one_at_a_time = Lock()

    def recording(program):
        narrow = any(leaf.batched and leaf.sent_as.itemsize < leaf.dtype.itemsize for leaf in program.leaves)
        axes = {length for leaf in program.leaves for length in leaf.shape}
        name = f"{program.kernel.__module__}.{program.kernel.__name__}"
        calls.append(Call(name, program.lanes, program.capacity, program.device.id, narrow, axes))
        compiled = find(program)

        def alone(*args):
            with one_at_a_time:  # on a CPU, batched LAPACK calls from several threads can deadlock
                return jax.block_until_ready(compiled(*args))

        return alone

    batch.executable = recording
    for case in CASES:
        faulthandler.dump_traceback_later(SECONDS_A_CASE, exit=True)
        calls.clear()
        results = {name: np.asarray(value) for name, value in case().items()}
        Path(folder, f"{plan}-{case.__name__}").write_bytes(pickle.dumps((results, [*map(tuple, calls)])))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A function that gives a case's results and calls under a plan."""
    folder = tmp_path_factory.mktemp("plans")
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(Path(jg.__file__).parents[1]),
    }
    processes = [
        subprocess.Popen(
            [sys.executable, __file__, plan, folder], env=environment | {"JAX_NUM_CPU_DEVICES": count}
        )
        for plan, count in (("cpu", "1"), ("accelerator", "2"))
    ]
    assert [process.wait() for process in processes] == [0, 0]  # each ends itself if a case hangs

    def read(plan, case):
        results, calls = pickle.loads((folder / f"{plan}-{case.__name__}").read_bytes())
        return results, [Call(*call) for call in calls]

    return read


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_whole_chunks_vectorised_give_the_cpus_answers(recorded, case):
    want, cpu_calls = recorded("cpu", case)
    got, calls = recorded("accelerator", case)
    batches = [call for call in calls if call.capacity > 1]
    assert any(call.kernel.endswith(CASES[case]) for call in batches)
    assert all(call.lanes == call.capacity >= NARROWEST for call in batches)
    assert all(call.lanes < call.capacity for call in cpu_calls if call.capacity > 1)

    assert want and got.keys() == want.keys()
    for name, values in want.items():
        if values.dtype.kind == "f":
            has_gaps = case is glm_shared_design  # in its separated member
            assert np.isfinite(values).mean() > 0.9, name
            assert_allclose(got[name], values, rtol=1e-8, atol=1e-8, equal_nan=has_gaps, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], values, err_msg=name)


@pytest.mark.parametrize("case", [glm_shared_design, glm_own_designs, random_intercept, crossed, stepwise])
def test_bytes_travel_unwidened_only_to_an_accelerator(recorded, case):
    assert any(call.sends_bytes for call in recorded("accelerator", case)[1])
    assert not any(call.sends_bytes for call in recorded("cpu", case)[1])


@pytest.mark.parametrize("case", [glm_shared_design, simulate])
def test_both_devices_take_chunks(recorded, case):
    assert {call.device for call in recorded("accelerator", case)[1]} == {0, 1}


@pytest.mark.parametrize(("case", "paths"), [(lasso, 256), (wide_lasso, 32)])
def test_the_lasso_follows_more_paths_at_once(recorded, case, paths):
    def follows_that_many(plan):
        return any(call.kernel.endswith("follow") and paths in call.axes for call in recorded(plan, case)[1])

    assert follows_that_many("accelerator") and not follows_that_many("cpu")


if __name__ == "__main__":
    record(*sys.argv[1:])
