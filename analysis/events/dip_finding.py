"""Where a dip or a swell starts and ends: in another tool's recording, or in a capture of a known program."""

import math
from dataclasses import dataclass, replace

import numpy as np

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.events.cycles import PhasorTrack, one_cycle_dft
from analysis.events.dip_limits import DipShape
from analysis.events.edges import sharp_edge
from analysis.events.grid_fit import SourceSamples
from analysis.events.timing import spells
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import Recording
from analysis.signals.screening import screen_event
from analysis.signals.steady_start import steady_start

# A dip moves a voltage by this much, within a few cycles.
LEAST_DEPTH_PU = 0.045
_ONSET_CYCLES = 3
# A jump of the phase disturbs the magnitudes for just one cycle.
_LEAST_CYCLES = 1.1
# A step back counts as a clearing if it is this share of the largest.
_CLEARING_SHARE = 0.25
# A dip that fades away has ended within this of the voltage before it.
_RECOVERED_PU = 0.1
_FREQUENCY_SPAN_S = 0.5
_NEEDED_CYCLES = 2


@dataclass(frozen=True)
class DipTimes:
    """From the recording's first sample."""

    start: Reading
    # Infinite if the recording ends first.
    end: Reading
    grid_hz: float
    # A simulation's start-up is over by then.
    steady_from_s: float = 0.0

    @property
    def duration(self) -> Reading:
        start, end = self.start, self.end
        return Reading(end.value - start.value, end.low - start.high, end.high - start.low)


@dataclass(frozen=True, eq=False)
class _Sighting:
    track: PhasorTrack
    steady_from_s: float
    first: int
    # Of the voltage that moves most, counted so that a swell is positive too.
    depth_pu: Floats


def _sighting(recording: Recording, rating: Rating) -> _Sighting | None:
    track = one_cycle_dft(recording, rating)
    phases, lag = track.voltages, track.lag
    sizes_pu = abs(np.hstack([phases, (phases - np.roll(phases, 1, axis=1)) / math.sqrt(3)]))
    steady_from_s = steady_start(recording, rating).start / recording.sample_rate_hz
    steady = min(int(np.searchsorted(track.time_s, steady_from_s + track.cycle_s)), len(sizes_pu) - 1)
    moved_pu = sizes_pu - sizes_pu[steady]
    moved_pu[:steady] = 0
    for spell in spells(abs(moved_pu).max(axis=1) > LEAST_DEPTH_PU):
        if spell.stop - spell.start < _LEAST_CYCLES * lag:
            continue
        inside_pu = moved_pu[spell.start + lag]
        earlier_pu = moved_pu[max(0, spell.start - _ONSET_CYCLES * lag)]
        if abs(inside_pu - earlier_pu).max() > LEAST_DEPTH_PU:
            worst = abs(inside_pu).argmax()
            return _Sighting(
                track, steady_from_s, spell.start, np.sign(inside_pu[worst]) * moved_pu[:, worst]
            )
    return None


def holds_dip(recording: Recording, rating: Rating) -> bool:
    """True of a dip or a swell. False of a frequency ramp, a jump of the phase and a slow drift."""
    return _sighting(recording, rating) is not None


def _refuse_if_too_early(recording: Recording, rating: Rating) -> None:
    """The first steady stretch then lies within the event, and would be taken for the healthy grid."""
    steady_s = steady_start(recording, rating).start / recording.sample_rate_hz
    if not 0 < steady_s * rating.f0_hz < _NEEDED_CYCLES + _ONSET_CYCLES:
        return
    track = one_cycle_dft(recording, rating, grid_hz=rating.f0_hz)
    windows = [0, int(np.searchsorted(track.time_s, steady_s + track.cycle_s))]
    first_pu, steady_pu = abs(abs(track.voltages[windows]) - 1).max(axis=1)
    if first_pu < _RECOVERED_PU and steady_pu > first_pu + LEAST_DEPTH_PU:
        raise InputError(
            f"{recording.name}: the voltage changes before {_NEEDED_CYCLES} steady cycles have passed. "
            "Record more before the event"
        )


def screen_dip(recording: Recording, rating: Rating) -> tuple[str, ...]:
    """As `screen_event`, which needs a steady start to tell a fault from miswiring."""
    _refuse_if_too_early(recording, rating)
    return screen_event(recording, rating)


