"""What every SCPI driver shares: the link, the error queue and switching with read-back."""

import contextlib
import math
import re
import threading
import time
from typing import Annotated, Any, ClassVar

import pyvisa
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt
from pyvisa import rname

from analysis.settings import Settings
from instruments.addresses import network_resource, serial_resource
from instruments.errors import BenchFault

_MAX_QUEUED_ERRORS = 40
_POLL_S = 0.02
_WORDS = {"ON": 1.0, "TRUE": 1.0, "OFF": 0.0, "FALSE": 0.0}


def _one_line(command: str) -> str:
    if not (command.isascii() and command.isprintable()):
        raise ValueError(f"{command!r} is not one line of ASCII text")
    return command.strip()


def _setting(command: str) -> str:
    # An unread reply would be taken for the answer to the next query.
    if not command or "?" in command:
        raise ValueError(f"{command!r} must be a command, and not a query")
    return command


def _visa_address(address: str) -> str:
    rname.parse_resource_name(address)
    return address


Line = Annotated[str, AfterValidator(_one_line)]
Query = Annotated[Line, Field(min_length=1)]
Commands = Annotated[
    tuple[Annotated[Line, AfterValidator(_setting)], ...],
    BeforeValidator(lambda commands: [commands] if isinstance(commands, str) else commands),
]
SomeCommands = Annotated[Commands, Field(min_length=1)]


class ScpiSettings(Settings):
    address: Annotated[str, AfterValidator(_visa_address)]
    # Text that the identity must contain, such as a serial number.
    identity: str = ""
    timeout_s: PositiveFloat = 0.5
    # How long a relay may take to read back its new state.
    switch_s: PositiveFloat = 0.5
    visa_library: str = "@py"
    baud_rate: PositiveInt = 115200
    line_end: str = Field("\n", min_length=1)
    # Written on its own after each line.
    after_line: str = ""
    identity_query: Query = "*IDN?"
    # Empty for an instrument that has no error queue.
    error_query: Line = "SYST:ERR?"


def is_no_error(reply: str) -> bool:
    return re.fullmatch(r'[+-]?0+\s*(,.*)?|"?no errors?\.?"?', reply, re.IGNORECASE) is not None


class ScpiInstrument:
    """Reconnects after any failure, since a late reply would otherwise answer the next query."""

    needs_operator: ClassVar[bool] = False
    # For messages, and a pattern that the identity of this kind of instrument matches.
    title: ClassVar[str] = "instrument"
    identity_pattern: ClassVar[str] = ""

    def __init__(self, settings: ScpiSettings) -> None:
        self._link_settings = settings
        self._lock = threading.RLock()
        self._resource: Any = None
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
            if resource is not None:
                with contextlib.suppress(OSError, pyvisa.Error):
                    resource.close()

    def fault(self, what: str) -> BenchFault:
        return BenchFault(f"the {self.title} at {self._link_settings.address} {what}")

    def query_number(self, query: str, timeout_s: float | None = None) -> float:
        reply = self._exchange("", query, timeout_s)
        with contextlib.suppress(ValueError):
            text = reply.strip('"').upper()
            number = _WORDS[text] if text in _WORDS else float(text)
            if math.isfinite(number):
                return number
        self.close()
        raise self.fault(f"answered {query} with {reply!r}, which is not a number, ON or OFF")

    def query_flag(self, query: str) -> bool:
        number = self.query_number(query)
        if number not in (0, 1):
            raise self.fault(f"answered {query} with {number:g}, which is neither on nor off")
        return bool(number)

    def send(self, *commands: str, timeout_s: float | None = None) -> None:
        """Stops at the first command that the instrument refuses."""
        with self._lock:
            for command in commands:
                if not self._queue_is_empty:
                    self._errors_after("")  # left by somebody else
                if errors := self._errors_after(command, timeout_s):
                    raise self.fault(f"refused {command}: {'; '.join(errors)}")

    def switch_on(self, commands: tuple[str, ...], state_query: str) -> None:
        self.send(*commands)
        if not self._reads_back(state_query, True):
            raise self.fault(f"is still off after {'; '.join(commands)}")

    def switch_off(self, commands: tuple[str, ...], state_query: str) -> None:
        """Sends every command whatever the error queue says, and tries again over a new link."""
        with self._lock:
            for is_retry in (False, True):
                try:
                    errors = [error for command in commands for error in self._errors_after(command)]
                    is_off = self._reads_back(state_query, False)
                    break
                except BenchFault:
                    if is_retry:
                        raise
        if not is_off:
            raise self.fault(f"is still on after {'; '.join([*commands, *errors])}")

    def _reads_back(self, query: str, state: bool) -> bool:
        deadline_s = time.monotonic() + self._link_settings.switch_s
        while self.query_flag(query) != state:
            if time.monotonic() > deadline_s:
                return False
            time.sleep(_POLL_S)
        return True

    def _errors_after(self, command: str, timeout_s: float | None = None) -> list[str]:
        query = self._link_settings.error_query
        errors: list[str] = []
        reply = self._exchange(command, query, timeout_s)
        while query and not is_no_error(reply) and len(errors) < _MAX_QUEUED_ERRORS:
            errors.append(reply)
            reply = self._exchange("", query)
        self._queue_is_empty = True
        return list(dict.fromkeys(errors))

    def _exchange(self, command: str, query: str, timeout_s: float | None = None) -> str:
        settings = self._link_settings
        with self._lock:
            try:
                if self._resource is None:
                    self._open()
                    self._check_identity()
                resource = self._resource
                resource.timeout = 1000 * (timeout_s or settings.timeout_s)
                for line in filter(None, (command, query)):
                    resource.write(line)
                    if settings.after_line:
                        resource.write_raw(settings.after_line.encode("latin-1"))
                return str(resource.read()).strip(" \t\r\n\x00\x04") if query else ""
            except BaseException as error:
                self.close()  # Ctrl-C, too, leaves a reply on its way.
                # pyvisa-py raises plain Exception when it cannot connect.
                if isinstance(error, BenchFault) or not isinstance(error, Exception):
                    raise
                timed_out = getattr(error, "error_code", None) == pyvisa.constants.StatusCode.error_timeout
                cause = "no reply in time" if timed_out else " ".join(str(error).split())
                raise self.fault(f"failed on {command or query or 'connecting'}: {cause}") from error

    def _check_identity(self) -> None:
        """On every new link, so that no command ever goes to the wrong instrument."""
        settings = self._link_settings
        identity = self._exchange("", settings.identity_query)
        if not re.search(self.identity_pattern, identity, re.IGNORECASE):
            raise self.fault(f"is another kind of instrument: {identity!r}")
        if settings.identity.casefold() not in identity.casefold():
            raise self.fault(f"identifies as {identity!r}, not {settings.identity!r}")
        self._identity = identity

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
