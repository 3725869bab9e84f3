"""What short trial captures tell a scan: which lines are busy, and how stiff the device is."""

import numpy as np

from analysis.arrays import Floats
from analysis.estimation.baseband import NO_TONES, Baseband, read_baseband
from analysis.estimation.lines import aligned, fit_lines
from analysis.estimation.search import peaks
from analysis.rating import Rating
from analysis.signals.recording import Recording

# Slower than this many cycles in the capture, a line cannot be told from drift.
_FEWEST_CYCLES = 2.5


def _baseband(recording: Recording, rating: Rating, highest_hz: float) -> Baseband:
    baseband, _ = read_baseband(recording, rating, range(len(recording.samples)), rating.f0_hz, highest_hz)
    return aligned(baseband, NO_TONES)


def busy_lines_hz(recording: Recording, rating: Rating, highest_hz: float) -> Floats:
    """Lines in the voltage or the current, apart from the mains', while nothing is played."""
    baseband = _baseband(recording, rating, highest_hz)
    residual = fit_lines(baseband, NO_TONES).residual
    found_hz, amplitude_pu = peaks(baseband, residual, 8, NO_TONES, 1 / baseband.duration_s)
    # What is under a twentieth of the highest peak may be that peak's side lobe.
    busy_hz: Floats = found_hz[
        (found_hz * baseband.duration_s > _FEWEST_CYCLES) & (amplitude_pu > amplitude_pu.max(initial=0) / 20)
    ]
    return busy_hz


def current_swing_pu(recording: Recording, rating: Rating, highest_hz: float) -> tuple[float, float]:
    """The size of the steady current, and the rms of what moves around it apart from the mains' lines."""
    fit = fit_lines(_baseband(recording, rating, highest_hz), NO_TONES)
    return float(np.linalg.norm(fit.weights[-1, 2:])), float(np.sqrt(fit.variance[2:].sum()))
