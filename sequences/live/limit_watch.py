"""Checks every block that comes in against the bench's limits."""

from collections import deque
from collections.abc import Callable, Mapping

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import CHANNELS
from instruments.errors import Tripped
from instruments.limits import Limits
from instruments.roles import Stream
from sequences.live.run_events import Emit, Measured, unheard

WINDOW_S = 0.1
DC_WINDOWS = 5
# A jump disturbs one or two windows, so frequency and oscillation trip after three consecutive windows.
LASTING_WINDOWS = 3
# Below this the angle is mostly noise.
LIVE_VOLTAGE_PU = 0.3


def window_samples(rating: Rating, sample_rate_hz: float) -> int:
    """The whole number of cycles nearest to WINDOW_S."""
    return round(max(round(WINDOW_S * rating.f0_hz), 1) * sample_rate_hz / rating.f0_hz)


def per_unit(raw: Floats, stream: Stream, rating: Rating) -> Floats:
    """The three voltages and three currents, per unit of their rated peaks."""
    bases = np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3)
    # Channel after channel in memory, which makes each one's peak and mean several times quicker to find.
    scaled: Floats = np.asfortranarray(raw[:, : len(CHANNELS)]) * (stream.scale[: len(CHANNELS)] / bases)
    return scaled


def _nearest(found: Mapping[str, float], limits: Limits) -> tuple[float, str]:
    """The least share of any limit that these values leave unused, and that limit's name."""

    def used(name: str) -> float:
        limit: float = getattr(limits, name)
        return limit / max(found[name], 1e-9) if name == "least_voltage_pu" else found[name] / limit

    return min((1 - used(name), name) for name in found)


class LimitWatch:
    def __init__(self, rating: Rating, limits: Limits, stream: Stream, emit: Emit = unheard) -> None:
        self.device_connected = self.in_event = False
        # While the device is islanded, this is told of a limit that is passed, and stops it.
        self.on_excess: Callable[[str], None] | None = None
        # Those in force, which in an event are wider than the ordinary ones.
        self.limits = self._ordinary = limits
        # For how many windows running the ordinary limits have been kept, and the last one that was not.
        self.calm_windows, self.last_passed = 0, ""
        self.block_pu, self.power_pu = np.empty((0, len(CHANNELS))), 0j
        self._rating, self._stream, self._emit = rating, stream, emit
        self._windows = 0
        self._window = window_samples(rating, stream.sample_rate_hz)
        self._unwind = np.exp(-2j * np.pi * rating.f0_hz / stream.sample_rate_hz * np.arange(self._window))
        self._waiting = np.empty((0, len(CHANNELS)))
        self._means: deque[Floats] = deque(maxlen=DC_WINDOWS)
        self._frequency_errors_hz = deque([0.0] * LASTING_WINDOWS, LASTING_WINDOWS)
        self._oscillations_pu = deque([0.0] * LASTING_WINDOWS, LASTING_WINDOWS)

    def check(self, raw: Floats) -> None:
        self.block_pu = per_unit(raw, self._stream, self._rating)
        self._check_peaks(self.block_pu)
        self._waiting = np.concatenate([self._waiting, self.block_pu])
        while len(self._waiting) >= self._window:
            window, self._waiting = self._waiting[: self._window], self._waiting[self._window :]
            self._check_window(window)

    def _check_peaks(self, samples_pu: Floats) -> dict[str, float]:
        return self._check_channels(abs(samples_pu).max(axis=0), "peak_voltage_pu", "peak_current_pu", "peak")

    def _check_window(self, window_pu: Floats) -> None:
        limits, rate_hz = self.limits, self._stream.sample_rate_hz
        rms_pu = np.sqrt(2 * np.mean(window_pu**2, axis=0))
        found = self._check_channels(rms_pu, "voltage_pu", "current_pu", "rms")
        self._means.append(window_pu.mean(axis=0))
        dc_pu = np.abs(np.sum(self._means, axis=0)) / DC_WINDOWS
        found |= self._check_channels(dc_pu, "dc_voltage_pu", "dc_current_pu", "DC")

        weakest = int(rms_pu[:3].argmin())
        if self.device_connected:
            found["least_voltage_pu"] = float(rms_pu[weakest])
            if rms_pu[weakest] < limits.least_voltage_pu:
                self._trip(f"{CHANNELS[weakest]} fell to {rms_pu[weakest]:.3f} pu", "least_voltage_pu")

        voltage, current = (
            space_vector(phases) * self._unwind for phases in (window_pu[:, :3], window_pu[:, 3:])
        )
        slip_hz = float(np.angle(voltage[1:] * voltage[:-1].conj()).mean() * rate_hz / 2 / np.pi)
        is_live = rms_pu[weakest] > LIVE_VOLTAGE_PU
        self._frequency_errors_hz.append(abs(slip_hz) if is_live else 0.0)
        found["frequency_deviation_hz"] = min(self._frequency_errors_hz)
        if found["frequency_deviation_hz"] > limits.frequency_deviation_hz:
            self._trip(f"the frequency is {self._rating.f0_hz + slip_hz:.2f} Hz", "frequency_deviation_hz")

        swing_pu = float(np.std(current))
        self._oscillations_pu.append(swing_pu)
        found["oscillation_pu"] = min(self._oscillations_pu)
        if found["oscillation_pu"] > limits.oscillation_pu:
            self._trip(f"the current oscillates by {swing_pu:.2f} pu rms", "oscillation_pu")

        self.power_pu = complex(np.vdot(current, voltage)) / len(current)
        self._report(found | self._check_peaks(window_pu), rms_pu, slip_hz if is_live else None)

    def _report(self, found: Mapping[str, float], rms_pu: Floats, slip_hz: float | None) -> None:
        self._windows += 1
        headroom, nearest = _nearest(found, self._ordinary)
        if headroom < 0:
            self.calm_windows, self.last_passed = 0, nearest
        else:
            self.calm_windows += 1
        if self.in_event:
            headroom, nearest = _nearest(found, self.limits)
        self._emit(
            Measured(
                bench_time_s=self._windows * self._window / self._stream.sample_rate_hz,
                voltage_pu=float(rms_pu[:3].mean()),
                current_pu=found["current_pu"],
                p_pu=self.power_pu.real,
                q_pu=self.power_pu.imag,
                frequency_hz=None if slip_hz is None else self._rating.f0_hz + slip_hz,
                nearest_limit=nearest,
                headroom=headroom,
            )
        )

    def _check_channels(
        self, values_pu: Floats, voltage_limit: str, current_limit: str, kind: str
    ) -> dict[str, float]:
        """Returns the highest value for each of the two limits."""
        values = values_pu.tolist()
        for channel, value_pu in zip(CHANNELS, values, strict=True):
            limit = voltage_limit if channel.startswith("v") else current_limit
            if not value_pu <= getattr(self.limits, limit):  # written so that NaN trips too
                self._trip(f"{channel} reached {value_pu:.3f} pu {kind}", limit)
        return {voltage_limit: max(values[:3]), current_limit: max(values[3:])}

    def _trip(self, what: str, limit: str) -> None:
        value = getattr(self.limits, limit)
        table = "limits" if value == getattr(self._ordinary, limit) else "limits.events"
        message = f"{what}, past {table}.{limit} = {value:g}"
        if not (on_excess := self.on_excess):
            raise Tripped(message)
        on_excess(message)
