"""Loads a network: a case, and the inverters that stand in for its generators."""

import cmath
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveFloat

from analysis.arrays import Floats
from analysis.errors import InputError
from analysis.settings import Settings
from analysis.stability.circuit import with_damped_loops
from analysis.stability.power_flow import Case, PowerFlow, solve_power_flow
from analysis.stability.system import find_rest
from controllers.linear.network import EVERY_INVERTER, Inverter, Network
from harness.configuration import builtin, toml_file
from harness.configuration.device_file import load_model
from harness.stability.case_file import read_case

# Dense eigenvalues take minutes, and gigabytes, past this.
MAX_BUSES = 600
# An inverter with no stated rating is sized to run at this share of it.
_LOADING = 0.8


class InverterEntry(Settings):
    bus: int
    device: str
    name: str | None = Field(None, pattern=r"^[\w-]+$")
    rating_mva: PositiveFloat | None = None
    # Without these, it takes the case's dispatch and holds the case's voltage.
    p_mw: float | None = None
    q_mvar: float | None = None
    parameters: dict[str, float] = Field(default_factory=dict)


class NetworkFile(Settings):
    description: str = ""
    case: str
    base_mva: PositiveFloat | None = None
    f0_hz: PositiveFloat = 60.0
    inverters: tuple[InverterEntry, ...] = Field(min_length=1)


def is_case(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".m"


def load_network(name_or_path: str | Path, device: str = "gfm-strong") -> Network:
    """A built-in or a network file. From a bare case, every generator is replaced by `device`."""
    if is_case(path := Path(name_or_path)):
        case = read_case(path)
        entries = [
            InverterEntry(bus=b.number, device=device) for b in case.buses if b.generation_pu is not None
        ]
        return _network(
            path.stem or path.resolve().name, case, entries, load_model(device).parameters.f0_hz, Path()
        )
    path = builtin.find("networks", name_or_path)
    file = toml_file.load(NetworkFile, path)
    shipped = builtin.CONFIG / "networks" / f"{file.case}.m"
    case = read_case(shipped if shipped.is_file() else path.parent / file.case, file.base_mva)
    try:
        return _network(path.stem, case, list(file.inverters), file.f0_hz, path.parent)
    except InputError as error:
        raise type(error)(f"{name_or_path}: {error}") from error


def _network(name: str, case: Case, entries: list[InverterEntry], f0_hz: float, beside: Path) -> Network:
    if len(case.buses) > MAX_BUSES:
        raise InputError(f"{case.name} has {len(case.buses)} buses; modes are found for at most {MAX_BUSES}")
    at_bus: dict[int, list[InverterEntry]] = {}
    for entry in entries:
        if entry.bus not in case.index:
            raise InputError(f"an inverter is at bus {entry.bus}, which {case.name} does not have in service")
        at_bus.setdefault(entry.bus, []).append(entry)
    fixed = {bus.number for bus in case.buses if bus.generation_pu is not None} - set(at_bus)
    flow = _dispatched_flow(with_damped_loops(case, fixed), at_bus)
    models = {device: load_model(device, beside) for device in {entry.device for entry in entries}}

    inverters = []
    for number, neighbours in at_bus.items():
        total_mva = complex(flow.generation_pu[case.index[number]]) * case.base_mva
        usual_mva = max(abs(total_mva) / _LOADING, case.base_mva / 10) / len(neighbours)
        ratings = [entry.rating_mva or usual_mva for entry in neighbours]
        given_mva = [complex(entry.p_mw or 0, entry.q_mvar or 0) for entry in neighbours]
        for place, (entry, rating_mva) in enumerate(zip(neighbours, ratings, strict=True), 1):
            power_mva = given_mva[place - 1] + (total_mva - sum(given_mva)) * rating_mva / sum(ratings)
            label = entry.name or f"bus{number}" + (f"-{place}" if len(neighbours) > 1 else "")
            model = models[entry.device].with_parameters(f0_hz=f0_hz)
            inverters.append((Inverter(label, number, model, rating_mva, power_mva), entry))
    for label, count in Counter([EVERY_INVERTER, *(unit.name for unit, _ in inverters)]).items():
        if count > 1:
            raise InputError(f"the inverter name {label!r} is already taken")
    changes = {
        f"{unit.name}.{key}": value for unit, entry in inverters for key, value in entry.parameters.items()
    }
    return Network(name, flow, tuple(unit for unit, _ in inverters)).with_parameters(**changes)


def _dispatched_flow(case: Case, at_bus: dict[int, list[InverterEntry]]) -> PowerFlow:
    buses, slack_pu = list(case.buses), None
    for number, entries in at_bus.items():
        bus = buses[case.index[number]]
        p_pu, q_pu = (_total_pu(case, entries, key) for key in ("p_mw", "q_mvar"))
        if bus.generation_pu is None and p_pu is None:
            raise InputError(f"bus {number} has no generator in the case, so its inverter needs p_mw")
        if bus.slack and (p_pu is None) != (q_pu is None):
            raise InputError(f"bus {number} is the slack: give its inverter both p_mw and q_mvar, or neither")
        before = bus.generation_pu or 0j
        power_pu = complex(before.real if p_pu is None else p_pu, before.imag if q_pu is None else q_pu)
        if bus.slack and p_pu is not None:
            if sum(other.slack for other in buses) > 1:
                raise InputError(f"bus {number} is one of several slack buses: leave out its p_mw and q_mvar")
            slack_pu = case.index[number], power_pu
        holds = bus.slack or (bus.holds_voltage and q_pu is None)
        buses[case.index[number]] = bus._replace(generation_pu=power_pu, holds_voltage=holds)
    case = replace(case, buses=tuple(buses))
    return solve_power_flow(case) if slack_pu is None else _balanced_by_loads(case, *slack_pu)


def _total_pu(case: Case, entries: list[InverterEntry], key: str) -> float | None:
    given: list[float] = [value for entry in entries if (value := getattr(entry, key)) is not None]
    if given and len(given) < len(entries):
        raise InputError(f"give {key} for all the inverters at bus {entries[0].bus}, or for none")
    return sum(given) / case.base_mva if given else None


def _balanced_by_loads(case: Case, slack: int, wanted_pu: complex) -> PowerFlow:
    """With even the slack's power given, what is left to move is its voltage and the level of the loads."""

    def flow(unknowns: Floats) -> PowerFlow:
        scale, v_pu = unknowns.tolist()
        buses = list(case.with_loads_scaled(scale).buses)
        buses[slack] = buses[slack]._replace(
            voltage_pu=cmath.rect(v_pu, cmath.phase(buses[slack].voltage_pu))
        )
        return solve_power_flow(replace(case, buses=tuple(buses)))

    def excess(unknowns: Floats) -> Floats:
        excess_pu = flow(unknowns).generation_pu[slack] - wanted_pu
        return np.array([excess_pu.real, excess_pu.imag])

    start = np.array([1, abs(case.buses[slack].voltage_pu)])
    return flow(find_rest(excess, start, ("the slack's P", "the slack's Q"), f"{case.name} at this dispatch"))
