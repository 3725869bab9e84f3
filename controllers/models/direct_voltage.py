"""A droop inverter with no inner loops: one PI loop on the voltage's magnitude drives the bridge.

    w = 1 + mp (Pref - Pf)                  error = Vref - mq Qf - Vf
    bridge = kpv error + integral(kiv error) - rv (il - il_slow)

Pf, Qf and Vf are measured at the filter capacitor, and lag by tf.
Source: PNNL's droop model GFMDRP_A in the MicroGrid library for Modelica, less its limits, with an LC filter.
"""

import cmath
import math
from typing import Any

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models import power_stage
from controllers.models.blocks import named, washed_out
from controllers.models.power_stage import drive, output_voltage

PARAMETERS = {
    **power_stage.PARAMETERS,
    "xf_pu": 0.12,
    "rf_pu": 0.01,
    "rd_pu": 0.2,
    "mp": 0.01,  # frequency droop
    "mq": 0.05,  # voltage droop
    "tf_s": 0.01,  # filter of the power and the voltage
    "kpv": 0.05,
    "kiv": 6.0,
    "rv_pu": 0.08,  # transient virtual resistor
    "washout_s": 0.02,
    "p_ref_pu": 0.5,
    "v_ref_pu": 1.0,
}


def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    vo = output_voltage(x, io, p)
    power = vo * io.conjugate()
    speed_pu = 1 + p.mp * (p.p_ref_pu - x[1])
    dx[0] = 2 * math.pi * p.f0_hz * (speed_pu - 1)
    dx[1], dx[2] = (power.real - x[1]) / p.tf_s, (power.imag - x[2]) / p.tf_s
    dx[3] = (abs(vo) - x[3]) / p.tf_s
    error = p.v_ref_pu - p.mq * x[2] - x[3]
    dx[4] = p.kiv * error
    damping = p.rv_pu * washed_out(x, 5, complex(x[7], x[8]), p.washout_s, dx)
    drive(x, p.kpv * error + x[4] - damping, io, speed_pu, p, dx)
    return vo * turn


def initial(v: complex, p: Any) -> list[float]:
    v_pu = abs(v)
    control = [cmath.phase(v), 0, 0, v_pu, v_pu * (1 - p.xf_pu * p.bc_pu), 0, p.bc_pu * v_pu]
    return [*control, *power_stage.at_no_load(v_pu, p)]


STATES = ("delta", "P", "Q", "V", "E", "slow_d", "slow_q", *power_stage.STATES)
POSITIVE = ("xf_pu", "bc_pu", "tf_s", "washout_s")
DIRECT_VOLTAGE = Model("direct-voltage", STATES, named(PARAMETERS), equations, initial, POSITIVE)
