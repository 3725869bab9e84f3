"""The NI hardware that the stand-in can be, and the bench-file tables that suit it."""

from dataclasses import dataclass
from typing import Any, Literal

from instruments.virtual.settings import DELTA_SIGMA_DELAY_SAMPLES, VirtualSettings
from instruments.virtual.sizing import DAQ_RANGE_V, Sizing

_CHASSIS = "cDAQ1"


@dataclass(frozen=True)
class Module:
    """A card, or a module in a chassis."""

    name: str
    product: str
    inputs: int = 0
    outputs: int = 0
    unit: Literal["V", "A"] = "V"
    span: float = DAQ_RANGE_V
    is_delta_sigma: bool = False
    # The only terminal configuration that it takes, if there is only one.
    terminals: str | None = None
    chassis: str | None = None

    @property
    def host(self) -> str:
        """What has the timebase and the watchdog, and what a reset acts on."""
        return self.chassis or self.name


@dataclass(frozen=True)
class Hardware:
    voltage: Module
    current: Module
    output: Module
    chassis_product: str = ""

    @property
    def modules(self) -> dict[str, Module]:
        return {module.name.lower(): module for module in (self.voltage, self.current, self.output)}

    @property
    def sensors(self) -> list[str]:
        """The inputs of va, vb, vc, ia, ib and ic."""
        first = 3 if self.current is self.voltage else 0
        voltages = [f"{self.voltage.name}/ai{index}" for index in range(3)]
        return voltages + [f"{self.current.name}/ai{first + index}" for index in range(3)]

    def scales(self, wiring: Sizing) -> tuple[float, float]:
        """Volts and amperes for each unit at an input. Each sensor's span fills its module's range."""
        return (
            wiring.voltage_scale_v_per_v * DAQ_RANGE_V / self.voltage.span,
            wiring.current_scale_a_per_v * DAQ_RANGE_V / self.current.span,
        )


def hardware_for(settings: VirtualSettings) -> Hardware:
    if settings.is_compact_daq:
        slot = f"{_CHASSIS}Mod"
        voltage = Module(f"{slot}1", "NI 9242", 3, 0, "V", 500.0, True, "RSE", _CHASSIS)
        current = Module(f"{slot}2", "NI 9215", 4, terminals="DIFF", chassis=_CHASSIS)
        if settings.daq == "cdaq-9227":
            current = Module(f"{slot}2", "NI 9227", 4, 0, "A", 14.0, True, "DIFF", _CHASSIS)
        output = Module(f"{slot}3", "NI 9263", outputs=4, chassis=_CHASSIS)
        return Hardware(voltage, current, output, "cDAQ-9178" if settings.watchdog is False else "cDAQ-9189")
    # One card has one timebase, so a clock error needs a second card. No cable joins the two.
    if settings.output_clock_error_ppm or settings.separate_output:
        inputs = Module("Dev1", "PCIe-6320", inputs=16)
        return Hardware(inputs, inputs, Module("Dev2", "PCIe-6323", outputs=4))
    card = Module("Dev1", "PCIe-6363", inputs=16, outputs=4)
    return Hardware(card, card, card)


def daq_tables(settings: VirtualSettings, wiring: Sizing, address: str) -> dict[str, dict[str, Any]]:
    hardware = hardware_for(settings)
    voltage_scale, current_scale = hardware.scales(wiring)
    common = {
        "driver": "nidaq",
        "grpc_address": address,
        "timeout_s": settings.driver_timeout_s,
        "sample_rate_hz": settings.sample_rate_hz,
        "block_s": settings.driver_block_s,
    }
    inputs: dict[str, Any] = {
        "voltage_inputs": hardware.sensors[:3],
        "voltage_scale_v_per_v": voltage_scale,
        "current_inputs": hardware.sensors[3:],
        f"current_scale_a_per_{hardware.current.unit.lower()}": current_scale,
    }
    if settings.is_compact_daq:
        inputs["channels"] = {
            module.name: {
                f"range_{module.unit.lower()}": module.span,
                "delay_samples": DELTA_SIGMA_DELAY_SAMPLES if module.is_delta_sigma else 0,
            }
            for module in (hardware.voltage, hardware.current)
        }
    outputs = {
        "outputs": [f"{hardware.output.name}/ao{index}" for index in range(3)],
        "output_lead_s": settings.output_lead_s,
        "amplifier_gain_v_per_v": wiring.amplifier_gain_v_per_v,
        "amplifier_polarity": 1,
    }
    if settings.separate_output:
        return {"daq": common | inputs, "output": common | outputs}
    return {"daq": common | inputs | outputs}
