"""Keeps the PC awake. One that sleeps leaves the source on, and the DAQ's output held at DC."""

import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

WHEN_SYSTEMD_RUNS = Path("/run/systemd/system")
# `cat` ends with its input, so the inhibitor cannot outlive this process.
_INHIBIT = ["--what=sleep:idle", "--who=gridbench", "--why=A test bench is live", "cat"]


@contextmanager
def staying_awake(warn: Callable[[str], None]) -> Iterator[None]:
    if sys.platform == "win32":
        from harness.system.windows.desktop import no_sleep

        with no_sleep():
            yield
    elif program := shutil.which("systemd-inhibit"):
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [program, *_INHIBIT], stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe
        ) as holder:
            if WHEN_SYSTEMD_RUNS.exists():
                threading.Thread(target=_report_refusal, args=[holder, warn], daemon=True).start()
            yield
    else:
        yield


def _report_refusal(holder: subprocess.Popen[bytes], warn: Callable[[str], None]) -> None:
    assert holder.stderr is not None
    with suppress(ValueError):  # the pipe was closed, at the end
        if refusal := holder.stderr.read().decode(errors="replace").strip():
            warn(f"systemd does not let this account keep the PC awake ({refusal}). Switch its sleep off.")
