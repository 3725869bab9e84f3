"""Stores a step's captures in its folder."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from analysis.arrays import Floats
from analysis.recording import Recording
from harness.capture_file import CaptureWriter, capture_attributes, open_capture
from harness.run_folder import file_name
from instruments.roles import Stream


class FolderRecorder:
    def __init__(self) -> None:
        self.paths: list[Path] = []

    def begin(self, folder: Path, provenance: Mapping[str, Any]) -> None:
        self._folder, self._provenance, self.paths = folder, provenance, []

    @contextmanager
    def capture(
        self, name: str, stream: Stream, count: int, start_s: float, labels: Mapping[str, Any]
    ) -> Iterator[Callable[[Floats], None]]:
        path = self._folder / f"{len(self.paths) + 1:02}-{file_name(name)}.h5"
        attributes = capture_attributes(stream, start_s, labels, self._provenance) | {"name": name}
        with closing(CaptureWriter(path, count, len(stream.channels), attributes)) as writer:
            self.paths.append(path)
            yield writer.append

    def last_recording(self) -> Recording:
        return open_capture(self.paths[-1])
