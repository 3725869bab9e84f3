"""Finds the jump in a recording, and takes out the ripple that was there before it."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from analysis.arrays import Complexes, Floats
from analysis.errors import InputError
from analysis.frames import space_vector
from analysis.rating import Rating
from analysis.recording import CHANNELS, Recording, deskewed
from analysis.screening import clipping_doubt, screen
from analysis.step.transient import Transient, moving_average

MIN_SAMPLE_RATE_HZ = 1000.0
MAX_DURATION_S = 120.0
_WORKING_RATE_HZ = 20_000.0  # Faster recordings are averaged down to between this and twice this.
_BLOCK = 1 << 14
_EDGE_S = 0.001
_SMALLEST_JUMP_PU = 0.002
_STEADY_CYCLES = 6
_HIGHEST_LINE = 25  # in multiples of the grid frequency, in the turning frame


def find_transient(recording: Recording, rating: Rating) -> Transient:
    """The first jump of the voltage, from six cycles before it to the next jump or the end."""
    name = recording.name
    if recording.sample_rate_hz < MIN_SAMPLE_RATE_HZ:
        raise InputError(f"{name}: a step needs {MIN_SAMPLE_RATE_HZ:g} samples a second or more")
    if recording.duration_s > MAX_DURATION_S:
        raise InputError(f"{name}: longer than {MAX_DURATION_S:g} s; pick the jump with --start and --stop")
    if recording.duration_s < 3 / rating.f0_hz:
        raise InputError(f"{name}: too short; a step needs over a cycle before the jump and two after it")
    time_s, voltage, current, clipped = _space_vectors(recording, rating)
    step_s = time_s[1] - time_s[0]
    grid_hz = _rough_frequency_hz(voltage, step_s, rating.f0_hz)
    try:
        onset, slew, end = _locate(name, voltage * np.exp(-2j * np.pi * grid_hz * time_s), step_s, grid_hz)
    except InputError:
        screen(recording, rating)  # A fault in the wiring or the rating is the better explanation.
        raise
    start = max(0, round(onset - slew - (_STEADY_CYCLES + 0.1) / (grid_hz * step_s)))
    jump_s = time_s[0] + onset * step_s
    cycle = round(1 / (grid_hz * step_s))
    sag = abs(voltage[round(onset) : end][:cycle]).mean() / abs(voltage[start : start + cycle]).mean()
    after_s = jump_s, min(jump_s + _STEADY_CYCLES / grid_hz, time_s[end - 1])
    if after_s[1] - jump_s < 2.02 / min(grid_hz, rating.f0_hz):
        raise InputError(f"{name}: the jump at {jump_s:.4g} s is followed by less than two cycles")
    # After the jump a current always flows, and its peak may clip. A sag is no fault of the rating.
    rows = recording.samples[slice(*(round(at_s * recording.sample_rate_hz) for at_s in after_s))]
    flat_topped = screen(replace(recording, samples=rows / np.repeat([sag, 1], 3)), rating)
    doubts = clipping_doubt(recording, clipped[start:end].max(axis=0)) or flat_topped
    time_s, voltage, current = time_s[start:end] - jump_s, voltage[start:end], current[start:end]

    timing_s = (1 + slew) * step_s
    steady = time_s < -timing_s - _EDGE_S / 2
    grid_hz = _frequency_hz(time_s[steady], voltage[steady], grid_hz)
    frame = np.exp(-2j * np.pi * grid_hz * time_s)
    frame *= np.exp(-1j * np.angle(np.mean((voltage * frame)[steady])))
    turns = grid_hz * time_s
    voltage, voltage_ripple = _without_ripple(voltage * frame, turns, int(steady.sum()))
    current, current_ripple = _without_ripple(current * frame, turns, int(steady.sum()))
    ripple_pu = voltage_ripple * abs(current).max() + current_ripple * abs(voltage).max()
    return Transient(
        float(grid_hz), time_s, voltage, current, float(timing_s), ripple_pu, doubts, float(jump_s)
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
    lag = round(1 / (f0_hz * step_s))
    slip = voltage[lag:] * voltage[:-lag].conj() * np.exp(-2j * np.pi * f0_hz * lag * step_s)
    return f0_hz + float(np.median(np.angle(slip))) / (2 * np.pi * lag * step_s)


def _frequency_hz(time_s: Floats, voltage: Complexes, guess_hz: float) -> float:
    """From the angle gained over whole cycles, in which harmonics and unbalance cancel."""
    lag_s = max(1, math.floor((time_s[-1] - time_s[0]) * guess_hz * 2 / 3)) / guess_hz
    later = time_s >= time_s[0] + lag_s
    if not later.any():
        return guess_hz
    turning = voltage * np.exp(-2j * np.pi * guess_hz * time_s)
    earlier = np.interp(time_s[later] - lag_s, time_s, turning)
    return guess_hz + float(np.angle(np.vdot(earlier, turning[later]))) / (2 * np.pi * lag_s)


def _locate(
    name: str, voltage: Complexes, step_s: float, grid_hz: float, may_skip: bool = True
) -> tuple[float, float, int]:
    """In samples: where the first jump starts, how long it takes, and where the next one ends the record."""
    width, cycle = max(3, round(_EDGE_S / step_s)), 1 / (grid_hz * step_s)
    index = np.arange(len(voltage))
    mean = moving_average(voltage, width)
    # At each sample: the mean from there on, less the mean up to there.
    edge = np.zeros_like(voltage)
    edge[width : 1 - width] = mean[2 * width - 1 :] - mean[width - 1 : -width]
    # Steady ripple makes the same edges a cycle earlier. A jump does not.
    earlier = np.interp(index - cycle, index, edge)
    height = abs(edge - earlier)
    # Switching on or off is not a jump.
    live = abs(mean) > 0.5
    off = np.flatnonzero(~live & np.maximum.accumulate(live))
    last = int(off[0]) - 3 * width if len(off) else len(index)
    valid = (index > np.argmax(live) + cycle + width) & (index < last - width) & live
    height[~valid] = 0
    # A device may ring for most of the record, so the noise is also judged by what comes before.
    before = valid & (index < np.argmax(height >= height.max() / 4))
    noise = [float(np.median(height[part])) for part in (valid, before) if part.sum() > cycle / 2]
    floor = max(_SMALLEST_JUMP_PU, 6 * min(noise, default=np.inf))
    if height.max() < floor:
        raise InputError(f"{name}: no jump of the voltage stands out from the noise after the first cycle")

    least = max(floor, height.max() / 4)
    first = int(np.argmax(height >= least))
    # Only the first edge times the jump. A taller one soon after it is ringing, or a glitch.
    lobe = height[first : first + round(cycle / 2)]
    top = first + int(np.argmax(lobe * np.minimum.accumulate(lobe > least / 2)))
    rise = top - int(np.argmax(height[top::-1] < height[top] / 2))
    fall = top + int(np.argmax(height[top:] < height[top] / 2))
    # Of the edges here, a cycle earlier and a cycle on, the one that is unlike the others is the jump.
    ripple = np.interp(top + cycle, index, edge)
    if not valid[rise] or abs(earlier[top] - ripple) > abs(edge[top] - ripple):
        # A simulation starts up before its test. Look again from where it has been calm for a cycle.
        loud = np.flatnonzero(height >= floor)
        if may_skip and len(calm := loud[:-1][np.diff(loud) > cycle]):
            with suppress(InputError):
                onset, slew, end = _locate(name, voltage[calm[0] :], step_s, grid_hz, may_skip=False)
                return onset + calm[0], slew, end + calm[0]
        raise InputError(f"{name}: the voltage jumps too early; over a cycle of steady state must come first")
    half_up = float(np.interp(height[top] / 2, height[rise : rise + 2], [rise, rise + 1]))
    # The next jump comes out of a calm, unlike the ringing that this one sets off.
    tall = np.flatnonzero(height > max(floor, 6 * max(noise), 0.6 * height[top]))
    later = tall[(np.diff(tall, prepend=0) > cycle / 2) & (tall > fall + 1.25 * cycle)]
    end = int(later[0]) - width if len(later) else last
    return half_up + width / 2, max(0.0, fall - 1 - half_up - width), end


def _without_ripple(values: Complexes, turns: Floats, steady_count: int) -> tuple[Complexes, float]:
    """Takes out offsets, unbalance and harmonics. Also returns by how much the jump changed them."""
    per_cycle = 1 / (turns[1] - turns[0])
    highest = min(_HIGHEST_LINE, int(0.4 * per_cycle))
    lines = np.array([line for line in range(-highest, highest + 1) if line])
    before = slice(0, steady_count)
    old, noise = _fit_lines(values[before], turns[before], lines)
    heard = abs(old) > max(4 * noise, 1e-5)
    lines, old = lines[heard], old[heard]
    # Harmonics may turn with the jump. A sensor's offset, which is line -1, cannot.
    stop = min(len(values), steady_count + round(18 * per_cycle))
    after = slice(max((steady_count + stop) // 2, stop - round(_STEADY_CYCLES * per_cycle)), stop)
    new = np.where(lines == -1, old, _fit_lines(values[after], turns[after], lines)[0])
    cleaned = values.copy()
    for line, old_amplitude, new_amplitude in zip(lines, old, new, strict=True):
        cleaned -= np.where(turns < 0, old_amplitude, new_amplitude) * np.exp(2j * np.pi * line * turns)
    return cleaned, float(abs(new - old).sum())


def _fit_lines(values: Complexes, turns: Floats, lines: Floats) -> tuple[Complexes, float]:
    """Each line's amplitude, and its standard error. Given two cycles, a slow trend is fitted beside them."""
    trend = np.vander(turns - turns.mean(), 3 if turns[-1] - turns[0] > 1.9 else 1)
    basis = np.hstack([np.exp(2j * np.pi * np.outer(turns, lines)), trend])
    fitted = np.linalg.lstsq(basis.conj().T @ basis, basis.conj().T @ values)[0]
    spare = max(1, len(values) - basis.shape[1])
    return fitted[: len(lines)], float(np.linalg.norm(values - basis @ fitted)) / math.sqrt(
        spare * len(values)
    )
