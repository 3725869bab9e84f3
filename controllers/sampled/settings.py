"""The tables of a controller's device file."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from analysis.settings import Settings
from controllers.sampled.description import Value

MOST_DELAY_SAMPLES = 64
SAMPLE_TIMES_S = 1e-7, 0.1
LEAST_START_DELAY_S = 0.05

# Our signal with the controller's unit for it, or a constant. A list fills a wide port from left to right.
Mapped = Value | list[Value]


class PowerStageTable(Settings):
    """Per unit: bridge, xf, capacitor, xc, terminals."""

    xf_pu: PositiveFloat
    rf_pu: NonNegativeFloat = 0.0
    bc_pu: NonNegativeFloat = 0.0
    # The damping resistors: in series with the capacitor, and across both.
    rd_pu: NonNegativeFloat = 0.0
    rp_pu: PositiveFloat | None = None
    xc_pu: NonNegativeFloat = 0.0
    rc_pu: NonNegativeFloat = 0.0
    delay_samples: int = Field(1, ge=0, le=MOST_DELAY_SAMPLES)

    # Without it, the bridge makes any voltage.
    dc_voltage_v: PositiveFloat | None = None
    dc_source: Literal["battery", "power"] = "battery"
    dc_resistance_ohm: NonNegativeFloat = 0.0
    dc_capacitance_f: PositiveFloat | None = None
    # Without it: space vectors for a controller that asks for volts, and else its legs as they are.
    modulation: Literal["sine", "space-vector"] | None = None
    bridge: Literal["averaged", "switching"] = "averaged"
    # Without it, the carrier has one period for each sample.
    switching_hz: float | None = Field(None, ge=100, le=1e6)
    dead_time_s: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = {name for name, value in self if value != type(self).model_fields[name].default}
        on_dc = {"dc_source", "dc_resistance_ohm", "dc_capacitance_f", "modulation", "bridge", "dead_time_s"}
        needs = {
            "bc_pu": {"rd_pu", "rp_pu"},
            "dc_voltage_v": on_dc,
            "dc_capacitance_f": {"dc_source", "dc_resistance_ohm"},
        }
        for needed, keys in needs.items():
            if needed not in given and given & keys:
                raise ValueError(f"{min(given & keys)} needs {needed}")
        return self


class ControllerTable(Settings):
    file: str
    sample_time_s: float | None = Field(None, ge=SAMPLE_TIMES_S[0], le=SAMPLE_TIMES_S[1])
    parameters: dict[str, Value] = Field(default_factory=dict)
    inputs: dict[str, Mapped] = Field(default_factory=dict)
    outputs: dict[str, str | list[str]] = Field(default_factory=dict)
    # The reference that moves Q, where both v_ref and q_ref are mapped.
    reactive_kind: Literal["voltage", "power"] | None = None
    # From the first call until the bridge may be unblocked.
    start_delay_s: float = Field(LEAST_START_DELAY_S, ge=LEAST_START_DELAY_S, le=600)
    # Of the PC's time. A call that takes longer is a hang.
    timeout_s: float = Field(5.0, ge=0.1, le=3600)
