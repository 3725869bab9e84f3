"""Guesses a controller's mapping and its plant from the names, units and descriptions that it declares."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from analysis.rating import Rating
from controllers.sampled.description import ControllerPort, Description
from controllers.sampled.mapping import grouped
from controllers.sampled.signals import PHASES, phase_name, units_of

# The first pattern that fits wins. Each is tried on "name|unit|description", in lower case.
_CURRENT = r"(?=i|cur|.*\|k?a\|)"
_THREE_PHASE_INPUTS = {
    "i_bridge": _CURRENT + r"(i_?(l|1|f|inv|conv|br)|.*(induct|before cap|vsc|bridge|converter))",
    "i": _CURRENT,
    "v_cap": r"[uv]_?(c|f)|.*capacitor",
    "v": r"[uv]|.*\|k?v\||.*voltage",
}
_ORDER = r"_?(ref|set|req|ord|cmd|sp\b|star)"
_SINGLE_INPUTS = {
    "i_dc": r"i_?dc",
    "v_dc": r"[uv]_?(dc|bus|link)",
    "run": r"(en|run|start|on|deblock|release)[^|]*\|",
    "p_ref": rf"p{_ORDER}|.*\bactive power (ref|set)",
    "q_ref": rf"q{_ORDER}|.*reactive power (ref|set)",
    "v_ref": rf"[uv]{_ORDER}|.*voltage.* (ref|set)",
    "time": r"(t|\w*time)\|",
}
_DRIVES = {"duty": r"d_?\||.*duty", "m": r"m_?\||.*modulat", "e": r"[euv]|.*\|k?v\||.*voltage"}
_ENABLE = r"(pwm|gates?)?_?(en|enable|enabled|on)\|"
_PREFIXES = {"k": 1e3, "m": 1e6}
_USUAL = Rating(f0_hz=60, s_base_va=1e6, v_base_v=690)


def _count_and_unit(declared: str) -> tuple[str, str]:
    """As a mapping writes them. It has no milli, so "10 mA" is "0.01 " and "A"."""
    parts = re.fullmatch(r"(\d*\.?\d+)? ?(m(?=[VA]$))?(\D+)", declared)
    if not parts:
        return "", declared
    count = float(parts[1] or 1) * (1e-3 if parts[2] else 1)
    return ("" if count == 1 else f"{count:g} "), parts[3]


class GuessedPort(NamedTuple):
    """A port, or single ports that are the three phases of one signal."""

    names: tuple[str, ...]
    is_three_phase: bool
    stem: str
    first: ControllerPort

    def fits(self, pattern: str) -> bool:
        return bool(re.match(pattern, f"{self.stem}|{self.first.unit}|{self.first.about}".lower()))

    def mapped_to(self, signal: str) -> dict[str, str]:
        units = units_of(signal, _USUAL, 1.0)
        count, declared = _count_and_unit(self.first.unit)
        unit = next((count + each for each in units if each.lower() == declared.lower()), None)
        unit = "" if "" in units and unit != "%" else unit or ("s" if signal == "time" else "pu")
        signals = [phase_name(signal, phase) for phase in PHASES] if len(self.names) > 1 else [signal]
        return {name: f"{each} {unit}".strip() for name, each in zip(self.names, signals, strict=True)}


def _gathered(ports: Sequence[ControllerPort]) -> Iterator[GuessedPort]:
    left = {port.name: port for port in ports}
    for name, members in grouped(ports).items():
        if len(members) == len(PHASES):
            yield GuessedPort((name,), True, name, members[0])
            left = {key: port for key, port in left.items() if port not in members}
    while left:
        name, port = next(iter(left.items()))
        found = GuessedPort((name,), port.width == len(PHASES), name, port)
        for letter in re.finditer("[aA]", name) if port.width == 1 else ():
            before, after = name[: letter.start()], name[letter.end() :]
            names = tuple(before + each + after for each in (PHASES if letter[0] == "a" else PHASES.upper()))
            if left.keys() >= set(names):
                found = GuessedPort(names, True, before + after, port)
        yield found
        left = {key: port for key, port in left.items() if key not in found.names}


def guess_inputs(description: Description) -> dict[str, str | None]:
    """None where there is no guess."""
    guesses: dict[str, str | None] = {}
    for each in _gathered(description.inputs):
        patterns = (
            _THREE_PHASE_INPUTS if each.is_three_phase else _SINGLE_INPUTS if each.first.width == 1 else {}
        )
        signal = next((signal for signal, pattern in patterns.items() if each.fits(pattern)), None)
        guesses |= each.mapped_to(signal) if signal else dict.fromkeys(each.names)
    return guesses


def guess_outputs(description: Description) -> dict[str, str]:
    gathered = list(_gathered(description.outputs))
    drives = (
        each.mapped_to(signal)
        for signal, pattern in _DRIVES.items()
        for each in gathered
        if each.is_three_phase and each.fits(pattern)
    )
    gates = (each.mapped_to("enable") for each in gathered if each.first.width == 1 and each.fits(_ENABLE))
    return next(drives, {}) | next(gates, {})


def guess_plant(description: Description) -> dict[str, tuple[float, str]]:
    """Keys of the rating and the power stage, each with the parameter that it came from."""
    found: dict[str, tuple[float, str]] = {}

    def take(key: str, name_pattern: str, scales: dict[str, float]) -> None:
        for each in description.parameters:
            unit = each.unit.lower()
            is_number = isinstance(each.default, int | float) and each.default > 0
            if is_number and unit in scales and re.fullmatch(name_pattern, each.name.lower()):
                found.setdefault(key, (float(each.default or 0) * scales[unit], each.name))

    def with_prefixes(unit: str) -> dict[str, float]:
        return {unit: 1.0} | {prefix + unit: scale for prefix, scale in _PREFIXES.items()}

    rated = r"_?(base|b|nom|n|rated|0)"
    take("f0_hz", f"(f|w|omega){rated}", {"hz": 1.0, "rad/s": 1 / (2 * math.pi)})
    take("s_base_va", f"(s|mva){rated}", with_prefixes("va"))
    take("v_base_v", f"[uv]_?(ll|ac)?{rated}", {"v": 1.0, "kv": 1e3})
    take("dc_voltage_v", f"[uv]_?dc({rated})?", {"v": 1.0, "kv": 1e3})
    f0_hz, rated_va, rated_v = (found.get(key, (usual, ""))[0] for key, usual in _USUAL)
    if "dc_voltage_v" in found and found["dc_voltage_v"][0] > 100 * rated_v:  # volts, labelled as kV
        found["dc_voltage_v"] = found["dc_voltage_v"][0] / 1e3, found["dc_voltage_v"][1]
    base_ohm, omega = rated_v**2 / rated_va, 2 * math.pi * f0_hz
    filter_part = r"_?(f|filt|filter|choke|1)"
    take("xf_pu", f"[lx]{filter_part}", {"pu": 1.0, "h": omega / base_ohm})
    take("rf_pu", f"r{filter_part}", {"pu": 1.0, "ohm": 1 / base_ohm})
    take("bc_pu", f"[cb]{filter_part}", {"pu": 1.0, "f": omega * base_ohm})
    if "bc_pu" in found:
        take("rd_pu", r"r_?d(amp)?", {"pu": 1.0, "ohm": 1 / base_ohm})
        # In series, so large a resistor would undo the capacitor's work.
        if found.get("rd_pu", (0.0, ""))[0] > 1:
            found["rp_pu"] = found.pop("rd_pu")
    return {key: (usual, "") for key, usual in _USUAL} | found
