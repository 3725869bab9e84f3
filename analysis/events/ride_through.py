"""Whether the device stayed connected and in step."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analysis.arrays import Complexes
from analysis.events.cycles import PhasorTrack
from analysis.events.slips import pole_slips
from analysis.events.timing import LEAST_STAY_S, spells
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import Recording

# A device with less current than this has ceased, if it had twice as much before.
CEASED_PU = 0.1
# Its filter may draw more, but no active power.
_FILTER_PU, _NO_POWER_PU = 0.25, 0.02
# A momentary cessation is over by then, counted from the return of the voltage.
_RESTORED_S = 0.4
# For one sample's noise and offset.
_SAMPLE_ERROR_PU = 0.02
_READ_ROWS = 200_000
_NONE, _ONE = Reading(0.0, 0.0, 0.0), Reading(1.0, 1.0, 1.0)

# What the bench learnt from the device. A file, or a device with no remote control, tells nothing.
Witness = Literal["running", "tripped", "slipped"] | None


@dataclass(frozen=True)
class RideThrough:
    trips: Reading
    slips: Reading

    @property
    def loss(self) -> str:
        """What surely happened. Empty if nothing did."""
        return "slipped a pole" if self.slips.low else "tripped" if self.trips.low else ""


def stopped_s(track: PhasorTrack, before_s: float) -> float:
    """When the last cycle with a current ended, for a device that had one before. Else infinite."""
    current_pu, power_pu = track.i_highest.value, abs(track.p.value)
    had_power = abs(track.p.until(before_s).value[0]) > CEASED_PU
    is_off = (current_pu < CEASED_PU) | (had_power & (current_pu < _FILTER_PU) & (power_pu < _NO_POWER_PU))
    if not (is_off[-1] and (had_power or track.i_highest.until(before_s).value[0] > 2 * CEASED_PU)):
        return math.inf
    return float(track.time_s[spells(is_off)[-1].start]) - track.cycle_s


def ceased_s(recording: Recording, rating: Rating, start_s: float, end_s: float) -> Reading:
    """For how long no phase carries a current. Any wave passes through zero, so a gap lasts half a cycle."""
    rate_hz = recording.sample_rate_hz
    first, end = (round(min(each, recording.duration_s) * rate_hz) for each in (start_s, end_s))
    parts = (recording.samples[row : min(row + _READ_ROWS, end)] for row in range(first, end, _READ_ROWS))
    highest_a = np.concatenate([[], *(abs(np.asarray(part)[:, 3:]).max(axis=1) for part in parts)])

    def under_s(level_pu: float) -> float:
        gaps = spells(highest_a < level_pu * rating.peak_current_a)
        lengths_s = [(each.stop - each.start) / rate_hz for each in gaps]
        return sum(each for each in lengths_s if each > 0.5 / rating.f0_hz)

    return Reading(*(under_s(CEASED_PU + side * _SAMPLE_ERROR_PU) for side in (0, -1, 1)))


def ride_through(
    track: PhasorTrack, impedance_pu: complex | Complexes, start_s: float, end_s: float, witness: Witness
) -> RideThrough:
    """Of a disturbance between these times. The bench stops a device that slips, and that is no trip."""
    off_s = stopped_s(track, start_s)
    slips = pole_slips(track, impedance_pu, start_s, off_s)
    if witness == "slipped" and not slips.low:
        slips = Reading(1.0, 1.0, max(1.0, slips.high))
    last_s = float(track.time_s[-1])
    is_brief = last_s - end_s < LEAST_STAY_S
    if is_brief:
        slips = slips.including(slips.value + 1)
    if witness == "tripped":
        return RideThrough(_ONE, slips)
    if witness == "slipped":
        return RideThrough(_NONE, slips)
    if np.isfinite(off_s):
        is_lasting = last_s - max(end_s, off_s) >= _RESTORED_S
        return RideThrough(_ONE if is_lasting else _ONE.including(0.0), slips)
    # An idle device looks the same whether it runs or not.
    is_seen = witness == "running" or (track.i_highest.value[-1] > 2 * CEASED_PU and not is_brief)
    return RideThrough(_NONE if is_seen else _NONE.including(1.0), slips)
