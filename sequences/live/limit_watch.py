"""Checks every block that comes in against the bench's limits."""

from collections import deque

import numpy as np

from analysis.arrays import Floats
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import CHANNELS
from instruments.errors import Tripped
from instruments.limits import Limits
from instruments.roles import Stream

WINDOW_S = 0.1
DC_WINDOWS = 5
# A jump disturbs one or two windows, so frequency and oscillation have to be wrong in three running.
LASTING_WINDOWS = 3
# Below this the angle is mostly noise.
LIVE_VOLTAGE_PU = 0.3


def window_samples(rating: Rating, sample_rate_hz: float) -> int:
    """The whole number of cycles nearest to WINDOW_S."""
    return round(max(round(WINDOW_S * rating.f0_hz), 1) * sample_rate_hz / rating.f0_hz)


def per_unit(raw: Floats, stream: Stream, rating: Rating) -> Floats:
    """The three voltages and three currents, per unit of their rated peaks."""
    bases = np.repeat([rating.peak_voltage_v, rating.peak_current_a], 3)
    scaled: Floats = raw[:, : len(CHANNELS)] * (np.array(stream.scale[: len(CHANNELS)]) / bases)
    return scaled


class LimitWatch:
    def __init__(self, rating: Rating, limits: Limits, stream: Stream) -> None:
        self.device_connected = False
        self._rating, self._limits, self._stream = rating, limits, stream
        self._window = window_samples(rating, stream.sample_rate_hz)
        self._unwind = np.exp(-2j * np.pi * rating.f0_hz / stream.sample_rate_hz * np.arange(self._window))
        self._waiting = np.empty((0, len(CHANNELS)))
        self._means: deque[Floats] = deque(maxlen=DC_WINDOWS)
        self._frequency_errors_hz = deque([0.0] * LASTING_WINDOWS, LASTING_WINDOWS)
        self._oscillations_pu = deque([0.0] * LASTING_WINDOWS, LASTING_WINDOWS)

    def check(self, raw: Floats) -> None:
        samples_pu = per_unit(raw, self._stream, self._rating)
        self._check_channels(np.abs(samples_pu).max(axis=0), "peak_voltage_pu", "peak_current_pu", "peak")
        self._waiting = np.concatenate([self._waiting, samples_pu])
        while len(self._waiting) >= self._window:
            window, self._waiting = np.split(self._waiting, [self._window])
            self._check_window(window)

    def _check_window(self, window_pu: Floats) -> None:
        limits = self._limits
        rms_pu = np.sqrt(2 * np.mean(window_pu**2, axis=0))
        self._check_channels(rms_pu, "voltage_pu", "current_pu", "rms")
        self._means.append(window_pu.mean(axis=0))
        dc_pu = np.abs(np.sum(self._means, axis=0)) / DC_WINDOWS
        self._check_channels(dc_pu, "dc_voltage_pu", "dc_current_pu", "DC")

        weakest = int(rms_pu[:3].argmin())
        if self.device_connected and rms_pu[weakest] < limits.least_voltage_pu:
            self._trip(f"{CHANNELS[weakest]} fell to {rms_pu[weakest]:.3f} pu", "least_voltage_pu")

        voltage = space_vector(window_pu[:, :3]) * self._unwind
        slip_hz = np.angle(voltage[1:] * voltage[:-1].conj()).mean() * self._stream.sample_rate_hz / 2 / np.pi
        self._frequency_errors_hz.append(abs(slip_hz) if rms_pu[weakest] > LIVE_VOLTAGE_PU else 0.0)
        if min(self._frequency_errors_hz) > limits.frequency_deviation_hz:
            self._trip(f"the frequency is {self._rating.f0_hz + slip_hz:.2f} Hz", "frequency_deviation_hz")

        swing_pu = float(np.std(space_vector(window_pu[:, 3:]) * self._unwind))
        self._oscillations_pu.append(swing_pu)
        if min(self._oscillations_pu) > limits.oscillation_pu:
            self._trip(f"the current oscillates by {swing_pu:.2f} pu rms", "oscillation_pu")

    def _check_channels(self, values_pu: Floats, voltage_limit: str, current_limit: str, kind: str) -> None:
        for channel, value_pu in zip(CHANNELS, values_pu, strict=True):
            limit = voltage_limit if channel.startswith("v") else current_limit
            if not value_pu <= getattr(self._limits, limit):  # written so that NaN trips too
                self._trip(f"{channel} reached {value_pu:.3f} pu {kind}", limit)

    def _trip(self, what: str, limit: str) -> None:
        raise Tripped(f"{what}, past limits.{limit} = {getattr(self._limits, limit):g}")
