"""The cascaded voltage and current loops of a grid-forming inverter, with its virtual impedance."""

from typing import Any

from analysis.arrays import Floats
from controllers.models import power_stage
from controllers.models.power_stage import drive, limited

PARAMETERS = {
    **power_stage.PARAMETERS,
    "mq": 0.04,  # voltage droop
    "tf_s": 0.015,  # power filter
    "kpv": 1.5,
    "kiv": 30.0,
    "kpc": 1.0,
    "kic": 20.0,
    "feedforward": 0.8,  # of the output current
    "rv_pu": 0.03,  # virtual impedance
    "xv_pu": 0.0,
    "current_limit_pu": 1.5,
    "p_ref_pu": 0.5,
    "q_ref_pu": 0.0,
    "v_ref_pu": 1.0,
}
# They follow the three states of the outer loops.
STATES = ("phi_d", "phi_q", "gamma_d", "gamma_q", *power_stage.STATES)
POSITIVE = ("xf_pu", "bc_pu", "tf_s", "kpv", "current_limit_pu")


def regulate(x: Floats, emf_pu: float, speed_pu: float, vo: complex, io: complex, p: Any, dx: Floats) -> None:
    """Fills in the derivatives of the loops that make the output voltage `vo` follow `emf_pu`."""
    phi, gamma, il = complex(x[3], x[4]), complex(x[5], x[6]), complex(x[7], x[8])
    voltage_error = emf_pu - complex(p.rv_pu, p.xv_pu) * io - vo
    wanted = p.kpv * voltage_error + phi + p.feedforward * io + 1j * p.bc_pu * vo
    reference = limited(wanted, p.current_limit_pu)
    # Back-calculation keeps the integrator from winding up in the limit.
    d_phi = p.kiv * (voltage_error + (reference - wanted) / p.kpv)
    d_gamma = p.kic * (reference - il)
    dx[3], dx[4], dx[5], dx[6] = d_phi.real, d_phi.imag, d_gamma.real, d_gamma.imag
    drive(x, p.kpc * (reference - il) + gamma + 1j * p.xf_pu * il + vo, io, speed_pu, p, dx)


def at_no_load(v_pu: float, p: Any) -> list[float]:
    return [0, 0, 0, 0, *power_stage.at_no_load(v_pu, p)]
