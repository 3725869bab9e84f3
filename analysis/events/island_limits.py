"""The loss of the last machine, as a code describes and judges it."""

import math
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, model_validator

from analysis.judging.codes import Requirement
from analysis.settings import Settings

# A quantity has to be seen at rest for this long.
_LEAST_REST_S = 0.5


def _as_range(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given, given)


def _in_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give the range as [minimum, maximum]")
    return span


Span = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], AfterValidator(_in_order)]
_Droop = Annotated[float, Field(ge=0, le=0.5)]
DroopSpan = Annotated[tuple[_Droop, _Droop], BeforeValidator(_as_range), AfterValidator(_in_order)]


class IslandCase(Settings):
    """What shares the island with the device."""

    # At nominal voltage, on the device's rating. The power factor is lagging.
    load_pu: float = Field(gt=0, le=5)
    power_factor: float = Field(0.95, ge=0.5, le=1)
    # The second unit's dispatch, on its own rating; and that rating over the device's.
    second_p_pu: float = Field(ge=-2, le=2)
    second_share: float = Field(0.5, ge=0.05, le=20)
    hold_s: float = Field(5.0, ge=1, le=60)

    @property
    def load_power_pu(self) -> complex:
        return self.load_pu * complex(1, math.tan(math.acos(self.power_factor)))

    def described(self) -> str:
        return (
            f"a load of {self.load_pu:g} pu at power factor {self.power_factor:g}, and a second unit of "
            f"{self.second_share:g} times the rating at {self.second_p_pu:g} pu of its own"
        )


class IslandLimits(Settings):
    """The two ranges of voltage and the excursion's time are MISO's. The other defaults are ours."""

    # Before the breaker opens.
    dispatch_band_pu: float = Field(0.05, gt=0, le=0.5)
    voltage_before_pu: Span = (0.95, 1.05)
    reactive_limit_pu: float = Field(0.33, gt=0, le=2)
    # Before, and at the end.
    oscillation_pu: float = Field(0.02, gt=0, le=0.5)
    frequency_band_hz: float = Field(0.05, gt=0, le=2)
    distortion_pu: float = Field(0.05, gt=0, le=0.5)
    # After.
    response_s: float = Field(0.05, gt=0, le=1)
    settling_s: float = Field(4.0, gt=0, le=59)
    settling_band_pu: float = Field(0.02, gt=0, le=0.5)
    damping_ratio: float = Field(0.3, gt=0, lt=1)
    share_band_pu: float = Field(0.1, gt=0, le=1)
    # One number if the device's setting is known, and otherwise the least and the most.
    droop_pu: DroopSpan = (0.0, 0.05)
    dead_band_hz: float = Field(0.036, ge=0, le=1)
    voltage_droop_pu: DroopSpan = (0.0, 0.3)
    voltage_band_pu: float = Field(0.05, gt=0, le=0.5)
    # Throughout.
    voltage_range_pu: Span = (0.8, 1.1)
    excursion_s: float = Field(0.1, ge=0, le=10)


class IslandingRequirement(Requirement, IslandCase, IslandLimits):
    listable: ClassVar[tuple[str, ...]] = ("p_pu", "q_pu", "load_pu", "second_p_pu")
    limit_keys: ClassVar[frozenset[str]] = frozenset(IslandLimits.model_fields)

    kind: str = "islanding"

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.scr is not None:
            raise ValueError("an islanding test has no test impedance: leave out scr")
        if self.hold_s < self.settling_s + _LEAST_REST_S:
            raise ValueError(f"hold_s has to be at least {_LEAST_REST_S:g} s longer than settling_s")
        return self

    def demands(self) -> list[str]:
        def shown(span: tuple[float, float]) -> str:
            return " to ".join(f"{end:g}" for end in dict.fromkeys(span))

        return [
            f"The grid breaker opens for {self.hold_s:g} s, with {self.described()}",
            f"Before: P within {self.dispatch_band_pu:g} pu of its dispatch and steady within "
            f"{self.oscillation_pu:g} pu, Q within {self.reactive_limit_pu:g} pu, "
            f"{shown(self.voltage_before_pu)} pu of voltage, and the frequency within "
            f"{self.frequency_band_hz:g} Hz",
            f"After: P and Q respond within {self.response_s:g} s, settle within {self.settling_s:g} s with "
            f"a damping ratio of at least {self.damping_ratio:g}, and end within {self.share_band_pu:g} pu "
            "of their share",
            f"At the end: a frequency droop of {shown(self.droop_pu)} pu beyond {self.dead_band_hz:g} Hz, "
            f"and a voltage droop of {shown(self.voltage_droop_pu)} pu",
            f"Before and at the end: a distortion of at most {self.distortion_pu:g} pu",
            f"At the end: no quick oscillation of more than {self.oscillation_pu:g} pu",
            f"Throughout: never outside {shown(self.voltage_range_pu)} pu for more than "
            f"{self.excursion_s:g} s",
        ]
