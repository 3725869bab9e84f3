"""What the SCPI grid simulators share."""

import math
from collections.abc import Mapping
from typing import ClassVar

from pydantic import PositiveFloat

from analysis.errors import InputError
from analysis.rating import Rating
from instruments.limits import Limits
from instruments.roles import Role
from instruments.scpi.link import Commands, ScpiInstrument, ScpiSettings

# The source's own protection backs up the bench's limit, so it is set a little higher.
CURRENT_HEADROOM = 1.1


class GridSimulatorSettings(ScpiSettings):
    # Line-to-neutral rms. The amplifier's gain depends on it.
    range_v: PositiveFloat
    # What selects the external analog reference. Empty if that is done on the front panel.
    amplifier_commands: Commands
    current_limit_a: PositiveFloat | None = None
    # For a change of range or mode, during which the instrument is silent.
    slow_timeout_s: PositiveFloat = 10.0


class GridSimulator(ScpiInstrument):
    roles: frozenset[Role] = frozenset({"source"})
    trip_names: ClassVar[Mapping[int, str]] = {}

    def __init__(self, settings: GridSimulatorSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings)
        self._f0_hz = rating.f0_hz
        self._voltage_limit_v = limits.voltage_pu * rating.peak_voltage_v / math.sqrt(2)
        self._current_limit_a = settings.current_limit_a or (
            CURRENT_HEADROOM * limits.current_pu * rating.peak_current_a / math.sqrt(2)
        )
        if self._voltage_limit_v > settings.range_v:
            raise InputError(
                f"the voltage limit of {limits.voltage_pu:g} pu is {self._voltage_limit_v:.1f} V line to "
                f"neutral, above the source's range_v of {settings.range_v:g} V"
            )

    def _trips_in(self, query: str) -> tuple[str, ...]:
        status = int(self.query_number(query))
        weights = [1 << bit for bit in range(status.bit_length()) if status >> bit & 1]
        return tuple(self.trip_names.get(weight, f"status bit of weight {weight}") for weight in weights)

    def _refuse_trips(self, trips: tuple[str, ...]) -> None:
        if trips:
            raise self.fault(f"has tripped ({', '.join(trips)}); find the cause and clear it by hand")