def find_dip(recording: Recording, rating: Rating) -> DipTimes:
    """The first one."""
    if not (seen := _sighting(recording, rating)):
        raise InputError(
            f"{recording.name} holds no dip or swell: after {_NEEDED_CYCLES} steady cycles, no voltage "
            f"moves by {LEAST_DEPTH_PU:g} pu for more than a cycle"
        )
    track, steady_from_s = seen.track, seen.steady_from_s
    seen_s = float(track.time_s[seen.first])
    cycle_s = float(track.window_s[max(0, seen.first - 2 * track.lag)])
    start = sharp_edge(recording, rating, cycle_s, seen_s, steady_from_s) or Reading(
        seen_s - cycle_s / 2, seen_s - _ONSET_CYCLES * cycle_s, seen_s
    )
    first_s = max(steady_from_s + cycle_s, start.low - _FREQUENCY_SPAN_S)
    grid_hz = float(track.frequency.between(min(first_s, start.low - cycle_s), start.low).value.mean())
    return DipTimes(start, _end(recording, rating, seen, start, 1 / grid_hz), grid_hz, steady_from_s)


def found_behind(recording: Recording, rating: Rating, times: DipTimes, impedance_pu: complex) -> DipTimes:
    """A device that slips can hide the clearing from the terminals. Behind the impedance it shows."""
    impedance_ohm = impedance_pu * rating.impedance_ohm
    source = SourceSamples(recording, impedance_ohm.real, impedance_ohm.imag / (2 * math.pi * times.grid_hz))
    try:
        at_source = find_dip(replace(recording, samples=source), rating)
    except InputError:
        return times
    # The current's slope is noisy, so the terminals' edge stands where the two agree.
    is_same_dip = abs(at_source.start.value - times.start.value) < 1 / times.grid_hz
    is_other_end = not at_source.end.low <= times.end.value <= at_source.end.high
    return replace(times, end=at_source.end) if is_same_dip and is_other_end else times


def _end(recording: Recording, rating: Rating, seen: _Sighting, start: Reading, cycle_s: float) -> Reading:
    """The last sharp step back. Behind an impedance, the device may keep the voltage low for longer."""
    time_s, lag, depth_pu = seen.track.time_s, seen.track.lag, seen.depth_pu
    inside = seen.first + lag
    is_in = np.append(depth_pu[inside:] > LEAST_DEPTH_PU / 2, False)
    # The device may overshoot in lifting its terminals, and so leave the dip for a moment.
    gaps = [
        gap for gap in spells(~is_in) if gap.stop - gap.start > _ONSET_CYCLES * lag or gap.stop == len(is_in)
    ]
    over = inside + gaps[0].start
    back_pu = np.zeros_like(depth_pu)
    back_pu[inside:] = depth_pu[inside - lag : -lag] - depth_pu[inside:]
    steps: list[tuple[float, Reading]] = []
    for spell in spells(back_pu > LEAST_DEPTH_PU / 2):
        size_pu = back_pu[spell].max()
        half_way = spell.start + int(np.argmax(back_pu[spell] > size_pu / 2))
        if spell.start > over and steps:
            break
        # Past the dip, only a step that leaves a swell is its clearing: the device had hidden the dip.
        may_clear = spell.start <= over or depth_pu[spell.stop - 1 - lag // 2] < 0
        if may_clear and (edge := sharp_edge(recording, rating, cycle_s, time_s[half_way], start.high)):
            steps.append((size_pu, edge))
    if steps:
        largest_pu = max(size_pu for size_pu, _ in steps)
        return [edge for size_pu, edge in steps if size_pu >= _CLEARING_SHARE * largest_pu][-1]
    is_back = depth_pu[inside:] < min(_RECOVERED_PU, depth_pu[inside] / 2)
    if not is_back.any():
        return Reading(math.inf, float(time_s[-1]) - cycle_s / 2, math.inf)
    back_s = float(time_s[inside + is_back.argmax()])
    return Reading(back_s - cycle_s / 2, back_s - 1.25 * cycle_s, back_s)


def played_dip(recording: Recording, rating: Rating, shape: DipShape, start_s: float) -> DipTimes:
    """The edges near where the program has them. Where none shows, the program's time stands, roughly."""
    cycle_s = 1 / rating.f0_hz

    def edge_near(asked_s: float, steady_from_s: float) -> Reading:
        edge = sharp_edge(recording, rating, cycle_s, asked_s + cycle_s / 2, steady_from_s)
        return edge or Reading.around(asked_s, cycle_s / 4)

    start = edge_near(start_s, 0.0)
    return DipTimes(start, edge_near(start.value + shape.ends_s[-1], start.high), rating.f0_hz)
