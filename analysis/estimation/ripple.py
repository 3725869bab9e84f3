"""A converter's switching ripple, which is no tone, and which a recorder with no filter aliases onto them.

In the dq frame, three-phase PWM has lines at m fsw + 3 n f0. Those of one carrier group m are 6 f0 apart.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from analysis.allowances import ALIASED_SLOPE
from analysis.arrays import Complexes, Floats
from analysis.estimation.baseband import NO_TONES, Baseband
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.recording import Recording
from analysis.signals.screening import per_unit_scale

# In multiples of f0: no converter switches slower.
_LOWEST_RIPPLE = 8
# A sideband has at least this share of the strongest line of its group.
_SIDEBAND_SHARE = 0.03
_STRONGEST_LINES = 4
_HIGHEST_GROUP = 8
# The first carrier groups have at least this share of the strongest line of all.
_FIRST_GROUPS_SHARE = 0.2
# The cosine between two directions. That of a circle and a straight line is 0.71.
_ALIKE = 0.95
_LOWEST_LINES = 12
_LOOK_S, _LOOK_ROWS = 0.5, 2**14
_LINE_OVER_NOISE = 6.0
# A line's noise is taken from this many bins on each side. It is locked to the sample rate within the second.
_AROUND, _LOCKED_BINS = 12, 1.0
_NOTABLE_ALIASING = 0.002


def ripple_from_hz(lines_hz: Floats, amplitude_pu: Floats, baseband: Baseband) -> float:
    """The frequency from which these lines are switching ripple. Infinite if they show none."""
    lowest_hz, spacing_hz = _LOWEST_RIPPLE * baseband.frame_hz, 3 * baseband.frame_hz
    high = lines_hz > lowest_hz
    lines_hz, amplitude_pu = lines_hz[high], amplitude_pu[high]
    for line in np.argsort(-amplitude_pu)[:_STRONGEST_LINES]:
        apart_hz = abs(lines_hz - lines_hz[line])[amplitude_pu > _SIDEBAND_SHARE * amplitude_pu[line]]
        off_hz = np.minimum(abs(apart_hz - spacing_hz), abs(apart_hz - 2 * spacing_hz))
        if (off_hz < 1 + 1.5 / baseband.duration_s).any():
            return lowest_hz
    return math.inf


def are_ripple(lines_hz: Floats, voltages: Complexes, others_hz: Floats, baseband: Baseband) -> np.ndarray:
    """Which of these lines are ripple that was aliased in among the tones.

    Such a line moves the voltage in another direction than the lowest do, and has a sideband 6 f0 away.
    """
    directions = voltages / np.linalg.norm(voltages, axis=1, keepdims=True)
    usual = np.linalg.svd(directions[:_LOWEST_LINES], full_matrices=False)[2][0]
    is_odd = abs(directions @ usual.conj()) < _ALIKE
    all_hz = np.append(lines_hz, others_hz)
    apart_hz = abs(np.add.outer(lines_hz, np.append(all_hz, -all_hz)))
    off_bins = abs(apart_hz - 6 * baseband.frame_hz).min(axis=1) * baseband.duration_s
    found: np.ndarray = is_odd & (off_bins < 1 / 2)
    return found


class Aliased(NamedTuple):
    """Standard uncertainties of the measured change of voltage and of current, for each pu of true change."""

    voltage: float = 0.0
    current: float = 0.0

    @property
    def matters(self) -> bool:
        return self.voltage > _NOTABLE_ALIASING


def aliased_ripple(
    recording: Recording,
    rating: Rating,
    grid_hz: float,
    tones_hz: Floats = NO_TONES,
    tones_pu: Floats = NO_TONES,
) -> Aliased:
    """How much ripple falls on the tones themselves, where it repeats with them and looks like response.

    That happens when fsw / fs is a fraction p / q: carrier group q then lands on 0 Hz. It cannot be seen
    there, but the first groups show at multiples of fs / q. A group's size is (4 / pi m) J(m pi M / 2) for a
    modulation index M, so group q changes with M by a few times 1 / sqrt(q) of the size of the first.
    """
    rate_hz, total = recording.sample_rate_hz, len(recording.samples)
    count = min(total, _LOOK_ROWS, round(_LOOK_S * rate_hz))
    start = (total - count) * 2 // 3
    rows = recording.samples[start : start + count] * per_unit_scale(rating)
    window = np.hanning(count) * np.exp(-2j * np.pi * grid_hz / rate_hz * np.arange(count)) / (count / 2)
    spectra = abs(np.fft.fft([space_vector(part) * window for part in np.hsplit(rows, 2)]))
    bin_hz = rate_hz / count
    # Offsets, unbalance and the usual harmonics are no ripple.
    usual_hz = grid_hz * np.array([0, 1, 2, 6, 12, 18, 24])

    bins_hz = abs(np.fft.fftfreq(count, 1 / rate_hz))
    is_high = (bins_hz > max(tones_hz.max(initial=0), grid_hz * _LOWEST_RIPPLE)) & (
        abs(bins_hz[:, None] - usual_hz).min(axis=1) > 4 * bin_hz
    )
    least_pu = _FIRST_GROUPS_SHARE * spectra[0, is_high].max(initial=0)

    def size_at(frequency_hz: float) -> Floats:
        frequency_hz = (frequency_hz + rate_hz / 2) % rate_hz - rate_hz / 2
        if abs(abs(frequency_hz) - usual_hz).min() < 4 * bin_hz:
            return np.zeros(2)
        at = frequency_hz / bin_hz
        around = spectra.take(round(at) + np.arange(-_AROUND, _AROUND + 1), axis=1, mode="wrap")
        top = _AROUND - 1 + int(around[0, _AROUND - 1 : _AROUND + 2].argmax())
        of_tones = tones_pu[abs(tones_hz - abs(frequency_hz)) < 3 * bin_hz].sum()
        below, line, above = around[0, top - 1 : top + 2]
        if line <= max(1.5 * of_tones, least_pu) or line <= _LINE_OVER_NOISE * np.sort(around[0])[_AROUND]:
            return np.zeros(2)
        # Where a line lies between the bins, under a Hann window.
        found = round(at) + top - _AROUND + 2 * (above - below) / (below + 2 * line + above)
        sizes: Floats = around[:, top] * (abs(found - at) < _LOCKED_BINS)
        return sizes

    worst = np.zeros(2)
    for share in {Fraction(p, q) for q in range(1, _HIGHEST_GROUP + 1) for p in range(q // 2 + 1)}:
        centre_hz = float(share) * rate_hz
        # Ripple is on both sides of 0 Hz alike. An odd group has no line at its centre.
        pairs = [
            np.minimum(size_at(centre_hz + n * grid_hz), size_at(-centre_hz + n * grid_hz))
            for n in (0, 3, -3)
        ]
        size = np.max(pairs, axis=0) if share else np.minimum(*pairs[1:])
        worst = np.maximum(worst, ALIASED_SLOPE * size / math.sqrt(share.denominator))
    return Aliased(*worst.tolist())
