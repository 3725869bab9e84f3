"""A Plexim RT Box whose model fills every role of a controller bench. See docs/reference/rt-box.md."""

import math
import random
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from analysis.signals.recording import CHANNELS
from analysis.stimuli.stages import Playable, stages_of
from analysis.stimuli.stimulus import Stimulus
from instruments.addresses import network_resource
from instruments.durations import Timeout
from instruments.errors import BenchFault, NothingRunning, Tripped
from instruments.limits import Limits
from instruments.references import ReferenceSettings
from instruments.roles import Block, Role, Stream
from instruments.rt_box.capture import CaptureStream
from instruments.rt_box.link import BoxRefusal, LinkSettings, RtBoxLink
from instruments.rt_box.model import (
    COUNTER_MODULUS,
    REPERTOIRES,
    BlockPaths,
    BoxProgram,
    BoxStatus,
    program_values,
    stimulus_values,
)

# How long after the call the model may need. It takes a step for each tone, to make it ready.
_VALUE_LATENCY_S = 0.015
# A program is set to start this long after the buffer that is being filled, for the calls that send it.
_SENDING_S = 0.1
_POLL_S = 0.03


class RtBoxSettings(LinkSettings, ReferenceSettings):
    # The executable that PLECS Coder built. Without it, the model that is on the box is used.
    model_file: Path | None = None
    model_format: Literal[1, 2] = 1
    blocks: BlockPaths = BlockPaths()
    test_impedance: bool = True
    sample_rate_hz: float = Field(10_000.0, ge=1000, le=1e6)
    switch_s: Timeout = 0.5


