"""Six channels of samples as slow dq signals, read block by block."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from analysis.allowances import UNSEEN_RESONANCE
from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.rating import Rating
from analysis.signals.frames import PHASE_AXES
from analysis.signals.recording import CHANNELS, Recording
from analysis.signals.screening import per_unit_scale

NO_TONES: Floats = np.empty(0)
HIGHEST_TREND_ORDER = 48
_BLOCK_ROWS = 2**14
# A Kaiser window for 100 dB, and its length in units of 1 / (width of the transition band).
_KAISER_BETA, _KAISER_LENGTH = 10.0, 6.5
_LONGEST_FILTER = 48
_FEWEST_SAMPLES = 48
# The filter's own length is lost from each recording, so it is not made narrower than this.
_NARROWEST_HZ = 100.0
# In multiples of the frequency up to which a wander is followed.
_SWING_REACH = 4


@dataclass(frozen=True)
class Wander:
    """The grid's own slow movement. Up to `followed_hz` it is fitted as a trend, and the rest is noise."""

    followed_hz: float = 0.0
    # The spectrum of that rest at 1 Hz, as the variance of white noise of the same level.
    level: float = 0.0

    def variance(self, frequency_hz: Floats) -> Floats:
        """level / f^4, which is the phase of a frequency that walks at random."""
        variance: Floats = self.level / np.maximum(frequency_hz, self.followed_hz) ** 4
        return variance

    def resonance(self, frequency_hz: Floats) -> Floats:
        """How many times the tones' highest admittance the wander may meet, on a swing among the lowest."""
        return np.where(frequency_hz < _SWING_REACH * self.followed_hz, UNSEEN_RESONANCE, 1.0)


@dataclass(frozen=True, eq=False)
class Baseband:
    """Voltage and current, per unit, in a frame that turns at `frame_hz`. The shape is (samples, 2)."""

    vectors: Complexes
    rate_hz: float
    frame_hz: float
    # Below this, the filter changed nothing and nothing was aliased.
    bandwidth_hz: float
    # Above this, nothing of the recording is left.
    stopband_hz: float
    wander: Wander = Wander()
    # Lines that were taken out of the vectors, with the noise under them.
    emptied_hz: Floats = field(default_factory=lambda: NO_TONES)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, vectors=self.vectors[rows])

    @property
    def signal(self) -> Floats:
        """Columns v_d, v_q, i_d, i_q."""
        return self.vectors.view(np.float64)

    @property
    def duration_s(self) -> float:
        return len(self) / self.rate_hz

    def rates(self, frequency_hz: Floats) -> Complexes:
        return 2j * np.pi / self.rate_hz * frequency_hz.astype(np.complex128)

    @property
    def trend_order(self) -> int:
        """A polynomial of order K follows K / pi cycles in the record."""
        return min(int(np.pi * self.wander.followed_hz * self.duration_s), HIGHEST_TREND_ORDER)

    def turned(self, offset_hz: float, angle_rad: float | Floats) -> Self:
        """In a frame that is this much faster, and this far ahead besides."""
        angle = angle_rad + 2 * np.pi * offset_hz / self.rate_hz * np.arange(len(self))
        vectors = self.vectors * np.exp(-1j * angle)[:, None]
        return replace(self, vectors=vectors, frame_hz=self.frame_hz + offset_hz)


def highest_tone_hz(sample_rate_hz: float, f0_hz: float) -> float:
    """The highest dq frequency that can be read from samples at this rate."""
    return 0.43 * sample_rate_hz - f0_hz


def _kernel(recording: Recording, rating: Rating, frame_hz: float, factor: int, length: int) -> Floats:
    """One matrix for the scaling, the Clarke transform, each channel's skew, the frame and the low-pass."""
    from scipy.special import i0

    taps = length * factor
    offset = np.arange(taps)[:, None] - taps // 2 + np.array(recording.skew_s) * recording.sample_rate_hz
    window = i0(_KAISER_BETA * np.sqrt(np.maximum(1 - (2 * offset / (taps + 1)) ** 2, 0)))
    lowpass = np.sinc(offset / factor) * window
    turning = np.exp(-2j * np.pi * frame_hz / recording.sample_rate_hz * offset)
    weights = (
        lowpass / lowpass.sum(axis=0) * turning * per_unit_scale(rating) * np.tile(2 / 3 * PHASE_AXES, 2)
    )
    kernel = np.zeros((taps, len(CHANNELS), 2), complex)
    kernel[:, :3, 0], kernel[:, 3:, 1] = weights[:, :3], weights[:, 3:]
    return kernel.view(np.float64).reshape(length, -1, 4).transpose(0, 2, 1).reshape(4 * length, -1)


def read_baseband(
    recording: Recording, rating: Rating, rows: range, frame_hz: float, bandwidth_hz: float
) -> tuple[Baseband, Floats]:
    """The baseband of these rows, and each channel's largest magnitude if it has a full scale."""
    sample_rate_hz = recording.sample_rate_hz
    bandwidth_hz = max(bandwidth_hz, _NARROWEST_HZ, 30 * sample_rate_hz / len(rows))
    bandwidth_hz = min(bandwidth_hz, highest_tone_hz(sample_rate_hz, frame_hz))
    factor = max(1, int(sample_rate_hz / (4 * bandwidth_hz)))
    rate_hz = sample_rate_hz / factor
    length = min(math.ceil(_KAISER_LENGTH * rate_hz / (rate_hz - 2 * bandwidth_hz)), _LONGEST_FILTER)
    if factor == 1 and not any(recording.skew_s):
        length = 1
    groups = len(rows) // factor
    if groups < max(3 * length, _FEWEST_SAMPLES):
        raise InputError(f"{recording.name}: {len(rows)} samples are too few to analyse")
    kernel = _kernel(recording, rating, frame_hz, factor, length)

    filtered, peaks = np.zeros((4, groups + length - 1)), np.zeros(len(CHANNELS) * factor)
    per_block = max(1, _BLOCK_ROWS // factor)
    for first in range(0, groups, per_block):
        count = min(per_block, groups - first)
        start = rows.start + first * factor
        block = np.reshape(recording.samples[start : start + count * factor], (count, -1))
        if recording.full_scale:
            peaks = np.maximum(peaks, np.maximum(block.max(axis=0), -block.min(axis=0)))
        for delay, part in enumerate((kernel @ block.T).reshape(length, 4, count)[::-1]):
            filtered[:, first + delay : first + delay + count] += part
    vectors = np.ascontiguousarray(filtered[:, length - 1 : groups].T).view(np.complex128)
    if not np.isfinite(vectors).all():
        raise InputError(f"{recording.name}: some samples are not finite numbers")
    stopband_hz = min(rate_hz - bandwidth_hz, sample_rate_hz / 2)
    still = Baseband(vectors, rate_hz, 0.0, bandwidth_hz, stopband_hz)
    return still.turned(frame_hz, 0.0), peaks.reshape(factor, -1).max(axis=0)
