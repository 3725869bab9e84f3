"""What a device did when a fault cleared into a weaker grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.events.course import Course
from analysis.events.cycles import PhasorTrack, positive
from analysis.events.damping import damping_ratio
from analysis.events.dip_finding import DipTimes
from analysis.events.grid_fit import fitted_impedance
from analysis.events.measured_dip import before_dip
from analysis.events.ride_through import RideThrough, Witness, ride_through, stopped_s
from analysis.events.timing import recovery_time
from analysis.judging.impedance import impedance_matches
from analysis.reading import Reading

# A switch may come this long after the clearing.
SWITCHING_S = 0.1
_FITTED_S = 0.5
# The offset that a clearing leaves in the current is the grid's own mode, and it is gone by then.
_OFFSET_CYCLES = 4
# A pass on a stronger grid than was asked for would be worth little, so that side has less room.
_STRONGER_SHARE, _STRONGER_PU = 0.05, 0.02


@dataclass(frozen=True, eq=False)
class GridChange:
    track: PhasorTrack
    times: DipTimes
    before_pu: complex
    asked_pu: complex
    witness: Witness
    # The quick oscillation at the end of the hold.
    residual: Reading

    @cached_property
    def stopped_s(self) -> float:
        return stopped_s(self.track, self.times.start.low)

    @cached_property
    def found_pu(self) -> complex | None:
        """The new impedance, from the source as it was before the fault."""
        track, cleared_s = self.track, self.times.end.high
        source_pu = positive(track.behind(self.before_pu).voltages)[
            track.time_s < self.times.start.low
        ].mean()
        until_s = min(cleared_s + _FITTED_S, self.stopped_s - track.cycle_s)
        # An idle device, or one that soon stops, shows it only in the first cycles.
        fits = (
            fitted_impedance(track, cleared_s + wait_s, until_s, source_pu) for wait_s in (SWITCHING_S, 0)
        )
        return next((each for each in fits if each is not None), None)

    @property
    def after_pu(self) -> complex:
        return self.asked_pu if self.found_pu is None else self.found_pu

    @property
    def is_confirmed(self) -> bool:
        if self.found_pu is None or not impedance_matches(self.found_pu, self.asked_pu):
            return False
        return abs(self.asked_pu) - abs(self.found_pu) <= max(
            _STRONGER_SHARE * abs(self.asked_pu), _STRONGER_PU
        )

    @cached_property
    def ride(self) -> RideThrough:
        track, times = self.track, self.times
        impedances_pu = np.where(
            track.time_s < times.end.value + track.cycle_s / 2, self.before_pu, self.after_pu
        )
        return ride_through(track, impedances_pu, times.start.low, times.end.value, self.witness)

    @property
    def observed_s(self) -> float:
        return float(self.track.time_s[-1]) - self.times.end.value

    @property
    def power_before(self) -> Course:
        return before_dip(self.track.p, self.times)

    def recovery(self, dispatched: Course, band_pu: float) -> Reading:
        end = self.times.end
        return recovery_time(self.track.p, dispatched, band_pu, end.value).widened(amount=end.uncertainty)

    @cached_property
    def damping(self) -> Reading:
        """The lesser of P's and Q's."""
        from_s = self.times.end.value + _OFFSET_CYCLES * self.track.cycle_s
        return Reading.least([damping_ratio(each.between(from_s)) for each in (self.track.p, self.track.q)])
