"""Grid codes as data: the time-domain limits and the set-up in which they apply."""

import math
from typing import Literal

from pydantic import Field, PositiveFloat

from analysis.settings import Settings

Element = Literal["P/theta", "Q/V"]


class Requirement(Settings):
    """The response that a code asks for after one jump of the source."""

    element: Element
    # The jump: degrees for P/theta, per cent for Q/V.
    jump: float
    # None when the limit comes from the device's own effective reactance. There is no envelope then.
    peak_pu: PositiveFloat | None = None
    rise_s: PositiveFloat
    hold_s: PositiveFloat | None = None
    # The envelope's lower edge, for a code with no hold time to derive it from.
    band_start_hz: PositiveFloat | None = None
    damping_ratio: float = Field(1.0, gt=0, le=1)
    p_pu: float
    q_pu: float = 0.0
    # No short-circuit ratio means no test impedance.
    scr: PositiveFloat | None = None
    x_over_r: PositiveFloat = 6.0

    @property
    def jump_pu(self) -> float:
        """In radians, or as a share of the voltage."""
        return math.radians(self.jump) if self.element == "P/theta" else self.jump / 100

    @property
    def impedance_pu(self) -> complex:
        if self.scr is None:
            return 0j
        return complex(1, self.x_over_r) / math.hypot(1, self.x_over_r) / self.scr


class Code(Settings):
    name: str
    source: str
    requirements: tuple[Requirement, ...] = Field(min_length=1)
