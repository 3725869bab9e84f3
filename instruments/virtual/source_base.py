"""What the stand-ins for grid simulators share. Their own waveform generators are not simulated."""

import math
from collections.abc import Callable

from analysis.rating import Rating
from instruments.limits import Limits
from instruments.virtual.overlapped import Overlapped
from instruments.virtual.plant import Plant
from instruments.virtual.scpi_server import ScpiError, ScpiStandIn, flag, number
from instruments.virtual.settings import VirtualSettings
from instruments.virtual.sizing import RANGES_V, Sizing

# The AMETEK manual's time for a change of range. It gives none for the relay.
RANGE_S = 6.0
RELAY_S = 1.0
_TRIP_WEIGHTS = {"voltage fault": 1, "over-current": 2, "over-temperature": 8, "remote inhibit": 512}


class SourceStandIn(ScpiStandIn):
    def __init__(self, plant: Plant, settings: VirtualSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(plant, one_connection=settings.one_connection)
        self._rating = rating
        self._wanted_range_v = Sizing.sized_for(rating, limits).range_v
        self._ranges_v = sorted({*RANGES_V, self._wanted_range_v})
        # In real time it starts as an earlier run would have left it, which saves a change of range.
        self.range_v = self._wanted_range_v if settings.realtime else self._ranges_v[0]
        self.overlapped = Overlapped(plant, paced=settings.realtime)
        self._amplifier_mode = False
        self._relay_moves: list[bool] = []
        self.values: dict[str, float] = {}

    def _execute(self, line: str) -> list[str]:
        with self.plant.lock:
            self.overlapped.catch_up()
            return super()._execute(line)

    def _trip_register(self) -> int:
        return sum(_TRIP_WEIGHTS[trip] for trip in self.plant.trips)

    def _programmed_output(self) -> bool:
        """Where the relay will be when it has stopped moving."""
        return self._relay_moves[-1] if self._relay_moves else self.plant.relay_closed

    def _move_relay(self, closed: bool, duration_s: float = RELAY_S) -> None:
        if closed != self._programmed_output():
            self._relay_moves.append(closed)
            self.overlapped.start(duration_s, lambda: self.plant.set_relay(self._relay_moves.pop(0)))

    def _require_open_relay(self) -> None:
        if self.plant.relay_closed or self._relay_moves:
            raise ScpiError(-300, "Device specific error")

    def _set_amplifier_mode(self, argument: str) -> None:
        self._amplifier_mode = flag(argument)
        self._update_gain()

    def _update_gain(self) -> None:
        """The amplifier's gain goes with the range."""
        self.plant.source_gain = self._amplifier_mode * self.range_v / self._wanted_range_v

    def _checked_range(self, argument: str) -> float:
        self._require_open_relay()
        if number(argument) not in self._ranges_v:
            raise ScpiError(-222, "Data out of range")
        return number(argument)

    def _set_range(self, range_v: float) -> None:
        self.range_v = range_v
        self._update_gain()

    def _start_range_change(self, argument: str) -> None:
        range_v = self._checked_range(argument)
        self.overlapped.start(RANGE_S, lambda: self._set_range(range_v))

    def _add_setting(self, header: str, parse: Callable[[str], float], value: float = 0) -> None:
        """A command that takes a value, and the query that gives it back."""

        def command(argument: str) -> None:
            self.values[header] = parse(argument)
            self._update_protection()

        self.values[header] = value
        self.commands[header] = command
        self.queries[f"{header}?"] = lambda: f"{self.values[header]:g}"

    def _update_protection(self) -> None:
        raise NotImplementedError

    def _trip_above(self, current_a: float, delay_s: float = 0.1) -> None:
        self.plant.trip_current_pu = current_a * math.sqrt(2) / self._rating.peak_current_a
        self.plant.trip_delay_s = delay_s

    def _voltage(self, argument: str) -> float:
        return number(argument, 0, self.range_v)

    def _frequency(self, argument: str) -> float:
        return number(argument, 16, 820)

    def _rms_v(self, phase: int) -> float:
        return self.plant.source_rms_pu(phase) * self._rating.peak_voltage_v
