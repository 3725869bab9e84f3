"""Stores a step's captures in its folder, and collects its checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from analysis.arrays import Floats
from analysis.judging.checks import Measurement
from analysis.signals.recording import Recording
from harness.storage.capture_file import CaptureWriter, capture_attributes, open_capture, open_log_writer
from harness.storage.evidence.layout import FORMAT_VERSION, LOG_SUFFIX, RUN_FORMAT_KEY
from harness.storage.run_folder import file_name
from instruments.errors import BenchFault
from instruments.roles import Stream


class FolderRecorder:
    def __init__(self) -> None:
        self.paths: list[Path] = []
        self.checks: list[Measurement] = []
        self._on_failure: Callable[[Measurement], None] | None = None
        self._lost: list[str] = []

    def begin(
        self,
        folder: Path,
        provenance: Mapping[str, Any],
        on_failure: Callable[[Measurement], None] | None = None,
        note: Callable[..., None] = lambda action, **facts: None,
    ) -> None:
        """`on_failure` gets the step's first check that fails, and `note` adds a line to the journal."""
        self._on_failure, self._note = on_failure, note
        self._folder, self._provenance = folder, {**provenance, RUN_FORMAT_KEY: FORMAT_VERSION}
        self.paths, self.checks, self._lost = [], [], []

    def check(self, measurement: Measurement) -> None:
        self.checks.append(measurement)
        if measurement.outcome()[0] == "fail":
            self._note_failure(measurement)

    def note(self, action: str, **facts: Any) -> None:
        self._note(action, **facts)

    def note_device_failure(self, cause: str) -> None:
        """As a check that failed, so that a kill and a resume cannot make a pass of it."""
        self._note_failure(Measurement(f"stays connected ({cause})", 0, 1, None, ""))

    def _note_failure(self, measurement: Measurement) -> None:
        if tell := self._on_failure:
            self._on_failure = None
            tell(measurement)

    def whole_files(self) -> list[Path]:
        """A user's step may have caught the error that cut a capture short, or may have deleted one."""
        for name in (*self._lost, *(path.name for path in self.paths if not path.exists())):
            raise BenchFault(f"the step went on without its capture {name}, which was lost")
        return self.paths

    @contextmanager
    def capture(
        self, name: str, stream: Stream, count: int, start_s: float, labels: Mapping[str, Any]
    ) -> Iterator[Callable[[Floats], None]]:
        path = self._last_capture = self._next_path(name, ".h5")
        attributes = capture_attributes(stream, start_s, labels, self._provenance) | {"name": name}
        self._lost.append(path.name)
        with closing(CaptureWriter(path, count, len(stream.channels), attributes)) as writer:
            yield writer.append
        self._lost.remove(path.name)

    def last_recording(self) -> Recording:
        return open_capture(self._last_capture)

    @contextmanager
    def log(
        self, name: str, channels: Sequence[str], rate_hz: float, most_rows: int
    ) -> Iterator[Callable[[Floats], None]]:
        with closing(
            open_log_writer(self._next_path(name, LOG_SUFFIX), channels, rate_hz, most_rows)
        ) as writer:
            yield writer.append

    def _next_path(self, name: str, suffix: str) -> Path:
        self.paths.append(self._folder / f"{len(self.paths) + 1:02}-{file_name(name)}{suffix}")
        return self.paths[-1]
