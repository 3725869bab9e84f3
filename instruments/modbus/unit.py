"""What every Modbus driver shares: requests to one unit, its identity, and waiting for a state."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, Literal, TypeVar

from pydantic import PositiveFloat
from pymodbus.exceptions import ConnectionException, ModbusIOException
from pymodbus.pdu import ModbusPDU

from instruments.errors import BenchFault
from instruments.modbus.line import Client, Line, LineSettings, line_for

Table = Literal["coil", "discrete_input", "holding_register", "input_register"]
Answer = TypeVar("Answer")

_POLL_S = 0.02
# A request and its reply, without their data.
_FRAME_CHARACTERS = 17
_EXCEPTIONS = {
    1: "illegal function",
    2: "illegal address",
    3: "illegal value",
    4: "device failure",
    5: "still working",
    6: "busy",
    10: "the gateway has no path to it; check unit_id and the gateway's set-up",
    11: "it does not answer the gateway; check its power, its cable and unit_id",
}
_NOT_REACHED = (5, 6, 10, 11)


class ModbusRefusal(BenchFault):
    """The unit answered, and will not do it."""


class _NotReached(Exception):
    """The request is worth sending again."""


class UnitSettings(LineSettings):
    # Text that the identity must contain, such as a serial number.
    identity: str = ""
    # How long a switch may take to read back its new state.
    switch_s: PositiveFloat = 0.5
    # 16 for a unit that does not take function 6 for a single register.
    write_function: Literal[6, 16] = 6


class ModbusUnit:
    """Sends a request that gets no reply once more: gateways drop idle links, and noise spoils frames."""

    needs_operator: ClassVar[bool] = False
    title: ClassVar[str]

    def __init__(self, settings: UnitSettings) -> None:
        self._unit_settings = settings
        self._identified_on: Client | None = None
        self._is_identifying = False
        self._identity = ""
        self._late_reply_until_s = 0.0

    @property
    def resources(self) -> tuple[str, ...]:
        return (self._unit_settings.resource,)

    @cached_property
    def _line(self) -> Line:
        return line_for(self._unit_settings)

    def close(self) -> None:
        if "_line" in vars(self):  # Finding the line looks its host up.
            with self._line.turn():
                self._line.close()

    def read_identity(self) -> str:
        raise NotImplementedError

    def identify(self) -> str:
        with self._line.turn():
            self._identity, self._identified_on = "", None
        self._request("connecting", lambda client: None)
        return self._identity

    def fault(self, what: str, kind: type[BenchFault] = BenchFault) -> BenchFault:
        return kind(f"the {self.title} at {self._unit_settings.place} {what}")

    def read(self, table: Table, address: int, count: int = 1) -> list[int]:
        what = f"reading {table.replace('_', ' ')} {address}"

        def ask(client: Client) -> list[int]:
            function = {
                "coil": client.read_coils,
                "discrete_input": client.read_discrete_inputs,
                "holding_register": client.read_holding_registers,
                "input_register": client.read_input_registers,
            }[table]
            reply = function(address, count=count, device_id=self._unit_settings.unit_id)
            self._raise_exception(what, reply)
            values = list(map(int, reply.registers if table.endswith("register") else reply.bits[:count]))
            if len(values) != count:
                raise _NotReached("the reply does not fit the request")
            return values

        return self._request(what, ask, count)

    def write(self, table: Table, address: int, values: Sequence[int], name: str = "") -> None:
        what = f"writing {name or table.replace('_', ' ') + f' {address}'}"
        settings = self._unit_settings

        def ask(client: Client) -> None:
            if table == "coil":
                reply = client.write_coil(address, bool(values[0]), device_id=settings.unit_id)
            elif len(values) == 1 and settings.write_function == 6:
                reply = client.write_register(address, values[0], device_id=settings.unit_id)
            else:
                reply = client.write_registers(address, list(values), device_id=settings.unit_id)
            self._raise_exception(what, reply)
            if reply.address != address:
                raise _NotReached("the reply does not fit the request")

        self._request(what, ask, len(values))

    def reads_back(self, is_done: Callable[[], bool]) -> bool:
        deadline_s = time.monotonic() + self._unit_settings.switch_s
        while not is_done():
            if time.monotonic() > deadline_s:
                return False
            time.sleep(_POLL_S)
        return True

    def _raise_exception(self, what: str, reply: ModbusPDU) -> None:
        if reply.isError():
            code = reply.exception_code
            cause = f"Modbus exception {code} ({_EXCEPTIONS.get(code, 'not a standard one')})"
            raise (
                _NotReached(cause)
                if code in _NOT_REACHED
                else self.fault(f"refused {what}: {cause}", ModbusRefusal)
            )

    def _request(self, what: str, ask: Callable[[Client], Answer], count: int = 0) -> Answer:
        for _ in range(2):
            # Outside the turn, so that other units go on meanwhile.
            time.sleep(max(0.0, self._late_reply_until_s - time.monotonic()))
            with self._line.turn():
                if self._is_identifying:
                    return self._exchange(ask, count)
                if self._late_reply_until_s:
                    time.sleep(max(0.0, self._late_reply_until_s - time.monotonic()))
                    self._late_reply_until_s = 0.0
                    self._line.close()
                try:
                    self._check_identity()
                    return self._exchange(ask, count)
                except _NotReached as error:
                    cause = error
        raise self.fault(f"failed on {what}: {cause}") from cause

    def _check_identity(self) -> None:
        """On every new link, so that no command ever goes to the wrong instrument."""
        client = self._exchange(lambda client: client, 0)
        if client is self._identified_on:
            return
        self._is_identifying = True
        try:
            identity = self.read_identity()
        finally:
            self._is_identifying = False
        if self._unit_settings.identity.casefold() not in identity.casefold():
            raise self.fault(f"identifies as {identity!r}, not {self._unit_settings.identity!r}")
        if self._identity not in ("", identity):
            raise self.fault(f"was {self._identity!r}, and now identifies as {identity!r}")
        self._identity, self._identified_on = identity, client

    def _exchange(self, ask: Callable[[Client], Answer], count: int) -> Answer:
        settings = self._unit_settings
        try:
            client = self._line.client(settings)
            timeout_s = settings.timeout_s + settings.transfer_s(_FRAME_CHARACTERS + 2 * count)
            client.comm_params.timeout_connect = client.transaction.comm_params.timeout_connect = timeout_s
            return ask(client)
        except ModbusRefusal:
            raise
        except BaseException as error:
            self._line.close()  # Ctrl-C, too, leaves a reply on its way.
            if not isinstance(error, Exception):
                raise
            if isinstance(error, ModbusIOException) and settings.serial_port:
                # An RTU reply does not say which request it answers, so a late one must pass unheard.
                self._late_reply_until_s = time.monotonic() + settings.timeout_s
            causes = {ModbusIOException: "no reply in time", ConnectionException: "the link was closed"}
            raise _NotReached(causes.get(type(error), " ".join(str(error).split()))) from error
