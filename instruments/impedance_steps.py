"""The values that a switched test impedance can take."""

import math
from collections.abc import Sequence
from typing import TypeVar

from pydantic import NonNegativeFloat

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
    """The nearest step, if it is within 10 % or 0.03 pu: what the measurement that follows accepts."""

    def distance_pu(step: Step) -> float:
        return abs(step.impedance_pu(rating) - wanted_pu)

    near = [step for step in steps if distance_pu(step) <= max(0.1 * abs(wanted_pu), 0.03)]
    return min(near, key=distance_pu, default=None)
