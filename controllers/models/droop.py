"""A droop inverter with an LC filter, cascaded voltage and current loops, and a current limit."""

import cmath
import math
from typing import NamedTuple

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models import cascade
from controllers.models.cascade import regulate
from controllers.models.power_stage import output_voltage


class DroopParameters(NamedTuple):
    f0_hz: float = 60.0
    xf_pu: float = 0.08  # filter inductor
    rf_pu: float = 0.005
    bc_pu: float = 0.05  # filter capacitor
    rd_pu: float = 0.0  # in series with it
    xc_pu: float = 0.15  # coupling reactor
    rc_pu: float = 0.015
    mp: float = 0.02  # frequency droop
    mq: float = 0.04  # voltage droop
    tf_s: float = 0.015  # power filter
    kpv: float = 1.5
    kiv: float = 30.0
    kpc: float = 1.0
    kic: float = 20.0
    feedforward: float = 0.8  # of the output current
    rv_pu: float = 0.03  # virtual impedance
    xv_pu: float = 0.0
    delay_s: float = 0.0  # of the modulator
    current_limit_pu: float = 1.5
    p_ref_pu: float = 0.5
    q_ref_pu: float = 0.0
    v_ref_pu: float = 1.0


def equations(x: Floats, i: complex, p: DroopParameters, dx: Floats) -> complex:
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


def initial(v: complex, p: DroopParameters) -> list[float]:
    return [cmath.phase(v), 0, 0, *cascade.at_no_load(abs(v), p)]


DROOP = Model(
    "droop", ("delta", "P", "Q", *cascade.STATES), DroopParameters(), equations, initial, cascade.POSITIVE
)
