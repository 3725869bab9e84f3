"""What is measured while a converter injects tones: the grid's impedance, and whether it stays calm."""

import math
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.frequency.response import Response, series_impedance
from analysis.reading import Reading

OSCILLATION_BAND_HZ = 250.0
_DRAWS = 200


@dataclass(frozen=True, eq=False)
class GridImpedance:
    """V = Z I with the current into the grid, and the series R and L that fit best. Intervals are 95 %."""

    frequency_hz: Floats
    impedance_ohm: Complexes
    sigma_ohm: Floats
    resistance_ohm: Reading
    inductance_h: Reading
    # The rms distance of the tones from that fit, as a share of their size.
    misfit: float


def _fit(impedance: Complexes, frequency_hz: Floats, f0_hz: float) -> tuple[Floats, float]:
    """R and X at f0, by least squares on each tone's relative error, and the misfit."""
    weight = 1 / np.linalg.norm(impedance, axis=(1, 2), keepdims=True)
    basis = [
        (series_impedance(unit, frequency_hz, f0_hz) * weight).ravel().view(float) for unit in (1 + 0j, 1j)
    ]
    found, squares, *_ = np.linalg.lstsq(np.column_stack(basis), (impedance * weight).ravel().view(float))
    return found, math.sqrt(squares.sum() / len(frequency_hz))


def grid_impedance(response: Response, base_ohm: float) -> GridImpedance:
    """From the response that is estimated while the device, not the grid, makes the tones."""
    f0_hz = response.quality.grid_frequency_hz if response.quality else response.f0_hz
    responses = [response, *response.draws(_DRAWS, np.random.default_rng(0))]
    impedance, *drawn = (-base_ohm * np.linalg.inv(each.admittance_pu) for each in responses)
    values, misfit = _fit(impedance, response.frequency_hz, f0_hz)
    spread = np.std([_fit(each, response.frequency_hz, f0_hz)[0] for each in drawn], axis=0)
    # Tones that do not agree on one R and L leave both less certain.
    spread = np.hypot(spread, misfit * np.hypot(*values) / math.sqrt(len(impedance)))
    per_ohm = 1 / (2 * math.pi * f0_hz)
    return GridImpedance(
        response.frequency_hz,
        impedance,
        np.sqrt(np.mean(np.abs(np.array(drawn) - impedance) ** 2, axis=0)),
        Reading.around(values[0], 2 * spread[0]),
        Reading.around(values[1] * per_ohm, 2 * spread[1] * per_ohm),
        misfit,
    )


def in_grid_frame(
    voltage: Complexes, current: Complexes, rate_hz: float
) -> tuple[Complexes, Complexes, float]:
    """Space vectors as seen from a frame that turns evenly with the voltage, and that frame's frequency."""
    time_s = np.arange(len(voltage)) / rate_hz
    # The window keeps a ripple's last half cycle from tilting the line.
    speed, start = np.polyfit(time_s, np.unwrap(np.angle(voltage)), 1, w=np.hanning(len(time_s)))
    back = np.exp(-1j * (start + speed * time_s))
    return voltage * back, current * back, float(speed / (2 * math.pi))


def _steady_fit(
    signal: Complexes, rate_hz: float, tone_hz: float, grid_hz: float
) -> tuple[Complexes, complex]:
    """What is left of a dq signal without the tone, its overtones and the grid's harmonics; and the tone."""
    lines_hz = [tone_hz, *(n * tone_hz for n in (-3, -2, -1, 2, 3)), *(n * grid_hz for n in range(-6, 7))]
    # A line that cannot be told from an earlier one adds nothing.
    apart_hz = 0.2 * rate_hz / len(signal)
    lines_hz = [
        hz for n, hz in enumerate(lines_hz) if all(abs(hz - other) > apart_hz for other in lines_hz[:n])
    ]
    basis = np.exp(2j * np.pi / rate_hz * np.outer(np.arange(len(signal)), lines_hz))
    sizes = np.linalg.solve(basis.conj().T @ basis, basis.conj().T @ signal)
    return signal - basis @ sizes, complex(sizes[0])


def oscillation(signal: Complexes, rate_hz: float, tone_hz: float, grid_hz: float) -> float:
    """The rms of what is not steady in a dq signal, within OSCILLATION_BAND_HZ."""
    spectrum = np.fft.fft(_steady_fit(signal, rate_hz, tone_hz, grid_hz)[0], norm="forward")
    return float(
        np.linalg.norm(spectrum[np.abs(np.fft.fftfreq(len(signal), 1 / rate_hz)) <= OSCILLATION_BAND_HZ])
    )


def tone_size(signal: Complexes, rate_hz: float, tone_hz: float, grid_hz: float) -> float:
    return abs(_steady_fit(signal, rate_hz, tone_hz, grid_hz)[1])
