"""Any grid simulator that takes lines of text. The bench file gives every command."""

import math
import re
from collections.abc import Callable
from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, Field, model_validator

from analysis.rating import Rating
from analysis.settings import Settings
from instruments.durations import Timeout
from instruments.limits import Limits
from instruments.scpi.commands import Line, Queries, SomeCommands
from instruments.scpi.grid_simulator import GridSimulator, GridSimulatorSettings, OptionalQuestion
from instruments.scpi.replies import Question, meaning

_PHASES = 3
_VOLT_UNIT = re.compile(r"\s*V(RMS|AC)?\b", re.IGNORECASE)

# It goes into messages, which have one line.
Name = Annotated[str, AfterValidator(lambda name: " ".join(name.split()))]


class ScpiSourceSettings(GridSimulatorSettings):
    on_commands: SomeCommands
    off_commands: SomeCommands
    output_query: Question
    # A register in which any bit counts as a trip. Empty if the source has none.
    trip_query: Line
    # Further protections, by name. Yes is a trip.
    trip_states: dict[Name, Question] = Field(default_factory=dict)
    # Each must be yes before the output goes on.
    required_states: dict[Name, Question] = Field(default_factory=dict)
    # Whether it absorbs power: the bench file's word for it, or a query.
    regenerative: bool | None = None
    regenerative_query: OptionalQuestion = None
    # Their replies, in order, are the rms voltages of the three phases.
    meter_queries: Queries = ()
    meter_line_to_line: bool = False
    meter_timeout_s: Timeout = 1.5

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.regenerative is None and self.regenerative_query is None:
            raise ValueError("say whether the source absorbs power, by regenerative or regenerative_query")
        if len(self.meter_queries) not in (0, 1, _PHASES):
            raise ValueError("meter_queries must be one query for all three phases, or one for each")
        return self


class ScpiSource(GridSimulator):
    settings_type: ClassVar[type[Settings]] = ScpiSourceSettings
    title = "source"

    def __init__(self, settings: ScpiSourceSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings, rating, limits)
        self._settings = settings

    def prepare_source(self) -> None:
        self.set_output(False)
        self._send_own_commands()
        self._check_required_states()

    def can_absorb(self) -> bool:
        question = self._settings.regenerative_query
        return self._settings.regenerative is not False and (not question or self.query_flag(question))

    def measured_voltage_v(self) -> tuple[float, ...] | None:
        settings = self._settings
        if not settings.meter_queries:
            return None
        reply = ",".join(self.query(query, settings.meter_timeout_s) for query in settings.meter_queries)
        readings = [meaning(part) for part in re.split(r"\s*[,;]\s*|\s+", _VOLT_UNIT.sub("", reply))]
        voltages_v = [reading for reading in readings if isinstance(reading, float)]
        if not len(voltages_v) == len(readings) == _PHASES:
            raise self.unreadable("; ".join(settings.meter_queries), reply, "three voltages")
        return tuple(volts / (math.sqrt(3) if settings.meter_line_to_line else 1) for volts in voltages_v)

    def trips(self) -> tuple[str, ...]:
        settings = self._settings
        named = [name for name, state in settings.trip_states.items() if self.query_flag(state)]
        return (*named, *(self._trips_in(settings.trip_query) if settings.trip_query else ()))

    def _check_required_states(self) -> None:
        for name, state in self._settings.required_states.items():
            if not self.query_flag(state):
                raise self.fault(
                    f"says no to {state.query}, but {name!r} in required_states needs yes. Check the "
                    "source's set-up and prepare_commands"
                )

    def _reads_on(self) -> bool:
        return self.query_flag(self._settings.output_query)

    def _close_relay(self, check: Callable[[], None]) -> None:
        self._check_required_states()
        *earlier, last = self._settings.on_commands
        check()
        self._send_slow(*earlier)  # such as a relay that has to be closed before the output is enabled
        self._switch_on_and_wait((last,), self._settings.output_query, check)

    def _open_relay(self) -> None:
        self._switch_off_and_wait(self._settings.off_commands, self._settings.output_query)
