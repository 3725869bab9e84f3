"""The bridge and its DC link, compiled. Voltages are per unit of the rated peak phase voltage."""

import math
from typing import Any

import numpy as np

from controllers.sampled.device import ControllerDevice
from controllers.sampled.memory import inlined

NEVER = 2**62
_HALF_ROOT_3 = math.sqrt(3) / 2
_LEAST_DC_PU = 1e-3

# What is the same for every unit.
STAGE = np.dtype(
    [
        *((name, "?") for name in ("has_dc_link", "is_index", "centres_legs", "is_switching", "has_battery")),
        *((name, "f8") for name in ("dc_source_pu", "dc_conductance_pu", "dc_gain_pu", "dead_share")),
        ("follows_dc_link", "?"),
        ("carrier_ticks", "f8"),
        ("dead_ticks", "i8"),
    ],
    align=True,
)
BRIDGE = [
    # Over a period of the carrier.
    ("mean_pu", "c16"),
    ("dc_pu", "f8"),
    ("dc_current_pu", "f8"),
    # For each leg: its order from -1 to 1, which switch is ordered on, and from when that one conducts.
    ("index", "f8", 3),
    ("side", "f8", 3),
    ("conducts_at", "i8", 3),
]


def stage_of(device: ControllerDevice, tick_s: float) -> Any:
    table, rating, is_index = device.power_stage, device.rating, device.wiring.drive != "e"
    stage = np.zeros(1, STAGE).view(np.recarray)
    stage.has_dc_link, stage.is_index = bool(table.dc_voltage_v), is_index
    stage.centres_legs = table.modulation == "space-vector" if table.modulation else not is_index
    stage.is_switching, stage.has_battery = table.bridge == "switching", table.dc_source == "battery"
    stage.dc_source_pu = (table.dc_voltage_v or 0.0) / rating.peak_voltage_v
    stage.carrier_ticks = 1 / (device.switching_hz * tick_s)
    stage.dead_ticks = round(table.dead_time_s / tick_s)
    stage.dead_share = table.dead_time_s * device.switching_hz
    # The gain is the link's rise in one sample for a surplus of current. With none, the link is stiff.
    base_ohm = rating.peak_voltage_v**2 / rating.s_base_va
    if table.dc_capacitance_f and table.dc_source == "power":
        stage.dc_gain_pu = device.sample_time_s / table.dc_capacitance_f / base_ohm
    elif table.dc_capacitance_f and table.dc_resistance_ohm:
        settled = -math.expm1(-device.sample_time_s / (table.dc_resistance_ohm * table.dc_capacitance_f))
        stage.dc_conductance_pu = base_ohm / table.dc_resistance_ohm
        stage.dc_gain_pu = settled * table.dc_resistance_ohm / base_ohm
    stage.follows_dc_link = bool(stage.dc_gain_pu[0]) or "i_dc" in device.wiring.sources
    return stage


@inlined
def space_vector(a: float, b: float, c: float) -> complex:
    return complex((2 * a - b - c) * (1 / 3), (b - c) * (1 / math.sqrt(3)))


@inlined
def _phase_signs(vector: complex) -> tuple[Any, Any, Any]:
    along, across = -vector.real / 2, _HALF_ROOT_3 * vector.imag
    return np.sign(vector.real), np.sign(along + across), np.sign(along - across)


@inlined
def modulate(stage: Any, bridge: Any, a: float, b: float, c: float, current_pu: complex) -> None:
    """Takes the controller's order for each leg: a voltage, or an index."""
    if not stage.has_dc_link:
        bridge.mean_pu = space_vector(a, b, c)
        return
    half_pu = bridge.dc_pu / 2
    if stage.is_index:
        a, b, c = a * half_pu, b * half_pu, c * half_pu
    # Centring changes no line voltage, so it matters only to a leg that is past its end, or that switches.
    if max(abs(a), abs(b), abs(c)) >= half_pu or stage.is_switching:
        common = (max(a, b, c) + min(a, b, c)) / 2 if stage.centres_legs else 0.0
        a = min(max(a - common, -half_pu), half_pu)
        b = min(max(b - common, -half_pu), half_pu)
        c = min(max(c - common, -half_pu), half_pu)
        bridge.index[0], bridge.index[1], bridge.index[2] = a / half_pu, b / half_pu, c / half_pu
    if stage.dead_share:
        # Once a period, the current's own diode holds the leg for the dead time. A leg at its end is at rest.
        signs, lost_pu = _phase_signs(current_pu), stage.dead_share * bridge.dc_pu
        a -= lost_pu * signs[0] * (abs(a) < half_pu)
        b -= lost_pu * signs[1] * (abs(b) < half_pu)
        c -= lost_pu * signs[2] * (abs(c) < half_pu)
    bridge.mean_pu = space_vector(a, b, c)


@inlined
def switch(stage: Any, bridge: Any, tick: int, current_pu: complex) -> tuple[complex, int]:
    """The voltage from now on, and the next edge's tick. The carrier is a triangle, highest at tick 0."""
    place = (tick + 0.5) / stage.carrier_ticks
    place -= math.floor(place)
    signs, next_edge, total = _phase_signs(current_pu), NEVER, 0j
    for leg in range(3):
        rise = (1 - bridge.index[leg]) / 4
        side = 1.0 if rise <= place < 1 - rise else -1.0
        if side != bridge.side[leg]:
            bridge.side[leg], bridge.conducts_at[leg] = side, tick + stage.dead_ticks
        edge = rise if place < rise else 1 - rise if side > 0 else 1 + rise
        next_edge = min(next_edge, tick + max(math.ceil((edge - place) * stage.carrier_ticks), 1))
        if tick < bridge.conducts_at[leg]:
            side, next_edge = -signs[leg], min(next_edge, bridge.conducts_at[leg])
        total += side * space_vector(1.0 * (leg == 0), 1.0 * (leg == 1), 1.0 * (leg == 2))
    return total * (bridge.dc_pu / 2), next_edge


@inlined
def charge_link(stage: Any, bridge: Any, power_pu: float, supplied_pu: float) -> None:
    """Over one sample, in which the bridge gives `power_pu`. A source of power gives `supplied_pu`."""
    drawn_pu = power_pu / bridge.dc_pu
    if not stage.dc_gain_pu:
        bridge.dc_current_pu = drawn_pu
        return
    if stage.has_battery:
        bridge.dc_current_pu = (stage.dc_source_pu - bridge.dc_pu) * stage.dc_conductance_pu
    else:
        bridge.dc_current_pu = supplied_pu / bridge.dc_pu
    bridge.dc_pu = max(bridge.dc_pu + stage.dc_gain_pu * (bridge.dc_current_pu - drawn_pu), _LEAST_DC_PU)
