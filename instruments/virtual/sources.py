"""Stand-ins for the grid simulators. Their own waveform generators are not simulated."""

import math
from collections.abc import Callable

from analysis.rating import Rating
from instruments.roles import VIRTUAL_MARK
from instruments.virtual.plant import Plant
from instruments.virtual.scpi_server import ScpiError, ScpiStandIn, flag, number
from instruments.virtual.wiring import RANGES_V, Wiring

_TRIP_WEIGHTS = {"voltage fault": 1, "over-current": 2, "over-temperature": 8}


class SourceStandIn(ScpiStandIn):
    def __init__(self, plant: Plant, rating: Rating, wiring: Wiring, *, one_connection: bool) -> None:
        super().__init__(plant, one_connection=one_connection)
        self._rating = rating
        self._ranges_v = sorted({*RANGES_V, wiring.range_v})
        self._wanted_range_v = wiring.range_v
        self.range_v = self._ranges_v[0]
        self._amplifier_mode = False
        self.values: dict[str, float] = {}
        # No real unit's command for this is known, so the stand-in has one that no real unit would take.
        self.commands["VIRT:AMPL"] = self._set_amplifier_mode
        self.commands["VOLT:RANG"] = self._set_range
        self.commands["INST:COUP"] = lambda _: None
        self.queries["VOLT:RANG?"] = lambda: f"{self.range_v:.1f}"
        self.queries["STAT:QUES:COND?"] = lambda: sum(_TRIP_WEIGHTS[trip] for trip in plant.trips)

    def _set_amplifier_mode(self, argument: str) -> None:
        self._amplifier_mode = flag(argument)
        self._update_gain()

    def _update_gain(self) -> None:
        """The amplifier's gain goes with the range."""
        self.plant.source_gain = self._amplifier_mode * self.range_v / self._wanted_range_v

    def _set_range(self, argument: str) -> None:
        if self.plant.relay_closed:
            raise ScpiError(-300, "Device specific error")
        if number(argument) not in self._ranges_v:
            raise ScpiError(-222, "Data out of range")
        self.range_v = number(argument)
        self._update_gain()

    def _add_setting(self, header: str, apply: Callable[[str], float], value: float = 0) -> None:
        """A command that takes a value, and the query that gives it back."""
        self.values[header] = value
        self.commands[header] = lambda argument: self.values.update({header: apply(argument)})
        self.queries[f"{header}?"] = lambda: f"{self.values[header]:g}"

    def _voltage(self, argument: str) -> float:
        return number(argument, 0, self.range_v)

    def _frequency(self, argument: str) -> float:
        return number(argument, 16, 820)

    def _current_limit(self, argument: str) -> float:
        self.plant.trip_current_pu = number(argument, 0) * math.sqrt(2) / self._rating.peak_current_a
        return number(argument)


class AmetekStandIn(SourceStandIn):
    identity = f"CALIFORNIA INSTRUMENTS,MX30-3Pi,{VIRTUAL_MARK},Rev 5.53"

    def __init__(self, plant: Plant, rating: Rating, wiring: Wiring, *, one_connection: bool) -> None:
        super().__init__(plant, rating, wiring, one_connection=one_connection)
        self._add_setting("INST:NSEL", lambda argument: int(number(argument, 1, 3)), 1)
        self._add_setting("VOLT", self._voltage)
        self._add_setting("VOLT:HIGH", self._voltage, self.range_v)
        self._add_setting("VOLT:ALC", lambda argument: number(argument, 0, 2), 1)
        self._add_setting("FREQ", self._frequency, 60)
        self._add_setting("CURR", self._current_limit)
        self._add_setting("CURR:PROT:STAT", flag, 1)
        self.commands |= {
            "CURR:PROT:DEL": lambda argument: setattr(plant, "trip_delay_s", number(argument, 0.1, 5)),
            "REG:STAT": lambda argument: setattr(plant, "absorbs", flag(argument)),
            "OUTP:PROT:CLE": self._clear_protection,
        }
        self.queries |= {"REG:STAT?": lambda: plant.absorbs, "MEAS:VOLT:AC?": self._measure_voltage}
        for header in ("OUTP", "OUTP:STAT"):
            self.commands[header] = lambda argument: plant.set_relay(flag(argument))
            self.queries[f"{header}?"] = lambda: plant.relay_closed

    def _measure_voltage(self) -> str:
        phase = int(self.values["INST:NSEL"]) - 1
        return f"{self.plant.source_rms_pu(phase) * self._rating.peak_voltage_v:.3f}"

    def _clear_protection(self, _: str) -> None:
        """As on the real unit, this puts the output back on."""
        if self.plant.trips:
            self.plant.trips.clear()
            self.plant.set_relay(True)


class ChromaStandIn(SourceStandIn):
    """Its replies take the other spellings that a driver may meet."""

    identity = f"Chroma ATE,61845,{VIRTUAL_MARK},1.00"
    no_error = "No Error"
    reply_end = "\r\n"

    def __init__(self, plant: Plant, rating: Rating, wiring: Wiring, *, one_connection: bool) -> None:
        super().__init__(plant, rating, wiring, one_connection=one_connection)
        plant.absorbs = True
        self._relay = False
        self._add_setting("SOUR:VOLT:LEV:IMM:AMPL:AC", self._voltage)
        self._add_setting("SOUR:VOLT:LIM:AC", self._voltage, self.range_v)
        self._add_setting("SOUR:FREQ", self._frequency, 60)
        self._add_setting("SOUR:CURR:LIM", self._current_limit)
        self.commands |= {
            "INST:PHAS": lambda _: None,
            "INST:EDIT": lambda _: None,
            "OUTP:REL": self._set_relay,
            "OUTP:STAT": lambda argument: plant.set_relay(flag(argument) and self._relay),
        }
        self.queries |= {
            "OUTP:REL?": lambda: "ON" if self._relay else "OFF",
            "OUTP:STAT?": lambda: "ON" if plant.relay_closed else "OFF",
        }

    def _set_relay(self, argument: str) -> None:
        self._relay = flag(argument)
        self.plant.set_relay(self._relay and self.plant.relay_closed)
