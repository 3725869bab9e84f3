"""The converter injects tones, for a measurement of the grid's dq impedance."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field, PositiveFloat

from analysis.errors import InputError
from analysis.judging.codes import Requirement
from instruments.roles import Role
from sequences.live.injection import CLEARANCE_HZ, FADE_OUT_S, LONGEST_SILENCE_S, check_injection, injector
from sequences.procedure import BenchFacts, Plan, Procedure, Rig

DEFAULT_AMPLITUDE_PU = 0.005
_LEAST_CYCLES = 8


class ImpedanceSweep(Procedure[Requirement]):
    """Each tone turns forwards and then backwards, which gives the two columns of the matrix."""

    roles: ClassVar[frozenset[Role]] = frozenset({"target"})

    # In the dq frame, clear of where the harmonics of 50 Hz and 60 Hz grids fall.
    tones_hz: tuple[PositiveFloat, ...] = Field(
        (13, 23, 37, 67, 87, 137, 217, 337), min_length=1, max_length=200
    )
    amplitude_a: PositiveFloat | None = None
    settle_s: float = Field(0.8, ge=0.2, le=60)
    record_s: float = Field(1.0, ge=0.2, le=LONGEST_SILENCE_S)
    # With an expected value, the step gets a verdict.
    expected_inductance_h: float | None = Field(None, gt=0, le=10)
    tolerance_percent: float = Field(2.0, gt=0, le=50)

    def _amplitude_a(self, facts: BenchFacts) -> float:
        share = min(DEFAULT_AMPLITUDE_PU, facts.limits.perturbation_pu)
        return self.amplitude_a or share * facts.rating.peak_current_a

    def plan(self, facts: BenchFacts, requirement: Requirement | None) -> Plan:
        for tone_hz in self.tones_hz:
            check_injection(facts, tone_hz, self._amplitude_a(facts))
            if abs(math.remainder(tone_hz, facts.rating.f0_hz)) < CLEARANCE_HZ:
                raise InputError(
                    f"the tone at {tone_hz:g} Hz is within {CLEARANCE_HZ:g} Hz of a harmonic of the grid, "
                    "which would be taken for its response"
                )
            if tone_hz * self.record_s < _LEAST_CYCLES:
                raise InputError(
                    f"record_s holds fewer than {_LEAST_CYCLES} cycles of the tone at {tone_hz:g} Hz"
                )
        count = 2 * len(set(self.tones_hz))
        return Plan(count * (self.settle_s + self.record_s) + FADE_OUT_S, count * self.record_s)

    def run(self, rig: Rig, requirement: Requirement | None) -> Mapping[str, Any]:
        amplitude_a = self._amplitude_a(rig.facts)
        with injector(rig, self.plan(rig.facts, requirement).bench_time_s) as converter:
            for tone_hz in sorted(set(self.tones_hz)):
                for direction, sign in (("forwards", 1), ("backwards", -1)):
                    converter.inject(sign * tone_hz, amplitude_a)
                    converter.wait(self.settle_s)
                    labels = {"tones_hz": [tone_hz], "injected_hz": sign * tone_hz}
                    converter.record(f"{tone_hz:g} Hz {direction}", self.record_s, labels)
        return {"amplitude_a": amplitude_a}
