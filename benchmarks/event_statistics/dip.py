"""Random dips and swells, on stiff and weak grids, with limits that lie within the devices' range."""

from typing import get_args

import numpy as np

from analysis.events.dip_limits import DipRequirement
from analysis.events.faults import FaultType
from sequences.kinds.dip import KIND
from tests.support.event_trials import findings_of, rig_for
from tests.support.fault_rig import FaultRig
from tests.support.jump_trials import mains_distortion

LIMITS = {
    "reactive_current_pu": 0.5,
    "negative_current_pu": 0.3,
    "negative_lead_deg": (90, 110),
    "peak_current_pu": 2.0,
    "response_s": 0.042,
    "settling_s": 0.067,
    "current_limit_s": 0.1,
    "cessation_s": 0.0,
    "recovery_s": 0.4,
}


def requirement_of(seed):
    rng = np.random.default_rng(seed)
    return DipRequirement(
        p_pu=rng.choice([0.0, 0.5, 0.9]),
        scr=rng.choice([None, 10, 3]),
        fault=rng.choice(get_args(FaultType)),
        voltage_pu=rng.choice([0.0, 0.25, 0.5, 0.7, 0.85, 1.2]),
        duration_s=rng.uniform(0.1, 0.3),
        **LIMITS,
    )


def trial(model, seed, noisy):
    requirement = requirement_of(seed)
    # The source's unbalance is part of the dip that the device answers, so both runs have it.
    rig = rig_for(model, requirement, seed, noisy, FaultRig, disturbance=mains_distortion)
    return findings_of(KIND, rig, requirement, after_s=1.5)


def truth(model, seed):
    return {"duration_s": requirement_of(seed).duration_s}
