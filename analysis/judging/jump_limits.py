"""How a jump is read, and what a code asks for after one. A scan is judged by these limits too."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from analysis.judging.codes import DIRECTION, Requirement
from analysis.settings import Settings

Element = Literal["P/theta", "Q/V"]
RECOVERY_BAND_PU = 0.05


class JumpMethod(Settings):
    """How a jump is read."""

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


class JumpRequirement(Requirement, JumpMethod):
    """The response that a code asks for after one jump of the source.

    The bounds catch milliseconds typed for seconds, and per cent for per unit.
    """

    listable: ClassVar[tuple[str, ...]] = (*Requirement.listable, "jump")

    element: Element
    # The jump: degrees for P/theta, per cent for Q/V.
    jump: float = Field(ge=-90, le=90)
    # None when the limit comes from the device's own effective reactance. There is no envelope then.
    peak_pu: float | None = Field(None, gt=0, le=5)
    # In place of `peak_pu`: the share of what a source behind that reactance would give.
    peak_share: float | None = Field(None, gt=0, le=1)
    # As the maker declares it. None fits it to the step.
    effective_reactance_pu: float | None = Field(None, gt=0, le=2)
    # None, with no peak either, leaves only the recovery to be judged.
    rise_s: float | None = Field(None, gt=0, le=0.5)
    # Whether the rise ends at 90 % of the peak that was measured, or of the one that is required.
    rise_to: Literal["peak", "required"] = "peak"
    hold_s: float | None = Field(None, gt=0, le=5)
    decay_s: float | None = Field(None, gt=0, le=5)
    decay_tolerance: float = Field(0.33, gt=0, lt=1)
    # As the maker declares it. With it, the decay expected is x / (droop * omega) and not `decay_s`.
    droop_pu: float | None = Field(None, gt=0, lt=1)
    settling_s: float | None = Field(None, gt=0, le=5)
    # False leaves the verdict to the step test alone, as the code's own text does.
    envelope: bool = True
    # The envelope's lower edge, for a code with no hold time to derive it from.
    band_start_hz: float | None = Field(None, gt=0, le=1000)
    damping_ratio: float = Field(1.0, gt=0, le=1)
    # The source jumps back after this long, and the recovery from both jumps is judged.
    return_s: float | None = Field(None, ge=1, le=60)
    # P is back within the band by then. None is when the last fifth of `return_s` begins.
    recovery_s: float | None = Field(None, gt=0, le=60)
    recovery_band_pu: float = Field(RECOVERY_BAND_PU, gt=0, le=0.5)
    # The rms of the oscillation and distortion that a jump may leave in the current, in that last fifth.
    residual_pu: float = Field(0.02, gt=0, le=0.5)
    # The least damping ratio of the power's swing.
    least_damping: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.jump == 0:
            raise ValueError("jump must not be zero")
        response = (self.peak_pu, self.peak_share, self.rise_s, self.hold_s, self.decay_s, self.settling_s)
        if self.return_s is None or any(response) or self.droop_pu:
            if (self.peak_pu is None) == (self.peak_share is None):
                raise ValueError("give one of peak_pu and peak_share")
            if self.rise_s is None:
                raise ValueError("give rise_s")
        if self.return_s is None and (self.recovery_s or self.least_damping):
            raise ValueError("recovery_s and least_damping need return_s")
        if self.return_s and max(self.recovery_s or 0, self.observation_s) > self.return_s:
            raise ValueError(
                "return_s has to be at least recovery_s, and at least 4 times every other time limit"
            )
        if self.has_envelope and self.hold_s is None and self.band_start_hz is None:
            raise ValueError("give hold_s or band_start_hz, from which the envelope's band starts")
        return self

    @classmethod
    def what_varies(cls, lists: Mapping[str, list[Any]]) -> list[str]:
        jumps = lists.get("jump", [])
        is_pair = len(jumps) == 2 and isinstance(jumps[0], int | float) and jumps[1] == -jumps[0]
        return [DIRECTION if key == "jump" and is_pair else key for key in super().what_varies(lists)]

    @property
    def limits_response(self) -> bool:
        """Whether it sets a peak and a rise."""
        return self.rise_s is not None

    @property
    def is_one_of_a_pair(self) -> bool:
        """Whether its code asks for the same jump the other way too."""
        return DIRECTION in self.varied

    def concerns(self, kind: str) -> bool:
        return kind != "scan" or self.limits_response

    @property
    def observation_s(self) -> float:
        limits_s = (self.rise_s or 0, self.hold_s or 0, self.decay_s or 0, self.settling_s or 0)
        return max(super().observation_s, 4 * max(limits_s))

    @property
    def has_envelope(self) -> bool:
        return self.envelope and self.peak_pu is not None

    @property
    def jump_pu(self) -> float:
        """In radians, or as a share of the voltage."""
        return math.radians(self.jump) if self.element == "P/theta" else self.jump / 100

    @property
    def name(self) -> str:
        return self.id or self.element

    @property
    def tests(self) -> tuple[str, ...]:
        return ("scan", self.kind) if self.has_envelope else (self.kind,)

    def _show_varied(self, key: str, kind: str) -> str:
        if key == DIRECTION:
            # Sequences and scripts name a scan, and a falling jump that has no id, by the element alone.
            is_plain = kind == "scan" or (self.jump < 0 and not self.id)
            return "" if is_plain else f"jump {self.jump:+g}"
        if key != "jump":
            return super()._show_varied(key, kind)
        # A small signal has no direction.
        return f"jump +/-{abs(self.jump):g}" if kind == "scan" else f"jump {self.jump:+g}"

    def demands(self) -> list[str]:
        jump = f"a jump of {self.jump:+g} {'degrees' if self.element == 'P/theta' else '%'}"
        return [*self._response_demands(jump), *self._recovery_demands(jump)]

    def _recovery_demands(self, jump: str) -> list[str]:
        if self.return_s is None:
            return []
        within = f" within {self.recovery_s:g} s" if self.recovery_s else ""
        lines = [
            f"After {jump}, and after the jump back {self.return_s:g} s later, no pole slip",
            f"P returns to within {self.recovery_band_pu:g} pu{within}",
            f"Oscillation and distortion fall to {self.residual_pu:g} pu",
        ]
        return (
            [*lines, f"A damping ratio of at least {self.least_damping:g}"] if self.least_damping else lines
        )

    def _response_demands(self, jump: str) -> list[str]:
        if self.rise_s is None:
            return []
        peak = f"{self.peak_pu:g} pu" if self.peak_pu else f"{self.peak_share:.0%} of a voltage source's"
        rise_to = "measured" if self.rise_to == "peak" else "required"
        lines = [
            f"After {jump}, a peak of at least {peak}",
            f"A rise to 90 % of the {rise_to} peak within {1000 * self.rise_s:.3g} ms",
        ]
        if self.hold_s:
            lines.append(f"Holds for {1000 * self.hold_s:.3g} ms")
        if self.droop_pu:
            lines.append(f"Decays as a droop of {100 * self.droop_pu:.3g} % implies")
        elif self.decay_s:
            lines.append(f"Decays in {1000 * self.decay_s:.3g} ms ± {100 * self.decay_tolerance:.3g} %")
        if self.settling_s:
            lines.append(f"Settles in {1000 * self.settling_s:.3g} ms")
        return lines

    def distance(self, tested: Requirement) -> float:
        """Any jump of this element may serve: its assessment compares the set-up and scales the limits."""
        if not isinstance(tested, JumpRequirement) or tested.element != self.element:
            return math.inf
        dispatch_pu = math.hypot(self.p_pu - tested.p_pu, self.q_pu - tested.q_pu)
        return dispatch_pu + abs(self.impedance_pu - tested.impedance_pu) + abs(self.jump_pu - tested.jump_pu)
