"""Control laws on which no allowance or threshold was tuned. The benchmarks only report on them.

The one exception is IMPEDANCE_SHAPE, which a matching device showed to be needed.
"""

import cmath
import math

from controllers.model import Model
from controllers.models import power_stage
from controllers.models.blocks import named, washed_out
from controllers.models.power_stage import drive, output_voltage

_SOURCE = {
    "f0_hz": 60.0,
    "xc_pu": 0.2,
    "rc_pu": 0.02,
    "rv_pu": 0.1,
    "mq": 0.05,
    "p_ref_pu": 0.5,
    "v_ref_pu": 1.0,
}


def _matching(x, i, p, dx):
    """The DC link's voltage u sets the speed, and moves the bridge: C du/dt = Pref - P - G u, w = 1 + k u."""
    turn = cmath.exp(1j * x[0])
    io = i * turn.conjugate()
    emf = (p.v_ref_pu - p.mq * x[2]) * (1 + p.ripple * x[1]) - p.rv_pu * io
    power = emf * io.conjugate()
    dx[0] = 2 * math.pi * p.f0_hz * p.k * x[1]
    dx[1] = (p.p_ref_pu - power.real - p.g_pu * x[1]) / p.c_s
    dx[2] = (power.imag - x[2]) / 0.03
    return emf * turn


def _power_pi(x, i, p, dx):
    """The speed is a PI of the power's error, with no droop. The voltage is a leaky integral of Q."""
    turn = cmath.exp(1j * x[0])
    io = i * turn.conjugate()
    emf = x[2] - p.rv_pu * washed_out(x, 3, io, p.washout_s, dx)
    power = emf * io.conjugate()
    dx[0] = 2 * math.pi * p.f0_hz * (p.kp * (p.p_ref_pu - power.real) + x[1])
    dx[1] = (p.p_ref_pu - power.real) / (2 * p.inertia_s)
    dx[2] = (p.v_ref_pu - p.mq * power.imag - x[2]) / p.voltage_s
    return emf * turn


def _dc_link_following(x, i, p, dx):
    """A PLL, a PI on the DC link's voltage, and a proportional current loop with a filtered feedforward."""
    turn = cmath.exp(1j * x[0])
    io = i * turn.conjugate()
    vo, il = output_voltage(x, io, p), complex(x[6], x[7])
    dx[0], dx[1] = p.kp_pll * vo.imag + x[1], p.ki_pll * vo.imag
    dx[2], dx[3] = (p.p_ref_pu - (vo * io.conjugate()).real) / p.c_s, p.ki_dc * x[2]
    slow = vo - washed_out(x, 4, vo, p.feedforward_s, dx)
    reference = complex(p.kp_dc * x[2] + x[3], p.bc_pu - p.q_ref_pu / slow.real)
    bridge = slow + p.kpc * (reference - il) + complex(p.rf_pu, p.xf_pu) * il
    drive(x, bridge, io, 1 + dx[0] / (2 * math.pi * p.f0_hz), p, dx)
    return vo * turn


MATCHING = Model(
    "matching",
    ("delta", "dc", "Q"),
    named({**_SOURCE, "k": 0.2, "g_pu": 8.0, "c_s": 0.25, "ripple": 0.3}),
    _matching,
    lambda v, p: [cmath.phase(v), 0, 0],
)
POWER_PI = Model(
    "power-pi",
    ("delta", "slip", "E", "slow_d", "slow_q"),
    named({**_SOURCE, "kp": 0.01, "inertia_s": 4.0, "voltage_s": 0.2, "washout_s": 0.03}),
    _power_pi,
    lambda v, p: [cmath.phase(v), 0, abs(v), 0, 0],
)
_FOLLOWING = {"kp_pll": 60.0, "ki_pll": 1500.0, "c_s": 0.04, "kp_dc": 2.0, "ki_dc": 30.0, "kpc": 0.6}
DC_LINK_FOLLOWING = Model(
    "gfl-dc-link",
    ("theta", "pll", "dc", "ref_d", "slow_d", "slow_q", *power_stage.STATES),
    named({**power_stage.PARAMETERS, **_FOLLOWING, "feedforward_s": 0.005, "p_ref_pu": 0.5, "q_ref_pu": 0.0}),
    _dc_link_following,
    lambda v, p: [cmath.phase(v), 0, 0, 0, abs(v), 0, *power_stage.at_no_load(abs(v), p)],
)

_BEHIND = {"xc_pu": (0.12, 0.45), "mq": (0.02, 0.1), "rv_pu": (0.04, 0.2)}
# Each model, and the ranges of its parameters.
DESIGNS = (
    (MATCHING, {**_BEHIND, "k": (0.1, 0.3), "g_pu": (4, 20), "c_s": (0.05, 1), "ripple": (0.05, 1)}),
    (POWER_PI, {**_BEHIND, "kp": (0.003, 0.03), "inertia_s": (2, 10), "voltage_s": (0.05, 1)}),
    (
        DC_LINK_FOLLOWING,
        {
            "xc_pu": (0.06, 0.2),
            "rd_pu": (0.15, 0.6),
            "kp_pll": (20, 150),
            "ki_pll": (200, 4000),
            "kp_dc": (1, 5),
            "ki_dc": (10, 100),
            "kpc": (0.3, 0.9),
            "feedforward_s": (0.002, 0.02),
        },
    ),
)
