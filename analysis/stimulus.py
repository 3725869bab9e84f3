"""What the grid's voltage is asked to do, and the continuous carrier that does it."""

from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats

MAX_TONES = 64


@dataclass(frozen=True, eq=False)
class Tones:
    """Cosines on the voltage's magnitude and angle, as complex amplitudes at the start of the stimulus."""

    frequency_hz: Floats
    magnitude_pu: Complexes
    angle_rad: Complexes

    def at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """The change of magnitude and of angle at each time."""
        turns = np.exp(2j * np.pi * np.outer(time_s, self.frequency_hz))
        return (turns @ self.magnitude_pu).real, (turns @ self.angle_rad).real


@dataclass(frozen=True, eq=False)
class Stimulus:
    """A state of the source, which lasts until the next one. With `fade_s` zero it is a declared jump."""

    voltage_pu: float = 1.0
    angle_rad: float = 0.0
    tones: Tones | None = None
    fade_s: float = 0.2

    def at(self, time_s: Floats) -> tuple[Floats, Floats]:
        """Magnitude and angle once the fade is over, by time since the start."""
        zero = np.zeros_like(time_s)
        magnitude_pu, angle_rad = self.tones.at(time_s) if self.tones else (zero, zero)
        return self.voltage_pu + magnitude_pu, self.angle_rad + angle_rad


class Carrier:
    """Makes the source's space vector, block after block. Each stimulus fades in as the last fades out."""

    def __init__(self, f0_hz: float, sample_rate_hz: float) -> None:
        self._f0_hz = f0_hz
        self._sample_rate_hz = sample_rate_hz
        self._playing = [(0, Stimulus(voltage_pu=0.0, fade_s=0.0))]
        self.position = 0

    def play(self, stimulus: Stimulus) -> int:
        """Starts the stimulus at the next sample to be made, and returns that sample's index."""
        self._playing.append((self.position, stimulus))
        return self.position

    def next(self, count: int) -> Complexes:
        """The next samples, per unit, in the stationary frame."""
        index = self.position + np.arange(count)
        magnitude_pu, angle_rad = np.zeros(count), np.zeros(count)
        oldest_heard = 0
        for order, (start, stimulus) in enumerate(self._playing):
            elapsed_s = (index - start) / self._sample_rate_hz
            progress = np.minimum(elapsed_s / stimulus.fade_s, 1) if stimulus.fade_s else np.ones(count)
            share = (1 - np.cos(np.pi * progress)) / 2
            new_magnitude_pu, new_angle_rad = stimulus.at(elapsed_s)
            magnitude_pu += share * (new_magnitude_pu - magnitude_pu)
            angle_rad += share * (new_angle_rad - angle_rad)
            if progress[-1] == 1:
                oldest_heard = order
        del self._playing[:oldest_heard]
        self.position += count
        turns = index * (self._f0_hz / self._sample_rate_hz) % 1
        return magnitude_pu * np.exp(1j * (2 * np.pi * turns + angle_rad))
