"""A virtual synchronous machine: a swing equation in front of the droop inverter's inner loops."""

import cmath
import math
from typing import Any

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models import cascade
from controllers.models.blocks import named
from controllers.models.cascade import regulate
from controllers.models.power_stage import output_voltage

PARAMETERS = {
    **cascade.PARAMETERS,
    "inertia_s": 1.0,  # H
    "damping_pu": 100.0,  # power per unit of speed
    "delay_s": 75e-6,
}


def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    vo = output_voltage(x, io, p)
    power = vo * io.conjugate()
    dx[0] = 2 * math.pi * p.f0_hz * (x[1] - 1)
    dx[1] = (p.p_ref_pu - power.real - p.damping_pu * (x[1] - 1)) / (2 * p.inertia_s)
    dx[2] = (power.imag - x[2]) / p.tf_s
    regulate(x, p.v_ref_pu + p.mq * (p.q_ref_pu - x[2]), x[1], vo, io, p, dx)
    return vo * turn


def initial(v: complex, p: Any) -> list[float]:
    return [cmath.phase(v), 1, 0, *cascade.at_no_load(abs(v), p)]


STATES = ("delta", "omega", "Q", *cascade.STATES)
VSM = Model("vsm", STATES, named(PARAMETERS), equations, initial, (*cascade.POSITIVE, "inertia_s"))
