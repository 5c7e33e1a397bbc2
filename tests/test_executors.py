"""Every batch call gives the same result on an executor: threads, processes, and Dask with a lost worker."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from support import assert_close

import jaxglmm as jg
from jaxglmm.runtime import Batched, batch, in_threads, mapped, run, tasks

pytestmark = pytest.mark.filterwarnings("ignore::jaxglmm.FitWarning")
rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60)})
X = np.column_stack([np.ones(60), DATA])
Y = (rng.logistic(size=(12, 60)) < DATA.x.to_numpy()).astype(np.int8)
DATA["y"] = Y[0]


class Counting(ThreadPoolExecutor):
    tasks = 0

    def submit(self, *args):
        self.tasks += 1
        return super().submit(*args)


def fit():
    return jg.glm("y ~ x + z", DATA)


def study(**options):
    return jg.simulation_study("y ~ x + z", replicates=200, design=DATA, coef={"x": 0.5}, **options)


CALLS = {
    "fit_glm": lambda **on: jg.fit_glm(X, Y, **on).coef,
    "fit_lasso": lambda **on: jg.fit_lasso(X[:, 1:], Y, folds=10, **on).coef,
    "fit_stepwise": lambda **on: jg.fit_stepwise(X, Y, **on).coef,
    "fit_many": lambda **on: jg.fit_many("y ~ x + z", [DATA, DATA[:50]], **on).coef,
    "resplit": lambda **on: jg.resplit("y", DATA, methods="glm", splits=4, **on).table.auc,
    "scan_link": lambda **on: jg.scan_link("y ~ x + z", DATA, grid={"m": [1, 2]}, **on).table.loglik,
    "bootstrap": lambda **on: jg.bootstrap(fit(), 20, **on).estimates,
    "confint": lambda **on: fit().confint(method="bootstrap", n=20, **on),
    "simulation_study": lambda **on: study(**on).table.bias,
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_runs_on_the_executor_with_the_same_result(name):
    with Counting(1) as executor:  # one worker, so a task that waited for another would hang
        assert_close(CALLS[name](executor=executor), CALLS[name](), 1e-8, 1)
    assert executor.tasks


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forking_pool_is_refused_where_it_would_hang():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with pool, pytest.raises(ValueError, match="spawn"):
        jg.fit_glm(X, Y, executor=pool)


def test_a_process_pool_takes_lambdas(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool, jg.on_executor(pool):
        assert run(lambda a: a * 2, Batched(np.arange(5))).tolist() == [0, 2, 4, 6, 8]


class Remote(Executor):
    """Pickles its tasks. It finishes the oldest only when the sender has found that there is no more room."""

    def __init__(self, monkeypatch):
        self.held = []
        self.most_held = 0
        is_full = tasks.Outbox._is_full

        def finish_one_if_full(outbox):
            full = is_full(outbox)
            if full:
                self.finish_one()
            return full

        monkeypatch.setattr(tasks.Outbox, "_is_full", finish_one_if_full)
        monkeypatch.setattr(tasks, "_MOST_BYTES", 1_000_000)

    def submit(self, *call):
        future = Future()
        self.held.append((future, pickle.dumps(call)))
        self.most_held = max(self.most_held, len(self.held))
        return future

    def finish_one(self):
        future, call = self.held.pop(0)
        function, *args = pickle.loads(call)
        future.set_result(function(*args))

    def sending(self, size, count, all_sent=lambda: True):
        """Items of `size` bytes. The last tasks finish once they have all been sent."""
        yield from [bytes(size)] * count
        if all_sent():
            while self.held:
                self.finish_one()


@pytest.mark.parametrize(
    ("size", "attributes", "most_held"),
    [
        (10, {}, 200),
        (100_000, {}, 10),
        (2_000_000, {}, 2),
        (100_000, {"_max_workers": 16}, 17),
        (100_000, {"_client": SimpleNamespace(nthreads=lambda: {"a": 12, "b": 8})}, 21),
    ],
)
def test_bytes_in_flight_are_bounded_but_every_worker_has_a_task(monkeypatch, size, attributes, most_held):
    executor = Remote(monkeypatch)
    vars(executor).update(attributes)
    with jg.on_executor(executor):
        assert mapped(len, executor.sending(size, 200)) == [size] * 200
    assert executor.most_held == most_held


def test_the_threads_of_a_call_share_that_bound(monkeypatch):
    executor = Remote(monkeypatch)
    barrier = threading.Barrier(4, timeout=60)

    def send(_):
        return mapped(len, executor.sending(100_000, 20, lambda: barrier.wait() == 0))

    with jg.on_executor(executor):
        assert in_threads(send, range(4)) == [[100_000] * 20] * 4
    assert executor.most_held == 10


class Inline(Executor):
    def submit(self, function, *args):
        future = Future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, Inline])
def test_an_executor_in_this_process_gets_tasks_as_they_are(kind):
    things = [threading.Lock(), object()]
    with kind() as executor, jg.on_executor(executor):
        assert mapped(lambda thing: thing, things) == things


def test_no_task_starts_after_an_error():
    results = []
    with jg.on_executor(Inline()), pytest.raises(ZeroDivisionError):
        mapped(lambda divisor: 6 // divisor, [3, 2, 0, 1], results.append)
    assert results == [2, 3]


def test_bytes_are_widened_on_the_device(monkeypatch):
    monkeypatch.setattr(batch, "_sent_type", lambda leaf, device: leaf.array.dtype)
    values = np.array([[100, -3], [127, 1]], np.int8)
    assert run(lambda a: a * a, Batched(values, (3,))).tolist() == [[1e4, 9, 0], [16129, 1, 0]]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.slow
def test_dask_takes_a_lambda_link_and_survives_a_killed_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"link": lambda eta: 0.5 + 0.5 * jnp.tanh(eta / 2), "chunk_size": 5}
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
        env={"JAX_PLATFORMS": "cpu", "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")},
    )
    with cluster, distributed.Client(cluster) as client:
        workers, killed = client.run(os.getpid), []

        def kill_a_busy_worker(done, total):
            if not killed:
                busy = client.processing()
                killed.append(max(busy, key=lambda address: len(busy[address])))
                assert busy[killed[0]]
                os.kill(workers[killed[0]], signal.SIGKILL)

        assert tasks._workers(client.get_executor()) == 2
        spread = study(executor=client, progress=kill_a_busy_worker, **options)
        assert killed[0] not in client.nthreads()
    # That link is the logit.
    pd.testing.assert_frame_equal(spread.estimates, study().estimates, rtol=1e-6, atol=1e-7)
