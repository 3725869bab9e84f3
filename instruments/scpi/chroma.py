"""Chroma 61800 grid simulators. No command was checked against a manual: see docs/reference/sources.md."""

from collections.abc import Callable
from typing import ClassVar

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.limits import Limits
from instruments.scpi.commands import Commands, Query
from instruments.scpi.grid_simulator import GridSimulator, GridSimulatorSettings, OptionalQuestion


class ChromaSettings(GridSimulatorSettings):
    # No query for this is known, so the bench file vouches for it.
    regenerative: bool
    # What selects `range_v`. Empty for a unit with one range.
    range_commands: Commands
    output_query: Query = "OUTP:STAT?"
    relay_query: Query = "OUTP:REL?"
    # Any bit set in its reply counts as a trip.
    trip_query: Query = "STAT:QUES:COND?"
    # A query that the unit does not know would stop every run.
    done_query: OptionalQuestion = None


class Chroma61800(GridSimulator):
    settings_type: ClassVar[type[Settings]] = ChromaSettings
    title = "Chroma source"
    identity_pattern = r"chroma.*618"

    def __init__(self, settings: ChromaSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, rating, limits)
        self._settings = settings

    def prepare_source(self) -> None:
        settings = self._settings
        self.set_output(False)
        self._send_slow("INST:PHAS THREE")
        self.send("INST:EDIT ALL", "INST:COUP ALL", "SOUR:VOLT:LEV:IMM:AMPL:AC 0")
        self._send_slow(*settings.range_commands)
        self.send(
            f"SOUR:VOLT:LIM:AC {self._voltage_limit_v:.1f}",
            f"SOUR:FREQ {self._f0_hz:g}",
            f"SOUR:CURR:LIM {self._current_limit_a:.2f}",
        )
        self._send_own_commands()

    def can_absorb(self) -> bool:
        return self._settings.regenerative

    def measured_voltage_v(self) -> None:
        return None

    def trips(self) -> tuple[str, ...]:
        return self._trips_in(self._settings.trip_query)

    def _reads_on(self) -> bool:
        return self.query_flag(self._settings.output_query)

    def _close_relay(self, check: Callable[[], None]) -> None:
        self._switch_on_and_wait(("OUTP:REL ON",), self._settings.relay_query, check)
        self._switch_on_and_wait(("OUTP:STAT ON",), self._settings.output_query, check)

    def _open_relay(self) -> None:
        states = self._settings.output_query, self._settings.relay_query
        self._switch_off_and_wait(("OUTP:STAT OFF", "OUTP:REL OFF"), *states)
