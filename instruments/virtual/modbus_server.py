"""A Modbus gateway on loopback, with units behind it. pymodbus frames the messages and carries them out."""

import asyncio
import socket
from collections.abc import Sequence
from typing import Any, Protocol

from pymodbus.constants import ExcCodes
from pymodbus.framer import FramerRTU, FramerSocket
from pymodbus.pdu import DecodePDU, ExceptionResponse, ModbusPDU

from instruments.virtual.loopback import LoopbackServer
from instruments.virtual.plant import Plant
from instruments.virtual.settings import VirtualSettings

COIL, DISCRETE_INPUT, HOLDING, INPUT = "coil", "discrete input", "holding register", "input register"
_TABLES = {1: COIL, 2: DISCRETE_INPUT, 3: HOLDING, 4: INPUT, 5: COIL, 6: HOLDING, 15: COIL, 16: HOLDING}


class StandInUnit(Protocol):
    """Called with the plant's lock held."""

    def image(self, table: str) -> dict[int, int]:
        """Every register or bit that can be read, by address."""

    def write(self, table: str, address: int, values: list[int]) -> ExcCodes | None: ...


class ModbusGateway:
    def __init__(self, plant: Plant, units: dict[int, StandInUnit], settings: VirtualSettings) -> None:
        self.units = units
        self._plant, self._rtu = plant, settings.modbus_framing == "rtu"
        self.server = LoopbackServer(self._serve, one_connection=settings.one_connection)

    def _serve(self, connection: socket.socket) -> None:
        framer = (FramerRTU if self._rtu else FramerSocket)(DecodePDU(is_server=True))
        pending = b""
        with asyncio.Runner() as runner:
            while received := connection.recv(4096):
                pending += received
                used, request = framer.handleFrame(pending, 0, 0)
                pending = pending[used:]
                # On a serial line, a unit that is not there says nothing.
                if request and (request.dev_id in self.units or not self._rtu):
                    reply = runner.run(self._reply(request))
                    reply.dev_id, reply.transaction_id = request.dev_id, request.transaction_id
                    connection.sendall(framer.buildFrame(reply))

    async def _reply(self, request: ModbusPDU) -> ModbusPDU:
        if request.dev_id not in self.units:
            return ExceptionResponse(request.function_code, ExcCodes.GATEWAY_NO_RESPONSE)
        if request.function_code not in _TABLES:
            return ExceptionResponse(request.function_code, ExcCodes.ILLEGAL_FUNCTION)
        data_store: Any = self
        with self._plant.lock:
            return await request.datastore_update(data_store, request.dev_id)

    async def async_getValues(  # noqa: N802 (pymodbus's name)
        self, unit_id: int, function: int, address: int, count: int
    ) -> list[int] | ExcCodes:
        image = self.units[unit_id].image(_TABLES[function])
        addresses = range(address, address + count)
        return (
            [image[each] for each in addresses] if image.keys() >= {*addresses} else ExcCodes.ILLEGAL_ADDRESS
        )

    async def async_setValues(  # noqa: N802
        self, unit_id: int, function: int, address: int, values: Sequence[int]
    ) -> ExcCodes | None:
        return self.units[unit_id].write(_TABLES[function], address, list(map(int, values)))


def words_at(address: int, data: bytes) -> dict[int, int]:
    return {
        address + index: int.from_bytes(data[2 * index : 2 * index + 2]) for index in range(len(data) // 2)
    }
