"""The values that a switched test impedance can take."""

import math
from collections.abc import Sequence
from typing import TypeVar

from pydantic import NonNegativeFloat

from analysis.judging.impedance import impedance_matches
from analysis.rating import Rating
from analysis.settings import Settings


class ImpedanceStep(Settings):
    """One phase's, in series."""

    r_ohm: NonNegativeFloat
    l_mh: NonNegativeFloat

    def impedance_pu(self, rating: Rating) -> complex:
        return complex(self.r_ohm, 2 * math.pi * rating.f0_hz * self.l_mh / 1000) / rating.impedance_ohm


Step = TypeVar("Step", bound=ImpedanceStep)


def matching_step(steps: Sequence[Step], wanted_pu: complex, rating: Rating) -> Step | None:
    """The nearest step, if the measurement that follows would accept it."""

    def distance_pu(step: Step) -> float:
        return abs(step.impedance_pu(rating) - wanted_pu)

    near = [step for step in steps if impedance_matches(step.impedance_pu(rating), wanted_pu)]
    return min(near, key=distance_pu, default=None)
