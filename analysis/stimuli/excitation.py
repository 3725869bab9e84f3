"""Multi-sines: which tones, and with which phases."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.stimuli.stimulus import MAX_HARMONIC, MAX_TONES, Tones, common_period_s

# A tone at f0 would put DC on the output. Offsets, unbalance and harmonics fall on the other multiples.
DC_CLEARANCE_HZ, MAINS_CLEARANCE_HZ = 5.0, 2.0
BUSY_CLEARANCE_HZ = 1.5
LONGEST_PERIOD_S = 200.0
SHORTEST_PERIOD_S = 2.0
# The odd harmonics of each are short decimals, and include those of the one before.
_TYPED_PERIODS_S = (2.0, 10.0, 50.0)


def scan_period_s(lowest_hz: float, least_s: float) -> float:
    """The shortest period, of at least `least_s`, that has this frequency as an odd harmonic."""
    return (2 * math.ceil((least_s * lowest_hz - 1) / 2 - 1e-9) + 1) / lowest_hz


def free_lines_hz(period_s: float, highest_hz: float, f0_hz: float, busy_hz: Sequence[float] = ()) -> Floats:
    """The odd harmonics that a tone may take. Even-order distortion then falls between the tones."""
    # Rounded, so that a line is the same number on every grid that has it.
    lines_hz = np.round(np.arange(1, highest_hz * period_s + 1e-9, 2) / period_s, 12)
    to_mains_hz = abs(lines_hz - f0_hz * np.maximum(np.round(lines_hz / f0_hz), 1))
    to_busy_hz = abs(lines_hz[:, None] - np.array(busy_hz)).min(axis=1, initial=np.inf)
    free = (abs(lines_hz - f0_hz) > DC_CLEARANCE_HZ + 1e-6) & (to_mains_hz >= MAINS_CLEARANCE_HZ)
    free_hz: Floats = lines_hz[free & (to_busy_hz >= BUSY_CLEARANCE_HZ)]
    return free_hz


def choose_tones(
    lowest_hz: float,
    highest_hz: float,
    count: int,
    f0_hz: float,
    *,
    limit_hz: float = math.inf,
    busy_hz: Sequence[float] = (),
    least_period_s: float = SHORTEST_PERIOD_S,
) -> Floats:
    """Roughly log-spaced tones that bracket the range, or reach as near to its top as `limit_hz` allows."""
    period_s = scan_period_s(lowest_hz, least_period_s)
    while period_s <= LONGEST_PERIOD_S:
        lines_hz = free_lines_hz(period_s, min(limit_hz, 1.1 * highest_hz + 15), f0_hz, busy_hz)
        first = max(int(np.searchsorted(lines_hz, lowest_hz * (1 + 1e-9))) - 1, 0)
        lines_hz = lines_hz[first : np.searchsorted(lines_hz, highest_hz * (1 - 1e-9)) + 1]
        if len(lines_hz) >= count:
            break
        period_s *= 3
    else:
        raise InputError(
            f"{count} tones do not fit between {lowest_hz:g} and {min(highest_hz, limit_hz):g} Hz"
        )
    chosen = [0]
    for left in range(count - 1, 0, -1):
        last_hz = lines_hz[chosen[-1]]
        nearest = abs(lines_hz - last_hz * (lines_hz[-1] / last_hz) ** (1 / left)).argmin()
        chosen.append(min(max(int(nearest), chosen[-1] + 1), len(lines_hz) - left))
    return lines_hz[chosen]


def playable_tones(wanted_hz: Floats, f0_hz: float | None, limit_hz: float, scanned_hz: Floats) -> Floats:
    """The nearest new tones that a scan step accepts as its `tones_hz`. With no f0, at 50 or 60 Hz."""
    if not len(wanted_hz := wanted_hz[wanted_hz <= limit_hz]):
        return wanted_hz
    highest_hz = min(limit_hz, wanted_hz[-1] + 2 * DC_CLEARANCE_HZ)
    possible_s = [period_s for period_s in _TYPED_PERIODS_S if period_s * highest_hz <= MAX_HARMONIC]
    finest_hz = min(2 * wanted_hz[0], np.diff(wanted_hz).min(initial=np.inf))
    period_s = next((each for each in possible_s if 2 / each <= finest_hz), max(possible_s, default=2.0))
    lines = [free_lines_hz(period_s, highest_hz, mains_hz) for mains_hz in ([f0_hz] if f0_hz else [50, 60])]
    lines_hz = np.intersect1d(lines[0], lines[-1])
    nearest_hz = lines_hz[np.searchsorted((lines_hz[1:] + lines_hz[:-1]) / 2, wanted_hz)]
    return np.setdiff1d(nearest_hz.round(6), scanned_hz.round(6))[:MAX_TONES]


@functools.lru_cache(maxsize=32)
def _flattest_phases(harmonics: tuple[int, ...], sizes: tuple[float, ...], inputs: int) -> Floats:
    """Phases, (inputs, tones), that minimise ever higher p-norms of the vector's length, towards its peak."""
    from scipy.fft import next_fast_len
    from scipy.optimize import minimize

    lines, amplitudes = np.array(harmonics), np.array(sizes) / math.hypot(*sizes)
    size = next_fast_len(10 * max(harmonics), real=True)

    def log_norm(phases: Floats, half_order: int) -> tuple[float, Floats]:
        spectrum = np.zeros((inputs, size // 2 + 1), complex)
        spectrum[:, lines] = phasors = amplitudes * np.exp(1j * phases.reshape(inputs, -1))
        signal = np.fft.irfft(spectrum, size, norm="forward")
        power = (signal**2).sum(axis=0)
        peak = power.max()
        # The floor keeps high powers out of the slow subnormal numbers.
        weights = np.maximum(power / peak, 1e-30 ** (1 / half_order)) ** (half_order - 1)
        total = weights @ power
        slopes = 4 * (np.fft.rfft(signal * weights)[:, lines] * phasors.conj()).imag / total
        return math.log(peak) + math.log(total / peak) / half_order, slopes.ravel()

    def descend(phases: Floats, half_orders: tuple[int, ...]) -> tuple[float, Floats]:
        for half_order in half_orders:
            found = minimize(log_norm, phases, (half_order,), "L-BFGS-B", True, options={"maxiter": 40})
            phases = found.x
        return found.fun, phases

    # Long periods have so many samples that one start has to do.
    starts = np.random.default_rng(0).uniform(0, 2 * np.pi, (3 if size < 8192 else 1, inputs * len(lines)))
    _, best = min((descend(start, (4, 16)) for start in starts), key=lambda found: found[0])
    return descend(best, (64, 128))[1].reshape(inputs, -1)


def _flattest(frequency_hz: Floats, sizes: Floats, inputs: int) -> Complexes:
    period_s = common_period_s(frequency_hz)
    if period_s is None:
        # Whatever their phases, such tones line up in the end.
        phases = np.outer(np.arange(inputs), np.full(len(sizes), -np.pi / 2))
    else:
        harmonics = np.round(frequency_hz * period_s).astype(int)
        phases = _flattest_phases(tuple(harmonics.tolist()), tuple(sizes.tolist()), inputs)
    return (sizes * np.exp(1j * phases)).astype(np.complex128)


def scaled(tones: Tones, factor: float) -> Tones:
    return Tones(tones.frequency_hz, factor * tones.magnitude_pu, factor * tones.angle_rad)


def separate_experiments(frequency_hz: Floats, peak_pu: float) -> tuple[Tones, Tones]:
    """One multi-sine of equal tones: on the phase alone, then on the magnitude alone."""
    (wave,) = _flattest(frequency_hz, np.ones(len(frequency_hz)), 1)
    wave *= peak_pu / Tones(frequency_hz, wave, 0 * wave).peak_pu
    return Tones(frequency_hz, 0 * wave, wave), Tones(frequency_hz, wave, 0 * wave)


def joint_experiments(frequency_hz: Floats, sizes: Floats, peak_pu: float) -> tuple[Tones, Tones]:
    """Phase and magnitude at once, then with the phase inverted. The tones keep the proportions of `sizes`.

    One input peaks where the other is small, so more power fits under the same peak than with one alone.
    """
    magnitude, angle = _flattest(frequency_hz, sizes, 2)
    tones = Tones(frequency_hz, magnitude, angle)
    tones = scaled(tones, peak_pu / tones.peak_pu)
    return tones, Tones(frequency_hz, tones.magnitude_pu, -tones.angle_rad)
