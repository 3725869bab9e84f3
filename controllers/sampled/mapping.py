"""Reads a device file's `inputs` and `outputs` against what the controller declares."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from analysis.errors import InputError
from analysis.rating import Rating
from analysis.spelling import suggestion
from controllers.sampled.description import ControllerPort, Description
from controllers.sampled.settings import ControllerTable, Mapped
from controllers.sampled.signals import DRIVES, INPUTS, ON_DC_LINK, OUTPUTS, PHASES, SignalElement, units_of

CONSTANT, RECORD = "constant", "record"
# Such as "v kV", "-i A" or "i 0.05 A", which is one count for every 0.05 A.
_ENTRY = re.compile(r"\s*(-?)\s*(\w+)(?:\s+(\d*\.?\d+(?:[eE][-+]?\d\d?)?))?\s*(\S*)\s*")


class Wire(NamedTuple):
    """The controller's number is `scale` times ours. A constant is `scale` itself."""

    port: str
    position: int
    element: SignalElement
    scale: float


@dataclass(frozen=True)
class Wiring:
    inputs: tuple[Wire, ...]
    outputs: tuple[Wire, ...]
    # Each output that drives nothing, by its name in the record.
    monitors: dict[str, tuple[str, int]]
    remarks: tuple[str, ...]

    @property
    def sources(self) -> set[str]:
        return {wire.element.source for wire in (*self.inputs, *self.outputs)}

    @property
    def drive(self) -> str:
        return min(self.sources.intersection(DRIVES))


def grouped(ports: Sequence[ControllerPort]) -> dict[str, list[ControllerPort]]:
    """FMI 2 has no arrays. Its V[1], V[2] and V[3] can also be mapped together, as V."""
    groups: dict[str, list[tuple[int, ControllerPort]]] = {}
    for port in ports:
        if indexed := re.fullmatch(r"(.+)\[(\d+)]", port.name):
            groups.setdefault(indexed[1], []).append((int(indexed[2]), port))
    return {name: [port for _, port in sorted(each, key=lambda k: k[0])] for name, each in groups.items()}


def connect(
    description: Description, table: ControllerTable, rating: Rating, dc_voltage_v: float | None
) -> Wiring:
    reader = _MappingReader(rating, dc_voltage_v)
    inputs = reader.wires("inputs", description.inputs, table.inputs, INPUTS)
    outputs = reader.wires("outputs", description.outputs, table.outputs, OUTPUTS)
    outputs = [wire for wire in outputs if wire.element.source != RECORD]
    for port, _ in _unwired(description.inputs, inputs):
        raise InputError(
            f"controller.inputs: {port.name} has no mapping. Give it a signal, or a constant such as 0"
        )
    driven = sorted((wire.element.source, wire.element.phase) for wire in outputs)
    if ("enable", 0) in driven:
        driven.remove(("enable", 0))
    if driven not in ([(drive, phase) for phase in range(len(PHASES))] for drive in DRIVES):
        raise InputError(
            "controller.outputs: map each of the bridge's three phases once, by one of e, m and duty, "
            "and at most one output to enable"
        )
    monitors = {
        port.name + f"[{position + 1}]" * (port.width > 1): (port.name, position)
        for port, position in _unwired(description.outputs, outputs)
    }
    return Wiring(tuple(inputs), tuple(outputs), monitors, tuple(reader.remarks))


def _unwired(ports: Sequence[ControllerPort], wires: Sequence[Wire]) -> Iterator[tuple[ControllerPort, int]]:
    wired = {(wire.port, wire.position) for wire in wires}
    return ((port, k) for port in ports for k in range(port.width) if (port.name, k) not in wired)


class _MappingReader:
    def __init__(self, rating: Rating, dc_voltage_v: float | None) -> None:
        self._rating, self._dc_voltage_v = rating, dc_voltage_v
        self.remarks: dict[str, None] = {}

    def wires(
        self,
        side: str,
        ports: Sequence[ControllerPort],
        table: Mapping[str, Mapped | list[str]],
        signals: Mapping[str, tuple[SignalElement, ...]],
    ) -> list[Wire]:
        known = grouped(ports) | {port.name: [port] for port in ports}
        wires: dict[tuple[str, int], Wire] = {}
        for name, mapped in table.items():
            try:
                if name not in known:
                    raise InputError(f"the controller has no such {side[:-1]}. {suggestion(name, known)}")
                places = [(port.name, k) for port in known[name] for k in range(port.width)]
                entries = mapped if isinstance(mapped, list) else [mapped]
                ours = [each for entry in entries for each in self._read(entry, signals, known[name][0])]
                if not isinstance(mapped, list) and ours[0][0].source in (CONSTANT, RECORD):
                    ours *= len(places)
                if len(ours) != len(places):
                    raise InputError(f"it has a width of {len(places)}, and {mapped!r} has {len(ours)}")
                if wires.keys() & places:
                    raise InputError("it is mapped twice")
            except InputError as error:
                raise InputError(f"controller.{side}.{name}: {error}") from error
            wires |= {place: Wire(*place, *each) for place, each in zip(places, ours, strict=True)}
        return list(wires.values())

    def _read(
        self, entry: str | float, signals: Mapping[str, tuple[SignalElement, ...]], port: ControllerPort
    ) -> list[tuple[SignalElement, float]]:
        if not isinstance(entry, str):
            return [(SignalElement(CONSTANT), float(entry))]
        if signals is OUTPUTS and entry.strip().lower() == RECORD:
            return [(SignalElement(RECORD), 1.0)]
        parts = _ENTRY.fullmatch(entry)
        if re.fullmatch(r"[-+\d\s.,]+", entry) and signals is INPUTS:
            raise InputError("write a constant with no quotes, and with a decimal point")
        if not parts or not float(parts[3] or 1):
            raise InputError(f'cannot read {entry!r}. Write a signal and its unit, as in "v kV"')
        sign, name, count, unit = parts.groups()
        if name.lower() not in signals:
            raise InputError(f"there is no signal {name!r}. {suggestion(name, signals)}")
        elements = signals[name.lower()]
        if (source := elements[0].source) in ON_DC_LINK and not self._dc_voltage_v:
            raise InputError(f"{name} needs power_stage.dc_voltage_v")
        units = units_of(source, self._rating, self._dc_voltage_v or 1.0)
        # Case does not matter, except that milli is not mega.
        spelt = next((each for each in units if each.lower() == unit.lower() and unit[:1] != "m"), None)
        if spelt is None:
            problem = f"{unit} does not fit {name}" if unit else f"{name} needs the controller's unit"
            raise InputError(f"{problem}. Choose from: {', '.join(filter(None, units))}")
        is_declared = re.fullmatch(r"(?i)[km]?(v|a|w|var)|pu", port.unit)
        if is_declared and "" not in units and not count and port.unit.lower() != unit.lower():
            self.remarks[f"It declares {port.name} in {port.unit}, and the device file says {unit}."] = None
        return [(element, units[spelt] / float(sign + (count or "1"))) for element in elements]
