"""Workers that are copies of this process, so that none has to load the libraries again."""

import multiprocessing
import pickle
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib

import harness.runs.workers  # noqa: F401 (for the copies)
from harness.benches.forks import tying_forks_to_this_process


def _into_file(work: Callable[[], Any]) -> Path:
    """A step's result has tens of megabytes, and a worker would have to wait while a pipe takes them."""
    result = work()
    with tempfile.NamedTemporaryFile(delete=False) as file:
        pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)
    return Path(file.name)


class _PoolBackend(joblib.ParallelBackendBase):  # type: ignore[misc]
    """joblib's own backend for forks gives no result until it has them all."""

    supports_retrieve_callback = True

    def __init__(self, pool: ProcessPoolExecutor, count: int) -> None:
        super().__init__()
        self._pool, self._count = pool, count

    def effective_n_jobs(self, n_jobs: int) -> int:
        return self._count

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], None]) -> Future[Any]:
        future = self._pool.submit(_into_file, func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Path]) -> Any:
        path = out.result()
        result = pickle.loads(path.read_bytes())
        path.unlink()
        return result


@contextmanager
def forked_workers(jobs: int) -> Iterator[None]:
    """joblib uses them meanwhile. Only Linux forks safely, and only before any other thread has started."""
    count = joblib.effective_n_jobs(jobs)
    fork = multiprocessing.get_context("fork")
    with (
        # For all their scratch files, which one that is killed cannot remove.
        tempfile.TemporaryDirectory(prefix="gridbench-", ignore_cleanup_errors=True) as scratch,
        ProcessPoolExecutor(count, fork, setattr, (tempfile, "tempdir", scratch)) as pool,
    ):
        try:
            with tying_forks_to_this_process():
                pool.submit(int)  # The first task starts them all.
            with joblib.parallel_config(backend=_PoolBackend(pool, count)):
                yield
        finally:
            # A step that is still running is no longer wanted.
            for worker in multiprocessing.active_children():
                worker.kill()
