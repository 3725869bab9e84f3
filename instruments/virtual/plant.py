"""The circuit behind the stand-ins, and the simulated clock.

reference -> amplifier -> relay -> source impedance -> test impedance -> grid breaker -> bus
bus -> sensors -> contactor -> device. The load and the second unit are on the bus.
"""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.signals.frames import PHASE_AXES
from controllers.time_domain.site import Site, SiteBlock, SiteCircuit
from instruments.virtual.plant_unit import PlantUnit
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.signal_path import Amplifier, Sensors

_TO_PHASES = np.array([PHASE_AXES.real, PHASE_AXES.imag]).T
_LIVE_PU = 0.5
_METER_CYCLES = 3
_ABSORBING_PU = 0.05
_DESTROYED_PU = 10.0
_OVER_CURRENT_PU = 1.5
# A load's least X over R, as that of a resistor's own winding.
_LEAST_LOAD_X_OVER_R = 0.03


def _phases(vector: Complexes) -> Floats:
    phases: Floats = _TO_PHASES @ vector.view(float).reshape(-1, 2).T
    return phases


def _each_signal(block: SiteBlock, change: Callable[[Complexes], Complexes]) -> SiteBlock:
    return SiteBlock(
        change(block.bus_pu), tuple(map(change, block.currents_pu)), change(block.grid_current_pu)
    )


def _clipped(vector: Complexes) -> Complexes:
    parts: Floats = np.nan_to_num(vector.view(float)).clip(-_DESTROYED_PU, _DESTROYED_PU)
    return parts.view(np.complex128)


class Plant:
    """Per unit. Hold `lock` to read or change anything; it is notified when time has passed."""

    def __init__(self, settings: VirtualSettings, f0_hz: float, site: Site) -> None:
        self.lock = threading.Condition()
        self._site, self.step_s = site, site.step_s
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
        self.breaker_closed = not settings.grid_breaker
        self.load_pu = 0j  # the power that it takes at 1 pu
        self.contactor_closed = False
        self.units = [PlantUnit(converter, settings, self.step_s, f0_hz) for converter in site.units]
        self.device = self.units[0]
        self.over_current = False
        self.unstable_since_s: float | None = None

        self.reference_pu = np.zeros(3)  # the last value that the waveform output made
        self.steps_per_sample = 0
        self.set_sampling(self.steps_for(settings.sample_rate_hz), 0.0)

    @property
    def time_s(self) -> float:
        return self._steps_done * self.step_s

    @property
    def sample_rate_hz(self) -> float:
        return self.rate_for(self.steps_per_sample)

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

    def set_breaker(self, closed: bool) -> None:
        self.breaker_closed = closed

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
        return self._sensors.sample(self.step(source, zero_sequence))

    def step(self, source: Complexes, zero_sequence: Floats) -> Floats:
        """Takes the source's voltage at each step, and gives the six true signals at the sensors."""
        if not self.relay_closed:
            source, zero_sequence = np.zeros_like(source), np.zeros_like(zero_sequence)
        voltage, currents, grid_current = self._solve(source)
        signals = np.vstack([_phases(voltage) + zero_sequence * self.breaker_closed, _phases(currents[0])])

        kept = self._metered.shape[1]
        self._metered = np.hstack([self._metered, _phases(source[-kept:]) + zero_sequence[-kept:]])[:, -kept:]
        self._protect(voltage, grid_current, len(source) * self.step_s)
        is_sensed = self.contactor_closed or self._settings.device_senses == "grid"
        for unit, current in zip(self.units, currents, strict=True):
            is_live = (is_sensed or unit is not self.device) and abs(voltage[-1]) > _LIVE_PU
            unit.end_block(voltage, current, is_live)
        self._steps_done += len(source)
        for alarm in [alarm for alarm in self._alarms if alarm[0] <= self.time_s + self.step_s / 2]:
            self._alarms.remove(alarm)
            alarm[1]()
        self.lock.notify_all()
        return signals

    def _circuit(self) -> SiteCircuit:
        test_pu = self.test_impedance_pu * (1 + self._settings.test_impedance_error_percent / 100)
        grid_pu = complex(*self._settings.source_impedance_pu) + test_pu
        load_pu = 1 / self.load_pu.conjugate() if self.load_pu else None
        # The second unit closes a contactor of its own when it is started.
        is_on_bus = [self.contactor_closed, *(unit.running for unit in self.units[1:])]
        return SiteCircuit(
            grid_pu if self.relay_closed and self.breaker_closed else None,
            tuple(unit.begin_block(on) for unit, on in zip(self.units, is_on_bus, strict=True)),
            load_pu and complex(load_pu.real, max(load_pu.imag, _LEAST_LOAD_X_OVER_R * load_pu.real)),
        )

    def _solve(self, source: Complexes) -> SiteBlock:
        circuit = self._circuit()
        with np.errstate(all="ignore"):
            if self.unstable_since_s is None or circuit.units[0] != "running":
                block = self._site.advance(source, circuit)
            else:
                swing = self._swing(self.time_s - self.unstable_since_s, len(source))
                block = _each_signal(self._site.advance(source * swing, circuit), lambda part: part / swing)
            energy = sum(np.vdot(part, part).real for part in (block.bus_pu, *block.currents_pu))
            if not energy < len(source) * _DESTROYED_PU**2:
                # A model with no limit of its own runs away. Real hardware would have tripped by now.
                for unit in self.units:
                    unit.set_running(False)
                block = _each_signal(block, _clipped)
        if self.over_current and self.relay_closed and circuit.units[0] == "running":
            current = _OVER_CURRENT_PU * np.exp(1j * np.angle(block.bus_pu))
            return SiteBlock(block.bus_pu, (current, *block.currents_pu[1:]), current)
        return block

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
