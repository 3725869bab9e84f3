"""AMETEK (California Instruments) MX and RS grid simulators, as amplifiers of an analog reference.

Page numbers are those of the SCPI programming manual, 7003-961 revision AB.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import ClassVar, Literal

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.settings import Settings
from instruments.durations import Timeout
from instruments.errors import BenchFault
from instruments.limits import Limits
from instruments.scpi.grid_simulator import GridSimulator, GridSimulatorSettings
from instruments.scpi.link import ScpiRefusal
from instruments.scpi.replies import Question

_LOW_RANGE_V = 150.0
_REGENERATING_HZ = (40.0, 80.0)  # p. 205
_INHIBIT_LATCHES = Question(query="OUTP:RI:MODE?", yes=("LATC", "LATCHING"), no=("LIVE", "OFF"))
_WHY_LATCH = (
    "the remote inhibit must latch, or releasing an emergency stop would put the output back on. "
    'If nothing is wired to it, set remote_inhibit = "unused"'
)


class AmetekSettings(GridSimulatorSettings):
    # Whether the unit has the -SNK option, to absorb power.
    regenerative: bool = True
    remote_inhibit: Literal["latching", "unused"] = "latching"
    meter_timeout_s: Timeout = 1.5


@contextmanager
def _if_refused(advice: str) -> Iterator[None]:
    try:
        yield
    except ScpiRefusal as refusal:
        raise BenchFault(f"{refusal}; {advice}") from refusal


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
        lowest_hz, highest_hz = _REGENERATING_HZ
        if settings.regenerative and not lowest_hz <= rating.f0_hz <= highest_hz:
            raise InputError(
                f"an AMETEK source absorbs power only from {lowest_hz:g} to {highest_hz:g} Hz, and the "
                f"rated frequency is {rating.f0_hz:g} Hz"
            )

    def prepare_source(self) -> None:
        settings = self._settings
        self.set_output(False)
        self._latch_inhibit()
        self.send("INST:COUP ALL", "VOLT 0")
        if self.query_number("VOLT:RANG?") != settings.range_v:
            self._send_slow(f"VOLT:RANG {settings.range_v:g}")  # 6 s (p. 110)
        current_a = self._settable_current_a()
        self.send(
            f"VOLT:HIGH {self._voltage_limit_v:.1f}",
            f"FREQ {self._f0_hz:g}",
            f"CURR {current_a:.2f}",
            "CURR:PROT:STAT 1",  # Trip, since folding the voltage back would spoil the test unseen.
            "CURR:PROT:DEL 0.1",
            "VOLT:ALC 0",  # Level control would fight slow magnitude tones.
        )
        if settings.regenerative:
            self._prepare_regeneration(current_a)
        with _if_refused("check the command, and that the unit has the external drive option (-EXTD)"):
            self._send_own_commands()

    def can_absorb(self) -> bool:
        regenerates = self._settings.regenerative and self.query_flag("REG:OUTP?")
        return regenerates and self.query_number("VOLT:ALC?") == 0

    def measured_voltage_v(self) -> tuple[float, ...]:
        voltages_v = []
        for phase in (1, 2, 3):
            self.send(f"INST:NSEL {phase}")
            voltages_v.append(self.query_number("MEAS:VOLT:AC?", self._settings.meter_timeout_s))
        return tuple(voltages_v)

    def trips(self) -> tuple[str, ...]:
        # The condition register, because reading the event register clears it.
        return self._trips_in("STAT:QUES:COND?")

    def _latch_inhibit(self) -> None:
        """The factory's mode is LIVE, and `*RST` goes back to it (p. 75)."""
        if self._settings.remote_inhibit == "latching":
            with _if_refused(_WHY_LATCH):
                self.send("OUTP:RI:MODE LATC")
            if not self.query_flag(_INHIBIT_LATCHES):
                raise self.fault(f"did not take OUTP:RI:MODE LATC; {_WHY_LATCH}")

    def _settable_current_a(self) -> float:
        """The unit gives its highest current for the low range. It falls as the range rises (pp. 86, 149)."""
        range_v, asked_a = self._settings.range_v, self._settings.current_limit_a
        most_a = self.query_number("LIM:CURR?") * _LOW_RANGE_V / range_v
        most_a = math.floor(round(10 * most_a, 2)) / 10
        if asked_a and asked_a > most_a:
            raise self.fault(
                f"takes at most {most_a:g} A on its {range_v:g} V range, and current_limit_a is {asked_a:g}"
            )
        return min(self._current_limit_a, most_a)

    def _prepare_regeneration(self, current_a: float) -> None:
        """`CURR` does not limit the current that the device feeds back. These do (pp. 203-205)."""
        with _if_refused("absorbing power needs the current sink option (-SNK)"):
            self._send_slow("REG:OUTP 1")
        self.send(
            f"REG:CURR {current_a:.2f}",
            "REG:DEV:FREQ 0",  # Open the relay, without first trying a shift in frequency.
            "REG:DEL:FREQ 0.25",  # Both delays are the shortest that the unit takes.
            "REG:DEL:OUTP 0.25",
            "REG:UND 0",  # The voltage is raised from zero.
            f"REG:OVER {self._voltage_limit_v:.1f}",
        )

    def _reads_on(self) -> bool:
        return self.query_flag("OUTP?")

    def _close_relay(self, check: Callable[[], None]) -> None:
        self._latch_inhibit()
        self._switch_on_and_wait(("OUTP 1",), "OUTP?", check)

    def _open_relay(self) -> None:
        # `OUTP 0` alone takes the voltage down first, with the device still connected (p. 74).
        self._switch_off_and_wait(("OUTP:IMM 0", "OUTP 0"), "OUTP?")
