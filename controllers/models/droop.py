"""A droop inverter with an LC filter, cascaded voltage and current loops, and a current limit."""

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
    "mp": 0.02,  # frequency droop
}


def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    vo = output_voltage(x, io, p)
    power = vo * io.conjugate()
    speed_pu = 1 + p.mp * (p.p_ref_pu - x[1])
    dx[0] = 2 * math.pi * p.f0_hz * (speed_pu - 1)
    dx[1] = (power.real - x[1]) / p.tf_s
    dx[2] = (power.imag - x[2]) / p.tf_s
    regulate(x, p.v_ref_pu + p.mq * (p.q_ref_pu - x[2]), speed_pu, vo, io, p, dx)
    return vo * turn


def initial(v: complex, p: Any) -> list[float]:
    return [cmath.phase(v), 0, 0, *cascade.at_no_load(abs(v), p)]


DROOP = Model(
    "droop", ("delta", "P", "Q", *cascade.STATES), named(PARAMETERS), equations, initial, cascade.POSITIVE
)
