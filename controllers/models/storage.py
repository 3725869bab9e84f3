"""A battery inverter with inertia, droop and a current limit, which rides through faults.

A voltage E at the angle delta drives a virtual R-L branch. The bridge makes the filter inductor carry that
branch's current iv, scaled down to the limit. So the device is inductive in both sequences, in the limit too.

    2H d(wi)/dt = free (share(V) Pref - P - dead_band(wi - 1) / droop)      w = wi + damping_s d(wi)/dt
    dE/dt = voltage_gain (Vref - voltage_droop Q - V)
    (xv / w0) d(iv)/dt = E - vo - (rv + j xv) iv - r_dc DC(iv)
    il = iv min(1, limit / peak of |iv|)

V and Q are those of the terminals. Four things keep it in step:

- P is the power that iv would carry with no limit, so in the limit it still grows with the angle.
- `free` is 1, but falls to 0 when V drops suddenly. The speed then goes back to its slow mean, which
  holds the angle through a short fault.
- `share` takes the order back in a long dip, in which the grid cannot accept it.
- E is held in a dip and in the limit, so that it does not wind up.

Behind SCR 1.2, a source at zero hardly lowers the terminals. At full power the device rides through 0.1 s of
that, and slips a pole in 0.32 s.
"""

import cmath
import math
from typing import Any

from analysis.arrays import Floats
from controllers.model import Model, current_slope
from controllers.models import power_stage
from controllers.models.blocks import clipped, named, past_dead_band
from controllers.models.power_stage import drive, output_voltage

PARAMETERS = {
    **power_stage.PARAMETERS,
    "rd_pu": 0.3,
    "xc_pu": 0.08,
    "rc_pu": 0.008,
    "inertia_s": 4.0,  # H
    "droop_pu": 0.05,  # of the frequency, for 1 pu of power
    "dead_band_hz": 0.0,
    "damping_s": 0.2,  # a lead, which damps the swing and adds no droop
    "voltage_droop_pu": 0.05,
    "voltage_gain_per_s": 8.0,
    "emf_limit_pu": 1.25,
    "tf_s": 0.01,  # filter of V and Q
    "rv_pu": 0.025,  # the virtual branch
    "xv_pu": 0.22,
    "r_dc_pu": 0.06,  # ends the DC offset after a fault, and adds little resistance at the rated frequency
    "kpc": 1.0,
    "current_limit_pu": 1.5,
    "dip_below_pu": 0.9,  # 0 makes a device that keeps its order in a dip
    "angle_hold_s": 0.3,  # how slowly it forgets the voltage and the speed from before a fault
    "p_ref_pu": 0.5,
    "v_ref_pu": 1.0,
}
# Below `dip_below_pu`, the order falls to zero over the first span, and E comes to a hold over the second.
_ORDER_SPAN_PU, _HOLD_SPAN_PU = 0.4, 0.08
# The angle begins to be held when V is this far under its slow mean, and is held fully at twice that.
_SUDDEN_DROP_PU = 0.06
# E moves no faster than for this error, so a short fault leaves it nearly where it was.
_LARGEST_ERROR_PU = 0.04
_LEAST_EMF_PU = 0.8
_LIMITING_SCALE = 0.99
# E closes on either bound with this time constant.
_BOUND_S = 0.02
# The peak of |iv| outlasts the ripple of an unbalanced fault, so that the limited current stays sinusoidal.
_ATTACK_S, _RELEASE_S = 0.0005, 0.01
# DC(iv) is iv through a low-pass filter in the stationary frame.
_DC_FILTER_S = 0.01


def _share(v_pu: float, top_pu: float, span_pu: float) -> float:
    """1 at and above `top_pu`, falling in a straight line to 0 over `span_pu`."""
    return min(max(1 - (top_pu - v_pu) / span_pu, 0.0), 1.0)


def _swing(x: Floats, surplus_pu: float, free: float, p: Any, dx: Floats) -> float:
    """Returns the speed w."""
    droop_power_pu = past_dead_band(x[1] - 1, p.dead_band_hz / p.f0_hz) / p.droop_pu
    holding_pu = (x[12] - x[1]) / p.droop_pu
    dx[1] = (free * (surplus_pu - droop_power_pu) + (1 - free) * holding_pu) / (2 * p.inertia_s)
    dx[12] = (x[1] - x[12]) / p.angle_hold_s
    speed_pu: float = x[1] + p.damping_s * dx[1]
    dx[0] = 2 * math.pi * p.f0_hz * (speed_pu - 1)
    return speed_pu


