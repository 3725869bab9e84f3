"""Keeps one instrument connected for a shutdown, whose threads may share it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from instruments.roles import Instrument


class Connection:
    def __init__(self, instrument: Instrument) -> None:
        self._instrument = instrument
        self._lock = threading.Lock()
        # Connections are numbered, so that a failure on an old one does not end its successor.
        self._latest = self._latest_broken = 0

    def open(self) -> str:
        """Returns the instrument's identity."""
        self._latest += 1
        return self._instrument.connect()

    def close(self) -> None:
        self._latest_broken = self._latest
        with suppress(Exception):  # a user's driver may raise anything
            self._instrument.close()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Connects first if that has not been done, or if the last use failed."""
        with self._lock:
            if self._latest_broken == self._latest:
                self.close()
                # Switching off is worth trying whatever this says.
                with suppress(Exception):
                    self.open()
            used = self._latest
        try:
            yield
        except Exception:
            self._latest_broken = max(self._latest_broken, used)
            raise
