"""A SunSpec register map: where its models are, and their points by name."""

from contextlib import suppress
from typing import Any

from sunspec2.modbus.client import SunSpecModbusClientDevice, SunSpecModbusClientModel

from instruments.modbus.register_map import to_bytes, to_words
from instruments.modbus.unit import ModbusRefusal, ModbusUnit

COMMON, MEASUREMENTS, CAPACITY, ENTER_SERVICE, CONTROLS, OPERATION = 1, 701, 702, 703, 704, 715

_USED = (COMMON, MEASUREMENTS, CAPACITY, ENTER_SERVICE, CONTROLS, OPERATION)
# Drafts of these were shorter, with their points in other places.
_LEAST_LENGTHS = {CONTROLS: 65, OPERATION: 7}
_BASE_ADDRESSES = (40000, 0, 50000)
_MARKER = b"SunS"
_END = 0xFFFF
_HEADER = 2  # registers: a model's id and its length
_SCALE_FACTORS = range(-10, 11)


class SunSpecPoints(SunSpecModbusClientDevice):  # type: ignore[misc]
    """pysunspec2's models over a line that other drivers can share, which its own two transports cannot."""

    def __init__(self, unit: ModbusUnit) -> None:
        super().__init__()
        self._unit = unit
        self.listed: list[str] = []
        self._walk(self._first_model_address())

    def read(self, addr: int, count: int) -> bytes:
        return to_bytes(self._unit.read("holding_register", addr, count))

    def _first_model_address(self) -> int:
        for base in _BASE_ADDRESSES:
            with suppress(ModbusRefusal):
                if self.read(base, len(_MARKER) // 2) == _MARKER:
                    return base + len(_MARKER) // 2
        raise self._unit.fault("is not a SunSpec device: register 40000, 0 or 50000 should hold 'SunS'")

    def _walk(self, address: int) -> None:
        """One request a model, where `scan` makes several: a stop may be waiting for this."""
        # Some maps end with no end marker, or with one that has no length.
        with suppress(ModbusRefusal):
            while address + _HEADER <= _END:
                header = self.read(address, _HEADER)
                model_id, length = to_words(header)
                if model_id in (_END, 0):
                    break
                # A second common model starts another device's models.
                if model_id == COMMON and CONTROLS in self.models:
                    break
                if length < _LEAST_LENGTHS.get(model_id, 0):
                    self.listed.append(f"a draft of {model_id}")
                else:
                    self.listed.append(str(model_id))
                    if model_id in _USED and model_id not in self.models:
                        self.add_model(
                            SunSpecModbusClientModel(model_id, address, length, None, header, self)
                        )
                address += _HEADER + length

    def point(self, model_id: int, name: str) -> Any:
        return self.models[model_id][0].points[name]

    def fetch(self, model_id: int, first: str, last: str = "") -> dict[str, Any]:
        """Reads the points from `first` to `last` at once. Those that are not implemented are left out."""
        if model_id not in self.models:
            return {}
        model = self.models[model_id][0]
        start, stop = model.points[first].offset, model.points[last or first].offset
        points = {
            name: point
            for name, point in model.points.items()
            if start <= point.offset <= stop and point.offset + point.len <= _HEADER + model.model_len
        }
        if not points:
            return {}
        data = self.read(model.model_addr + start, sum(point.len for point in points.values()))
        values = {}
        for name, point in points.items():
            own = data[2 * (point.offset - start) :][: 2 * point.len]
            # Its own decoder gives up on text that is not UTF-8.
            is_text = point.pdef["type"] == "string"
            value = own.partition(b"\0")[0].decode(errors="replace") if is_text else point.info.data_to(own)
            if value is not None and value != "" and point.info.is_impl(value):
                values[name] = value
        return values

    def unit_of(self, model_id: int, name: str, values: dict[str, Any]) -> float | None:
        """What one count stands for, if both the point and its scale factor are implemented."""
        factor_name = self.point(model_id, name).sf
        if name in values and values.get(factor_name) in _SCALE_FACTORS:
            return float(10.0 ** values[factor_name])
        return None

    def symbol(self, model_id: int, name: str, value: int | None) -> str | None:
        """None for a value that the specification does not define."""
        symbols = self.point(model_id, name).pdef["symbols"]
        return next((symbol["name"] for symbol in symbols if symbol["value"] == value), None)

    def _number(self, model_id: int, name: str, value: int | str) -> int:
        symbols = self.point(model_id, name).pdef.get("symbols", ())
        return int(next((symbol["value"] for symbol in symbols if symbol["name"] == value), value))

    def holds(self, model_id: int, name: str, value: int | str) -> bool:
        return self.fetch(model_id, name).get(name) == self._number(model_id, name, value)

    def fits(self, model_id: int, name: str, value: int) -> bool:
        """For a signed point, whose most negative value means "not implemented"."""
        return bool(abs(value) < 2 ** (16 * self.point(model_id, name).len - 1))

    def put(self, model_id: int, name: str, value: int | str) -> None:
        point = self.point(model_id, name)
        words = to_words(point.info.to_data(self._number(model_id, name, value), 2 * point.len))
        self._unit.write(
            "holding_register", point.model.model_addr + point.offset, words, f"{name} = {value}"
        )
