"""How far a device on a grid is from instability, and in which directions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.stability.admittance import Admittance
from analysis.stability.grid import Adjusted, Grid
from analysis.stability.nyquist import Encirclement, encirclement

_STEPS, _BISECTIONS = 12, 9


@dataclass(frozen=True)
class Margin:
    value: float
    frequency_hz: float


@dataclass(frozen=True)
class Margins:
    # The least |1 + eigenvalue| at the device's tones, and anywhere on the interpolated loci.
    at_tones: Margin
    between_tones: Margin
    # From the crossings of the negative real axis, and of the unit circle, that are nearest to -1.
    gain_db: Margin | None
    phase_deg: Margin | None


@dataclass(frozen=True)
class StabilityLimit:
    """The last value that is shown to be stable. With no `beyond`, the search ended before stability did."""

    value: float
    # "unstable" or "undecided"
    beyond: str | None = None
    frequency_hz: float | None = None


def loci(result: Encirclement) -> Complexes:
    """The loop's eigenvalues, shape (frequencies, 2), each column continuous."""
    values = np.linalg.eigvals(result.loop).astype(complex)
    # Distances on the Riemann sphere let a locus pass through infinity at a pole.
    size = np.sqrt(1 + abs(values) ** 2)

    def apart(order: list[int]) -> Floats:
        chords: Floats = (abs(values[1:, order] - values[:-1]) / (size[1:, order] * size[:-1])).sum(axis=1)
        return chords

    swapped = np.r_[0, np.cumsum(apart([1, 0]) < apart([0, 1]))] % 2 == 1
    values[swapped] = values[swapped, ::-1]
    return values


def closest(frequency_hz: Floats, eigenvalues: Complexes) -> Margin:
    distance = abs(1 + eigenvalues).min(axis=1)
    return Margin(float(distance.min()), float(frequency_hz[distance.argmin()]))


def _crossings(hz: Floats, curves: Complexes, level: Floats) -> list[tuple[complex, float]]:
    """The point of a locus, and the frequency, at each change in the sign of `level`."""
    # The leap across a pole is no crossing.
    steady = (curves[1:] * curves[:-1].conj()).real > 0
    rows, columns = np.nonzero((level[1:] * level[:-1] < 0) & steady)
    share = level[rows, columns] / (level[rows, columns] - level[rows + 1, columns])
    points = curves[rows, columns] + share * np.diff(curves, axis=0)[rows, columns]
    return list(zip(points.tolist(), (hz[rows] + share * np.diff(hz)[rows]).round(9).tolist(), strict=True))


def _critical_gains(hz: Floats, curves: Complexes) -> list[tuple[float, float]]:
    """Each factor on the grid's impedance that puts a locus on -1, with its frequency."""
    at_rest = ((value, 0.0) for value in curves[0] if abs(value.imag) < 1e-6)
    return [
        (-1 / point.real, f)
        for point, f in (*_crossings(hz, curves, curves.imag), *at_rest)
        if point.real < 0
    ]


def margins(device: Admittance, grid: Grid, result: Encirclement) -> Margins:
    hz, curves = result.frequency_hz, loci(result)
    scanned = device.frequency_hz <= hz[-1] + 1e-9
    tones_hz = device.frequency_hz[scanned]
    at_tones = np.linalg.eigvals(grid.impedance(tones_hz)[0] @ device.values[scanned])
    gains = [Margin(float(20 * np.log10(gain)), f) for gain, f in _critical_gains(hz, curves)]
    phases = [
        Margin(180 - abs(float(np.angle(point, deg=True))), f)
        for point, f in _crossings(hz, curves, np.abs(curves) - 1)
    ]
    gain, phase = (
        min(found, key=lambda margin: abs(margin.value), default=None) for found in (gains, phases)
    )
    return Margins(closest(tones_hz, at_tones), closest(hz, curves), gain, phase)


def non_passive_bands(scan: Admittance) -> list[tuple[float, float]]:
    """The first and last tone of each run of tones at which the device can feed an oscillation."""
    noise = np.full(len(scan.values), 1e-9)
    if scan.covariance is not None:
        sigma = np.sqrt(scan.covariance.diagonal(axis1=1, axis2=2).real.max(axis=1))
        noise += sigma / np.linalg.norm(scan.values, 2, axis=(1, 2))
    edges = np.flatnonzero(np.diff(np.r_[False, scan.passivity < -2 * noise, False])).reshape(-1, 2)
    return [(float(scan.frequency_hz[first]), float(scan.frequency_hz[after - 1])) for first, after in edges]


def stable_until(device: Admittance, grid_at: Callable[[float], Grid], path: Floats) -> StabilityLimit | None:
    """Follows a family of grids from the first value of `path`. None if that is not shown to be stable."""
    good = None
    for value in path.tolist():
        if not (result := encirclement(device, grid_at(value))).stable:
            break
        good = value
    else:
        return StabilityLimit(value)
    if good is None:
        return None
    bad, beyond = value, result
    for _ in range(_BISECTIONS):
        middle = (good + bad) / 2
        if (trial := encirclement(device, grid_at(middle))).stable:
            good = middle
        else:
            bad, result = middle, trial
    # Right at any limit the data cannot decide, so what lies beyond is judged a step further on.
    if beyond.stable is None:
        beyond = encirclement(
            device, grid_at(float(path[min(path.tolist().index(value) + 1, len(path) - 1)]))
        )
    where = closest(result.frequency_hz, loci(result))
    return StabilityLimit(good, "undecided" if beyond.stable is not False else "unstable", where.frequency_hz)


def weakest_scale(device: Admittance, grid: Grid, start: float, stop: float) -> StabilityLimit | None:
    """As `stable_until`, for a factor on the grid's impedance that grows from `start` to `stop`."""
    result = encirclement(device, grid)
    # Stability changes only at these, so a value between each two misses no unstable stretch, however short.
    critical = np.sort([gain for gain, _ in _critical_gains(result.frequency_hz, loci(result))])
    between = np.sqrt(critical[1:] * critical[:-1])
    path = np.union1d(np.geomspace(start, stop, _STEPS), between[(between > start) & (between < stop)])
    return stable_until(device, lambda scale: Adjusted(grid, scale), path)
