"""Keeps the linear algebra of a run on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def one_thread_for_algebra() -> Iterator[None]:
    """A sum's last bits depend on how many threads share it, and idle ones spin on the read loop's core."""
    # scipy has a BLAS of its own, and only one that is loaded can be limited.
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1):
        yield
