"""What the SCPI grid simulators share: their limits, their slow commands and their output relay."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field, PositiveFloat

from analysis.errors import InputError
from analysis.rating import Rating
from instruments.durations import Pause, Timeout
from instruments.errors import BenchFault, Tripped
from instruments.limits import Limits
from instruments.roles import Role
from instruments.scpi.commands import Commands, with_values
from instruments.scpi.link import NoReply, ScpiInstrument, ScpiSettings
from instruments.scpi.replies import Question
from instruments.scpi.waiting import wait_for

# The source's own protection backs up the bench's limit, so it is set a little higher.
CURRENT_HEADROOM = 1.1
# Times the bench's peak limit. A higher setting would protect nothing, and is taken for a slip.
_MOST_HEADROOM = 2.0

# A bench file turns it off with "".
OptionalQuestion = Annotated[Question | None, BeforeValidator(lambda value: None if value == "" else value)]


class GridSimulatorSettings(ScpiSettings):
    # Line-to-neutral rms. The amplifier's gain depends on it.
    range_v: float = Field(gt=0, le=100_000)
    # Sent after the driver's own set-up. They may have fields, such as "FREQ {f0_hz}".
    prepare_commands: Commands = ()
    # What selects the external analog reference. Empty if that is done on the front panel.
    amplifier_commands: Commands
    current_limit_a: PositiveFloat | None = None
    switch_s: Timeout = 4.0
    # For a change of range or mode.
    slow_timeout_s: Timeout = 10.0
    # Yes once every overlapped command has ended.
    done_query: OptionalQuestion = Question(query="*OPC?")
    # For what no query shows: further waits after the relay is switched, and after each slow command.
    relay_s: Pause = 0.0
    pause_s: Pause = 0.0


class GridSimulator(ScpiInstrument):
    roles: frozenset[Role] = frozenset({"source"})
    trip_names: ClassVar[Mapping[int, str]] = {}

    def __init__(self, settings: GridSimulatorSettings, rating: Rating, limits: Limits) -> None:
        super().__init__(settings)
        self._source_settings = settings
        self._f0_hz = rating.f0_hz
        self._voltage_limit_v = limits.voltage_pu * rating.peak_voltage_v / math.sqrt(2)
        rated_a = rating.peak_current_a / math.sqrt(2)
        self._current_limit_a = settings.current_limit_a or CURRENT_HEADROOM * limits.current_pu * rated_a
        most_a = _MOST_HEADROOM * limits.peak_current_pu * rated_a
        if settings.current_limit_a and settings.current_limit_a > most_a:
            raise InputError(
                f"the source's current_limit_a of {settings.current_limit_a:g} A would not protect a device "
                f"rated at {rated_a:.1f} A; the most allowed is {most_a:.1f} A"
            )
        if self._voltage_limit_v > settings.range_v:
            raise InputError(
                f"the voltage limit of {limits.voltage_pu:g} pu is {self._voltage_limit_v:.1f} V line to "
                f"neutral, above the source's range_v of {settings.range_v:g} V"
            )
        fields = {
            "f0_hz": self._f0_hz,
            "range_v": settings.range_v,
            "voltage_limit_v": self._voltage_limit_v,
            "voltage_limit_ll_v": self._voltage_limit_v * math.sqrt(3),
            "voltage_limit_peak_v": self._voltage_limit_v * math.sqrt(2),
            "current_limit_a": self._current_limit_a,
            "current_limit_peak_a": self._current_limit_a * math.sqrt(2),
        }
        prepare_commands = (with_values(command, fields) for command in settings.prepare_commands)
        self._own_commands = (*prepare_commands, *settings.amplifier_commands)
        # The longest that a source in good order takes to confirm that it is off.
        self.patience_s = settings.switch_s + settings.slow_timeout_s + settings.relay_s
        self._may_be_on = False

    def set_output(self, on: bool) -> None:
        if on:
            check = self.until_switched_off()
            if trips := self.trips():
                raise self.fault(
                    f"has tripped ({', '.join(trips)}); find the cause and clear it by hand", Tripped
                )
            self._close_relay(check)
            return
        try:
            self._open_relay()
        except BenchFault:
            self._may_be_on = True
            raise
        self._may_be_on = False

    def output_is_on(self) -> bool:
        """The state query may say "off" while the relay is still closed, so a failed switch-off counts."""
        return self._reads_on() or self._may_be_on

    def trips(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _reads_on(self) -> bool:
        raise NotImplementedError

    def _close_relay(self, check: Callable[[], None]) -> None:
        """`check` raises if the output has been switched off meanwhile."""
        raise NotImplementedError

    def _open_relay(self) -> None:
        raise NotImplementedError

    def _switch_on_and_wait(
        self, commands: tuple[str, ...], state: Question | str, check: Callable[[], None]
    ) -> None:
        check()
        self.switch_on(commands, state)
        self._finish("; ".join(commands), self._source_settings.relay_s, check)

    def _switch_off_and_wait(self, commands: tuple[str, ...], *states: Question | str) -> None:
        # An "on" that was still under way may close the relay after it has read back as open.
        for _ in range(2):
            self.switch_off(commands, *states)
            self._wait_until_done("; ".join(commands), self._is_done_now)
            time.sleep(self._source_settings.relay_s)
            if not any(map(self.query_flag, states)):
                return
        raise self.fault(f"comes on again after {'; '.join(commands)}")

    def _send_own_commands(self) -> None:
        """Those of the bench file, which end the set-up."""
        self._send_slow(*self._own_commands)
        if self._reads_on():
            self.set_output(False)
            raise self.fault("came on during prepare_commands or amplifier_commands, which must leave it off")

    def _send_slow(self, *commands: str) -> None:
        """Each has ended before the next is sent."""
        check = self.until_switched_off()
        for command in commands:
            check()
            self.send(command, timeout_s=self._source_settings.slow_timeout_s)
            self._finish(command, self._source_settings.pause_s, check)

    def _finish(self, command: str, pause_s: float, check: Callable[[], None]) -> None:
        # Some sources answer "not yet", and others hold their reply back.
        reply_s = self._source_settings.slow_timeout_s
        self._wait_until_done(command, lambda done: self.query_flag(done, reply_s), check)
        wait_for(lambda: False, pause_s, check)
        # An overlapped command can fail after it was accepted.
        self.refuse_errors(command, self._errors_after(""))

    def _is_done_now(self, done: Question) -> bool:
        """For switching off. It asks anew instead of waiting long, since the request may have been lost."""
        try:
            return self.query_flag(done)
        except NoReply:
            return False

    def _wait_until_done(
        self, command: str, ask: Callable[[Question], bool], check: Callable[[], None] = lambda: None
    ) -> None:
        done, within_s = self._source_settings.done_query, self._source_settings.slow_timeout_s
        if done and not wait_for(lambda: ask(done), within_s, check):
            raise self.fault(
                f"is still busy {within_s:g} s after {command}; raise slow_timeout_s, or check done_query"
            )

    def _trips_in(self, query: str) -> tuple[str, ...]:
        status = int(self.query_number(query))
        weights = [1 << bit for bit in range(status.bit_length()) if status >> bit & 1]
        return tuple(self.trip_names.get(weight, f"status bit of weight {weight}") for weight in weights)
