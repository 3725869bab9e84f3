"""A model of your own: a voltage source with droop and a transient virtual resistance.

gridbench modes examples/own_model.py
gridbench run ercot --bench virtual --device examples/own_model.py
"""

import cmath
import math
from typing import NamedTuple

from harness import Model


class Parameters(NamedTuple):
    # Every model has these five. A current-controlled one has q_ref_pu in place of v_ref_pu.
    f0_hz: float = 60.0
    rc_pu: float = 0.02
    xc_pu: float = 0.3
    p_ref_pu: float = 0.5
    v_ref_pu: float = 1.0
    droop: float = 0.01
    filter_s: float = 0.01
    damping_pu: float = 0.1
    washout_s: float = 0.03


def equations(x, i, p, dx):
    """Fills in dx, and returns the voltage behind rc_pu + j xc_pu. Both i and it are in the grid's frame."""
    angle, power, slow_current = x[0], x[1], complex(x[2], x[3])
    turn = cmath.exp(1j * angle)
    fast_current = i / turn - slow_current
    voltage = (p.v_ref_pu - p.damping_pu * fast_current) * turn
    dx[0] = 2 * math.pi * p.f0_hz * p.droop * (p.p_ref_pu - power)
    dx[1] = ((voltage * i.conjugate()).real - power) / p.filter_s
    dx[2] = fast_current.real / p.washout_s
    dx[3] = fast_current.imag / p.washout_s
    return voltage


def initial(v, p):
    """The states at no load, in step with the voltage v."""
    return [cmath.phase(v), 0.0, 0.0, 0.0]


MODEL = Model("own-model", ("angle", "power", "slow_d", "slow_q"), Parameters(), equations, initial)
