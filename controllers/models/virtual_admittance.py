"""A droop inverter with no voltage loop: a virtual R-L branch gives the current loop its reference.

    w = 1 + mp (Pref - Pf)                  E = Vref - mq Qf
    (xv / w0) d(iv)/dt = E - vo - (rv + j xv) iv

A PI loop makes the filter inductor carry iv and the capacitor's current.
Source: the "Quasi-Static Electrical Model" of Dynawo, with the branch's own dynamics added.
"""

import cmath
import math
from typing import Any

from analysis.arrays import Floats
from controllers.model import Model, current_slope
from controllers.models import power_stage
from controllers.models.blocks import named
from controllers.models.power_stage import drive, limited, output_voltage

PARAMETERS = {
    **power_stage.PARAMETERS,
    "rd_pu": 0.3,
    "xc_pu": 0.06,
    "rc_pu": 0.006,
    "mp": 0.015,  # frequency droop
    "mq": 0.03,  # voltage droop
    "tf_s": 0.015,  # power filter
    "rv_pu": 0.08,  # the virtual branch
    "xv_pu": 0.25,
    "kpc": 1.0,
    "kic": 100.0,
    "feedforward": 0.5,  # of the output voltage; near 1, the filter rings on a weak grid
    "current_limit_pu": 1.5,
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

    iv, gamma, il = complex(x[3], x[4]), complex(x[5], x[6]), complex(x[7], x[8])
    d_iv = current_slope(p.v_ref_pu - p.mq * x[2] - vo, iv, complex(p.rv_pu, p.xv_pu), p.f0_hz)
    error = limited(iv + 1j * p.bc_pu, p.current_limit_pu) - il
    dx[3], dx[4], dx[5], dx[6] = d_iv.real, d_iv.imag, p.kic * error.real, p.kic * error.imag
    drive(x, p.kpc * error + gamma + 1j * p.xf_pu * il + p.feedforward * vo, io, speed_pu, p, dx)
    return vo * turn


def initial(v: complex, p: Any) -> list[float]:
    control = [cmath.phase(v), 0, 0, 0, 0, (1 - p.feedforward) * abs(v), 0]
    return [*control, *power_stage.at_no_load(abs(v), p)]


STATES = ("delta", "P", "Q", "iv_d", "iv_q", "gamma_d", "gamma_q", *power_stage.STATES)
POSITIVE = ("xf_pu", "bc_pu", "tf_s", "xv_pu", "current_limit_pu")
VIRTUAL_ADMITTANCE = Model("virtual-admittance", STATES, named(PARAMETERS), equations, initial, POSITIVE)
