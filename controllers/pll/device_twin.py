"""The firmware's commands around the twin, for a virtual DSP where there is no compiler. It times nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from controllers.pll import protocol, twin
from controllers.pll import words as w
from controllers.pll.design import PARTS, Design
from controllers.pll.fixed import saturate, signed
from controllers.pll.port import PllOutput
from controllers.pll.protocol import (
    RECORD_WORDS,
    RECORDS,
    UPDATES_PER_RECORD,
    Answer,
    Command,
    Counter,
    Replay,
    checksum,
)

# gb_duties_t, and what the board passes as `running`.
_DUTIES = np.dtype(
    [(name, "i8") for name in ("enabled", "running", "lease", "lease_left", "to_record", "records_made")]
    + [("records", "i8", (RECORDS, RECORD_WORDS))]
)
_DETECTION, _FADE = 3, PARTS - 1  # the parts of an update that leave time
_SETTINGS = len(Replay._fields)
Reply = list[int]


def _new_duties() -> Any:
    duties = np.zeros(1, _DUTIES)[0]
    duties["running"], duties["to_record"] = 1, UPDATES_PER_RECORD
    return duties


@njit
def _interrupt(s: Any, duties: Any, inputs: tuple[int, int, int, int]) -> None:
    part, duties.running = s.tick, duties.enabled
    if not duties.running:
        s.amplitude = s.wanted_amplitude = 0
    twin.sample(s, *inputs)
    if part == _FADE:
        duties.lease_left = max(duties.lease_left - s.set[w.UPDATE_SAMPLES], 0)
        if duties.lease_left == 0:
            s.wanted_amplitude = 0
    duties.to_record -= part == _DETECTION
    if duties.to_record == 0:
        record = duties.records[duties.records_made % RECORDS]
        record[0], record[1] = s.set[w.KP_MIN] + s.kp_extra, s.set[w.KI_MIN] + s.ki_extra
        record[2], record[3], record[4], record[5] = s.uq, s.level, s.amplitude, s.updates
        duties.records_made, duties.to_record = duties.records_made + 1, UPDATES_PER_RECORD


@njit
def _step(state: Any, v: complex, i: complex) -> PllOutput:
    _interrupt(state[0], state[1], twin.inputs(state[0], v, i))
    return twin.reading(state[0])


def unpack(settings: Replay, samples: Sequence[int]) -> list[list[int]]:
    """The four Q16 inputs of each sample."""
    halves = np.array(samples, "<u4").view("<i2").reshape(-1, 4).astype(np.int64)
    scales = np.repeat([settings.voltage_scale, settings.current_scale], 2)
    inputs: list[list[int]] = (halves * scales).astype(np.int32).tolist()
    return inputs


class Trial:
    """A staged set, on state of its own."""

    def __init__(self, words: w.Words) -> None:
        self.core, self._duties = twin.new_state(words), _new_duties()
        self.replayed = self.digest = 0

    def replay(self, settings: Replay, samples: Sequence[int]) -> None:
        s, outputs = self.core, []
        s["wanted_step"], s["wanted_amplitude"] = signed(settings.tone_step), settings.amplitude
        self._duties["lease_left"], self._duties["enabled"] = settings.lease, settings.running != 0
        for inputs in unpack(settings, samples):
            _interrupt(s, self._duties, tuple(inputs))
            injection = int(s["injection_d"]) + 3 * int(s["injection_q"])
            tuner = int(s["kp_extra"]) + 3 * int(s["ki_extra"]) + 5 * int(s["source"])
            outputs += [int(s["next_angle"]), injection, tuner]
        self.replayed, self.digest = self.replayed + len(samples) // 2, checksum(outputs, self.digest)


def _is_lease(s: Any, samples: int) -> bool:
    return samples <= protocol.LONGEST_LEASE_S * int(s["set"][w.SAMPLE_HZ])


class TwinDevice(twin.FixedPll):
    """Answers as gb_device.c does."""

    step = staticmethod(_step)

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self._duties = _new_duties()
        self.state = self.core, self._duties
        self._reader = protocol.FrameReader()
        self._trial: Trial | None = None

    def set_running(self, running: bool) -> None:
        self._duties["enabled"] = running

    def serve(self, octets: bytes) -> bytes:
        requests = (words for words in self._reader.feed(octets) if not words[0] & protocol.REPLY)
        return b"".join(
            protocol.frame([head & ~0xFF | protocol.REPLY | protocol.VERSION, *self._obey(head, arguments)])
            for head, *arguments in requests
        )

    def _obey(self, head: int, arguments: Sequence[int]) -> Reply:
        if head & 0xFF != protocol.VERSION:
            return [Answer.WRONG_VERSION]
        self._duties["lease_left"] = self._duties["lease"]
        match head >> 8 & 0xFF, arguments:
            case Command.STATUS, _:
                live = self._duties["running"], self.core["wanted_amplitude"], self._duties["records_made"]
                return [Answer.DONE, Counter.NOTHING, 0, 0, checksum(self.core["set"]), *live, 0, 0, 0]
            case Command.STAGE, _ if len(arguments) == w.SET_WORDS:
                return self._stage(np.array([signed(word) for word in arguments], np.int32))
            case Command.READ, [staged]:
                source = self._trial if staged else self
                return [Answer.DONE, *source.core["set"]] if source else [Answer.NOT_VERIFIED]
            case Command.REPLAY, _ if len(arguments) >= _SETTINGS and (len(arguments) - _SETTINGS) % 2 == 0:
                return self._replay(Replay(*arguments[:_SETTINGS]), arguments[_SETTINGS:])
            case Command.COMMIT, [set_checksum, digest]:
                return self._commit(set_checksum, digest)
            case Command.INJECT, [tone_step, amplitude, lease]:
                return self._inject(saturate(signed(tone_step), 30), amplitude, lease)
            case Command.TELEMETRY, [first]:
                return self._telemetry(first)
        return [Answer.MALFORMED]

    def _stage(self, words: w.Words) -> Reply:
        in_range = np.all((words >= w.LOWEST) & (words <= w.HIGHEST))
        self._trial = (
            Trial(words) if in_range and words[w.SAMPLE_HZ] == self.core["set"][w.SAMPLE_HZ] else None
        )
        return [Answer.DONE if self._trial else Answer.OUT_OF_RANGE]

    def _replay(self, settings: Replay, samples: Sequence[int]) -> Reply:
        if not (trial := self._trial):
            return [Answer.NOT_VERIFIED]
        if settings.amplitude > trial.core["set"][w.MAX_INJECTION] or not _is_lease(
            trial.core, settings.lease
        ):
            return [Answer.OUT_OF_RANGE]
        if settings.first == trial.replayed:
            trial.replay(settings, samples)
        return [Answer.DONE, trial.replayed, trial.digest]

    def _commit(self, set_checksum: int, digest: int) -> Reply:
        trial = self._trial
        if not (trial and trial.replayed) or (set_checksum, digest) != (
            checksum(trial.core["set"]),
            trial.digest,
        ):
            return [Answer.NOT_VERIFIED]
        if self._duties["running"]:
            return [Answer.RUNNING]
        lock = self.core["next_angle"], self.core["speed"]
        twin.initialise(self.core, trial.core["set"])
        self.core["next_angle"], self.core["speed"] = lock
        return [Answer.DONE]

    def _inject(self, tone_step: int, amplitude: int, lease: int) -> Reply:
        (least_hz, most_hz), per_hz = protocol.TONE_HZ, int(self.core["set"][w.STEP_PER_HZ])
        in_band = least_hz * (per_hz - 1) <= abs(tone_step) <= most_hz * (per_hz + 1)
        within = amplitude <= self.core["set"][w.MAX_INJECTION] and _is_lease(self.core, lease)
        if amplitude and not (in_band and within):
            return [Answer.OUT_OF_RANGE]
        if amplitude and not self._duties["running"]:
            return [Answer.STOPPED]
        self.core["wanted_step"], self.core["wanted_amplitude"] = tone_step, amplitude
        self._duties["lease"] = self._duties["lease_left"] = lease if _is_lease(self.core, lease) else 0
        return [Answer.DONE]

    def _telemetry(self, first: int) -> Reply:
        made = int(self._duties["records_made"])
        if not 0 <= made - first < RECORDS:
            first = max(made - (RECORDS - 1), 0)
        rows = np.arange(first, min(made, first + protocol.RECORDS_PER_REPLY)) % RECORDS
        return [Answer.DONE, first, *self._duties["records"][rows].ravel()]
