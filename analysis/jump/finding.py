"""Finds the jump in a recording, and takes out the ripple that was there before it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from analysis.allowances import ALIASED_FUNDAMENTAL, SMOOTHING_LOSS
from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.estimation.ripple import aliased_ripple
from analysis.jump import ripple
from analysis.jump.circuit import USUAL_BRANCH_PU
from analysis.jump.edge import EDGE_S, locate_jump
from analysis.jump.transient import Transient, moving_average
from analysis.rating import Rating
from analysis.signals.frames import space_vector
from analysis.signals.phase_sum import PhaseSums
from analysis.signals.recording import CHANNELS, Recording, deskewed
from analysis.signals.remembered import remembered
from analysis.signals.screening import clipping_doubt, screen

MIN_SAMPLE_RATE_HZ = 1000.0
MAX_DURATION_S = 120.0
_WORKING_RATE_HZ = 20_000.0  # Faster recordings are averaged down to between this and twice this.
_BLOCK = 1 << 14
_CYCLES_BEFORE, _FEWEST_CYCLES_AFTER = ripple.STEADY_CYCLES + 0.1, 2.02
# The rms ripple that the switching filter may leave in a voltage that is to be used as it is.
_MOST_LEFT_PU = 0.004
_LEAST_CURRENT_PU = 0.1


class _Switching(NamedTuple):
    """The width of the filter that takes out the switching ripple, or zero; and where that ripple is."""

    filter_s: float
    in_voltage: bool


@remembered
def find_transient(recording: Recording, rating: Rating) -> Transient:
    """The first jump of the voltage, from six cycles before it to the next jump or the end."""
    _refuse_unfit(recording, rating)
    time_s, voltage, current, clipped = _space_vectors(recording, rating)
    whole, switching = _without_switching(_in_turning_frame(time_s, voltage, current, rating.f0_hz))
    try:
        found, rows = _around_jump(whole, switching)
    except InputError as error:
        screen(recording, rating)  # A fault in the wiring or the rating is the better explanation.
        raise InputError(f"{recording.name}: {error}") from None
    found = _screened(found, recording, rating, clipped[rows].max(axis=0))
    if switching.in_voltage and _quick_ripple_pu(found) > _MOST_LEFT_PU:
        found = replace(found, aliased=aliased_ripple(recording, rating, found.grid_hz).voltage)
    return _without_mains(_on_own_frame(found), SMOOTHING_LOSS if switching.filter_s else 0.0)


def _in_turning_frame(time_s: Floats, voltage: Complexes, current: Complexes, f0_hz: float) -> Transient:
    """x exp(-j 2 pi f t), at roughly the grid's frequency f. Time still counts from the recording's start."""
    grid_hz = _rough_frequency_hz(voltage, float(time_s[1] - time_s[0]), f0_hz)
    frame = np.exp(-2j * np.pi * grid_hz * time_s)
    return Transient(grid_hz, time_s, voltage * frame, current * frame)


def _without_switching(whole: Transient) -> tuple[Transient, _Switching]:
    """Voltage and current through one filter: the wider of those that their ripple needs."""
    vectors = (whole.voltage_pu, whole.current_pu)
    voltage_s, current_s = (ripple.switching_filter_s(each, whole.step_s, whole.grid_hz) for each in vectors)
    switching = _Switching(max(voltage_s, current_s), in_voltage=voltage_s > 0)
    voltage, current = (ripple.filtered(each, switching.filter_s / whole.step_s) for each in vectors)
    return replace(whole, voltage_pu=voltage, current_pu=current), switching


def _around_jump(whole: Transient, switching: _Switching) -> tuple[Transient, slice]:
    """With time counted from the jump, and which rows that takes.

    Where the voltage has ripple, the edge is also looked for in mean(v) - Z i - (X / w0) di/dt. The current
    has far less ripple, and its slope jumps when the source does.
    """
    step_s, cycle = whole.step_s, whole.cycle_s / whole.step_s
    voltages = [whole.voltage_pu]
    if switching.in_voltage:
        drop = whole.drop_pu(USUAL_BRANCH_PU, whole.current_pu)
        voltages.append(moving_average(whole.voltage_pu, cycle) - drop + drop.mean())
    onset, slew, end = locate_jump(voltages, step_s, whole.grid_hz)
    rows = slice(max(0, round(onset - slew - _CYCLES_BEFORE * cycle)), end)
    jump_s = float(whole.time_s[0] + onset * step_s)
    timing_s = (1 + slew) * step_s + 2 * switching.filter_s
    time_s, voltage, current = whole.time_s[rows] - jump_s, whole.voltage_pu[rows], whole.current_pu[rows]
    return Transient(whole.grid_hz, time_s, voltage, current, timing_s, jump_at_s=jump_s), rows


def _screened(
    found: Transient, recording: Recording, rating: Rating, clipped: NDArray[np.bool_]
) -> Transient:
    """With the doubts that the channels themselves raise. Bad wiring is refused."""
    after = _first_cycles_after(recording, rating, found)
    flat_topped = screen(after, rating, whole=recording)
    phase_sums = PhaseSums.of(after.samples[:])
    doubts = clipping_doubt(recording, clipped) or flat_topped
    return replace(found, doubts=doubts + phase_sums.doubts, phase_sums=phase_sums)


def _refuse_unfit(recording: Recording, rating: Rating) -> None:
    name = recording.name
    if recording.sample_rate_hz < MIN_SAMPLE_RATE_HZ:
        raise InputError(f"{name}: a step needs {MIN_SAMPLE_RATE_HZ:g} samples a second or more")
    if recording.duration_s > MAX_DURATION_S:
        raise InputError(f"{name}: longer than {MAX_DURATION_S:g} s; give a start and a stop around the jump")
    if recording.duration_s < 3 / rating.f0_hz:
        raise InputError(f"{name}: too short; a step needs over a cycle before the jump and two after it")


def _first_cycles_after(recording: Recording, rating: Rating, found: Transient) -> Recording:
    """To be screened: there a current always flows, and may clip. The sag is undone, being no fault."""
    jump_s, length_s = found.jump_at_s, min(ripple.STEADY_CYCLES * found.cycle_s, found.time_s[-1])
    if length_s < _FEWEST_CYCLES_AFTER / min(found.grid_hz, rating.f0_hz):
        raise InputError(f"{recording.name}: the jump at {jump_s:.4g} s is followed by less than two cycles")
    before_pu, after_pu = (
        abs(found.voltage_pu[found.between(start_s, start_s + found.cycle_s)]).mean()
        for start_s in (found.time_s[0], 0)
    )
    rows = slice(*(round(at_s * recording.sample_rate_hz) for at_s in (jump_s, jump_s + length_s)))
    return replace(recording, samples=recording.samples[rows] / np.repeat([after_pu / before_pu, 1], 3))


def _before(transient: Transient) -> NDArray[np.bool_]:
    return transient.time_s < -transient.timing_s - EDGE_S / 2


def _quick_ripple_pu(transient: Transient) -> float:
    """The voltage's rms before the jump, without unbalance and harmonics, which repeat in half a cycle."""
    before = _before(transient)
    time_s, voltage = transient.time_s[before], transient.voltage_pu[before]
    later = time_s >= time_s[0] + transient.cycle_s / 2
    return float(
        (voltage - np.interp(time_s - transient.cycle_s / 2, time_s, voltage))[later].std()
    ) / math.sqrt(2)


