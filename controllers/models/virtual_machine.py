"""A virtual synchronous machine: a swing equation in front of the droop inverter's inner loops."""

import cmath
import math
from typing import NamedTuple

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models import cascade
from controllers.models.cascade import regulate
from controllers.models.power_stage import output_voltage


class MachineParameters(NamedTuple):
    f0_hz: float = 60.0
    xf_pu: float = 0.08  # filter inductor
    rf_pu: float = 0.005
    bc_pu: float = 0.05  # filter capacitor
    rd_pu: float = 0.0  # in series with it
    xc_pu: float = 0.15  # coupling reactor
    rc_pu: float = 0.015
    inertia_s: float = 1.0  # H
    damping_pu: float = 100.0  # power per unit of speed
    mq: float = 0.04  # voltage droop
    tf_s: float = 0.015  # reactive power filter
    kpv: float = 1.5
    kiv: float = 30.0
    kpc: float = 1.0
    kic: float = 20.0
    feedforward: float = 0.8  # of the output current
    rv_pu: float = 0.03  # virtual impedance
    xv_pu: float = 0.0
    delay_s: float = 75e-6  # of the modulator
    current_limit_pu: float = 1.5
    p_ref_pu: float = 0.5
    q_ref_pu: float = 0.0
    v_ref_pu: float = 1.0


def equations(x: Floats, i: complex, p: MachineParameters, dx: Floats) -> complex:
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    vo = output_voltage(x, io, p)
    power = vo * io.conjugate()
    dx[0] = 2 * math.pi * p.f0_hz * (x[1] - 1)
    dx[1] = (p.p_ref_pu - power.real - p.damping_pu * (x[1] - 1)) / (2 * p.inertia_s)
    dx[2] = (power.imag - x[2]) / p.tf_s
    regulate(x, p.v_ref_pu + p.mq * (p.q_ref_pu - x[2]), x[1], vo, io, p, dx)
    return vo * turn


def initial(v: complex, p: MachineParameters) -> list[float]:
    return [cmath.phase(v), 1, 0, *cascade.at_no_load(abs(v), p)]


STATES = ("delta", "omega", "Q", *cascade.STATES)
VSM = Model("vsm", STATES, MachineParameters(), equations, initial, (*cascade.POSITIVE, "inertia_s"))