class RtBox:
    settings_type: ClassVar[type[Settings]] = RtBoxSettings
    needs_operator: ClassVar[bool] = False

    def __init__(self, settings: RtBoxSettings, rating: Rating, limits: Limits) -> None:
        if settings.model_file and not settings.model_file.is_file():
            raise InputError(f"the RT Box's model_file {settings.model_file} does not exist")
        self._settings, self._paths, self._rating = settings, settings.blocks, rating
        self.link = RtBoxLink(settings)
        roles: set[Role] = {"source", "waveform", "acquisition", "contactor", "device", "test_impedance"}
        self.roles = frozenset(roles if settings.test_impedance else roles - {"test_impedance"})
        self.nominal_sample_rate_hz = settings.sample_rate_hz
        self.reactive_kind, self.reactive_range_pu = settings.reactive_kind, settings.reactive_range_pu
        self.repertoire = REPERTOIRES[settings.model_format]
        self._to_load = settings.model_file
        self._capture: CaptureStream | None = None
        self._is_playing = self._is_in_phase = False
        # The model still holds the last one that another process sent.
        self._serial = random.SystemRandom().randrange(COUNTER_MODULUS - 1)

    @property
    def resources(self) -> tuple[str, ...]:
        return (network_resource(self._settings.address, self._settings.port),)

    def connect(self) -> str:
        identity, model = self.link.identify(), self._settings.model_file
        # So that a run records which build it used, and is not resumed with another.
        return f"{identity}, model {zlib.crc32(model.read_bytes()):08x}" if model else identity

    def close(self) -> None:
        self.stop_stream()

    def cpu_load_percent(self) -> tuple[float, ...]:
        return self.link.cpu_load_percent()

    def prepare_source(self) -> None:
        self._ensure_model()
        self.set_output(False)

    def can_absorb(self) -> bool:
        return True

    def set_output(self, on: bool) -> None:
        if on and (trips := self.trips()):
            raise self.link.fault(
                f"has tripped ({', '.join(trips)}); find the cause and clear it by hand", Tripped
            )
        self._switch("source", on)

    def output_is_on(self) -> bool:
        return self._status().source

    def measured_voltage_v(self) -> None:
        return None

    def trips(self) -> tuple[str, ...]:
        try:
            return ("the model's protection",) if self._read_status().tripped else ()
        except NothingRunning:
            return ("the model stopped with an error",) if self.link.model_state() == "error" else ()

    def set_closed(self, closed: bool) -> None:
        self._switch("contactor", closed)

    def is_closed(self) -> bool:
        return self._status().contactor

    def set_running(self, running: bool) -> None:
        if running:
            self.link.set_value(self._paths.run, 1)
        else:
            self._switch("run", False)

    def is_running(self) -> bool:
        return self._status().run

    def is_synchronised(self) -> bool:
        return self._status().synchronised

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self._settings.check_references(p_pu, reactive_pu)
        self.link.set_value(self._paths.references, p_pu, reactive_pu)

    def offers(self, impedance_pu: complex) -> bool:
        is_passive = min(impedance_pu.real, impedance_pu.imag) >= 0
        return impedance_pu == 0 or (self._settings.test_impedance and is_passive)

    def set_impedance(self, impedance_pu: complex) -> None:
        if not self.offers(impedance_pu):
            raise self.link.fault(f"cannot make an impedance of {impedance_pu:.3f} pu")
        ohm = impedance_pu * self._rating.impedance_ohm
        self.link.set_value(self._paths.impedance, ohm.real, ohm.imag / (2 * math.pi * self._rating.f0_hz))

    def start_stream(self, *, with_waveform: bool) -> Stream:
        self.stop_stream()
        if with_waveform:
            self._ensure_model()
            self.zero_output()
        with self._needing_model():
            self._capture = capture = CaptureStream(self.link, self._paths.samples)
        self._is_playing, self._is_in_phase = with_waveform, False
        inputs = tuple(f"{self._paths.samples}[{signal}]" for signal in range(1, 7))
        return Stream(capture.rate_hz, CHANNELS, inputs, (1.0,) * 6, (math.inf,) * 6, (0.0,) * 6)

    def block_is_due(self) -> bool:
        return self._stream().is_due()

    def read_block(self) -> Block:
        return self._stream().read()

    def stop_stream(self) -> None:
        self._capture, self._is_playing = None, False

    def play(self, stimulus: Playable) -> range:
        capture = self._stream()
        if not self._is_playing:
            raise self.link.fault("has not started its waveform output")
        if self._settings.model_format > 1:
            return self._schedule(stimulus, capture)
        if not isinstance(stimulus, Stimulus):
            raise self.link.fault("runs a model of format 1, which plays no program")
        earliest = capture.samples_filled()
        self._send(stimulus)
        return range(earliest, self._latest_start(capture))

    def _schedule(self, played: Playable, capture: CaptureStream) -> range:
        """The box tells its time only in whole buffers, so the start is named, past the one being filled."""
        f0_hz, asked_s = self._rating.f0_hz, time.monotonic()
        start = capture.samples_filled() + capture.block + round(_SENDING_S * capture.rate_hz)
        # The first of a stream gives the carrier the phase that it would have on a DAQ.
        turns = -1.0 if self._is_in_phase else start * f0_hz / capture.rate_hz % 1
        schedule = BoxProgram(capture.counter_at(start), turns, stages_of(played, f0_hz))
        self.link.set_value(self._paths.program, *program_values(schedule, self._next_serial()))
        self._is_in_phase = True
        was_in_time = time.monotonic() - asked_s < _SENDING_S - _VALUE_LATENCY_S
        # One that comes late starts at once.
        return range(start, start + 1 if was_in_time else max(start + 1, self._latest_start(capture)))

    def _latest_start(self, capture: CaptureStream) -> int:
        """Of what has just been sent."""
        return capture.samples_filled() + capture.block + round(_VALUE_LATENCY_S * capture.rate_hz)

    def zero_output(self) -> None:
        self._is_playing = False
        with suppress(NothingRunning), self._needing_model():
            self._send(Stimulus(voltage_pu=0.0, fade_s=0.0))

    def _ensure_model(self) -> None:
        if self.link.model_state() == "error":
            raise self.link.fault(
                "stopped its model with an error; read its log, and restart it by hand", Tripped
            )
        if self._to_load:
            self.link.load(self._to_load)
            self._to_load = None
        if self.link.model_state() != "running":
            self.link.start()
        found = self._wait_for_blocks()
        wanted_format = self._settings.model_format
        optional = {"impedance": self._settings.test_impedance, "program": wanted_format > 1}
        needed = self._paths.model_dump(exclude={name for name, is_used in optional.items() if not is_used})
        if missing := [path for path in needed.values() if path not in found]:
            raise self.link.fault(
                f"runs a model without {', '.join(missing)}; it has {', '.join(sorted(found))}"
            )
        if wanted_format > 1 and (found_format := self._read_status().model_format) != wanted_format:
            raise self.link.fault(
                f"runs a model of format {found_format}, by the sixth signal of {self._paths.status}, and "
                f"the bench file has model_format = {wanted_format}"
            )

    def _wait_for_blocks(self) -> set[str]:
        within_s = self._settings.slow_timeout_s
        deadline_s = time.monotonic() + within_s
        while not self.link.blocks():
            if self.link.model_state() != "running":
                raise self.link.fault("stopped its model during the start-up; read its log")
            if time.monotonic() > deadline_s:
                raise self.link.fault(f"has no Programmable Value or Data Capture block after {within_s:g} s")
            time.sleep(_POLL_S)
        return self.link.blocks()  # The start-up may have ended between the two lists.

    @contextmanager
    def _needing_model(self) -> Iterator[None]:
        """Turns a refusal into NothingRunning if the bench's model is not running."""
        try:
            yield
        except BoxRefusal as refusal:
            if self._runs_our_model():
                raise
            raise NothingRunning(str(refusal)) from refusal

    def _runs_our_model(self) -> bool:
        """One without our blocks may be ours with misspelt paths, unless `model_file` will replace it."""
        if self.link.model_state() != "running":
            return False
        found = self.link.blocks()
        return bool(found & set(self._paths.model_dump().values()) if self._to_load else found)

    def _next_serial(self) -> int:
        self._serial = self._serial % (COUNTER_MODULUS - 1) + 1
        return self._serial

    def _send(self, stimulus: Stimulus) -> None:
        """It starts at once, and ends any program."""
        self.link.set_value(self._paths.stimulus, *stimulus_values(stimulus, self._next_serial()))

    def _switch(self, name: str, on: bool) -> None:
        """A model that is not running has everything off. Switching off gets a second try."""
        for is_last_try in (on, True):
            try:
                with self._needing_model():
                    self.link.set_value(getattr(self._paths, name), on)
                break
            except BenchFault as fault:
                if isinstance(fault, NothingRunning) and not on:
                    return
                if is_last_try:
                    raise
        deadline_s = time.monotonic() + self._settings.switch_s
        while getattr(self._status(), name) != on:
            if time.monotonic() > deadline_s:
                raise self.link.fault(f"still has {getattr(self._paths, name)} {'off' if on else 'on'}")
            time.sleep(_POLL_S)

    def _status(self) -> BoxStatus:
        try:
            return self._read_status()
        except NothingRunning:
            return BoxStatus()

    def _read_status(self) -> BoxStatus:
        deadline_s = time.monotonic() + self._settings.timeout_s
        with self._needing_model():
            while not len(rows := self.link.call("getCaptureData", self._paths.status)["data"]):
                if time.monotonic() > deadline_s:
                    raise self.link.fault(f"never fills {self._paths.status}; it must capture continuously")
                time.sleep(_POLL_S)
        flags = BoxStatus._fields[:-1]
        if len(rows[-1]) not in (len(flags), len(BoxStatus._fields)):
            raise self.link.fault(f"must capture {', '.join(flags)} in {self._paths.status}")
        return BoxStatus(
            *[value > 0.5 for value in rows[-1][: len(flags)].tolist()],
            *rows[-1][len(flags) :].astype(int).tolist(),
        )

    def _stream(self) -> CaptureStream:
        capture = self._capture
        if capture is None:
            raise self.link.fault("is not streaming")
        return capture
