"""The grid-following inverter, with droops that support the frequency and the voltage.

    P order = Pref - kf dead_band(wf - 1)       wf is the PLL's speed, lagging by `support_s`
    Q order = Qref - kv dead_band(Vf - 1)       Vf is the capacitor's voltage, lagging by the same

Source of the droop with a dead band: "Frequency-dependent primary control of the active power" in the manual
of TwinCAT Power Control.
"""

import math
from typing import Any

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models import current_source, power_stage
from controllers.models.blocks import named, past_dead_band
from controllers.models.current_source import follow

PARAMETERS = {
    **current_source.PARAMETERS,
    "kf": 20.0,  # power per unit of speed
    "kv": 5.0,  # reactive power per unit of voltage
    "support_s": 0.2,
    "frequency_dead_band_hz": 0.0,
    "voltage_dead_band_pu": 0.0,
}


def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
    p_order = p.p_ref_pu - p.kf * past_dead_band(x[8], p.frequency_dead_band_hz / p.f0_hz)
    q_order = p.q_ref_pu - p.kv * past_dead_band(x[9] - 1, p.voltage_dead_band_pu)
    voltage = follow(x, i, p_order, q_order, p, dx)
    dx[8] = (dx[0] / (2 * math.pi * p.f0_hz) - x[8]) / p.support_s
    dx[9] = (abs(voltage) - x[9]) / p.support_s
    return voltage


def initial(v: complex, p: Any) -> list[float]:
    following = current_source.initial(v, p)
    return [*following[:8], 0, abs(v), *following[8:]]


GFL_SUPPORT = Model(
    "gfl-support",
    (*current_source.CONTROL_STATES, "slip", "V", *power_stage.STATES),
    named(PARAMETERS),
    equations,
    initial,
    (*current_source.POSITIVE, "support_s"),
    large_signal=("frequency_dead_band_hz", "voltage_dead_band_pu"),
)
