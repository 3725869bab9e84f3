"""MISO's and ERCOT's ramps in turn, with shorter holds, and limits that lie within the devices' range."""

from analysis.judging.ramp_limits import RampRequirement
from sequences.kinds.rocof import KIND
from tests.support.event_trials import findings_of, rig_for
from tests.support.jump_trials import mains_distortion

LIMITS = {"settling_band_pu": 0.01, "droop_tolerance_pu": 0.05, "least_damping": 0.3, "inertia_s": 2.5}
REQUIREMENTS = (
    RampRequirement(rocof_hz_per_s=4, hold_s=2.5, p_pu=0.5, scr=10, **LIMITS),
    RampRequirement(deviations_hz=(-1, 0), hold_s=2.5, p_pu=0, scr=3, energy_inertia_s=2.5, **LIMITS),
)


def requirement_of(seed):
    # The families come in turn, so an even cycle would give each family one profile only.
    return REQUIREMENTS[seed % 5 % 2]


def trial(model, seed, noisy):
    requirement = requirement_of(seed)
    rig = rig_for(model, requirement, seed, noisy, disturbance=mains_distortion if noisy else None)
    return findings_of(KIND, rig, requirement)


def truth(model, seed):
    """The settings, for the families that have these. A droop m with a power filter T has H = T / 2m."""
    p = model.parameters
    if model.name in ("vsm", "heavy-vsm", "machine"):
        return {"inertia_s": p.inertia_s}
    if model.name in ("droop", "virtual-admittance", "direct-voltage"):
        return {"inertia_s": p.tf_s / (2 * p.mp)}
    return {"inertia_s": 0.0} if model.name in ("gfl", "gfl-support", "dvoc") else {}
