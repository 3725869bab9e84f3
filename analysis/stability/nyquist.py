"""The generalised Nyquist criterion on scanned data, with a test of whether the data can decide it.

The loop is L = Z_grid Y_device. Each of the two is taken to be stable alone, so the clockwise turns of
det(I + L) about the origin count the unstable poles of the pair.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stability.grid import Admittance, Grid

# A scan must start below the power loops and reach past the current loop.
HIGHEST_START_HZ = 2.5
LOWEST_STOP_HZ = 400.0
_WIDEST_GAP = 2.0
_POINTS_PER_GAP = 12
_MAX_TURN_RAD = 0.3
_REFINEMENTS = 12
# How many times the rivals' disagreement, and the scan's sigma, det(I + L) must stay away from zero.
_RIVAL_COVERAGE = 1.5
_SIGMA_COVERAGE = 2.5
_MAX_SUGGESTIONS = 24


@dataclass(frozen=True, eq=False)
class Encirclement:
    """`unstable_poles` is the best count; it is a verdict only when there are no `doubts`."""

    frequency_hz: Floats
    loop: Complexes
    unstable_poles: int
    doubts: tuple[str, ...]
    add_tones_hz: tuple[float, ...]

    @property
    def stable(self) -> bool | None:
        return None if self.doubts else self.unstable_poles == 0


@dataclass(frozen=True, eq=False)
class _Samples:
    frequency_hz: Floats
    loop: Complexes
    # The change in the angle of det(I + L) from each frequency to the next.
    turns_rad: Floats
    # The possible error of det(I + L) as a share of it. From 1 up, the count could be another.
    risk: Floats


def encirclement(device: Admittance, grid: Grid) -> Encirclement:
    scans = [device] if grid.scan is None else [device, grid.scan]
    top_hz = min(scan.frequency_hz[-1] for scan in scans)
    if max(scan.frequency_hz[0] for scan in scans) >= top_hz:
        raise InputError(f"{scans[0].name} and {scans[1].name} have no frequencies in common")
    samples = _resolved(device, grid, top_hz)
    # Past the scan both sides are passive, so no eigenvalue of L reaches the negative real axis there.
    closing_rad = np.angle(1 + np.linalg.eigvals(samples.loop[-1])).sum()
    count = round((closing_rad - samples.turns_rad.sum()) / np.pi)

    problems = [problem for scan in scans for problem in _gaps(scan, top_hz)]
    problems += _open_top(scans, top_hz, samples.loop[-1])
    problems += _too_close(scans, samples)
    doubts = [*(doubt for scan in scans for doubt in scan.doubts), *(text for text, _ in problems)]
    if count < 0 and not doubts:
        doubts.append(
            "the loci go round -1 anticlockwise, so the device is unstable on a stiff source, or the grid "
            "with open terminals, or a sign convention is wrong"
        )
    tones = sorted({float(f"{tone:.4g}") for _, wanted in problems for tone in wanted})
    return Encirclement(samples.frequency_hz, samples.loop, count, tuple(doubts), tuple(tones))


def _resolved(device: Admittance, grid: Grid, top_hz: float) -> _Samples:
    """Samples from 0 Hz to the top, closer wherever det(I + L) turns fast."""
    tones = np.r_[0, device.frequency_hz]
    per_gap = max(2, min(_POINTS_PER_GAP, 1500 // len(tones)))
    between = np.linspace(tones[:-1], tones[1:], per_gap, endpoint=False).ravel()
    below = np.linspace(0, tones[1], _POINTS_PER_GAP, endpoint=False)
    hz = np.unique(np.r_[below, between, grid.landmarks_hz, top_hz].round(9))
    hz = hz[hz <= top_hz + 1e-9]
    admittance, impedance = device.interpolant.at(hz), grid.impedance(hz)
    for _ in range(_REFINEMENTS):
        fast = np.flatnonzero(abs(_turns(hz, admittance[0], impedance[0], grid)[1]) > _MAX_TURN_RAD)
        if not len(fast):
            break
        middles = (hz[fast] + hz[fast + 1]) / 2
        hz = np.insert(hz, fast + 1, middles)
        admittance = np.insert(admittance, fast + 1, device.interpolant.at(middles), axis=1)
        impedance = np.insert(impedance, fast + 1, grid.impedance(middles), axis=1)
    turns_rad, followed_rad = _turns(hz, admittance[0], impedance[0], grid)
    risk = _risk(hz, admittance, impedance, device, grid)
    # A zero too near the axis to be resolved is on neither side.
    risk[:-1][abs(followed_rad) > np.pi / 2] = np.inf
    return _Samples(hz, impedance[0] @ admittance[0], turns_rad, risk)


def _turns(hz: Floats, admittance: Complexes, impedance: Complexes, grid: Grid) -> tuple[Floats, Floats]:
    """The turns of det(I + L) along the indented contour, and of the smooth function followed for them.

    Beside a pole of the grid, det(I + L) = det(Y_grid + Y) / det(Y_grid). The numerator is smooth there. The
    eigenvalues of a passive Y_grid stay in the right half plane, so their angles need no unwrapping, and
    their jump across the pole is the arc of the indentation.
    """
    determinant = _determinant(np.eye(2) + impedance @ admittance)
    followed_rad = np.angle(determinant[1:] * determinant[:-1].conj())
    turns_rad = followed_rad.copy()
    steps = np.flatnonzero(grid.near_pole((hz[1:] + hz[:-1]) / 2))
    ends = np.stack([steps, steps + 1])
    of_grid = np.linalg.inv(impedance[ends])
    start, stop = _determinant(of_grid + admittance[ends])
    followed_rad[steps] = np.angle(stop * start.conj())
    start_rad, stop_rad = np.angle(np.linalg.eigvals(of_grid)).sum(axis=-1)
    turns_rad[steps] = followed_rad[steps] - (stop_rad - start_rad)
    return turns_rad, followed_rad


def _risk(hz: Floats, admittance: Complexes, impedance: Complexes, device: Admittance, grid: Grid) -> Floats:
    closed = np.eye(2) + impedance[0] @ admittance[0]
    determinant = _determinant(closed)
    by_device = _determinant(np.eye(2) + impedance[0] @ admittance) / determinant
    by_grid = _determinant(np.eye(2) + impedance @ admittance[0]) / determinant
    near = grid.near_pole(hz)
    by_grid[:, near] *= _determinant(impedance[0, near]) / _determinant(impedance[:, near])
    spread = _RIVAL_COVERAGE * np.hypot(abs(by_device - 1).max(axis=0), abs(by_grid - 1).max(axis=0))
    if device.sigma is not None:
        sigma = np.stack([np.interp(hz, device.frequency_hz, row) for row in device.sigma.reshape(-1, 4).T])
        weights = np.linalg.solve(closed, impedance[0]).swapaxes(1, 2).reshape(-1, 4)
        spread = np.maximum(spread, _SIGMA_COVERAGE * np.linalg.norm(weights * sigma.T, axis=1))
    risk: Floats = np.nan_to_num(spread, nan=np.inf)
    return risk


def _determinant(matrices: Complexes) -> Complexes:
    return matrices[..., 0, 0] * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]


Problem = tuple[str, Floats]


def _spaced(start_hz: float, stop_hz: float) -> Floats:
    """Four tones to the octave, from just above the start to the stop."""
    return np.geomspace(start_hz, stop_hz, 1 + int(np.ceil(4 * np.log2(stop_hz / start_hz))))[1:]


def _gaps(scan: Admittance, top_hz: float) -> list[Problem]:
    hz = scan.frequency_hz
    problems = [
        (
            f"{scan.name} is too coarse: it has no tone between {low:.4g} and {high:.4g} Hz",
            _spaced(low, high)[:-1],
        )
        for low, high in pairwise(hz)
        if high > max(_WIDEST_GAP * low * 1.001, HIGHEST_START_HZ) and low < top_hz
    ]
    if hz[0] > HIGHEST_START_HZ:
        text = f"{scan.name} is too short: it starts at {hz[0]:.4g} Hz, above the slowest control loops"
        problems.append((text, _spaced(0.5, hz[0])[:-1]))
    return problems


def _open_top(scans: list[Admittance], top_hz: float, loop: Complexes) -> list[Problem]:
    """Whether the last tones give grounds to close the contour."""
    eigenvalues = np.linalg.eigvals(loop)
    shortest = min(scans, key=lambda scan: scan.frequency_hz[-1])
    start = f"{shortest.name} is too short: it ends at {top_hz:.4g} Hz"
    wanted = _spaced(top_hz, max(2000.0, 2 * top_hz))
    if top_hz < LOWEST_STOP_HZ:
        gain = abs(eigenvalues).max()
        return [(f"{start}, with a loop gain of {gain:.2g}, below the filter and current loop", wanted)]
    for scan in scans:
        last = min(int(np.searchsorted(scan.frequency_hz, top_hz)), len(scan.frequency_hz) - 1)
        if scan.passivity[last] < -0.05 and eigenvalues.real.min() < 0:
            return [(f"{start}, where {scan.name} is not passive and a locus is left of the origin", wanted)]
    return []


def _too_close(scans: list[Admittance], samples: _Samples) -> list[Problem]:
    risky = samples.risk >= 1
    if not risky.any():
        return []
    worst_hz = samples.frequency_hz[np.argmax(samples.risk)]
    wanted: list[float] = []
    for scan in scans:
        tones = np.r_[0, scan.frequency_hz]
        riskiest_first = samples.frequency_hz[risky][np.argsort(-samples.risk[risky])]
        gaps = np.clip(np.searchsorted(tones, riskiest_first), 1, len(tones) - 1)
        for gap in dict.fromkeys(gaps.tolist()):
            wanted += np.linspace(tones[gap - 1], tones[gap], 5)[1:-1].tolist()
    text = (
        f"near {worst_hz:.4g} Hz the tones are too coarse, or too noisy, to tell on which side of -1 a locus "
        "passes"
    )
    return [(text, np.array(wanted[:_MAX_SUGGESTIONS]))]