def _on_own_frame(transient: Transient) -> Transient:
    """In the frame of the voltage before the jump.

    Its frequency comes from the angle gained over whole cycles, in which harmonics and unbalance cancel.
    Aliased ripple turns the voltage, so then the angle is the current's.
    """
    before = _before(transient)
    time_s, voltage = transient.time_s[before], transient.voltage_pu[before]
    current = transient.current_pu[before]
    turning = (
        current if transient.aliased is not None and abs(current.mean()) > _LEAST_CURRENT_PU else voltage
    )
    lag_s = max(1, math.floor((time_s[-1] - time_s[0]) / transient.cycle_s * 2 / 3)) * transient.cycle_s
    later = time_s >= time_s[0] + lag_s
    gained_rad = np.angle(np.vdot(np.interp(time_s[later] - lag_s, time_s, turning), turning[later]))
    frame = np.exp(-1j * gained_rad * transient.time_s / lag_s)
    frame *= np.exp(-1j * np.angle(np.mean(voltage * frame[: len(voltage)])))
    return replace(
        transient,
        grid_hz=transient.grid_hz + float(gained_rad) / (2 * np.pi * lag_s),
        voltage_pu=transient.voltage_pu * frame,
        current_pu=transient.current_pu * frame,
    )


def _without_mains(transient: Transient, filter_loss: float) -> Transient:
    """Ripple dv and di that is left moves the power by at most |dv| |i| + |v| |di|."""
    turns, steady_count = transient.grid_hz * transient.time_s, int(_before(transient).sum())
    voltage, voltage_changes = ripple.without_mains(transient.voltage_pu, turns, steady_count)
    current, current_changes = ripple.without_mains(transient.current_pu, turns, steady_count)
    voltage_left_pu, current_left_pu = float(abs(voltage_changes).sum()), float(abs(current_changes).sum())
    current_left_pu += filter_loss * float(abs(current - transient.initial(current)).max())
    voltage_left_pu += ALIASED_FUNDAMENTAL * (transient.aliased or 0)
    ripple_pu = float(voltage_left_pu * abs(current).max() + current_left_pu * abs(voltage).max())
    return replace(
        transient,
        voltage_pu=voltage,
        current_pu=current,
        ripple_pu=ripple_pu,
        current_ripple_pu=current_left_pu,
        line_changes_pu=np.append(voltage_changes * abs(current).max(), current_changes * abs(voltage).max()),
    )