def _emf_slope(emf_pu: float, v_pu: float, q_pu: float, scale: float, p: Any) -> float:
    error_pu = clipped(p.v_ref_pu - p.voltage_droop_pu * q_pu - v_pu, _LARGEST_ERROR_PU)
    # In the limit E may still move the way that lowers the reactive current.
    winds_up = scale < _LIMITING_SCALE and error_pu * q_pu > 0
    slope = 0.0 if winds_up else p.voltage_gain_per_s * error_pu * _share(v_pu, p.dip_below_pu, _HOLD_SPAN_PU)
    return float(min(max(slope, (_LEAST_EMF_PU - emf_pu) / _BOUND_S), (p.emf_limit_pu - emf_pu) / _BOUND_S))


def equations(x: Floats, i: complex, p: Any, dx: Floats) -> complex:
    turn = complex(math.cos(x[0]), math.sin(x[0]))
    io = i * turn.conjugate()
    vo = output_voltage(x, io, p)
    terminal = vo - complex(p.rc_pu, p.xc_pu) * io
    power = terminal * io.conjugate()
    # Filtered as a vector, which leaves the positive sequence.
    d_v = (terminal - complex(x[3], x[4])) / p.tf_s
    dx[3], dx[4], dx[5] = d_v.real, d_v.imag, (power.imag - x[5]) / p.tf_s
    v_pu = math.sqrt(x[3] ** 2 + x[4] ** 2)

    iv, iv_dc, il = complex(x[6], x[7]), complex(x[10], x[11]), complex(x[13], x[14])
    d_dc = (iv - iv_dc) / _DC_FILTER_S - 2j * math.pi * p.f0_hz * iv_dc
    dx[10], dx[11] = d_dc.real, d_dc.imag
    d_iv = current_slope(x[2] - vo - p.r_dc_pu * iv_dc, iv, complex(p.rv_pu, p.xv_pu), p.f0_hz)
    size_pu = math.sqrt(x[6] ** 2 + x[7] ** 2)
    # |iv| over the limit, and its peak. Both rest at 1 in normal running.
    overload = max(size_pu / p.current_limit_pu, 1.0)
    is_at_new_peak = overload > max(x[8], 1.0)
    dx[6], dx[7] = d_iv.real, d_iv.imag
    dx[8] = (overload - x[8]) / (_ATTACK_S if is_at_new_peak else _RELEASE_S)
    scale = 1 / max(overload, x[8])

    unlimited_p_pu = power.real + (1 - scale) * (vo * iv.conjugate()).real
    order_pu = _share(v_pu, p.dip_below_pu, _ORDER_SPAN_PU) * p.p_ref_pu
    dx[9] = (v_pu - x[9]) / p.angle_hold_s
    free = _share(v_pu, x[9] - _SUDDEN_DROP_PU, _SUDDEN_DROP_PU)
    speed_pu = _swing(x, order_pu - unlimited_p_pu, free, p, dx)
    dx[2] = _emf_slope(x[2], v_pu, x[5], scale, p)

    if is_at_new_peak:
        # At the limit, the reference can only turn.
        d_iv -= iv * max((d_iv * iv.conjugate()).real, 0.0) / size_pu**2
    across_filter = (
        complex(p.rf_pu, speed_pu * p.xf_pu) * il + p.xf_pu / (2 * math.pi * p.f0_hz) * scale * d_iv
    )
    drive(x, vo + across_filter + p.kpc * (scale * iv - il), io, speed_pu, p, dx)
    return vo * turn


def initial(v: complex, p: Any) -> list[float]:
    v_pu = abs(v)
    outer = [cmath.phase(v), 1, v_pu * (1 - p.xv_pu * p.bc_pu), v_pu, 0, 0]
    return [*outer, 0, p.bc_pu * v_pu, 1, v_pu, 0, 0, 1, *power_stage.at_no_load(v_pu, p)]


_OUTER_STATES = ("delta", "omega", "E", "V_d", "V_q", "Q")
_FAULT_STATES = ("overload", "V_slow", "dc_d", "dc_q", "omega_slow")
STATES = (*_OUTER_STATES, "iv_d", "iv_q", *_FAULT_STATES, *power_stage.STATES)
_POSITIVE = "xf_pu bc_pu tf_s xv_pu inertia_s droop_pu current_limit_pu emf_limit_pu angle_hold_s"
STORAGE = Model(
    "storage", STATES, named(PARAMETERS), equations, initial, tuple(_POSITIVE.split()), ("dead_band_hz",)
)
