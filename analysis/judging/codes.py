"""Grid codes as data: the time-domain limits and the set-up in which they apply."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from analysis.settings import Settings

Element = Literal["P/theta", "Q/V"]


class JumpMethod(Settings):
    """How a step is read."""

    quantity: Literal["power", "current"] = "power"
    # Of the causal moving average.
    window_s: float = Field(0.0005, ge=0, le=0.1)
    peak_within_cycles: float = Field(2.0, ge=0.5, le=60)
    # Of the peak after a phase jump, and of the final change after a magnitude jump.
    settling_band: float = Field(0.05, gt=0, lt=1)

    @property
    def observation_s(self) -> float:
        """How long after the jump to look."""
        return 0.6


class JumpRequirement(JumpMethod):
    """The response that a code asks for after one jump of the source.

    The bounds catch milliseconds typed for seconds, and per cent for per unit.
    """

    element: Element
    # The jump: degrees for P/theta, per cent for Q/V.
    jump: float = Field(ge=-90, le=90)
    # None when the limit comes from the device's own effective reactance. There is no envelope then.
    peak_pu: float | None = Field(None, gt=0, le=5)
    # In place of `peak_pu`: the share of what a source behind that reactance would give.
    peak_share: float | None = Field(None, gt=0, le=1)
    # As the maker declares it. None fits it to the step.
    effective_reactance_pu: float | None = Field(None, gt=0, le=2)
    rise_s: float = Field(gt=0, le=0.5)
    # Whether the rise ends at 90 % of the peak that was measured, or of the one that is required.
    rise_to: Literal["peak", "required"] = "peak"
    hold_s: float | None = Field(None, gt=0, le=5)
    decay_s: float | None = Field(None, gt=0, le=5)
    decay_tolerance: float = Field(0.33, gt=0, lt=1)
    # As the maker declares it. With it, the decay expected is x / (droop * omega) and not `decay_s`.
    droop_pu: float | None = Field(None, gt=0, lt=1)
    settling_s: float | None = Field(None, gt=0, le=5)
    # The envelope's lower edge, for a code with no hold time to derive it from.
    band_start_hz: float | None = Field(None, gt=0, le=1000)
    damping_ratio: float = Field(1.0, gt=0, le=1)
    p_pu: float = Field(ge=-2, le=2)
    q_pu: float = Field(0.0, ge=-2, le=2)
    # No short-circuit ratio means no test impedance.
    scr: float | None = Field(None, ge=0.2, le=1e6)
    x_over_r: float = Field(6.0, gt=0, le=1e6)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.jump == 0:
            raise ValueError("jump must not be zero")
        if (self.peak_pu is None) == (self.peak_share is None):
            raise ValueError("give one of peak_pu and peak_share")
        if self.has_envelope and self.hold_s is None and self.band_start_hz is None:
            raise ValueError("give hold_s or band_start_hz, from which the envelope's band starts")
        return self

    @property
    def observation_s(self) -> float:
        limits_s = (self.rise_s, self.hold_s or 0, self.decay_s or 0, self.settling_s or 0)
        return max(super().observation_s, 4 * max(limits_s))

    @property
    def has_envelope(self) -> bool:
        return self.peak_pu is not None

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
    name: str = Field(min_length=1)
    source: str = Field(min_length=1)
    # What the file settles where the code is silent. Reports print these.
    choices: tuple[str, ...] = ()
    requirements: tuple[JumpRequirement, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _elements_differ(self) -> Self:
        if len({requirement.element for requirement in self.requirements}) < len(self.requirements):
            raise ValueError("a code has at most one requirement for each element")
        return self

    def requirement(self, element: str) -> JumpRequirement | None:
        return next((each for each in self.requirements if each.element == element), None)
