"""A virtual synchronous machine with much inertia and little damping, which sets its voltage directly.

    2 H dw/dt = Pref - P - D (w - 1)        d(delta)/dt = w0 (w - 1)
    e = Vref - mq Qf - rv (i - i_slow)      Qf lags Q by tf, and i_slow lags i by the washout

On a reactance X it swings at wn = sqrt(w0 / (2 H X)), with a damping ratio of D / (4 H wn): 1.7 Hz and 7 %
by default. Source: "Virtual Inertia and Q-droop" in the manual of PowerSimulationsDynamics.jl, less its PLL.
"""

import cmath
import math
from typing import NamedTuple

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models.blocks import washed_out


class HeavyParameters(NamedTuple):
    f0_hz: float = 60.0
    xc_pu: float = 0.25  # filter and coupling reactors
    rc_pu: float = 0.02
    inertia_s: float = 6.0  # H
    damping_pu: float = 20.0  # power per unit of speed
    mq: float = 0.04  # voltage droop
    tf_s: float = 0.02  # reactive power filter
    rv_pu: float = 0.06  # transient virtual resistor
    washout_s: float = 0.02
    p_ref_pu: float = 0.5
    v_ref_pu: float = 1.0


def equations(x: Floats, i: complex, p: HeavyParameters, dx: Floats) -> complex:
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    emf = p.v_ref_pu - p.mq * x[2] - p.rv_pu * washed_out(x, 3, io, p.washout_s, dx)
    power = emf * io.conjugate()
    dx[0] = 2 * math.pi * p.f0_hz * (x[1] - 1)
    dx[1] = (p.p_ref_pu - power.real - p.damping_pu * (x[1] - 1)) / (2 * p.inertia_s)
    dx[2] = (power.imag - x[2]) / p.tf_s
    return complex(emf * turn)


def initial(v: complex, p: HeavyParameters) -> list[float]:
    return [cmath.phase(v), 1, 0, 0, 0]


STATES = ("delta", "omega", "Q", "slow_d", "slow_q")
HEAVY_VSM = Model(
    "heavy-vsm", STATES, HeavyParameters(), equations, initial, ("inertia_s", "tf_s", "washout_s")
)
