"""Keeps hold of a live run's journal, so that it is found again if its folder is renamed."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from harness.storage.journal import append_event


class HeldJournal:
    """Windows refuses to rename a folder in which a file is open. Other systems say where that file went."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("rb")

    def close(self) -> None:
        self._file.close()

    def moved_to(self) -> Path | None:
        with suppress(OSError):
            if os.path.samestat(self._path.stat(), os.fstat(self._file.fileno())):
                return None
        with suppress(psutil.Error, OSError):
            for file in psutil.Process().open_files():
                if file.fd == self._file.fileno() and file.path != str(self._path.resolve()):
                    return Path(file.path)
        return None

    def append(self, event: str, **facts: Any) -> None:
        append_event(self.moved_to() or self._path, event, **facts)
