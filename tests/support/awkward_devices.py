"""Devices that mislead a trim, as simple as can be. None of them is in the population."""

import cmath
import math
from typing import NamedTuple

from controllers.model import Model
from controllers.models.blocks import past_dead_band, washed_out


class Parameters(NamedTuple):
    f0_hz: float = 60.0
    rc_pu: float = 0.02
    xc_pu: float = 0.25
    inertia_s: float = 1.0
    damping_pu: float = 80.0
    # The share of a change of Vref that acts at once, and a slow regulator of the terminals behind it.
    at_once: float = 1.0
    ki: float = 0.0
    droop: float = 0.0
    dead_band_pu: float = 0.0
    most_power_pu: float = 2.0
    p_ref_pu: float = 0.0
    v_ref_pu: float = 1.0


def equations(x, i, p, dx):
    turn = cmath.exp(1j * x[0])
    asked_pu = past_dead_band(p.v_ref_pu - 0.99, p.dead_band_pu)
    emf = (x[2] + p.at_once * asked_pu - 0.1 * washed_out(x, 3, i / turn, 0.02, dx)) * turn
    terminal = emf - complex(p.rc_pu, p.xc_pu) * i
    power = terminal * i.conjugate()
    dx[0] = 2 * math.pi * p.f0_hz * x[1]
    dx[1] = (min(p.p_ref_pu, p.most_power_pu) - power.real - p.damping_pu * x[1]) / (2 * p.inertia_s)
    dx[2] = p.ki * (0.99 + asked_pu - abs(terminal) - p.droop * power.imag)
    return emf


AWKWARD = Model(
    "awkward",
    ("angle", "slip", "e", "slow_d", "slow_q"),
    Parameters(),
    equations,
    lambda v, p: [cmath.phase(v), 0.0, abs(v), 0.0, 0.0],
)
