"""Stand-ins for a relay module, a load bank and a converter's controller, with register maps of our own."""

import struct
from collections.abc import Callable

from pymodbus.constants import ExcCodes

from analysis.rating import Rating
from instruments.roles import VIRTUAL_MARK
from instruments.virtual.modbus_server import COIL, DISCRETE_INPUT, HOLDING, INPUT, words_at
from instruments.virtual.plant import Plant

_NAME_ADDRESS, _NAME_BYTES = 100, 32


def _name(title: str) -> dict[int, int]:
    return words_at(_NAME_ADDRESS, f"gridbench,{title},{VIRTUAL_MARK},1".encode().ljust(_NAME_BYTES, b"\0"))


class RelayModule:
    """Coil 16 drives a switch. Discrete input 3 is its auxiliary contact, which is normally closed."""

    def __init__(self, title: str, switch: Callable[[bool], None], is_closed: Callable[[], bool]) -> None:
        self._title, self._switch, self._is_closed = title, switch, is_closed

    def image(self, table: str) -> dict[int, int]:
        closed = self._is_closed()
        images = {COIL: {16: int(closed)}, DISCRETE_INPUT: {3: int(not closed)}, INPUT: _name(self._title)}
        return images.get(table, {})

    def write(self, table: str, address: int, values: list[int]) -> ExcCodes | None:
        if (table, address, len(values)) != (COIL, 16, 1):
            return ExcCodes.ILLEGAL_ADDRESS
        self._switch(bool(values[0]))
        return None


class LoadBank:
    """Holding registers 0 and 2 are float32s, in kW and kvar. They are taken when coil 0 switches it on."""

    def __init__(self, plant: Plant, rating: Rating) -> None:
        self._plant, self._base_kva, self._words = plant, rating.s_base_va / 1000, dict.fromkeys(range(4), 0)

    def image(self, table: str) -> dict[int, int]:
        images = {COIL: {0: int(bool(self._plant.load_pu))}, HOLDING: self._words, INPUT: _name("load")}
        return images.get(table, {})

    def write(self, table: str, address: int, values: list[int]) -> ExcCodes | None:
        if (table, address, len(values)) == (COIL, 0, 1):
            power_kva = complex(*struct.unpack(">2f", struct.pack(">4H", *self._words.values())))
            self._plant.load_pu = values[0] * power_kva / self._base_kva
        elif table == HOLDING and (address, len(values)) in ((0, 2), (2, 2)):
            self._words |= dict(enumerate(values, address))
        else:
            return ExcCodes.ILLEGAL_ADDRESS
        return None


class ConverterController:
    """32-bit values have the low word first, and are written whole.

    Holding register 0 is a control word: bit 2 runs it, and bit 8 must stay set for remote control.
    Register 10 is an int32 in steps of 10 W, positive when it absorbs.
    Register 12 is a float32, in V line to line or in kvar.
    Input register 0 is 1 when stopped, 3 when starting and 4 when running.
    Input register 1 has bit 5 set when it is synchronised.
    """

    _RUN, _REMOTE, _SYNCHRONISED, _DC_READY = 1 << 2, 1 << 8, 1 << 5, 1 << 0

    def __init__(self, plant: Plant, rating: Rating) -> None:
        self._plant, self._rating = plant, rating
        self._is_remote = True
        by_voltage = plant.device.reactive_kind == "voltage"
        self._reactive_base = rating.v_base_v if by_voltage else rating.s_base_va / 1000
        high, low = struct.unpack(">2H", struct.pack(">f", self._reactive_base * by_voltage))
        self._references = {10: 0, 11: 0, 12: low, 13: high}

    def image(self, table: str) -> dict[int, int]:
        running, synchronised = self._plant.device.running, self._plant.device.synchronised
        if table == HOLDING:
            return {0: self._RUN * running | self._REMOTE * self._is_remote} | self._references
        state = 4 if synchronised else 3 if running else 1
        status = self._DC_READY | self._SYNCHRONISED * synchronised
        return {0: state, 1: status} | _name("device") if table == INPUT else {}

    def write(self, table: str, address: int, values: list[int]) -> ExcCodes | None:
        if (table, address, len(values)) == (HOLDING, 0, 1):
            self._is_remote = bool(values[0] & self._REMOTE)
            if self._is_remote:
                self._plant.device.set_running(bool(values[0] & self._RUN))
        elif table == HOLDING and (address, len(values)) in ((10, 2), (12, 2), (10, 4)):
            self._references |= dict(enumerate(values, address))
            words = struct.pack(">4H", *(self._references[each] for each in (11, 10, 13, 12)))
            absorbed, reactive = struct.unpack(">if", words)
            self._plant.device.set_references(
                -10 * absorbed / self._rating.s_base_va, reactive / self._reactive_base
            )
        else:
            return ExcCodes.ILLEGAL_ADDRESS
        return None
