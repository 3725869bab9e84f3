"""The one-cycle DFT: each phase's phasor over a sliding window, and the quantities that follow from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.events.course import COVERAGE, PHASOR_COVERAGE, Course
from analysis.rating import Rating
from analysis.signals.frames import PHASE_AXES
from analysis.signals.recording import UNSTATED_SENSORS, Recording, SensorTolerances
from analysis.signals.screening import per_unit_scale

_WINDOWS_PER_CYCLE = 32
_FEWEST_CYCLES = 2
_READ_ROWS = 100_000
# The window follows the median frequency of this many cycles, which a jump of the phase does not move.
_TRACKED_CYCLES = 9
_TRACKED_VOLTAGE_PU = 0.3
_TRACKED_SHARE = 0.2
# The noise is read from the calmest part of the recording.
_CALM_SHARE = 0.25
_NUDGE_PU = 1e-7

# From the voltages and the currents, each of shape (windows, 3), to a value for each window.
Quantity = Callable[[Complexes, Complexes], Floats]


def positive(phasors: Complexes) -> Complexes:
    return phasors @ (PHASE_AXES / 3)


def negative(phasors: Complexes) -> Complexes:
    return phasors @ (PHASE_AXES.conj() / 3)


@dataclass(frozen=True, eq=False)
class PhasorTrack:
    """Per unit of the rated peaks. Phase k is Re(phasor[k] exp(2j pi turns))."""

    # At each window's end. Time counts from the recording's first sample.
    time_s: Floats
    turns: Floats
    window_s: Floats
    voltages: Complexes
    currents: Complexes
    tolerances: SensorTolerances

    @cached_property
    def cycle_s(self) -> float:
        return float(np.median(self.window_s))

    @cached_property
    def lag(self) -> int:
        """How many windows make a cycle."""
        return round(self.cycle_s / float(self.time_s[1] - self.time_s[0]))

    @cached_property
    def noise_pu(self) -> Floats:
        """The standard deviation of the real part of each channel's phasor."""
        return np.repeat([_noise_of(phasors, self.lag) for phasors in (self.voltages, self.currents)], 3)

    def course(self, quantity: Quantity, coverage: float = COVERAGE) -> Course:
        """With the noise and the sensors' errors carried through the quantity's slopes."""
        phasors = np.hstack([self.voltages, self.currents])
        value = quantity(self.voltages, self.currents)
        slopes = np.zeros_like(phasors)
        for channel, nudge in enumerate(_NUDGE_PU * np.eye(6)):
            for direction in (1, 1j):
                nudged = quantity(*np.hsplit(phasors + direction * nudge, 2))
                slopes[:, channel] += direction * (nudged - value) / _NUDGE_PU
        bounds = self.tolerances
        gain = np.repeat([bounds.voltage_gain_percent, bounds.current_gain_percent], 3) / 100
        phase_rad = np.radians(np.repeat([bounds.voltage_phase_deg, bounds.current_phase_deg], 3))
        # A gain error moves a phasor along itself, and a phase error across. Each is rectangular.
        moved = slopes.conj() * phasors
        errors = np.hstack([moved.real * gain, -moved.imag * phase_rad]).T / math.sqrt(3)
        noise = np.linalg.norm(abs(slopes) * self.noise_pu, axis=1)
        return Course(self.time_s, value, noise, errors, self.cycle_s, coverage)

    @cached_property
    def v_positive(self) -> Course:
        return self.course(lambda v, i: np.abs(positive(v)), PHASOR_COVERAGE)

    @cached_property
    def v_negative(self) -> Course:
        return self.course(lambda v, i: np.abs(negative(v)), PHASOR_COVERAGE)

    @cached_property
    def i_positive(self) -> Course:
        return self.course(lambda v, i: np.abs(positive(i)), PHASOR_COVERAGE)

    @cached_property
    def i_negative(self) -> Course:
        return self.course(lambda v, i: np.abs(negative(i)), PHASOR_COVERAGE)

    @cached_property
    def i_highest(self) -> Course:
        """Of the phase that carries most."""
        return self.course(lambda v, i: np.abs(i).max(axis=1), PHASOR_COVERAGE)

    @cached_property
    def p(self) -> Course:
        """Of all sequences together."""
        return self.course(lambda v, i: (v * i.conj()).real.mean(axis=1))

    @cached_property
    def q(self) -> Course:
        """Of the positive sequence."""
        return self.course(lambda v, i: (positive(v) * positive(i).conj()).imag)

    @cached_property
    def frequency(self) -> Course:
        """In hertz: how far the positive sequence has turned since the cycle before. It lags by a cycle."""
        voltage, lag = positive(self.voltages), self.lag
        middle_s = self.time_s - self.window_s / 2
        apart_s = middle_s[lag:] - middle_s[:-lag]
        turned = np.angle(voltage[lag:] * voltage[:-lag].conj()) / (2 * np.pi)
        frequency_hz = (turned + self.turns[lag:] - self.turns[:-lag]) / apart_s
        angle_noise_rad = self.noise_pu[0] / math.sqrt(3) / np.maximum(abs(voltage), _NUDGE_PU)
        noise_hz = np.hypot(angle_noise_rad[lag:], angle_noise_rad[:-lag]) / (2 * np.pi * apart_s)
        frequency_hz, noise_hz = (np.pad(each, (lag, 0), "edge") for each in (frequency_hz, noise_hz))
        return Course(self.time_s, frequency_hz, noise_hz, np.zeros((12, len(self.time_s))), self.cycle_s)

    def current_slopes(self) -> Complexes:
        """dI/dt over omega, so that an impedance drops R I + X (j I + this) in each phase."""
        slopes: Complexes = np.gradient(self.currents, self.time_s, axis=0) * self.cycle_s / (2 * np.pi)
        return slopes

    def behind(self, impedance_pu: complex | Complexes) -> "PhasorTrack":
        """With the source's voltages in place of the terminals'. An array has a value for each window."""
        column_pu = np.reshape(impedance_pu, (-1, 1))
        drop = column_pu * self.currents + column_pu.imag * self.current_slopes()
        return replace(self, voltages=self.voltages - drop)


