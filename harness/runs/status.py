"""What a run's events add up to, and the file through which another process sees it."""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import psutil
from pydantic import BaseModel, Field, ValidationError

from analysis.judging.checks import Verdict
from sequences.live import run_events as events

STATUS = "status.json"
MOST_LISTED = 12
_WRITE_EVERY_S = 0.2


class Judged(BaseModel):
    """A step or a check that has ended."""

    name: str
    verdict: Verdict | None
    reason: str = ""


class RunStatus(BaseModel):
    format_version: Literal[1] = 1
    title: str
    virtual: bool = False
    # The process that runs it.
    host: str = Field(default_factory=platform.node)
    pid: int = Field(default_factory=lambda: psutil.Process().pid)
    process_started: float = Field(default_factory=lambda: psutil.Process().create_time())
    # By the wall clock: when the run was last heard.
    heard_at: float = Field(default_factory=time.time)

    switches: dict[str, bool] = dict.fromkeys(("source", "contactor", "device"), False)
    in_event: bool = False
    measured: events.Measured | None = None
    step_number: int = 0
    step_name: str = ""
    progress: events.Progress | None = None
    # The newest, and how many there have been in all.
    judged: list[Judged] = []
    judged_count: int = 0
    shut_down: events.ShutDown | None = None

    def see(self, event: events.RunEvent) -> None:
        """It replaces fields and changes none in place, so that another thread may read them."""
        self.heard_at = time.time()
        match event:
            case events.Switched(switch, on):
                self.switches = self.switches | {switch: on}
            case events.LimitsChanged(in_event):
                self.in_event = in_event
            case events.Measured():
                self.measured = event
            case events.Progress():
                self.progress = event
            case events.StepStarted(index, name):
                self.step_number, self.step_name = index + 1, name
            case events.Checked(measurement):
                verdict, reason = measurement.outcome()
                self._add(Judged(name=measurement.name, verdict=verdict, reason=reason))
            case events.StepEnded(name=name, verdict=ending, checks=checks, error=error):
                reasons = (check.reason for check in checks if check.verdict == ending != "pass")
                self._add(Judged(name=name, verdict=ending, reason=error or next(reasons, "")))
            case events.ShutDown(problems=problems):
                self.shut_down, self.measured, self.in_event = event, None, False
                if not problems:
                    self.switches = dict.fromkeys(self.switches, False)

    def _add(self, judged: Judged) -> None:
        self.judged, self.judged_count = [*self.judged, judged][-MOST_LISTED:], self.judged_count + 1

    def has_lost_its_process(self) -> bool:
        """That cannot be told from another PC."""
        if self.host != platform.node():
            return False
        try:
            process = psutil.Process(self.pid)
            is_another = abs(process.create_time() - self.process_started) > 2
            return is_another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


def read_status(folder: Path) -> RunStatus | None:
    """None unless a run is going on there, or was killed."""
    try:
        return RunStatus.model_validate_json((folder / STATUS).read_bytes())
    except (OSError, ValidationError):
        return None


class _StatusFile:
    """It is no evidence, so a write that fails is passed over. On Windows, a reader can cause that."""

    def __init__(self, folder: Path, status: RunStatus) -> None:
        self._path, self._draft = folder.absolute() / STATUS, folder.absolute() / f"{STATUS}.part"
        self._status, self._written_s = status, 0.0
        self._write()

    def see(self, event: events.RunEvent) -> None:
        self._status.see(event)
        is_routine = isinstance(event, events.Measured | events.Progress | events.Checked)
        if not is_routine or time.monotonic() > self._written_s + _WRITE_EVERY_S:
            self._write()

    def _write(self) -> None:
        self._written_s = time.monotonic()
        with suppress(OSError, ValueError):
            self._draft.write_text(self._status.model_dump_json(), encoding="utf-8")
            self._draft.replace(self._path)

    def remove(self) -> None:
        for path in (self._path, self._draft):
            with suppress(OSError):
                path.unlink()


@contextmanager
def followed(
    folder: Path, status: RunStatus, reader: events.Emit | None, warn: Callable[[str], None]
) -> Iterator[events.Emit]:
    """Yields the function that emits. The file and the reader each have a queue, so neither waits."""
    file = _StatusFile(folder, status)
    try:
        with events.delivering(file.see, warn) as to_file, events.delivering(reader, warn) as to_reader:

            def emit(event: events.RunEvent) -> None:
                to_file(event)
                to_reader(event)

            yield emit
    finally:
        file.remove()
