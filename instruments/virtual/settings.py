"""How the virtual bench is built, and what is wrong with it."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from instruments.start_up import StartOrder, StartUp
from instruments.virtual.modbus_settings import SunSpecStandInSettings
from instruments.virtual.protection import ProtectionSettings

Channel = Literal["va", "vb", "vc", "ia", "ib", "ic"]
Error = Annotated[float, Field(ge=-45, le=45)]
PerChannel = tuple[Error, Error, Error, Error, Error, Error]
DELTA_SIGMA_DELAY_SAMPLES = 40
DELTA_SIGMA_TOP_RATE_HZ = 50_000.0


class VirtualSettings(StartUp):
    """The defaults are as imperfect as a lab, and correctly wired."""

    kind: Literal["power", "controller"] = "power"
    source: Literal["ametek", "chroma-61800", "scpi-source"] = "ametek"
    device_driver: Literal["scpi-device", "sunspec", "modbus-device"] = "scpi-device"
    contactor_driver: Literal["scpi-contactor", "modbus-contactor"] = "scpi-contactor"
    modbus_framing: Literal["tcp", "rtu"] = "tcp"
    sunspec: SunSpecStandInSettings = SunSpecStandInSettings()
    rt_box_generation: Literal[1, 2, 3] = 2
    rt_box_model_format: Literal[1, 2] = 2
    seed: NonNegativeInt = 1
    realtime: bool = False
    sample_rate_hz: float = Field(10_000.0, ge=1000, le=1e6)
    # Without it: 0.1 s, or longer on an RT Box that is paced, since it keeps only one block.
    block_s: float | None = Field(None, ge=0.01, le=1)
    output_lead_s: PositiveFloat = 0.4
    # For every driver. Without it: theirs if paced by the wall clock, and otherwise one that suits a busy PC.
    timeout_s: PositiveFloat | None = None
    one_connection: bool = False
    # Without it: X Series, unless a watchdog is asked for.
    daq: Literal["x-series", "cdaq-9215", "cdaq-9227"] | None = None
    # Without it: a CompactDAQ chassis has one.
    watchdog: bool | None = None
    separate_output: bool = False
    daq_reset_s: NonNegativeFloat = 1.0
    start_order: StartOrder = "contactor-first"
    device_senses: Literal["terminals", "grid"] = "terminals"
    start_delay_s: PositiveFloat = 0.05
    # The filter capacitor, which draws current from the terminals while the device is stopped.
    stopped_susceptance_pu: NonNegativeFloat = 0.05
    protection: ProtectionSettings = ProtectionSettings()
    # R and X of each step of the test impedance: by default SCR 3 with X/R 6. With none, there is no role.
    test_impedances_pu: tuple[tuple[NonNegativeFloat, NonNegativeFloat], ...] = ((0.0548, 0.3288),)

    # What an islanding test needs. The second unit is a copy of the device, at this share of its rating.
    load: bool = False
    grid_breaker: bool = False
    second_unit_share: float | None = Field(None, ge=0.05, le=20)
    load_driver: Literal["scpi-load", "modbus-load"] = "scpi-load"
    grid_breaker_driver: Literal["scpi-grid-breaker", "modbus-grid-breaker"] = "scpi-grid-breaker"

    source_impedance_pu: tuple[NonNegativeFloat, NonNegativeFloat] = (0.0033, 0.0197)
    amplifier_lag_s: float = Field(100e-6, ge=0, le=0.01)
    amplifier_gain_error_percent: float = Field(-1.0, ge=-100)
    fifth_harmonic_percent: NonNegativeFloat = 0.3
    seventh_harmonic_percent: NonNegativeFloat = 0.2
    unbalance_percent: NonNegativeFloat = 0.2
    # Of the rated peak. The noise is rms per sample at 10 kS/s, and each offset is drawn within this bound.
    noise_percent: NonNegativeFloat = 0.1
    offset_percent: NonNegativeFloat = 0.1
    bits: int = Field(16, ge=4, le=48)
    multiplexer_spacing_s: float = Field(11e-6, ge=0, le=1e-3)
    output_clock_error_ppm: float = Field(0.0, ge=-1000, le=1000)
    # Of every input, on top of the delay of a delta-sigma module.
    input_delay_samples: float = Field(0.0, ge=0, le=1000)
    sensor_gain_error_percent: PerChannel = (0, 0, 0, 0, 0, 0)
    # A lead at the rated frequency, made as a shift in time.
    sensor_phase_error_deg: PerChannel = (0, 0, 0, 0, 0, 0)
    test_impedance_error_percent: float = Field(0.0, ge=-100)

    # Phases b and c, between the DAQ and the amplifier.
    swapped_phases: bool = False
    rotated_phases: bool = False
    reversed_amplifier: bool = False
    swapped_sensors: tuple[Channel, Channel] | None = None
    reversed_sensors: tuple[Channel, ...] = ()
    dead_sensors: tuple[Channel, ...] = ()

    @model_validator(mode="after")
    def _only_a_power_bench_islands(self) -> Self:
        if self.kind != "power" and (self.load or self.grid_breaker or self.second_unit_share):
            raise ValueError('a load, a grid breaker and a second unit need kind = "power"')
        return self

    @property
    def uses_modbus(self) -> bool:
        drivers = self.device_driver, self.contactor_driver, self.load_driver, self.grid_breaker_driver
        return not all(driver.startswith("scpi") for driver in drivers)

    @property
    def is_compact_daq(self) -> bool:
        return self.kind == "power" and (self.daq != "x-series" if self.daq else bool(self.watchdog))

    @property
    def sensor_delays_samples(self) -> list[float]:
        is_delta_sigma = [self.is_compact_daq] * 3 + [self.is_compact_daq and self.daq == "cdaq-9227"] * 3
        return [self.input_delay_samples + DELTA_SIGMA_DELAY_SAMPLES * each for each in is_delta_sigma]

    @property
    def driver_block_s(self) -> float:
        return self.block_s or (0.5 if self.realtime and self.kind == "controller" else 0.1)

    @property
    def driver_timeout_s(self) -> float:
        return self.timeout_s or (0.5 if self.realtime else 3.0)
