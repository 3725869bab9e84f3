"""One user for each instrument on this PC, whichever bench file names it. A dead holder's lock is free."""

import getpass
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from harness.journal import now
from instruments.errors import BenchFault

# Not the temporary folder, which differs between users and between a service and a terminal.
FOLDER = Path(os.environ["PROGRAMDATA"] if sys.platform == "win32" else "/tmp") / "gridbench-locks"


class BenchBusy(BenchFault):
    """Someone else has the bench. Nothing was touched."""


@contextmanager
def locked(resources: Iterable[str], purpose: str, wait_s: float = 0.0) -> Iterator[None]:
    with suppress(FileExistsError):
        FOLDER.mkdir()
        FOLDER.chmod(0o777)
    with ExitStack() as held:
        # In one order for everyone, so that two who wait cannot block each other.
        for resource in sorted(set(resources)):
            path = FOLDER / hashlib.sha256(resource.encode()).hexdigest()[:32]
            note = path.with_suffix(".holder")
            try:
                held.enter_context(FileLock(path, mode=0o666).acquire(timeout=wait_s))
            except Timeout:
                raise BenchBusy(
                    f"{resource} is in use by {_holder(note)}: wait for it to end, or stop it"
                ) from None
            # The disk may be full, and Windows keeps another user's note from being replaced.
            with suppress(OSError):
                note.unlink(missing_ok=True)
                holder = f"{getpass.getuser()}, process {os.getpid()} ({purpose}), since {now()}"
                note.write_text(holder, encoding="utf-8")
                held.callback(note.unlink, missing_ok=True)
        yield


def _holder(note: Path) -> str:
    try:
        return note.read_text(encoding="utf-8")
    except OSError:
        return "another process"
