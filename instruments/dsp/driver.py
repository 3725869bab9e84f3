"""The `dsp` driver: deploys to the PLL firmware, commands its injection, and reads its telemetry."""

import math
from collections.abc import Callable
from typing import ClassVar
from urllib.parse import urlsplit

import numpy as np
from pydantic import Field, PositiveInt

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from controllers.pll import protocol
from controllers.pll import words as w
from controllers.pll.design import OTHER_CONVERTER_REMEDY, Design, default_design, rating_text
from controllers.pll.protocol import Command, Counter, Status
from instruments.addresses import network_resource, serial_resource
from instruments.dsp.budget import DspBudget
from instruments.dsp.link import DspLink
from instruments.limits import Limits
from instruments.roles import VIRTUAL_MARK, Role

_LONGEST_READ_S = 1.0
_KINDS: dict[int, str] = {
    Counter.CYCLES: "PLL firmware",
    Counter.INSTRUCTIONS: f"{VIRTUAL_MARK} PLL firmware on an emulated Cortex-M4",
    Counter.NOTHING: f"{VIRTUAL_MARK} twin of the PLL firmware",
}


class DspSettings(DspBudget):
    port: str = Field(min_length=1)  # COM3, /dev/ttyUSB0 or socket://HOST:PORT
    baud: PositiveInt = 115200
    timeout_s: float = Field(0.25, gt=0, le=60)


