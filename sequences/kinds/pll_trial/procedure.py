"""The converter injects one tone, and its PLL has to keep lock and settle."""

import math
from typing import ClassVar

from pydantic import Field, PositiveFloat

from analysis.judging.codes import Requirement
from instruments.roles import Role
from sequences.live.injection import FADE_OUT_S, LONGEST_SILENCE_S, check_injection, injector
from sequences.procedure import BenchFacts, Plan, Procedure, Rig

BEFORE_S = 0.3


class PllTrial(Procedure[Requirement]):
    roles: ClassVar[frozenset[Role]] = frozenset({"target"})

    # In the phases. A negative one is of negative sequence.
    frequency_hz: float = 115.0
    amplitude_a: PositiveFloat = 5.0
    duration_s: float = Field(4.0, ge=1.5, le=600)
    # What may remain in the voltage or the current at the end, rms, besides the tone and the harmonics.
    max_oscillation_pu: float = Field(0.005, gt=0, le=0.1)

    def plan(self, facts: BenchFacts, requirement: Requirement | None) -> Plan:
        check_injection(facts, self.frequency_hz - facts.rating.f0_hz, self.amplitude_a)
        return Plan(BEFORE_S + self.duration_s + FADE_OUT_S, BEFORE_S + self.duration_s)

    def run(self, rig: Rig, requirement: Requirement | None) -> None:
        pieces = math.ceil(self.duration_s / LONGEST_SILENCE_S)
        with injector(rig, self.plan(rig.facts, requirement).bench_time_s) as converter:
            converter.record("before", BEFORE_S, {})
            converter.inject(self.frequency_hz - rig.facts.rating.f0_hz, self.amplitude_a)
            for piece in range(pieces):
                converter.record(f"injecting {piece + 1}", self.duration_s / pieces, {})
