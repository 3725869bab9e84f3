"""Keeps an object in a child process, for code that may crash, hang or print.

The child cannot outlive its parent: the system ends it, whatever it is doing.
"""

import ctypes
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path
from typing import Any

from harness.system.processes import python_module, start_detached

if sys.platform == "win32":
    from harness.system.windows.jobs import crash_with_no_dialog, end_with_this_process

_POLL_S = 0.1
# For Python's own start, and for compiling, on a busy PC.
_START_S = 300.0
_EXIT_S = 1.0
_PR_SET_PDEATHSIG = 1
_KEPT_BYTES = 300
_WINDOWS_CRASHES = {
    0xC0000005: "an access violation",
    0xC0000094: "a division by zero",
    0xC00000FD: "a stack overflow",
    0xC0000409: "an abort",
}


class ChildEnded(Exception):
    """The message says how, such as "crashed with a segmentation fault". The child has gone."""


class ChildProcess:
    """What a call raises in the child is raised here. `progress` changes while a long call gets on."""

    def __init__(self, folder: Path, timeout_s: float, progress: Callable[[], object] = lambda: None) -> None:
        self._timeout_s, self._progress = timeout_s, progress
        self._printed = b""
        self._link, theirs = connection.Pipe()
        started: Future[subprocess.Popen[bytes]] = Future()
        # Linux ends the child with the thread that started it. This one lasts as long as the child prints.
        self._keeper = threading.Thread(
            target=self._keep, args=(theirs.fileno(), folder, started), name="gridbench child", daemon=True
        )
        self._keeper.start()
        with theirs:
            self._process = started.result()
        self.pid = self._process.pid
        self._answer(_START_S)

    def create(self, factory: str, *arguments: Any, is_trusted: bool = False) -> None:
        """`factory` is "module:name". One that runs only our own code has as long as it needs."""
        self._ask("import", factory, (), _START_S)
        self._ask("create", factory, arguments, _START_S if is_trusted else self._timeout_s)

    def call(self, method: str, *arguments: Any) -> Any:
        return self._ask("call", method, arguments, self._timeout_s)

    def close(self) -> None:
        if sys.platform != "win32" and not self._link.closed:  # only once, since an id is used again
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)  # Its group holds the processes that it started.
        self._process.kill()
        self._process.wait()
        self._link.close()
        self._keeper.join(_EXIT_S)

    def _ask(self, verb: str, name: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        with suppress(OSError):  # The lack of an answer tells why.
            self._link.send((verb, name, arguments))
        return self._answer(timeout_s)

    def _answer(self, timeout_s: float) -> Any:
        try:
            self._wait(timeout_s)
            result, error = self._link.recv()
        except (EOFError, OSError):
            raise ChildEnded(self._how_it_ended()) from None
        except BaseException:
            self.close()
            raise
        if error:
            raise error
        return result

    def _wait(self, timeout_s: float) -> None:
        # Counted in polls, so that a PC that was asleep has seen no hang.
        seen, idle_s = self._progress(), 0.0
        while not self._link.poll(_POLL_S):
            if self._process.poll() is not None:
                raise EOFError  # A process that it started may still hold the pipe.
            before, seen = seen, self._progress()
            idle_s = idle_s + _POLL_S if seen == before else 0.0
            if idle_s >= timeout_s:
                raise ChildEnded(f"hung: one call took more than its timeout_s of {timeout_s:g} s")

    def _how_it_ended(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_S)
        self.close()
        status = self._process.returncode
        if status < 0:
            how = f"crashed ({signal.strsignal(-status)})"
        elif status > 0xFF:
            how = f"crashed ({_WINDOWS_CRASHES.get(status, hex(status))})"
        else:
            how = f"crashed (it ended its process with status {status})"
        lines = self._printed.decode(errors="replace").strip().splitlines()
        return f"{how}, and last printed {lines[-1].strip()!r}" if lines else how

    def _keep(self, handle: int, folder: Path, started: Future[subprocess.Popen[bytes]]) -> None:
        try:
            process = _start(handle, folder)
        except BaseException as error:
            started.set_exception(error)
            return
        started.set_result(process)
        assert process.stdout
        with process.stdout as output:
            while chunk := os.read(output.fileno(), 1 << 16):
                self._printed = (self._printed + chunk)[-_KEPT_BYTES:]
        process.wait()


def _start(handle: int, folder: Path) -> subprocess.Popen[bytes]:
    # Where this process found its packages, as a worker of a cluster or a script may have added to that.
    search_path = os.pathsep.join(str(Path(each).absolute()) for each in sys.path if each)
    variables = {"PYTHONPATH": search_path, "PYTHONUNBUFFERED": "1", "OPENBLAS_NUM_THREADS": "1"}
    options = python_module(__name__, str(handle), variables=variables)
    options |= {
        "cwd": folder,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    if sys.platform != "win32":
        process = start_detached(**options, pass_fds=[handle])
    else:
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        process = start_detached(**options, startupinfo=inherited)
        end_with_this_process(process.pid)
    return process


def _serve(handle: int) -> None:
    if sys.platform == "win32":
        crash_with_no_dialog()
        link = connection.PipeConnection(handle)
    else:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        link = connection.Connection(handle)
    # A parent that died before this is noticed here, before any other code has run.
    link.send((None, None))
    held = None
    while True:
        verb, name, arguments = link.recv()
        try:
            if verb == "call":
                link.send((getattr(held, name)(*arguments), None))
                continue
            factory = pkgutil.resolve_name(name)
            held = factory(*arguments) if verb == "create" else None
            link.send((None, None))
        except OSError as error:
            if "access violation" in str(error):  # On Windows, ctypes catches the crash of a call.
                link.send((None, ChildEnded("crashed (an access violation)")))
            else:
                link.send((None, error))
        except Exception as error:
            link.send((None, error))


if __name__ == "__main__":
    from harness.system import child

    child._serve(int(sys.argv[1]))  # By its own name, under which its exception is pickled.
