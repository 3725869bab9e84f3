"""A Plexim RT Box whose model fills every role of a controller bench. See docs/rt-box.md."""

import math
import random
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.recording import CHANNELS
from analysis.settings import Settings
from analysis.stimulus import Stimulus
from instruments.addresses import network_resource
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.references import ReferenceSettings
from instruments.roles import Block, Role, Stream
from instruments.rt_box_link import RtBoxLink
from instruments.rt_box_model import COUNTER_MODULUS, BlockPaths, Status, stimulus_values

_POLL_S = 0.005
# How long after the call a new value may reach the model.
_VALUE_LATENCY_S = 0.01


class RtBoxSettings(ReferenceSettings):
    address: str = Field(pattern=r"^[^\s:/]+$")
    port: int = Field(9998, ge=0, le=65535)
    # Text that the identity must contain, such as the host name.
    identity: str = ""
    # The executable that PLECS Coder built. Without it, the model that is on the box is used.
    model_file: Path | None = None
    blocks: BlockPaths = BlockPaths()
    test_impedance: bool = True
    sample_rate_hz: float = Field(10_000.0, ge=1000)
    timeout_s: PositiveFloat = 0.5
    switch_s: PositiveFloat = 0.5
    # For loading and starting the model, and for its first capture.
    slow_timeout_s: PositiveFloat = 30.0


@dataclass
class _Running:
    time_stamp: object
    rate_hz: float
    block: int
    first_count: int  # the trigger count of the capture before the stream
    count: int
    counter: float  # the model's number for the last sample read
    with_waveform: bool


