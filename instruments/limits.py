"""What a bench may do to the device."""

from pydantic import Field, PositiveFloat

from analysis.settings import Settings


class Limits(Settings):
    """Per unit on the device's rating. A setpoint past a limit is refused; a measurement past one trips."""

    voltage_pu: PositiveFloat = 1.15
    current_pu: PositiveFloat = 1.4
    peak_voltage_pu: PositiveFloat = 1.35
    peak_current_pu: PositiveFloat = 2.0
    frequency_deviation_hz: PositiveFloat = 2.0
    dc_voltage_pu: PositiveFloat = 0.02
    dc_current_pu: PositiveFloat = 0.1
    # The rms of what is left of the current once its steady fundamental is taken out.
    oscillation_pu: PositiveFloat = 0.3
    # Applies while the device is connected.
    least_voltage_pu: PositiveFloat = 0.5
    power_pu: PositiveFloat = 1.1
    # The peak of a multi-sine, in per unit of magnitude or radians of angle.
    perturbation_pu: float = Field(0.02, gt=0, le=0.2)
    phase_jump_deg: float = Field(15.0, ge=0, le=180)
    magnitude_jump_percent: float = Field(10.0, ge=0, le=100)
    # The highest tone that the source and the sensors can carry, in the dq frame.
    bandwidth_hz: PositiveFloat = 1000.0
    # A procedure that asks nothing of the bench for this long is taken to have hung.
    idle_s: PositiveFloat = 120.0
    # The guardian ends a runner that has been silent for this long.
    heartbeat_s: float = Field(1.5, ge=0.5, le=60)
