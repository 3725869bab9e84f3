"""Takes the mains' ripple and the converter's switching ripple out of a jump, in the turning frame."""

import math

import numpy as np

from analysis.arrays import Complexes, Floats

STEADY_CYCLES = 6
# In multiples of the grid frequency, in the turning frame.
_HIGHEST_LINE, _OFFSET_LINE, _LOWEST_SWITCHING = 25, -1, 20
# The lines after the jump are read from the last steady cycles of this many.
_SETTLING_CYCLES = 18
_MOST_CYCLES = 64
_LINE_OVER_NOISE, _SMALLEST_LINE_PU = 4.0, 1e-5
# The rms of the lines that count as switching ripple, and the share of the strongest that is filtered out.
_SWITCHING_PU, _SWITCHING_SHARE = 0.008, 0.1
# A Gaussian of width s passes exp(-(2 pi f s)^2 / 2), which is 0.4 % at 2 pi f s = 3.3.
_STOPPED_RAD, _WIDEST_FILTER_S = 3.3, 0.00035


def _fit_lines(values: Complexes, turns: Floats, lines: Floats) -> tuple[Complexes, float]:
    """Each line's amplitude, and its standard error. Given two cycles, a slow trend is fitted beside them."""
    trend = np.vander(turns - turns.mean(), 3 if turns[-1] - turns[0] > 1.9 else 1)
    basis = np.hstack([np.exp(2j * np.pi * np.outer(turns, lines)), trend])
    fitted = np.linalg.lstsq(basis.conj().T @ basis, basis.conj().T @ values)[0]
    freedom = max(1, len(values) - basis.shape[1])
    error = float(np.linalg.norm(values - basis @ fitted)) / math.sqrt(freedom * len(values))
    return fitted[: len(lines)], error


def without_mains(values: Complexes, turns: Floats, steady_count: int) -> tuple[Complexes, Complexes]:
    """Takes out offsets, unbalance and harmonics. Also returns by how much the jump changed each line."""
    per_cycle = 1 / (turns[1] - turns[0])
    highest = min(_HIGHEST_LINE, int(0.4 * per_cycle))
    lines = np.array([line for line in range(-highest, highest + 1) if line])
    old, noise = _fit_lines(values[:steady_count], turns[:steady_count], lines)
    heard = abs(old) > max(_LINE_OVER_NOISE * noise, _SMALLEST_LINE_PU)
    lines, old = lines[heard], old[heard]
    stop = min(len(values), steady_count + round(_SETTLING_CYCLES * per_cycle))
    after = slice(max((steady_count + stop) // 2, stop - round(STEADY_CYCLES * per_cycle)), stop)
    # Harmonics may turn with the jump. A sensor's offset cannot.
    new = np.where(lines == _OFFSET_LINE, old, _fit_lines(values[after], turns[after], lines)[0])
    cleaned = values.copy()
    for line, old_amplitude, new_amplitude in zip(lines, old, new, strict=True):
        cleaned -= np.where(turns < 0, old_amplitude, new_amplitude) * np.exp(2j * np.pi * line * turns)
    changes = np.zeros(2 * _HIGHEST_LINE + 1, complex)
    changes[lines + _HIGHEST_LINE] = new - old
    return cleaned, changes


def switching_filter_s(values: Complexes, step_s: float, grid_hz: float) -> float:
    """The width of the Gaussian that takes out the switching ripple. Zero if there is none.

    Ripple lasts and a jump does not, so the spectrum is the median of those of single cycles.
    """
    size = round(1 / (grid_hz * step_s))
    cycles = values[: len(values) // size * size].reshape(-1, size)
    cycles, window = cycles[:: math.ceil(len(cycles) / _MOST_CYCLES)], np.hanning(size)
    power = np.median(abs(np.fft.fft(cycles * window)) ** 2, axis=0) / (size * window @ window)
    frequency_hz = abs(np.fft.fftfreq(size, step_s))
    lines = np.maximum(power - _LINE_OVER_NOISE * np.median(power), 0)
    lines[frequency_hz < min(_LOWEST_SWITCHING * grid_hz, frequency_hz.max() / 3)] = 0
    if frequency_hz.max() < _LOWEST_SWITCHING * grid_hz or lines.sum() < _SWITCHING_PU**2:
        return 0.0
    lowest_hz = frequency_hz[lines > _SWITCHING_SHARE**2 * lines.max()].min()
    return min(_STOPPED_RAD / (2 * np.pi * float(lowest_hz)), _WIDEST_FILTER_S)


def filtered(values: Complexes, width_samples: float) -> Complexes:
    """Through a Gaussian, which has no delay and does not ring."""
    if not width_samples:
        return values
    reach = math.ceil(4 * width_samples)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / width_samples) ** 2)
    smooth: Complexes = np.convolve(np.pad(values, reach, "reflect"), kernel / kernel.sum(), "valid")
    return smooth
