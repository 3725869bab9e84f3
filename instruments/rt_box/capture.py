"""A Data Capture block as a stream. The block holds one buffer, which each new one overwrites."""

import math
import time
from typing import Any

import numpy as np

from analysis.signals.recording import CHANNELS
from instruments.roles import Block
from instruments.rt_box.link import RtBoxLink
from instruments.rt_box.model import COUNTER_MODULUS

# Each question costs the box time, and a rarer one would leave less of a block's length to fetch it in.
_POLLS_PER_BLOCK = 8
_FIRST_POLL_S = 0.05


class CaptureStream:
    """Starts with the buffer that is being filled."""

    def __init__(self, link: RtBoxLink, path: str) -> None:
        self._link, self._path = link, path
        self._time_stamp = link.call("querySimulation")["modelTimeStamp"]
        self._count = 0
        self._poll_s, self._not_due_at_s = _FIRST_POLL_S, -math.inf
        capture = self._fetch()
        if not capture["triggerCount"]:
            self._wait(link.settings.slow_timeout_s)
            capture = self._fetch()
        self.rate_hz: float = round(1 / capture["sampleTime"], 6)
        self.block = len(capture["data"])
        self._poll_s = self.block / self.rate_hz / _POLLS_PER_BLOCK
        self._first_count = self._count = capture["triggerCount"]
        self._counter = capture["data"][-1, -1]
        self._first_counter = int(self._counter) + 1

    def counter_at(self, sample: int) -> int:
        return (self._first_counter + sample) % COUNTER_MODULUS

    def samples_filled(self) -> int:
        """In whole buffers, read or not."""
        return int(self._link.call("getCaptureTriggerCount", self._path) - self._first_count) * self.block

    def is_due(self) -> bool:
        return time.monotonic() >= self._not_due_at_s + self._poll_s and self._has_new_block()

    def read(self) -> Block:
        self._wait(self.block / self.rate_hz + self._link.settings.timeout_s)
        capture = self._fetch()
        passed = capture["triggerCount"] - self._count
        if passed < 1:
            raise self._link.fault("restarted its model")
        if passed > 1:
            raise self._link.fault(f"overwrote {passed - 1} unread block(s), so samples were lost")
        counter = (self._counter + 1 + np.arange(self.block)) % COUNTER_MODULUS
        if not np.array_equal(capture["data"][:, -1], counter):
            raise self._link.fault(
                f"skipped a count, so samples were lost: {self._path} must capture continuously, and fit "
                "the box's transfer buffer"
            )
        first = (self._count - self._first_count) * self.block
        self._count, self._counter = capture["triggerCount"], counter[-1]
        return Block(first, np.ascontiguousarray(capture["data"][:, :-1]))

    def _has_new_block(self) -> bool:
        asked_s = time.monotonic()
        if self._link.call("getCaptureTriggerCount", self._path) != self._count:
            return True
        self._not_due_at_s = asked_s
        return False

    def _fetch(self) -> Any:
        capture = self._link.call("getCaptureData", self._path)
        if capture["triggerCount"] and np.shape(capture["data"])[1:] != (len(CHANNELS) + 1,):
            raise self._link.fault(f"must capture {', '.join(CHANNELS)} and a counter in {self._path}")
        return capture

    def _wait(self, duration_s: float) -> None:
        deadline_s = time.monotonic() + duration_s
        while True:
            is_late = time.monotonic() > deadline_s
            if self._link.call("queryCounter")["modelTimeStamp"] != self._time_stamp:
                raise self._link.fault("restarted its model")
            if self._has_new_block():
                return
            if is_late:
                raise self._link.fault(f"filled no block of {self._path} in time")
            time.sleep(self._poll_s)
