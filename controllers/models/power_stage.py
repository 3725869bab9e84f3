"""What the built-in models share: the modulator's delay and the LC filter, in the device's own frame."""

import math
from typing import Any

from analysis.arrays import Floats

PARAMETERS = {
    "f0_hz": 60.0,
    "xf_pu": 0.08,  # filter inductor
    "rf_pu": 0.005,
    "bc_pu": 0.05,  # filter capacitor
    "rd_pu": 0.0,  # in series with it
    "xc_pu": 0.15,  # coupling reactor
    "rc_pu": 0.015,
    "delay_s": 0.0,  # of the modulator
}
STATES = ("il_d", "il_q", "vo_d", "vo_q", "delay1_d", "delay1_q", "delay2_d", "delay2_q")


def limited(value: complex, limit: float) -> complex:
    squared = value.real**2 + value.imag**2
    return value if squared <= limit**2 else value * (limit / math.sqrt(squared))


def output_voltage(x: Floats, io: complex, p: Any) -> complex:
    """Across the capacitor and its damping resistor. Like `drive`, it takes the last states of `x`."""
    n = len(x) - 8
    voltage: complex = complex(x[n + 2], x[n + 3]) + p.rd_pu * (complex(x[n], x[n + 1]) - io)
    return voltage


def drive(x: Floats, bridge: complex, io: complex, speed_pu: float, p: Any, dx: Floats) -> None:
    """Fills in the stage's derivatives, given the voltage that the control asks of the bridge."""
    n = len(x) - 8
    il, vc = complex(x[n], x[n + 1]), complex(x[n + 2], x[n + 3])
    d_lag = d_lead = 0j
    if p.delay_s != 0:
        # A second-order Pade delay. The control is taken to advance the angle by the delay, as is usual.
        lag, lead = complex(x[n + 4], x[n + 5]), complex(x[n + 6], x[n + 7])
        d_lag, d_lead = lead / p.delay_s, (12 * (bridge - lag) - 6 * lead) / p.delay_s
        bridge -= lead
    base_rad_s = 2 * math.pi * p.f0_hz
    drop = bridge - vc - p.rd_pu * (il - io) - complex(p.rf_pu, speed_pu * p.xf_pu) * il
    d_il = base_rad_s / p.xf_pu * drop
    d_vc = base_rad_s / p.bc_pu * (il - io - 1j * speed_pu * p.bc_pu * vc)
    dx[n], dx[n + 1], dx[n + 2], dx[n + 3] = d_il.real, d_il.imag, d_vc.real, d_vc.imag
    dx[n + 4], dx[n + 5], dx[n + 6], dx[n + 7] = d_lag.real, d_lag.imag, d_lead.real, d_lead.imag


def at_no_load(v_pu: float, p: Any) -> list[float]:
    return [0, p.bc_pu * v_pu, v_pu, 0, v_pu * (1 - p.xf_pu * p.bc_pu), 0, 0, 0]