def one_cycle_dft(
    recording: Recording,
    rating: Rating,
    tolerances: SensorTolerances = UNSTATED_SENSORS,
    grid_hz: float | None = None,
) -> PhasorTrack:
    """The window is one cycle of `grid_hz`. Without that, it follows the voltage's own frequency.

    A whole cycle rejects offsets and harmonics. Bounds that `tolerances` leaves out are the ordinary ones.
    """
    ends_s = np.array([0.0, recording.duration_s])
    cycles = _transform(recording, rating, tolerances, ends_s, ends_s * (grid_hz or rating.f0_hz))
    if grid_hz:
        return cycles
    time_s, frequency_hz = _tracked(cycles, rating.f0_hz, recording.duration_s)
    turns = np.append(0, np.cumsum(np.diff(time_s) * (frequency_hz[1:] + frequency_hz[:-1]) / 2))
    return _transform(recording, rating, tolerances, time_s, turns)


def _tracked(cycles: PhasorTrack, f0_hz: float, duration_s: float) -> tuple[Floats, Floats]:
    """The grid's frequency from the first sample to the last. It is bridged where there is no voltage."""
    from scipy.ndimage import median_filter

    voltage_pu, lag = abs(positive(cycles.voltages)), cycles.lag
    is_live = np.minimum(voltage_pu[lag:], voltage_pu[:-lag]) > _TRACKED_VOLTAGE_PU
    time_s = np.concatenate([[0], cycles.time_s, [duration_s]])
    if not is_live.any():
        return time_s, np.full_like(time_s, f0_hz)
    seen_hz = median_filter(cycles.frequency.value[lag:][is_live], _TRACKED_CYCLES * lag | 1, mode="reflect")
    frequency_hz = np.interp(time_s, cycles.time_s[lag:][is_live] - cycles.cycle_s, seen_hz)
    return time_s, np.clip(frequency_hz, (1 - _TRACKED_SHARE) * f0_hz, (1 + _TRACKED_SHARE) * f0_hz)


def _transform(
    recording: Recording, rating: Rating, tolerances: SensorTolerances, known_s: Floats, known_turns: Floats
) -> PhasorTrack:
    """The grid has made `known_turns` by the times `known_s`. Each window is one turn long."""
    rate_hz = recording.sample_rate_hz
    stride = max(1, round(rate_hz / rating.f0_hz / _WINDOWS_PER_CYCLE))
    ends = np.arange(0, len(recording.samples), stride)
    turns = np.interp(ends / rate_hz, known_s, known_turns)
    if not len(turns) or turns[-1] < _FEWEST_CYCLES + 0.25:
        raise InputError(f"{recording.name}: it lasts {recording.duration_s:.3g} s, which is too few cycles")
    ends, turns = ends[turns >= 1], turns[turns >= 1]
    starts = np.interp(turns - 1, known_turns, known_s) * rate_hz
    sums = []
    for part in np.array_split(np.arange(len(ends)), math.ceil(len(ends) * stride / _READ_ROWS)):
        first, last = int(starts[part[0]]), int(ends[part[-1]])
        samples = np.asarray(recording.samples[first : last + 1], dtype=float)
        if not np.isfinite(samples).all():
            raise InputError(f"{recording.name}: some samples are not finite numbers")
        frame = np.exp(-2j * np.pi * np.interp(np.arange(first, last + 1) / rate_hz, known_s, known_turns))
        sums.append(_integrals(samples * frame[:, None], starts[part] - first, ends[part] - first))
    window_s = (ends - starts) / rate_hz
    phasors = 2 * np.vstack(sums) / (ends - starts)[:, None] * per_unit_scale(rating)
    if any(recording.skew_s):
        phasors *= np.exp(-2j * np.pi * np.outer(1 / window_s, recording.skew_s))
    return PhasorTrack(
        ends / rate_hz, turns, window_s, phasors[:, :3], phasors[:, 3:], tolerances.or_ordinary
    )


def _integrals(rows: Complexes, starts: Floats, ends: np.ndarray) -> Complexes:
    """Under the straight lines between the rows. A start may lie between two rows."""
    trapezoids = np.cumsum(rows, axis=0) - rows / 2
    before = starts.astype(int)
    share = (starts - before)[:, None]
    cut = share * rows[before] + share**2 / 2 * (rows[before + 1] - rows[before])
    integrals: Complexes = trapezoids[ends] - trapezoids[before] - cut
    return integrals


def _noise_of(phasors: Complexes, lag: int) -> float:
    """From how the phasors of separate cycles differ, so that it holds what ripple leaks in too.

    The second difference ignores a drift, and the first needs only two calm cycles. Neither reads low.
    """
    first = phasors[lag:] - phasors[:-lag]
    second = first[lag:] - first[:-lag]
    # The size of a complex noise is under sigma sqrt(-2 ln(1 - share)) for that share of the time.
    calm_sigmas = math.sqrt(-2 * math.log(1 - _CALM_SHARE))
    # Few cycles give a rough estimate, so one standard error of it is added.
    roughness = 1 / math.sqrt(1 + first.size / lag)
    return (1 + roughness) * min(
        float(np.quantile(abs(difference), _CALM_SHARE)) / math.sqrt(variances) / calm_sigmas
        for difference, variances in ((first, 2), (second, 6))
        if len(difference)
    )
