"""The firmware's commands around the twin, for a virtual DSP where there is no compiler. It times nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from controllers.pll import protocol, twin
from controllers.pll import words as w
from controllers.pll.design import Design
from controllers.pll.port import Reading
from controllers.pll.protocol import RECORD_WORDS, RECORDS, Answer, Command, Counter, checksum, signed
from controllers.pll.vectors import replay

_LINK = np.dtype(
    [(name, "i8") for name in ("enabled", "running", "lease", "lease_left", "to_record", "records_made")]
    + [("records", "i8", (RECORDS, RECORD_WORDS))]
)
_UPDATES_PER_RECORD = 10
Reply = list[int]


@njit(cache=True)
def _before(s: Any, link: Any) -> None:
    link.running = link.enabled
    if not link.running:
        s.amplitude = 0
    if link.running and link.lease_left:
        link.lease_left -= 1
    else:
        s.wanted_amplitude = 0


@njit(cache=True)
def _after(s: Any, link: Any) -> None:
    link.to_record -= s.tick == 4
    if link.to_record == 0:
        record = link.records[link.records_made % RECORDS]
        record[0], record[1] = s.set[w.KP_MIN] + s.kp_extra, s.set[w.KI_MIN] + s.ki_extra
        record[2], record[3], record[4], record[5] = s.uq, s.level, s.amplitude, s.updates
        link.records_made, link.to_record = link.records_made + 1, _UPDATES_PER_RECORD


@njit
def _step(state: Any, v: complex, i: complex) -> Reading:
    _before(*state)
    reading = twin.step(state[0], v, i)
    _after(*state)
    return reading


class TwinDevice(twin.FixedPll):
    """Answers as gb_device.c does."""

    step = staticmethod(_step)

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._link = np.zeros(1, _LINK)[0]
        self._link["running"], self._link["to_record"] = 1, _UPDATES_PER_RECORD
        self.state = self.core, self._link
        self._reader = protocol.FrameReader()
        self._trial: Any = None
        self._replayed = self._digest = 0

    def set_running(self, running: bool) -> None:
        self._link["enabled"] = running

    def serve(self, octets: bytes) -> bytes:
        requests = (words for words in self._reader.feed(octets) if not words[0] & protocol.REPLY)
        return b"".join(
            protocol.frame([head & ~0xFF | protocol.REPLY | protocol.VERSION, *self._obey(head, arguments)])
            for head, *arguments in requests
        )

    def _obey(self, head: int, arguments: Sequence[int]) -> Reply:
        if head & 0xFF != protocol.VERSION:
            return [Answer.WRONG_VERSION]
        self._link["lease_left"] = self._link["lease"]
        match head >> 8 & 0xFF, arguments:
            case Command.STATUS, _:
                live = self._link["running"], self.core["wanted_amplitude"], self._link["records_made"]
                return [Answer.DONE, Counter.NOTHING, 0, 0, checksum(self.core["set"]), *live, 0, 0, 0]
            case Command.STAGE, _ if len(arguments) == w.SET_WORDS:
                return self._stage(np.array([signed(word) for word in arguments], np.int32))
            case Command.READ, [staged]:
                source = self._trial if staged else self.core
                return [Answer.NOT_VERIFIED] if source is None else [Answer.DONE, *source["set"]]
            case Command.REPLAY, [first, tone_step, amplitude, *samples] if len(samples) % 2 == 0:
                return self._replay(first, signed(tone_step), amplitude, samples)
            case Command.COMMIT, [set_checksum, digest]:
                return self._commit(set_checksum, digest)
            case Command.INJECT, [tone_step, amplitude, lease]:
                return self._inject(twin.saturate(signed(tone_step), 30), amplitude, lease)
            case Command.TELEMETRY, [first]:
                return self._telemetry(first)
        return [Answer.MALFORMED]

    def _stage(self, words: w.Words) -> Reply:
        valid = np.all((words >= w.LOWEST) & (words <= w.HIGHEST))
        self._trial, self._replayed, self._digest = twin.new_state(words) if valid else None, 0, 0
        return [Answer.DONE if valid else Answer.OUT_OF_RANGE]

    def _replay(self, first: int, tone_step: int, amplitude: int, samples: Sequence[int]) -> Reply:
        if self._trial is None:
            return [Answer.NOT_VERIFIED]
        if amplitude > self._trial["set"][w.MAX_INJECTION]:
            return [Answer.OUT_OF_RANGE]
        if first == self._replayed:
            self._digest = replay(self._trial, tone_step, amplitude, samples, self._digest)
            self._replayed += len(samples) // 2
        return [Answer.DONE, self._replayed, self._digest]

    def _commit(self, set_checksum: int, digest: int) -> Reply:
        if not self._replayed or (set_checksum, digest) != (checksum(self._trial["set"]), self._digest):
            return [Answer.NOT_VERIFIED]
        if self._link["running"]:
            return [Answer.RUNNING]
        lock = self.core["next_angle"], self.core["speed"]
        twin.initialise(self.core, self._trial["set"])
        self.core["next_angle"], self.core["speed"] = lock
        return [Answer.DONE]

    def _inject(self, tone_step: int, amplitude: int, lease: int) -> Reply:
        in_band = protocol.TONE_STEPS[0] <= abs(tone_step) <= protocol.TONE_STEPS[1]
        within = amplitude <= self.core["set"][w.MAX_INJECTION] and lease <= protocol.LONGEST_LEASE
        if amplitude and not (in_band and within):
            return [Answer.OUT_OF_RANGE]
        if amplitude and not self._link["running"]:
            return [Answer.STOPPED]
        self.core["wanted_step"], self.core["wanted_amplitude"] = tone_step, amplitude
        self._link["lease"] = self._link["lease_left"] = lease
        return [Answer.DONE]

    def _telemetry(self, first: int) -> Reply:
        made = int(self._link["records_made"])
        if not 0 <= made - first < RECORDS:
            first = max(made - (RECORDS - 1), 0)
        rows = np.arange(first, min(made, first + protocol.RECORDS_PER_REPLY)) % RECORDS
        return [Answer.DONE, first, *self._link["records"][rows].ravel()]
