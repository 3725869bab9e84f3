"""A droop inverter with an LC filter, cascaded voltage and current loops, and a current limit."""

import cmath
import math
from typing import NamedTuple

from analysis.arrays import Floats
from controllers.model import Model


class DroopParameters(NamedTuple):
    f0_hz: float = 60.0
    xf_pu: float = 0.08  # filter inductor
    rf_pu: float = 0.005
    bc_pu: float = 0.05  # filter capacitor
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
    current_limit_pu: float = 1.5
    p_ref_pu: float = 0.5
    q_ref_pu: float = 0.0
    v_ref_pu: float = 1.0


STATES = ("delta", "P", "Q", "phi_d", "phi_q", "gamma_d", "gamma_q", "il_d", "il_q", "vo_d", "vo_q")


def equations(x: Floats, i: complex, p: DroopParameters, dx: Floats) -> complex:
    base_rad_s = 2 * math.pi * p.f0_hz
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    phi, gamma = complex(x[3], x[4]), complex(x[5], x[6])
    il, vo = complex(x[7], x[8]), complex(x[9], x[10])

    speed_pu = 1 + p.mp * (p.p_ref_pu - x[1])
    emf_pu = p.v_ref_pu + p.mq * (p.q_ref_pu - x[2])
    power = vo * io.conjugate()
    dx[0] = base_rad_s * (speed_pu - 1)
    dx[1] = (power.real - x[1]) / p.tf_s
    dx[2] = (power.imag - x[2]) / p.tf_s

    voltage_error = emf_pu - complex(p.rv_pu, p.xv_pu) * io - vo
    wanted = p.kpv * voltage_error + phi + p.feedforward * io + 1j * p.bc_pu * vo
    reference = wanted * (p.current_limit_pu / max(abs(wanted), p.current_limit_pu))
    # Back-calculation keeps the integrator from winding up in the limit.
    d_phi = p.kiv * (voltage_error + (reference - wanted) / p.kpv)
    d_gamma = p.kic * (reference - il)
    bridge = p.kpc * (reference - il) + gamma + 1j * p.xf_pu * il + vo
    d_il = base_rad_s / p.xf_pu * (bridge - vo - complex(p.rf_pu, speed_pu * p.xf_pu) * il)
    d_vo = base_rad_s / p.bc_pu * (il - io - 1j * speed_pu * p.bc_pu * vo)
    dx[3], dx[4], dx[5], dx[6] = d_phi.real, d_phi.imag, d_gamma.real, d_gamma.imag
    dx[7], dx[8], dx[9], dx[10] = d_il.real, d_il.imag, d_vo.real, d_vo.imag
    return vo * turn


def initial(v: complex, p: DroopParameters) -> list[float]:
    return [cmath.phase(v), 0, 0, 0, 0, 0, 0, 0, p.bc_pu * abs(v), abs(v), 0]


DROOP = Model("droop", STATES, DroopParameters(), equations, initial)
