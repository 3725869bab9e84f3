"""The circuit behind the stand-ins, and the simulated clock.

reference -> amplifier -> relay -> source impedance -> test impedance -> sensors -> contactor -> device
"""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.signals.frames import PHASE_AXES
from controllers.time_domain.converter import Converter
from instruments.virtual.protection import Protection
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.signal_path import Amplifier, Sensors

_TO_PHASES = np.array([PHASE_AXES.real, PHASE_AXES.imag]).T
_LIVE_PU = 0.5
_METER_CYCLES = 3
_ABSORBING_PU = 0.05
_DESTROYED_PU = 10.0
_OVER_CURRENT_PU = 1.5


def _phases(vector: Complexes) -> Floats:
    phases: Floats = _TO_PHASES @ vector.view(float).reshape(-1, 2).T
    return phases


class Plant:
    """Per unit. Hold `lock` to read or change anything; it is notified when time has passed."""

    def __init__(self, settings: VirtualSettings, f0_hz: float, converter: Converter) -> None:
        self.lock = threading.Condition()
        self.converter = converter
        self.step_s = converter.step_s
        self._settings, self._f0_hz = settings, f0_hz
        self._noise = np.random.default_rng([settings.seed, 0])
        self._steps_done = 0
        self._alarms: list[tuple[float, Callable[[], object]]] = []

        self.relay_closed = False
        self.relay_opened_monotonic_s: float | None = None
        self.source_gain = 0.0  # relative to the bench file's; zero unless it is in amplifier mode
        self.absorbs = False
        self.trip_current_pu = math.inf
        self.trip_delay_s = 0.1
        self.trips: set[str] = set()
        self._overloaded_s = {"over-current": 0.0, "voltage fault": 0.0}
        self._metered = np.zeros((3, round(_METER_CYCLES / f0_hz / self.step_s)))

        self.test_impedance_pu = 0j
        self.contactor_closed = False
        self.device_running = False
        self.protection = Protection(settings.protection, self.step_s)
        self.over_current = False
        self.unstable_since_s: float | None = None
        self.start_delay_s = settings.start_delay_s  # of live voltage, after the start command
        self._connected = False
        self._synchronising_s = 0.0
        self.reset_references()

        self.reference_pu = np.zeros(3)  # the last value that the waveform output made
        self.steps_per_sample = 0
        self.set_sampling(self.steps_for(settings.sample_rate_hz), 0.0)

    @property
    def time_s(self) -> float:
        return self._steps_done * self.step_s

    @property
    def sample_rate_hz(self) -> float:
        return self.rate_for(self.steps_per_sample)

    @property
    def synchronised(self) -> bool:
        return self._connected or (self.device_running and self._synchronising_s >= self.start_delay_s)

    def steps_for(self, sample_rate_hz: float) -> int:
        """As on a card, a sample rate is a whole division of a faster clock."""
        return max(1, round(1 / (sample_rate_hz * self.step_s)))

    def rate_for(self, steps: int) -> float:
        return round(1 / (steps * self.step_s), 9)

    def set_sampling(self, steps: int, spacing_s: float) -> None:
        if steps != self.steps_per_sample:
            self._amplifier = Amplifier(self._settings, self.step_s, steps)
        self.steps_per_sample = steps
        self._sensors = Sensors(self._settings, self._f0_hz, self.step_s, steps, spacing_s, self._noise)

    def set_relay(self, closed: bool) -> None:
        if self.relay_closed and not closed:
            self.relay_opened_monotonic_s = time.monotonic()
        self.relay_closed = closed and not self.trips

    def trip(self, cause: str) -> None:
        self.trips.add(cause)
        self.set_relay(False)

    def set_contactor(self, closed: bool) -> None:
        self.contactor_closed = closed
        self._connected &= closed

    def set_running(self, running: bool) -> None:
        running = running and not self.protection.is_latched
        if running != self.device_running:
            self.device_running, self._connected, self._synchronising_s = running, False, 0.0
            self.converter.set_running(running)

    def set_references(self, p_pu: float, reactive_pu: float) -> None:
        self.converter.set_references(p_pu, reactive_pu)

    def reset_references(self) -> None:
        self.set_references(0.0, 1.0 if self.converter.reactive_kind == "voltage" else 0.0)

    def source_rms_pu(self, phase: int) -> float:
        return float(np.sqrt(np.mean(self._metered[phase] ** 2)))

    def call_at(self, time_s: float, action: Callable[[], object]) -> None:
        """The action comes at the end of the block that reaches this time."""
        self._alarms.append((time_s, action))

    def cancel_calls(self) -> None:
        self._alarms.clear()

    def advance(self, reference_pu: Floats) -> Floats:
        """Takes samples of the three references and gives those of the six sensors, a row for each."""
        self.reference_pu = reference_pu[:, -1].copy()
        source, zero_sequence = self._amplifier.amplify(self.source_gain * reference_pu)
        if not self.relay_closed:
            source[:], zero_sequence[:] = 0, 0
        voltage, current = self._terminals(source)
        signals = np.vstack([_phases(voltage) + zero_sequence, _phases(current)])

        kept = self._metered.shape[1]
        self._metered = np.hstack([self._metered, _phases(source[-kept:]) + zero_sequence[-kept:]])[:, -kept:]
        duration_s = len(source) * self.step_s
        is_sensed = self.contactor_closed or self._settings.device_senses == "grid"
        is_live = is_sensed and abs(voltage[-1]) > _LIVE_PU
        self._synchronising_s = self._synchronising_s + duration_s if is_live else 0.0
        self._protect(voltage, current, duration_s)
        if self._connected and self.protection.trips(voltage, current):
            self.set_running(False)
        self._steps_done += len(source)
        for alarm in [alarm for alarm in self._alarms if alarm[0] <= self.time_s + self.step_s / 2]:
            self._alarms.remove(alarm)
            alarm[1]()
        self.lock.notify_all()
        return self._sensors.sample(signals)

    def _terminals(self, source: Complexes) -> tuple[Complexes, Complexes]:
        if not self.contactor_closed:
            return source, np.zeros_like(source)
        test_pu = self.test_impedance_pu * (1 + self._settings.test_impedance_error_percent / 100)
        grid_pu = complex(*self._settings.source_impedance_pu) + test_pu if self.relay_closed else None
        if not self.synchronised:
            # As phasors: the capacitor's ringing is left out.
            admittance_pu = 1j * self._settings.stopped_susceptance_pu
            voltage = source / (1 + admittance_pu * (grid_pu or 0))
            return voltage, -admittance_pu * voltage
        if not self._connected:
            self.converter.synchronise(complex(source[0]))
            self._connected = True
        with np.errstate(all="ignore"):
            if self.unstable_since_s is None:
                voltage, current = self.converter.advance(source, grid_pu)
            else:
                swing = self._swing(self.time_s - self.unstable_since_s, len(source))
                voltage, current = (part / swing for part in self.converter.advance(source * swing, grid_pu))
            if not np.vdot(voltage, voltage).real + np.vdot(current, current).real < (
                len(source) * _DESTROYED_PU**2
            ):
                # A model with no limit of its own runs away. Real hardware would have tripped by now.
                self.set_running(False)
                voltage, current = (
                    np.nan_to_num(part.view(float)).clip(-_DESTROYED_PU, _DESTROYED_PU).view(complex)
                    for part in (voltage, current)
                )
        if self.over_current and self.relay_closed:
            current = _OVER_CURRENT_PU * np.exp(1j * np.angle(voltage))
        return voltage, current

    def _swing(self, elapsed_s: float, count: int) -> Complexes:
        """A 15 Hz swing of the device's own angle that grows e-fold in 0.1 s. It suits any kind of device."""
        time_s = elapsed_s + self.step_s * np.arange(count)
        size_rad = 0.005 * np.exp(np.minimum(time_s / 0.1, 6))
        swing: Complexes = np.exp(1j * size_rad * np.sin(2 * np.pi * 15 * time_s))
        return swing

    def _protect(self, voltage: Complexes, current: Complexes, duration_s: float) -> None:
        rms_pu = math.sqrt(np.vdot(current, current).real / len(current))
        absorbed_pu = np.vdot(current, voltage).real / len(current)
        for cause, is_overloaded in (
            ("over-current", rms_pu > self.trip_current_pu),
            ("voltage fault", absorbed_pu > _ABSORBING_PU and not self.absorbs),
        ):
            self._overloaded_s[cause] = self._overloaded_s[cause] + duration_s if is_overloaded else 0.0
            if self._overloaded_s[cause] > self.trip_delay_s + self.step_s:
                self.trip(cause)
