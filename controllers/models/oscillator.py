"""Dispatchable virtual oscillator control (dVOC). The oscillator's state u is the voltage itself.

    du/dt = w0 mp [j (conj(Sref) u / Vref^2 - i) + (1 - |u|^2 / Vref^2) u / (2 mq)]
    e = u - rv (i - i_slow)

That is the usual law with kappa = 90 degrees, eta = w0 mp and alpha = 1 / (2 mq). Near 1 pu it droops like
w = 1 + mp (Pref - P) and |u| = Vref + mq (Qref - Q), with no power filter.
Source: the model DispatchableVirtualOscillatorControl of Dynawo.
"""

import math
from typing import NamedTuple

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models.blocks import washed_out


class OscillatorParameters(NamedTuple):
    f0_hz: float = 60.0
    xc_pu: float = 0.25  # filter and coupling reactors
    rc_pu: float = 0.025
    mp: float = 0.01  # frequency droop
    mq: float = 0.05  # voltage droop
    rv_pu: float = 0.08  # transient virtual resistor
    washout_s: float = 0.02
    p_ref_pu: float = 0.5
    q_ref_pu: float = 0.0
    v_ref_pu: float = 1.0


def equations(x: Floats, i: complex, p: OscillatorParameters, dx: Floats) -> complex:
    u = complex(x[0], x[1])
    current_error = complex(p.p_ref_pu, -p.q_ref_pu) * u / p.v_ref_pu**2 - i
    voltage_error = 1 - (x[0] ** 2 + x[1] ** 2) / p.v_ref_pu**2
    du = 2 * math.pi * p.f0_hz * p.mp * (1j * current_error + voltage_error * u / (2 * p.mq))
    dx[0], dx[1] = du.real, du.imag
    turn = u / abs(u)
    return u - p.rv_pu * washed_out(x, 2, i * turn.conjugate(), p.washout_s, dx) * turn


def initial(v: complex, p: OscillatorParameters) -> list[float]:
    return [v.real, v.imag, 0, 0]


STATES = ("u_d", "u_q", "slow_d", "slow_q")
DVOC = Model("dvoc", STATES, OscillatorParameters(), equations, initial, ("mq", "washout_s", "v_ref_pu"))
