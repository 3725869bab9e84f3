"""AMETEK (California Instruments) MX and RS grid simulators, as amplifiers of an analog reference."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import PositiveFloat

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.limits import Limits
from instruments.scpi.grid_simulator import GridSimulator, GridSimulatorSettings


class AmetekSettings(GridSimulatorSettings):
    # Whether the unit has the option to absorb power.
    regenerative: bool = True
    meter_timeout_s: PositiveFloat = 1.5


class Ametek(GridSimulator):
    settings_type: ClassVar[type[Settings]] = AmetekSettings
    title = "AMETEK source"
    identity_pattern = r"(california instruments|ametek)[^,]*,\s*(mx|rs)"
    trip_names: ClassVar[Mapping[int, str]] = {
        1: "voltage fault",
        2: "over-current",
        8: "over-temperature",
        512: "remote inhibit",
        4096: "current limiting",
    }

    def __init__(self, settings: AmetekSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, rating, limits)
        self._settings = settings

    def prepare_source(self) -> None:
        settings = self._settings
        self.set_output(False)
        self.send("INST:COUP ALL", "VOLT 0")
        # A change of range takes seconds.
        if self.query_number("VOLT:RANG?") != settings.range_v:
            self.send(f"VOLT:RANG {settings.range_v:g}", timeout_s=settings.slow_timeout_s)
        self.send(
            f"VOLT:HIGH {self._voltage_limit_v:.1f}",
            f"FREQ {self._f0_hz:g}",
            f"CURR {self._current_limit_a:.2f}",
            "CURR:PROT:STAT 1",  # Trip, since folding the voltage back would spoil the test unseen.
            "CURR:PROT:DEL 0.1",
            "VOLT:ALC 0",  # Level control would fight slow magnitude tones.
        )
        if settings.regenerative:
            self.send("REG:STAT ON", timeout_s=settings.slow_timeout_s)
        self.send(*settings.amplifier_commands, timeout_s=settings.slow_timeout_s)

    def can_absorb(self) -> bool:
        regenerates = self._settings.regenerative and self.query_flag("REG:STAT?")
        return regenerates and self.query_number("VOLT:ALC?") == 0

    def set_output(self, on: bool) -> None:
        if on:
            self._refuse_trips(self.trips())
            self.switch_on(("OUTP 1",), "OUTP?")
        else:
            self.switch_off(("OUTP 0",), "OUTP?")

    def output_is_on(self) -> bool:
        return self.query_flag("OUTP?")

    def measured_voltage_v(self) -> tuple[float, ...]:
        voltages_v = []
        for phase in (1, 2, 3):
            self.send(f"INST:NSEL {phase}")
            voltages_v.append(self.query_number("MEAS:VOLT:AC?", self._settings.meter_timeout_s))
        return tuple(voltages_v)

    def trips(self) -> tuple[str, ...]:
        # The condition register, because reading the event register clears it.
        return self._trips_in("STAT:QUES:COND?")
