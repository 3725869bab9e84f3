"""Our signals, and the units in which a controller may have them."""

import cmath
import math
from typing import NamedTuple

from analysis.rating import Rating

# The space vectors that a controller can measure, in the order of a circuit's meters.
VECTORS = ("v", "i", "v_cap", "i_bridge")
# These change at each sample. The commanded ones change only between blocks.
MEASURED = (*VECTORS, "v_dc", "i_dc", "time")
COMMANDED = ("run", "p_ref", "q_ref", "v_ref")
# What a controller can drive its bridge by.
DRIVES = ("e", "m", "duty")
ON_DC_LINK = ("v_dc", "i_dc", "m", "duty")

PHASES = "abc"
_AXES = [cmath.exp(2j * math.pi * k / 3) for k in range(3)]


class SignalElement(NamedTuple):
    """One number of a signal. Of a space vector, it is the projection on this axis."""

    source: str
    axis: complex = 1
    phase: int = 0


def phase_name(wide: str, phase: str) -> str:
    """Such as va, or v_cap_a."""
    return wide + "_" * (len(wide) > 1) + phase


def _signals(wide: tuple[str, ...], single: tuple[str, ...]) -> dict[str, tuple[SignalElement, ...]]:
    signals: dict[str, tuple[SignalElement, ...]] = {}
    for name in wide:
        signals[name] = tuple(SignalElement(name, axis, k) for k, axis in enumerate(_AXES))
        signals |= {phase_name(name, PHASES[each.phase]): (each,) for each in signals[name]}
    return signals | {name: (SignalElement(name),) for name in single}


_LINE_TO_LINE = {
    f"v{PHASES[k - 1]}{PHASES[k]}": (SignalElement("v", _AXES[k - 1] - _AXES[k]),) for k in (1, 2, 0)
}
INPUTS = _signals(VECTORS, (*MEASURED[len(VECTORS) :], *COMMANDED)) | _LINE_TO_LINE
OUTPUTS = _signals(DRIVES, ("enable",))


def units_of(source: str, rating: Rating, dc_voltage_v: float) -> dict[str, float]:
    """How many of each unit make one of ours, which are per unit of the rating or of its peak values."""

    def with_prefixes(unit: str, base: float, per_unit: float = 1.0) -> dict[str, float]:
        return {unit: base, f"k{unit}": base / 1e3, f"M{unit}": base / 1e6, "pu": per_unit}

    peak_v, rated_va = rating.peak_voltage_v, rating.s_base_va
    match source:
        case "v" | "v_cap" | "e":
            return with_prefixes("V", peak_v)
        case "i" | "i_bridge":
            return with_prefixes("A", rating.peak_current_a)
        case "v_dc":
            return with_prefixes("V", peak_v, peak_v / dc_voltage_v)
        case "i_dc":
            return with_prefixes("A", rated_va / peak_v, dc_voltage_v / peak_v)
        case "v_ref":
            return with_prefixes("V", rating.v_base_v)
        case "p_ref":
            return with_prefixes("W", rated_va)
        case "q_ref":
            return with_prefixes("var", rated_va)
        case "time":
            return {"s": 1.0}
    return {"": 1.0, "pu": 1.0, "%": 100.0}
