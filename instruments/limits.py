"""What a bench may do to the device."""

from typing import NamedTuple, Self

from pydantic import Field, model_validator

from analysis.settings import Settings

DEFAULT_DURATION_S = 10.0
DEFAULT_RECOVERY_S = 5.0


def is_wider(name: str, value: float, other: float) -> bool:
    return value < other if name == "least_voltage_pu" else value > other


class EventTimes(NamedTuple):
    duration_s: float
    recovery_s: float


class EventLimits(Settings):
    """In a bench file, what it grants for declared events. In a step's plan, what that needs to be granted.

    A limit that is left out is no wider than at other times.
    """

    voltage_pu: float | None = Field(None, gt=0, le=2)
    least_voltage_pu: float | None = Field(None, ge=0, le=1)
    current_pu: float | None = Field(None, gt=0, le=5)
    peak_voltage_pu: float | None = Field(None, gt=0, le=2.5)
    peak_current_pu: float | None = Field(None, gt=0, le=8)
    frequency_deviation_hz: float | None = Field(None, gt=0, le=15)
    dc_voltage_pu: float | None = Field(None, gt=0, le=0.5)
    dc_current_pu: float | None = Field(None, gt=0, le=1)
    oscillation_pu: float | None = Field(None, gt=0, le=5)
    phase_jump_deg: float | None = Field(None, ge=0, le=180)
    magnitude_jump_percent: float | None = Field(None, ge=0, le=200)
    # Of one event, and of the device's recovery from it.
    duration_s: float | None = Field(None, gt=0, le=3600)
    recovery_s: float | None = Field(None, ge=1, le=600)
    # The test impedance, whose switches then have to carry and break the current.
    switch_under_load: bool = False
    # The grid breaker may open under load, and leave the device to carry the load with the second unit.
    islanding: bool = False

    @property
    def widened(self) -> dict[str, float]:
        return self.model_dump(include=set(WIDENED), exclude_none=True)

    def times(self, limits: "Limits") -> EventTimes:
        """Those that are left out are the bench's."""
        granted = limits.events or self
        return EventTimes(
            self.duration_s or granted.duration_s or DEFAULT_DURATION_S,
            self.recovery_s or granted.recovery_s or DEFAULT_RECOVERY_S,
        )


class Limits(Settings):
    """Per unit on the device's rating. A setpoint past a limit is refused; a measurement past one trips.

    The upper bounds catch per cent, volts or amperes typed for per unit, which would switch a limit off.
    """

    voltage_pu: float = Field(1.15, gt=0, le=1.5)
    current_pu: float = Field(1.4, gt=0, le=3)
    peak_voltage_pu: float = Field(1.35, gt=0, le=2)
    peak_current_pu: float = Field(2.0, gt=0, le=5)
    frequency_deviation_hz: float = Field(2.0, gt=0, le=10)
    dc_voltage_pu: float = Field(0.02, gt=0, le=0.2)
    dc_current_pu: float = Field(0.1, gt=0, le=0.5)
    # The rms of what is left of the current once its steady fundamental is taken out.
    oscillation_pu: float = Field(0.3, gt=0, le=1.5)
    # Applies while the device is connected.
    least_voltage_pu: float = Field(0.5, gt=0, le=1)
    power_pu: float = Field(1.1, gt=0, le=2)
    # The peak of a multi-sine, in per unit of magnitude or radians of angle.
    perturbation_pu: float = Field(0.02, gt=0, le=0.2)
    phase_jump_deg: float = Field(15.0, ge=0, le=180)
    magnitude_jump_percent: float = Field(10.0, ge=0, le=100)
    # The highest tone that the source and the sensors can carry, in the dq frame.
    bandwidth_hz: float = Field(1000.0, gt=0, le=50_000)
    # A procedure that asks nothing of the bench for this long is taken to have hung.
    idle_s: float = Field(120.0, gt=0, le=7200)
    # The guardian ends a runner that has been silent for this long.
    heartbeat_s: float = Field(1.5, ge=0.5, le=60)
    events: EventLimits | None = None

    @model_validator(mode="after")
    def _events_only_widen(self) -> Self:
        for name, granted in (self.events.widened if self.events else {}).items():
            if is_wider(name, usual := getattr(self, name), granted):
                raise ValueError(
                    f"events.{name} = {granted:g} is tighter than {name} = {usual:g}: an event limit can "
                    "only be wider. Widen it, or leave it out"
                )
        return self

    @property
    def in_event(self) -> Self:
        """The widest that ever apply, and so what the instruments have to carry."""
        return self.model_copy(update=self.events.widened if self.events else {})


WIDENED = tuple(name for name in EventLimits.model_fields if name in Limits.model_fields)
