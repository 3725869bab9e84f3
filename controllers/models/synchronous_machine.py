"""A synchronous machine with a damper on each axis, a voltage regulator and a governor.

    Td0' d(eq')/dt = Efd - eq' - (xd - xd') id              Ta d(Efd)/dt = 1 + Ka (Vref - V - mq Q) - Efd
    Td0'' d(eq'')/dt = eq' - eq'' - (xd' - x'') id          Tg d(Pm)/dt = Pref - (w - 1) / mp - Pm
    Tq0'' d(ed'')/dt = (xq - x'') iq - ed''                 2 H dw/dt = Pm - torque - D (w - 1)

x'' is `xc_pu` on both axes, and every reactance includes the transformer's. The stator's transients are
kept, and saturation is not. Source: the Anderson-Fouad machine in the manual of PowerSimulationsDynamics.jl,
with a salient pole's single winding on the q axis.
"""

import cmath
import math
from typing import NamedTuple

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models.blocks import clipped


class SynchronousParameters(NamedTuple):
    f0_hz: float = 60.0
    xc_pu: float = 0.28  # subtransient reactance
    rc_pu: float = 0.015
    xd_pu: float = 1.5
    xd_transient_pu: float = 0.4
    xq_pu: float = 0.9
    field_s: float = 4.0  # Td0'
    d_damper_s: float = 0.04  # Td0''
    q_damper_s: float = 0.1  # Tq0''
    inertia_s: float = 3.0  # H
    damping_pu: float = 2.0  # power per unit of speed
    ka: float = 60.0  # the regulator's gain
    exciter_s: float = 0.05
    field_limit_pu: float = 6.0
    mq: float = 0.08  # voltage droop
    mp: float = 0.05  # the governor's droop
    governor_s: float = 0.5
    p_ref_pu: float = 0.5
    v_ref_pu: float = 1.0


def equations(x: Floats, i: complex, p: SynchronousParameters, dx: Floats) -> complex:
    # The rotor's frame has its q axis on the real axis, so a vector is q - j d.
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    i_q, i_d, slip_pu = io.real, -io.imag, x[1] - 1
    subtransient = complex(x[3], -x[4])
    base_rad_s = 2 * math.pi * p.f0_hz
    dx[0] = base_rad_s * slip_pu
    dx[1] = (x[6] - (subtransient * io.conjugate()).real - p.damping_pu * slip_pu) / (2 * p.inertia_s)
    dx[2] = (clipped(x[5], p.field_limit_pu) - x[2] - (p.xd_pu - p.xd_transient_pu) * i_d) / p.field_s
    dx[3] = (x[2] - x[3] - (p.xd_transient_pu - p.xc_pu) * i_d) / p.d_damper_s
    dx[4] = ((p.xq_pu - p.xc_pu) * i_q - x[4]) / p.q_damper_s
    # The flux induces a voltage by turning, and by changing.
    emf = x[1] * subtransient - 1j * complex(dx[3], -dx[4]) / base_rad_s
    terminal = emf - complex(p.rc_pu, p.xc_pu) * io
    error = p.v_ref_pu - abs(terminal) - p.mq * (terminal * io.conjugate()).imag
    dx[5] = (1 + p.ka * error - x[5]) / p.exciter_s
    dx[6] = (p.p_ref_pu - slip_pu / p.mp - x[6]) / p.governor_s
    return complex(emf * turn)


def initial(v: complex, p: SynchronousParameters) -> list[float]:
    return [cmath.phase(v), 1, abs(v), abs(v), 0, abs(v), 0]


STATES = ("delta", "omega", "eq_transient", "eq_damper", "ed_damper", "Efd", "Pm")
POSITIVE = ("field_s", "d_damper_s", "q_damper_s", "inertia_s", "exciter_s", "mp", "governor_s")
MACHINE = Model("machine", STATES, SynchronousParameters(), equations, initial, POSITIVE)
