"""What every SCPI driver shares: the link, the error queue and switching with read-back."""

import contextlib
import re
import threading
import time
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import pyvisa
from pydantic import AfterValidator, Field
from pyvisa import rname

from analysis.settings import Settings
from instruments.addresses import network_resource, serial_resource
from instruments.durations import Timeout
from instruments.errors import BenchFault
from instruments.scpi.commands import Line, Query
from instruments.scpi.replies import Question, is_no_error, meaning
from instruments.scpi.waiting import discard_unsent, wait_for, wait_for_reply

_MAX_QUEUED_ERRORS = 40
_VISA_TIMEOUT = pyvisa.constants.StatusCode.error_timeout
# How long "off" waits for its turn on the link, and how soon it is first repeated if it has no effect.
_TURN_S = 0.05
_REPEAT_S = 0.5


class ScpiRefusal(BenchFault):
    """The instrument has queued an error for a command."""


class NoReply(BenchFault):
    """The instrument may be gone, or only busy."""


def _visa_address(address: str) -> str:
    rname.parse_resource_name(address)
    return address


class ScpiSettings(Settings):
    address: Annotated[str, AfterValidator(_visa_address)]
    # Text that the identity must contain, such as a serial number.
    identity: str = ""
    timeout_s: Timeout = 0.5
    # How long a relay may take to read back its new state.
    switch_s: Timeout = 0.5
    visa_library: str = "@py"
    baud_rate: int = Field(115200, gt=0, le=20_000_000)
    line_end: str = Field("\n", min_length=1)
    # Written on its own after each line.
    after_line: str = ""
    identity_query: Query = "*IDN?"
    # Empty for an instrument that has no error queue.
    error_query: Line = "SYST:ERR?"
    # Its reply when the queue is empty, if that is not one of the usual ones.
    no_error: Line = ""


