"""A grid-following inverter in continuous time: a PLL, power loops and a current loop, with an LC filter."""

import cmath
import math
from typing import Any

from analysis.arrays import Floats
from controllers.model import Model
from controllers.models import power_stage
from controllers.models.blocks import named
from controllers.models.power_stage import drive, limited, output_voltage

PARAMETERS = {
    **power_stage.PARAMETERS,
    "rd_pu": 0.3,
    "xc_pu": 0.1,
    "rc_pu": 0.01,
    "kp_pll": 40.0,  # rad/s per unit of vq
    "ki_pll": 400.0,
    "tf_s": 0.015,  # power filter
    "kp_power": 0.1,  # current per unit of power error
    "ki_power": 10.0,
    "kpc": 0.5,
    "kic": 50.0,
    "feedforward": 0.7,  # of the output voltage
    "current_limit_pu": 1.5,
    "bridge_limit_pu": 1.3,
    "p_ref_pu": 0.5,
    "q_ref_pu": 0.0,
}


CONTROL_STATES = ("theta", "pll", "P", "Q", "ref_d", "ref_q", "gamma_d", "gamma_q")
STATES = (*CONTROL_STATES, *power_stage.STATES)
POSITIVE = ("xf_pu", "bc_pu", "tf_s", "kpc", "current_limit_pu", "bridge_limit_pu")


def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
    return follow(x, i, p.p_ref_pu, p.q_ref_pu, p, dx)


def follow(x: Floats, i: complex, p_pu: float, q_pu: float, p: Any, dx: Floats) -> complex:
    """Delivers this power. A model may put states of its own between the control's and the stage's."""
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    vo = output_voltage(x, io, p)
    base_rad_s = 2 * math.pi * p.f0_hz
    # The PLL's integrator is a speed, per unit.
    slip_rad_s = p.kp_pll * vo.imag + base_rad_s * x[1]
    dx[0], dx[1] = slip_rad_s, p.ki_pll * vo.imag / base_rad_s
    power = vo * io.conjugate()
    dx[2], dx[3] = (power.real - x[2]) / p.tf_s, (power.imag - x[3]) / p.tf_s

    power_error = complex(p_pu - x[2], x[3] - q_pu)
    wanted = p.kp_power * power_error + complex(x[4], x[5]) + 1j * p.bc_pu
    reference = limited(wanted, p.current_limit_pu)
    # Back-calculation keeps both integrators from winding up in their limits.
    d_reference = p.ki_power * (power_error + 10 * (reference - wanted))
    gamma, il = complex(x[6], x[7]), complex(x[len(x) - 8], x[len(x) - 7])
    asked = p.kpc * (reference - il) + gamma + 1j * p.xf_pu * il + p.feedforward * vo
    bridge = limited(asked, p.bridge_limit_pu)
    d_gamma = p.kic * (reference - il + (bridge - asked) / p.kpc)
    dx[4], dx[5], dx[6], dx[7] = d_reference.real, d_reference.imag, d_gamma.real, d_gamma.imag
    drive(x, bridge, io, 1 + slip_rad_s / base_rad_s, p, dx)
    return vo * turn


def initial(v: complex, p: Any) -> list[float]:
    control = [cmath.phase(v), 0, 0, 0, 0, 0, (1 - p.feedforward) * abs(v), 0]
    return [*control, *power_stage.at_no_load(abs(v), p)]


GFL = Model("gfl", STATES, named(PARAMETERS), equations, initial, POSITIVE)
