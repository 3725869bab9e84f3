"""The runner's side of the guardian: starts it, keeps telling it that all is well, and stands it down."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import psutil

from harness.benches.file import BenchDefinition
from harness.benches.signals import Abort
from harness.json_text import to_json
from instruments.errors import BenchFault

BEATS_PER_TIMEOUT = 8
# The variable that names the process for which this one runs: a schedule, or the pytest over a worker.
OWNER_PID = "GRIDBENCH_OWNER_PID"


class Guardian:
    """It reads JSON lines on its standard input, and acts if that closes or falls silent while armed."""

    def __init__(self, definition: BenchDefinition) -> None:
        self._definition = definition
        self._on_lost: Callable[[BaseException], None] | None = None
        self._sending = threading.Lock()
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="gridbench heartbeat", daemon=True)

    def __enter__(self) -> Self:
        # Out of the terminal's reach: Ctrl-C, or closing the window, must not take it along.
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "harness.benches.guardian_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            creationflags=flags,
        )
        definition = self._definition
        self._send(runner=os.getpid(), path=definition.path, table=definition.file.model_dump())
        assert self._process.stdout is not None
        with self._process.stdout as replies:
            if replies.readline().strip() != b"ready":
                self.__exit__(None, None, None)
                raise BenchFault("the guardian did not start, so the bench stays off")
        self._heart.start()
        return self

    def arm(self, journal: Path | None, on_lost: Callable[[BaseException], None]) -> None:
        self._on_lost = on_lost
        self._send(armed=True, journal=journal.resolve() if journal else None)
        self._check_owner()

    def disarm(self) -> None:
        self._on_lost = None
        self._send(armed=False)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._leaving.set()
        if self._heart.is_alive():
            self._heart.join()
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        self._process.wait()

    def _beat(self) -> None:
        while not self._leaving.wait(self._definition.file.limits.heartbeat_s / BEATS_PER_TIMEOUT):
            self._send()
            self._check_owner()

    def _check_owner(self) -> None:
        """Whoever kills a schedule expects the bench to go off."""
        on_lost = self._on_lost
        if on_lost and OWNER_PID in os.environ and _has_ended(int(os.environ[OWNER_PID])):
            on_lost(Abort("the process that started the run has ended"))

    def _send(self, **message: Any) -> None:
        assert self._process.stdin is not None
        try:
            with self._sending:
                self._process.stdin.write(to_json(message).encode() + b"\n")
        except OSError:
            if on_lost := self._on_lost:
                on_lost(BenchFault("the guardian has gone"))


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
