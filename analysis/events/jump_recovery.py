"""How a device recovers from a jump of the source, and from the jump back."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analysis.errors import InputError
from analysis.events.course import Course
from analysis.events.cycles import PhasorTrack, one_cycle_dft, positive
from analysis.events.damping import damping_ratio
from analysis.events.frequency import FrequencyTrace
from analysis.events.oscillation import Remainder
from analysis.events.ramps import END_SHARE, LEAD_IN_S
from analysis.events.scatter import added_distortion, course_of, power_gain_share
from analysis.events.slips import pole_slips
from analysis.events.timing import recovery_time
from analysis.jump.transient import Jump
from analysis.rating import Rating
from analysis.reading import Reading
from analysis.signals.recording import Recording, SensorTolerances
from analysis.signals.screening import clipping_doubt, screen_event

# The source's jump is worked out through an impedance that is known to 10 %.
_JUMP_TOLERANCE = 0.15
_LEAD_IN_CYCLES = 3
_MOST_CUT_S = 0.02


@dataclass(frozen=True, eq=False)
class JumpRecovery:
    recording: Recording
    rating: Rating
    tolerances: SensorTolerances
    jump: Jump
    jump_at_s: float
    return_s: float
    # Between the sensors and the source.
    impedance_pu: complex

    def __post_init__(self) -> None:
        if self.jump_at_s < _LEAD_IN_CYCLES / self.rating.f0_hz:
            raise InputError(f"the recovery needs {_LEAD_IN_CYCLES} cycles before the jump")
        if self.recording.duration_s < self.jump_at_s + 2 * self.return_s - _MOST_CUT_S:
            raise InputError(
                f"the recovery needs the jump back after {self.return_s:g} s, and as long again after that"
            )

    @property
    def starts_s(self) -> tuple[float, float]:
        return self.jump_at_s, self.jump_at_s + self.return_s

    @cached_property
    def trace(self) -> FrequencyTrace:
        return FrequencyTrace.of(self.recording, self.rating)

    @cached_property
    def lead_in(self) -> slice:
        return self.trace.during(self.jump_at_s - LEAD_IN_S, self.jump_at_s)

    @cached_property
    def power_before_pu(self) -> complex:
        return complex(self.trace.power_pu[self.lead_in].mean())

    @cached_property
    def _cycles(self) -> PhasorTrack:
        grid_hz = float(self.trace.frequency_hz[self.lead_in].mean())
        return one_cycle_dft(self.recording, self.rating, self.tolerances, grid_hz)

    def _after_each(self, course: Course) -> Iterator[tuple[float, Course]]:
        for start_s in self.starts_s:
            rows = self.trace.during(start_s, start_s + self.return_s)
            yield start_s, course.between(*self.trace.time_s[rows][[0, -1]])

    @cached_property
    def _powers(self) -> list[Course]:
        power_pu, share = self.trace.power_pu, power_gain_share(self.tolerances)
        return [course_of(self.trace, each, self.lead_in, share) for each in (power_pu.real, power_pu.imag)]

    def recovery_s(self, band_pu: float) -> Reading:
        """The longer of the two times until P stays within the band."""
        p = self._powers[0]
        before = p.between(*self.trace.time_s[self.lead_in][[0, -1]])
        times = [recovery_time(after, before, band_pu, start_s) for start_s, after in self._after_each(p)]
        return Reading.largest(times).widened(amount=1 / self.rating.f0_hz)

    @cached_property
    def damping_ratio(self) -> Reading:
        return Reading.least(
            [damping_ratio(after) for each in self._powers for _, after in self._after_each(each)]
        )

    @cached_property
    def residual_pu(self) -> Reading:
        """The rms of the power's swing and of the current's added distortion, in the last fifth of a hold.

        A quick oscillation counts too, in the voltage alone or from before the jump.
        """
        trace, squares = self.trace, []
        noise_pu = math.hypot(*(each.noise[0] for each in self._powers))
        for start_s in self.starts_s:
            end = trace.during(start_s + (1 - END_SHARE) * self.return_s, start_s + self.return_s)
            swing_pu, added = float(np.std(trace.power_pu[end])), added_distortion(trace, self.lead_in, end)
            swings_pu = swing_pu, max(0.0, swing_pu - 2 * noise_pu), swing_pu + noise_pu
            distortions = (max(0.0, each) for each in (added.value, added.low, added.high))
            squares.append(
                Reading(*(math.sqrt(a**2 + b) for a, b in zip(swings_pu, distortions, strict=True)))
            )
        calm = Remainder.until(self.recording, self.rating, self.jump_at_s - _MOST_CUT_S)
        ends_s = (start_s + self.return_s - _MOST_CUT_S for start_s in self.starts_s)
        quick = [Remainder.until(self.recording, self.rating, each).oscillation_pu(calm) for each in ends_s]
        return Reading.largest([Reading.largest(squares).widened(power_gain_share(self.tolerances)), *quick])

    @cached_property
    def pole_slips(self) -> Reading:
        return pole_slips(self._cycles, self.impedance_pu, self.jump_at_s)

    @cached_property
    def doubts(self) -> tuple[str, ...]:
        flat_topped = screen_event(self.recording, self.rating)
        return clipping_doubt(self.recording, self.trace.clipped) or flat_topped

    @cached_property
    def wrong_jumps(self) -> list[str]:
        """Of the source's voltage, from the last whole cycle before each jump to the first after it."""
        cycles, jump, found = self._cycles, self.jump, []
        source = positive(cycles.behind(self.impedance_pu).voltages)
        for start_s, sign in zip(self.starts_s, (1, -1), strict=True):
            before, after = np.interp(
                start_s + cycles.cycle_s * np.array([-0.25, 1.25]), cycles.time_s, source
            )
            ratio = complex(after / before) ** sign if before and after else 0j
            size = math.degrees(cmath.phase(ratio)) if jump.kind == "phase" else 100 * (abs(ratio) - 1)
            if abs(size / jump.size - 1) > _JUMP_TOLERANCE:
                seen, asked = (Jump(jump.element, sign * each) for each in (size, jump.size))
                found.append(f"at {start_s:.3f} s the data show a jump of {seen}, not {asked}")
        return found