class RtBox:
    settings_type: ClassVar[type[Settings]] = RtBoxSettings
    needs_operator: ClassVar[bool] = False

    def __init__(self, settings: RtBoxSettings, rating: Rating, limits: Limits) -> None:
        if settings.model_file and not settings.model_file.is_file():
            raise InputError(f"the RT Box's model_file {settings.model_file} does not exist")
        self._settings, self._paths, self._rating = settings, settings.blocks, rating
        self._link = RtBoxLink(settings.address, settings.port, settings.timeout_s)
        roles: set[Role] = {"source", "waveform", "acquisition", "contactor", "device", "test_impedance"}
        self.roles = frozenset(roles if settings.test_impedance else roles - {"test_impedance"})
        self.nominal_sample_rate_hz = settings.sample_rate_hz
        self.reactive_kind, self.reactive_range_pu = settings.reactive_kind, settings.reactive_range_pu
        self._to_load = settings.model_file
        self._is_identified = not settings.identity
        self._running: _Running | None = None
        # The model still holds the last one that another process sent.
        self._serial = random.SystemRandom().randrange(COUNTER_MODULUS - 1)

    @property
    def resources(self) -> tuple[str, ...]:
        return (network_resource(self._settings.address, self._settings.port),)

    def connect(self) -> str:
        serials = self._link.call("serials")
        details = (
            f"{key} {serials[key]}" for key in ("rtboxType", "firmwareVersion", "mac") if key in serials
        )
        identity = ", ".join([f"Plexim RT Box {self._link.call('hostname')}", *details])
        self._is_identified = self._settings.identity.casefold() in identity.casefold()
        if not self._is_identified:
            raise self._link.fault(f"identifies as {identity!r}, not {self._settings.identity!r}")
        return identity

    def close(self) -> None:
        self._running = None

    def load_model(self, executable: Path) -> None:
        """Stops the model that is running."""
        self._check_identity()
        self._link.call("load", executable.read_bytes(), timeout_s=self._settings.slow_timeout_s)

    def start_model(self) -> None:
        self._check_identity()
        self._link.call("start", timeout_s=self._settings.slow_timeout_s)

    def stop_model(self) -> None:
        self._check_identity()
        self._link.call("stop")

    def cpu_load_percent(self) -> tuple[float, ...]:
        """The recent peak of each core that is in use."""
        simulation, counter = self._link.call("querySimulation"), self._link.call("queryCounter")
        if "periodTicks" in simulation:
            busy = [counter[f"runningCycleTime{core}"] for core in (1, 2, 3)]
            periods = simulation["periodTicks"]
        else:  # RT Box 1 counts nanoseconds.
            busy, periods = [counter["runningCycleTime"]], [1e9 * (simulation["sampleTime"] or 0)]
        return tuple(100 * part / whole for part, whole in zip(busy, periods, strict=True) if part and whole)

    def prepare_source(self) -> None:
        self._ensure_model()
        self.set_output(False)

    def can_absorb(self) -> bool:
        return True

    def set_output(self, on: bool) -> None:
        if on and (trips := self.trips()):
            raise self._link.fault(f"has tripped ({', '.join(trips)}); find the cause and clear it by hand")
        self._switch("source", on)

    def output_is_on(self) -> bool:
        return self._status().source

    def measured_voltage_v(self) -> None:
        return None

    def trips(self) -> tuple[str, ...]:
        if self._model_state() == "error":
            return ("the model stopped with an error",)
        return ("the model's protection",) if self._status().tripped else ()

    def set_closed(self, closed: bool) -> None:
        self._switch("contactor", closed)

    def is_closed(self) -> bool:
        return self._status().contactor

    def set_running(self, running: bool) -> None:
        if running:
            self._set(self._paths.run, 1)
        else:
            self._switch("run", False)

    def is_running(self) -> bool:
        return self._status().run

    def is_synchronised(self) -> bool:
        return self._status().synchronised

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self._settings.check_references(p_pu, reactive_pu)
        self._set(self._paths.references, p_pu, reactive_pu)

    def offers(self, impedance_pu: complex) -> bool:
        is_passive = min(impedance_pu.real, impedance_pu.imag) >= 0
        return impedance_pu == 0 or (self._settings.test_impedance and is_passive)

    def set_impedance(self, impedance_pu: complex) -> None:
        if not self.offers(impedance_pu):
            raise self._link.fault(f"cannot make an impedance of {impedance_pu:.3f} pu")
        ohm = impedance_pu * self._rating.impedance_ohm
        self._set(self._paths.impedance, ohm.real, ohm.imag / (2 * math.pi * self._rating.f0_hz))

    def start_stream(self, *, with_waveform: bool) -> Stream:
        self._running = None
        if with_waveform:
            self._ensure_model()
            self.zero_output()
        time_stamp = self._link.call("querySimulation")["modelTimeStamp"]
        capture, rows = self._fetch()
        if not capture["triggerCount"]:
            self._await_block(time_stamp, 0, self._settings.slow_timeout_s)
            capture, rows = self._fetch()
        rate_hz, count = round(1 / capture["sampleTime"], 6), capture["triggerCount"]
        self._running = _Running(time_stamp, rate_hz, len(rows), count, count, rows[-1, -1], with_waveform)
        inputs = tuple(f"{self._paths.samples}[{signal}]" for signal in range(1, 7))
        return Stream(rate_hz, CHANNELS, inputs, (1.0,) * 6, (math.inf,) * 6, (0.0,) * 6)

    def block_is_due(self) -> bool:
        return self._count() != self._stream().count

    def read_block(self) -> Block:
        running = self._stream()
        wait_s = running.block / running.rate_hz + self._settings.timeout_s
        self._await_block(running.time_stamp, running.count, wait_s)
        capture, rows = self._fetch()
        passed = capture["triggerCount"] - running.count
        if passed < 1:
            raise self._link.fault("restarted its model")
        if passed > 1:
            raise self._link.fault(f"overwrote {passed - 1} unread block(s), so samples were lost")
        counter = (running.counter + 1 + np.arange(running.block)) % COUNTER_MODULUS
        if not np.array_equal(rows[:, -1], counter):
            raise self._link.fault(
                f"skipped a sample, so samples were lost: {self._paths.samples} must capture continuously, "
                "and fit the box's transfer buffer"
            )
        first = (running.count - running.first_count) * running.block
        running.count, running.counter = capture["triggerCount"], counter[-1]
        return Block(first, np.ascontiguousarray(rows[:, :6]))

    def stop_stream(self) -> None:
        self._running = None

    def play(self, stimulus: Stimulus) -> range:
        running = self._stream()
        if not running.with_waveform:
            raise self._link.fault("has not started its waveform output")
        before = self._count() - running.first_count
        self._send(stimulus)
        after = self._count() - running.first_count
        latency = round(_VALUE_LATENCY_S * running.rate_hz)
        return range(before * running.block, (after + 1) * running.block + latency)

    def zero_output(self) -> None:
        if running := self._running:
            running.with_waveform = False
        if self._model_state() == "running":
            self._send(Stimulus(voltage_pu=0.0, fade_s=0.0))

    def _check_identity(self) -> None:
        if not self._is_identified:
            self.connect()

    def _model_state(self) -> str:
        return str(self._link.call("querySimulation")["status"])

    def _ensure_model(self) -> None:
        if self._model_state() == "error":
            raise self._link.fault("stopped its model with an error; read its log, and restart it by hand")
        if self._to_load:
            self.load_model(self._to_load)
            self._to_load = None
        if self._model_state() != "running":
            self.start_model()
        found = {*self._link.call("getProgrammableValueBlocks"), *self._link.call("getDataCaptureBlocks")}
        needed = self._paths.model_dump(exclude=None if self._settings.test_impedance else {"impedance"})
        if missing := [path for path in needed.values() if path not in found]:
            raise self._link.fault(
                f"runs a model without {', '.join(missing)}; it has {', '.join(sorted(found))}"
            )

    def _set(self, path: str, *values: float) -> None:
        self._check_identity()
        self._link.call("setProgrammableValue", path, [float(value) for value in values])

    def _send(self, stimulus: Stimulus) -> None:
        self._serial = self._serial % (COUNTER_MODULUS - 1) + 1
        self._set(self._paths.stimulus, *stimulus_values(stimulus, self._serial))

    def _switch(self, name: str, on: bool) -> None:
        """A model that is not running has everything off. Switching off gets a second try."""
        for is_last_try in (on, True):
            try:
                if on or self._model_state() == "running":
                    self._set(getattr(self._paths, name), on)
                break
            except BenchFault:
                if is_last_try:
                    raise
        deadline_s = time.monotonic() + self._settings.switch_s
        while getattr(self._status(), name) != on:
            if time.monotonic() > deadline_s:
                raise self._link.fault(f"still has {getattr(self._paths, name)} {'off' if on else 'on'}")
            time.sleep(_POLL_S)

    def _status(self) -> Status:
        if self._model_state() != "running":
            return Status()
        deadline_s = time.monotonic() + self._settings.timeout_s
        while not (rows := self._link.call("getCaptureData", self._paths.status)["data"]):
            if time.monotonic() > deadline_s:
                raise self._link.fault(f"never fills {self._paths.status}, which must capture continuously")
            time.sleep(_POLL_S)
        if len(rows[-1]) != len(Status._fields):
            raise self._link.fault(f"must capture {', '.join(Status._fields)} in {self._paths.status}")
        return Status(*(value > 0.5 for value in rows[-1]))

    def _stream(self) -> _Running:
        running = self._running
        if running is None:
            raise self._link.fault("is not streaming")
        return running

    def _count(self) -> int:
        return int(self._link.call("getCaptureTriggerCount", self._paths.samples))

    def _fetch(self) -> tuple[dict[str, Any], Floats]:
        capture = self._link.call("getCaptureData", self._paths.samples)
        rows = np.array(capture["data"], float)
        if capture["triggerCount"] and rows.shape[1:] != (7,):
            raise self._link.fault(
                f"must capture {', '.join(CHANNELS)} and a counter in {self._paths.samples}"
            )
        return capture, rows

    def _await_block(self, time_stamp: object, count: int, wait_s: float) -> None:
        deadline_s = time.monotonic() + wait_s
        while True:
            is_late = time.monotonic() > deadline_s
            if self._link.call("queryCounter")["modelTimeStamp"] != time_stamp:
                raise self._link.fault("restarted its model")
            if self._count() != count:
                return
            if is_late:
                raise self._link.fault(f"filled no block of {self._paths.samples} in time")
            time.sleep(_POLL_S)