class ScpiInstrument:
    """Reconnects after any failure, since a late reply would otherwise answer the next query."""

    needs_operator: ClassVar[bool] = False
    # For messages, and a pattern that the identity of this kind of instrument matches.
    title: ClassVar[str] = "instrument"
    identity_pattern: ClassVar[str] = ""

    def __init__(self, settings: ScpiSettings) -> None:
        self._link_settings = settings
        self._lock = threading.RLock()
        self._writing = threading.Lock()
        self._resource: Any = None
        self._is_identified = False
        self._switch_offs = 0
        self._identity = ""
        self._queue_is_empty = False

    @property
    def resources(self) -> tuple[str, ...]:
        address = rname.parse_resource_name(self._link_settings.address)
        if isinstance(address, rname.TCPIPSocket):
            return (network_resource(address.host_address, int(address.port)),)
        if isinstance(address, rname.TCPIPInstr):
            return (network_resource(address.host_address, address.lan_device_name),)
        if isinstance(address, rname.ASRLInstr):
            return (serial_resource(address.board),)
        if isinstance(address, rname.USBInstr):
            return (f"usb:{address.serial_number.upper()}",)
        return (str(address).upper(),)

    def connect(self) -> str:
        with self._lock:
            self.close()
            try:
                self._exchange("", "")
            except BenchFault:
                # An instrument that takes one connection may not yet have seen the last one end.
                self._exchange("", "")
            return self._identity

    def close(self) -> None:
        with self._lock:
            resource, self._resource, self._queue_is_empty = self._resource, None, False
            self._is_identified = False
            if resource is not None:
                with contextlib.suppress(OSError, pyvisa.Error):
                    resource.close()

    def fault(self, what: str, kind: type[BenchFault] = BenchFault) -> BenchFault:
        return kind(f"the {self.title} at {self._link_settings.address} {what}")

    def query(self, query: str, timeout_s: float | None = None) -> str:
        return self._exchange("", query, timeout_s)

    def unreadable(self, query: str, reply: str, expected: str) -> BenchFault:
        """Ends the link, since the reply may belong to an earlier query."""
        self.close()
        return self.fault(f"answered {query} with {reply!r}, which is not {expected}")

    def query_number(self, query: str, timeout_s: float | None = None) -> float:
        reply = self.query(query, timeout_s)
        if isinstance(number := meaning(reply), str):
            raise self.unreadable(query, reply, "a number")
        return number

    def query_flag(self, question: Question | str, timeout_s: float | None = None) -> bool:
        question = Question.model_validate(question)
        reply = self.query(question.query, timeout_s)
        if (answer := question.answer(reply)) is None:
            expected = "a register" if question.mask else f"one of {[*question.yes, *question.no]}"
            raise self.unreadable(question.query, reply, expected)
        return answer

    def send(self, *commands: str, timeout_s: float | None = None) -> None:
        """Stops at the first command that the instrument refuses, or when it is being switched off."""
        check = self.until_switched_off()
        with self._lock:
            for command in commands:
                if not self._queue_is_empty:
                    self._errors_after("")  # left by somebody else
                check()
                self.refuse_errors(command, self._errors_after(command, timeout_s))

    def refuse_errors(self, command: str, errors: list[str]) -> None:
        if errors:
            raise self.fault(f"refused {command}: {'; '.join(errors)}", ScpiRefusal)

    def until_switched_off(self) -> Callable[[], None]:
        """A check that raises once another thread has begun to switch the instrument off."""
        switch_offs = self._switch_offs

        def check() -> None:
            if self._switch_offs != switch_offs:
                raise self.fault("was switched off in the middle of a command")

        return check

    def switch_on(self, commands: tuple[str, ...], state: Question | str) -> None:
        check = self.until_switched_off()
        switch_s = self._link_settings.switch_s
        # Some instruments answer nothing while a relay moves.
        reply_s = max(self._link_settings.timeout_s, switch_s)
        self.send(*commands, timeout_s=reply_s)
        if not wait_for(lambda: self.query_flag(state, reply_s), switch_s, check):
            raise self.fault(f"is still off after {'; '.join(commands)}")

    def switch_off(self, commands: tuple[str, ...], *states: Question | str) -> None:
        """Sends every command whatever the error queue says, until every state reads off.

        A busy instrument may ignore a command or be silent, so it is tried for `switch_s`.
        """
        self._switch_offs += 1
        self._write_out_of_turn(commands)
        deadline_s = time.monotonic() + self._link_settings.switch_s
        errors: list[str] = []
        repeat_s, is_due, has_failed = _REPEAT_S, True, False
        while True:
            try:
                if is_due and has_failed:
                    # A new link has just answered. No reply is awaited, as a command may be why none came.
                    for command in commands:
                        self._exchange(command, "")
                    is_due = False
                elif is_due:
                    with self._lock:
                        errors = [error for command in commands for error in self._errors_after(command)]
                within_s = min(repeat_s, deadline_s - time.monotonic())
                if wait_for(lambda: not any(map(self.query_flag, states)), within_s):
                    return
            except BenchFault as fault:
                may_be_busy = isinstance(fault, NoReply) and time.monotonic() < deadline_s
                if has_failed and not may_be_busy:
                    raise
                has_failed = True
            else:
                if time.monotonic() >= deadline_s:
                    raise self.fault(f"is still on after {'; '.join([*commands, *errors])}")
                repeat_s, is_due = 2 * repeat_s, True  # ever more rarely, in case it starts a ramp anew

    def _write_out_of_turn(self, commands: tuple[str, ...]) -> None:
        """For when another thread is waiting for a slow reply. A command has no reply to confuse it with."""
        if self._lock.acquire(timeout=_TURN_S):
            self._lock.release()
        elif self._is_identified:
            # The other thread may close the link at any moment. The commands are sent again in their turn.
            with contextlib.suppress(Exception):
                self._write(*commands)

    def _errors_after(self, command: str, timeout_s: float | None = None) -> list[str]:
        query, no_error = self._link_settings.error_query, self._link_settings.no_error
        errors: list[str] = []
        reply = self._exchange(command, query, timeout_s)
        while query and len(errors) < _MAX_QUEUED_ERRORS:
            if is_no_error(reply) or (no_error and meaning(reply) == meaning(no_error)):
                break
            errors.append(reply)
            reply = self._exchange("", query)
        self._queue_is_empty = True
        return list(dict.fromkeys(errors))

    def _write(self, *lines: str) -> None:
        with self._writing:
            for line in filter(None, lines):
                self._resource.write(line)
                if after_line := self._link_settings.after_line:
                    self._resource.write_raw(after_line.encode("latin-1"))

    def _exchange(self, command: str, query: str, timeout_s: float | None = None) -> str:
        usual_s, switch_offs = self._link_settings.timeout_s, self._switch_offs

        def patience_s() -> float:
            """A slow reply may have been lost, and then must not keep "off" from a new link."""
            return timeout_s if timeout_s and self._switch_offs == switch_offs else usual_s

        with self._lock:
            try:
                if self._resource is None:
                    self._open()
                    self._check_identity()
                resource = self._resource
                resource.timeout = 1000 * patience_s()
                self._write(command, query)
                if not query:
                    return ""
                wait_for_reply(resource, patience_s)
                return str(resource.read()).strip(" \t\r\n\x00\x04")
            except BaseException as error:
                discard_unsent(self._resource)
                self.close()  # Ctrl-C, too, leaves a reply on its way.
                # pyvisa-py raises plain Exception when it cannot connect.
                if isinstance(error, BenchFault) or not isinstance(error, Exception):
                    raise
                failed = f"failed on {command or query or 'connecting'}"
                if isinstance(error, TimeoutError) or getattr(error, "error_code", None) == _VISA_TIMEOUT:
                    raise self.fault(f"{failed}: no reply in time", NoReply) from error
                raise self.fault(f"{failed}: {' '.join(str(error).split())}") from error

    def _check_identity(self) -> None:
        """On every new link, so that no command ever goes to the wrong instrument."""
        settings = self._link_settings
        identity = self._exchange("", settings.identity_query)
        if not re.search(self.identity_pattern, identity, re.IGNORECASE):
            raise self.fault(f"is another kind of instrument: {identity!r}. Check its address and driver")
        if settings.identity.casefold() not in identity.casefold():
            raise self.fault(f"identifies as {identity!r}, not {settings.identity!r}")
        self._identity, self._is_identified = identity, True

    def _open(self) -> None:
        settings = self._link_settings
        is_serial = isinstance(rname.parse_resource_name(settings.address), rname.ASRLInstr)
        # The manager is shared by the whole process, so it is never closed.
        self._resource = pyvisa.ResourceManager(settings.visa_library).open_resource(
            settings.address,
            open_timeout=round(1000 * settings.timeout_s),
            write_termination=settings.line_end,
            read_termination=settings.line_end[-1],
            encoding="latin-1",
            **({"baud_rate": settings.baud_rate} if is_serial else {}),  # type: ignore[arg-type]
        )
