"""Root loci over one parameter, with their critical values, and stability regions over two."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stability.modes import MARGINAL_PER_S, Mode, eigenvalues, find_modes
from analysis.stability.system import NoOperatingPoint, System

Progress = Callable[[float, float], None]
_BATCHES = 50
_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class Critical:
    """Where stability ends. `mode` is None when the operating point ceases to exist there."""

    value: float
    stable_below: bool
    mode: Mode | None


@dataclass(frozen=True, eq=False)
class RootLocus:
    """Each column of `eigenvalues` follows one eigenvalue. A row with no operating point is NaN."""

    parameter: str
    values: Floats
    eigenvalues: Complexes
    critical: tuple[Critical, ...]

    @property
    def stable(self) -> list[bool]:
        return [_is_stable(row[np.isfinite(row)]) for row in self.eigenvalues]


@dataclass(frozen=True, eq=False)
class Region:
    """`rightmost[row, column]` is at `y_values[row]`, `x_values[column]`; NaN with no operating point."""

    x_parameter: str
    x_values: Floats
    y_parameter: str
    y_values: Floats
    rightmost: Complexes

    @property
    def stable(self) -> NDArray[np.bool_]:
        return self.rightmost.real < -MARGINAL_PER_S


def root_locus(
    system: System,
    parameter: str,
    values: ArrayLike,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> RootLocus:
    """`jobs` is joblib's `n_jobs`. None leaves it, and the backend, to `joblib.parallel_config`."""
    points = _axis(system, parameter, values)
    spectra = _spectra(system, [{parameter: value} for value in points], jobs, progress)
    stable = [_is_stable(spectrum) for spectrum in spectra]
    critical = (
        _bisect(system, parameter, *(points[[k, k + 1]] if stable[k] else points[[k + 1, k]]))
        for k in np.flatnonzero(np.diff(stable))
    )
    return RootLocus(parameter, points, _tracked(points, spectra), tuple(critical))


def stability_region(
    system: System,
    x_parameter: str,
    x_values: ArrayLike,
    y_parameter: str,
    y_values: ArrayLike,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Region:
    if x_parameter == y_parameter:
        raise InputError(f"a region needs two different parameters, not {x_parameter} twice")
    xs, ys = _axis(system, x_parameter, x_values), _axis(system, y_parameter, y_values)
    spectra = _spectra(system, [{x_parameter: x, y_parameter: y} for y in ys for x in xs], jobs, progress)
    rightmost = [max(s, key=lambda value: (value.real, value.imag), default=math.nan) for s in spectra]
    return Region(x_parameter, xs, y_parameter, ys, np.array(rightmost, complex).reshape(len(ys), len(xs)))


def _axis(system: System, parameter: str, values: ArrayLike) -> Floats:
    points = np.unique(np.asarray(values, dtype=float))
    if len(points) < 2 or not np.isfinite(points).all():
        raise InputError(f"a sweep of {parameter} needs at least two different, finite values")
    return points


def _spectra(
    system: System, points: Sequence[Mapping[str, float]], jobs: int | None, progress: Progress | None
) -> list[Complexes]:
    # An unknown name or a value out of range is refused before any worker starts.
    for point in points[0], points[-1]:
        system.with_parameters(**point)
    size = math.ceil(len(points) / _BATCHES)
    batches = (delayed(_batch)(system, points[start : start + size]) for start in range(0, len(points), size))
    spectra: list[Complexes] = []
    for batch in Parallel(n_jobs=jobs, return_as="generator")(batches):
        spectra += batch
        if progress:
            progress(len(spectra), len(points))
    return spectra


def _batch(system: System, points: Sequence[Mapping[str, float]]) -> list[Complexes]:
    return [_spectrum(system, point) for point in points]


def _spectrum(system: System, point: Mapping[str, float]) -> Complexes:
    """Empty where there is no operating point."""
    try:
        return eigenvalues(system.with_parameters(**point).linearise())
    except NoOperatingPoint:
        return np.empty(0, complex)


def _is_stable(spectrum: Complexes) -> bool:
    return bool(len(spectrum) and spectrum.real.max() < -MARGINAL_PER_S)


def _bisect(system: System, parameter: str, stable: float, unstable: float) -> Critical:
    stable_below = bool(stable < unstable)
    for _ in range(_BISECTIONS):
        middle = (stable + unstable) / 2
        if _is_stable(_spectrum(system, {parameter: middle})):
            stable = middle
        else:
            unstable = middle
    try:
        mode = find_modes(system.with_parameters(**{parameter: unstable})).modes[0]
    except NoOperatingPoint:
        mode = None
    return Critical(float(stable + unstable) / 2, stable_below, mode)


def _tracked(points: Floats, spectra: Sequence[Complexes]) -> Complexes:
    """Matches each eigenvalue to where its track was heading, so that tracks that cross go straight on."""
    tracks = np.full((len(points), max(map(len, spectra))), complex(math.nan, math.nan))
    for row, spectrum in enumerate(spectra):
        expected = tracks[row - 1]
        if row > 1:
            ratio = (points[row] - points[row - 1]) / (points[row - 1] - points[row - 2])
            expected = expected + np.nan_to_num(ratio * (tracks[row - 1] - tracks[row - 2]))
        # A track that has not begun takes what the others leave.
        cost = np.nan_to_num(abs(expected[:, None] - spectrum), nan=1e12)
        columns, chosen = linear_sum_assignment(cost)
        tracks[row, columns] = spectrum[chosen]
    return tracks