class Dsp:
    settings_type: ClassVar[type[Settings]] = DspSettings
    needs_operator: ClassVar[bool] = False
    roles: frozenset[Role] = frozenset({"target"})

    def __init__(self, settings: DspSettings, rating: Rating, limits: Limits) -> None:
        self.settings, self._rating = settings, rating
        self._link = DspLink(settings.port, settings.baud, settings.timeout_s)
        self._next_record = self.records_missed = 0
        self._known_set: w.Words | None = None
        try:
            self._url = urlsplit(settings.port)
            self._url_port = self._url.port or 0
        except ValueError as error:
            raise InputError(f"port: {error}") from error

    @property
    def resources(self) -> tuple[str, ...]:
        if self._url.hostname:
            return (network_resource(self._url.hostname, self._url_port),)
        return (serial_resource(self.settings.port),)

    def connect(self) -> str:
        status = self.status()
        return f"{_KINDS[status.counter]}, protocol {protocol.VERSION}, set {status.set_checksum:08x}"

    def close(self) -> None:
        self._link.close()

    def status(self) -> Status:
        words = self._link.call(Command.STATUS)
        if len(words) != len(Status._fields) or words[0] not in _KINDS:
            raise self._link.fault(
                "gives a status that is not the PLL firmware's. Check the port, and that the DSP runs "
                "gridbench's firmware"
            )
        status = Status(*words)
        if self._known_set is not None and protocol.checksum(self._known_set) != status.set_checksum:
            self._known_set = None
        return status

    def live_set(self) -> w.Words:
        return self._read(staged=False)

    def _read(self, staged: bool) -> w.Words:
        words = np.array(self._link.call(Command.READ, [staged]), np.uint32).view(np.int32)
        if len(words) != w.SET_WORDS or not words[w.SAMPLE_HZ : w.OFFLINE].all():
            raise self._link.fault(
                "gives a set that is not the PLL firmware's. Rebuild the firmware with `gridbench pll build`"
            )
        return words

    def _formats(self) -> w.Words:
        """The live set, which says what the target's numbers count in. It is read again after a change."""
        if self._known_set is None:
            self._known_set = self.live_set()
        return self._known_set

    @property
    def sample_hz(self) -> int:
        return int(self._formats()[w.SAMPLE_HZ])

    @property
    def telemetry_rate_hz(self) -> float:
        return self.sample_hz / (protocol.UPDATES_PER_RECORD * int(self._formats()[w.UPDATE_SAMPLES]))

    def verify(self, words: w.Words, progress: Callable[[float, float], None] = lambda *_: None) -> int:
        """Stages a set, reads it back and replays the test vectors. The live PLL is untouched."""
        from controllers.pll.vectors import sample_count, segments

        self._link.call(Command.STAGE, words.tolist())
        if not np.array_equal(self._read(staged=True), words):
            raise self._link.fault(
                "read the staged set back wrongly; the old set is still running. Deploy again"
            )
        for segment in segments(words):
            if self._link.call(Command.REPLAY, segment.arguments) != (segment.end, segment.digest):
                raise self._link.fault(
                    "differs from the twin (gridbench's Python copy of the firmware) at or before test "
                    f"vector {segment.end}; the old set is still running. Rebuild the firmware, and see "
                    "PORTING.md"
                )
            progress(segment.end, sample_count(words))
        return segment.digest

    def deploy(self, design: Design, progress: Callable[[float, float], None] = lambda *_: None) -> int:
        """Returns the checksum of the set, once the target is seen to be running it."""
        tuning, rating = design.tuning, self._rating
        if not tuning.suits(rating):
            whose = "the built-in" if design == default_design() else "these"
            raise InputError(
                f"{whose} weights are for {rating_text(tuning.rating)}, and the bench is rated "
                f"{rating_text(rating)}. {OTHER_CONVERTER_REMEDY}"
            )
        if self.status().running:
            raise self._link.fault("says that the converter is running; stop it first")
        words = w.set_words(design)
        if tuning.sample_hz != self.sample_hz:
            raise InputError(
                f"these weights are for {tuning.sample_hz} samples a second, "
                f"and the DSP takes {self.sample_hz}: train them for its rate, or rebuild it with them"
            )
        new, live = w.counts(words), w.counts(self._formats())
        if (new.per_volt, new.per_ampere) != (live.per_volt, live.per_ampere):
            raise InputError("these weights need the firmware's inputs in other units: rebuild it with them")
        wanted = protocol.checksum(words)
        self._link.call(Command.COMMIT, [wanted, self.verify(words, progress)])
        if self.status().set_checksum != wanted:
            raise self._link.fault(
                "confirmed the commit, but runs another set of weights. Check whether it was reset, and "
                "deploy again"
            )
        return wanted

    def inject(self, tone_hz: float, amplitude_a: float, quiet_s: float) -> None:
        per = w.counts(self._formats())
        arguments = (
            round(tone_hz * per.per_hz),
            round(amplitude_a * per.per_ampere),
            math.ceil(quiet_s * self.sample_hz),
        )
        if max(map(abs, arguments)) >= 2**31:
            raise InputError(f"the DSP cannot inject {amplitude_a:g} A at {tone_hz:g} Hz for {quiet_s:g} s")
        self._link.call(Command.INJECT, arguments)

    def is_injecting(self) -> bool:
        return self.status().wanted_amplitude > 0

    def stop_injection(self) -> None:
        self._link.call(Command.INJECT, [0, 0, 0])

    def start_telemetry(self) -> None:
        self._next_record, self.records_missed = self.status().records_made, 0

    def read_telemetry(self) -> Floats:
        """Rows of TELEMETRY_CHANNELS since the last read. Overwritten records leave a gap in time."""
        # A line that is too slow to catch up must come free for other requests.
        reply_s = self._link.wire_time_s(4 * protocol.FRAME_WORDS)
        most_replies = min(_LONGEST_READ_S // reply_s, protocol.RECORDS / protocol.RECORDS_PER_REPLY)
        per = w.counts(self._formats())
        per_unit = per.per_kp, per.per_ki, per.per_uq_volt, per.per_uq_volt, per.per_ampere, 1, 1
        blocks = []
        while True:
            first, *words = self._link.call(Command.TELEMETRY, [self._next_record])
            records = np.array(words, np.uint32).view(np.int32).reshape(-1, protocol.RECORD_WORDS)
            self.records_missed += max(first - self._next_record, 0)
            self._next_record = first + len(records)
            time_s = np.arange(first, self._next_record) / self.telemetry_rate_hz
            blocks.append(np.column_stack([time_s, records / per_unit]))
            if len(records) < protocol.RECORDS_PER_REPLY or len(blocks) >= most_replies:
                return np.concatenate(blocks)