def _space_vectors(
    recording: Recording, rating: Rating
) -> tuple[Floats, Complexes, Complexes, NDArray[np.bool_]]:
    """Time, voltage and current in the stationary frame, and when each channel was at full scale."""
    group = max(1, int(recording.sample_rate_hz / _WORKING_RATE_HZ))
    count = len(recording.samples) // group * group
    full_scale = np.array(recording.full_scale or [np.inf] * len(CHANNELS))
    means, peaks = [], []
    for first in range(0, count, _BLOCK * group):
        # Rows to spare on each side keep the interpolation true at the seams.
        start, stop = max(0, first - 4), min(first + _BLOCK * group, count)
        block = deskewed(recording, slice(start, stop + 4))[first - start : stop - start]
        block = block.reshape(-1, group, len(CHANNELS))
        means.append(block.mean(axis=1))
        peaks.append((abs(block) >= 0.999 * full_scale).any(axis=1))
    rows, clipped = np.concatenate(means), np.concatenate(peaks)
    if not np.isfinite(rows).all():
        raise InputError(f"{recording.name}: some samples are not numbers")
    time_s = (np.arange(len(rows)) * group + (group - 1) / 2) / recording.sample_rate_hz
    voltage = space_vector(rows[:, :3]) / rating.peak_voltage_v
    current = space_vector(rows[:, 3:]) / rating.peak_current_a
    return time_s, voltage, current, clipped


def _rough_frequency_hz(voltage: Complexes, step_s: float, f0_hz: float) -> float:
    """From the median angle gained in a cycle, which a jump does not move."""
    lag = round(1 / (f0_hz * step_s))
    # A mean over a third of a cycle keeps switching ripple out of it.
    turning = moving_average(
        voltage * np.exp(-2j * np.pi * f0_hz * step_s * np.arange(len(voltage))), lag / 3
    )
    slip = turning[lag:] * turning[:-lag].conj()
    return f0_hz + float(np.median(np.angle(slip))) / (2 * np.pi * lag * step_s)
