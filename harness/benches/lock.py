"""One user for each instrument on this PC, whichever bench file names it. A dead holder's lock is free."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from harness.benches.shared_folder import file_stem, make_shared, system_folder
from harness.storage.journal import now
from instruments.errors import BenchFault

FOLDER = system_folder("gridbench-locks", on_linux="/tmp")
POLL_S = 0.02


class BenchBusy(BenchFault):
    """Someone else has the bench. Nothing was touched."""


@contextmanager
def locked(resources: Iterable[str], purpose: str, wait_s: float = 0.0) -> Iterator[None]:
    make_shared(FOLDER)
    deadline_s = time.monotonic() + wait_s
    with ExitStack() as held:
        # In one order for everyone, so that two who wait cannot block each other.
        for resource in sorted(set(resources)):
            path = FOLDER / file_stem(resource)
            note = path.with_suffix(".holder")
            descriptor = _open_lock_file(path)
            held.callback(os.close, descriptor)
            while not _take(descriptor):
                if time.monotonic() >= deadline_s:
                    raise BenchBusy(
                        f"{resource} is in use by {_holder(note)}: wait for it to end, or stop it with "
                        "Ctrl-C or by ending that process. A run that is stopped shuts its bench down"
                    )
                time.sleep(POLL_S)
            held.callback(_release, descriptor)
            with suppress(OSError):  # the disk may be full
                note.unlink(missing_ok=True)
                note.write_text(f"{this_process()} ({purpose}), since {now()}", encoding="utf-8")
                held.callback(_remove, note)
        yield


def this_process() -> str:
    """psutil gives a user's number where there is no name, as in a container."""
    return f"{psutil.Process().username()}, process {os.getpid()}"


def _open_lock_file(path: Path) -> int:
    """For reading only, which is all that a lock needs and all that another account's file may allow."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    with suppress(PermissionError):
        path.chmod(0o666)
    return descriptor


if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> bool:
        with suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        return False

    def _release(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _take(descriptor: int) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def _release(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _remove(note: Path) -> None:
    with suppress(OSError):  # Windows refuses while someone reads it
        note.unlink()


def _holder(note: Path) -> str:
    try:
        return note.read_text(encoding="utf-8")
    except OSError:
        return "another process"
